//! The results, as Markdown tables on stdout and as a JSON file.

use super::judge::{Figure, Outcome, Spread, Verdict};
use super::measure::Series;
use super::model::{Target, Work};
use super::programs::Programs;
use anyhow::Result;
use serde_json::json;
use std::fs;

const UNKNOWN: &str = "-";

pub fn publish(
    verdicts: &[Verdict],
    series: &[Series],
    rounds: usize,
    programs: &Programs,
) -> Result<()> {
    print_table(
        ["Wire", "Work", "Contender", "p50 µs", "Mean µs", "A second", "MB/s"],
        series.iter().map(figures),
    );
    let header = ["Comparison", "Measured", "Best reference", "Ratio (range)", "Target", "Result"];
    print_table(header, verdicts.iter().flat_map(lines));

    println!("\nMedians of {rounds} alternating rounds, a core for each end, on {}.", processor());
    println!("muslin's and libfabric's data is checked in an untimed run first.");
    let peers = series
        .iter()
        .any(|series| series.trial.contender.is_peer())
        .then(|| programs.peer_origin());
    if let Some(peers) = &peers {
        println!("Peers: {peers}.");
    }
    let path = programs.directory().join("results.json");
    let results = json!({ "processor": processor(), "peers": peers, "comparisons": verdicts, "series": series });
    fs::write(&path, serde_json::to_string_pretty(&results)?)?;
    println!("Every run is in {}.", path.display());
    Ok(())
}

fn processor() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    model.map_or(std::env::consts::ARCH, |(_, name)| name).into()
}

fn figures(series: &Series) -> [String; 7] {
    let median = |field| {
        let spread = series.values(field).and_then(Spread::of);
        spread.map_or(UNKNOWN.into(), |spread| number(spread.median))
    };
    let Work { test, size } = series.trial.work;
    // In a stream, each program times something different under these names.
    let time = |field| if test == "latency" { median(field) } else { String::new() };
    [
        format!("{:?}", series.trial.wire),
        format!("{test}, {size} B"),
        series.trial.contender.to_string(),
        time("p50_us"),
        time("mean_us"),
        median("msgs_per_s"),
        median("mb_per_s"),
    ]
}

fn lines(verdict: &Verdict) -> impl Iterator<Item = [String; 6]> {
    let names = [verdict.name].into_iter().chain(std::iter::repeat("  or"));
    names.zip(&verdict.goals).map(|(name, goal)| line(name, goal))
}

fn line(name: &str, goal: &Outcome) -> [String; 6] {
    let figure = |figure: &Option<Figure>| match figure {
        Some(Figure { contender, metric, value, .. }) => {
            format!("{} {}, {contender}", number(value.median), metric.unit)
        }
        None => UNKNOWN.into(),
    };
    let ratio = |Spread { median, min, max }| format!("{median:.2} ({min:.2}–{max:.2})");
    let times = if goal.relative { "×" } else { "" };
    let target = match goal.target {
        Target::AtLeast(bound) => format!("≥ {bound}{times}"),
        Target::AtMost(bound) => format!("≤ {bound}{times}"),
        Target::AddsAtMost(bound) => format!("adds ≤ {bound}"),
    };
    let result = goal.met.map_or("not measured", |met| if met { "met" } else { "MISSED" });
    [
        name.into(),
        figure(&goal.measured),
        figure(&goal.reference),
        goal.ratio.map_or(UNKNOWN.into(), ratio),
        target,
        result.into(),
    ]
}

fn number(value: f64) -> String {
    match value {
        1e5.. => format!("{:.2} M", value / 1e6),
        100.0.. => format!("{value:.0}"),
        _ => format!("{value:.2}"),
    }
}

fn print_table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let mut rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
    });
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    println!();
    for row in rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        println!("| {} |", cells.join(" | "));
    }
}
