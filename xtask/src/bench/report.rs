//! The results: Markdown, on stdout and in a file, and JSON with every run.

use super::judge::{Figure, Outcome, Spread, Verdict};
use super::measure::Series;
use super::model::Target;
use super::programs::Programs;
use super::wire::CONGESTION_CONTROL;
use crate::markdown::table;
use anyhow::Result;
use serde_json::json;
use std::fs;

const UNKNOWN: &str = "-";
const FAILED: &str = "FAILED";

/// Prints `tables` and how they were measured, and writes `NAME.md` and `NAME.json`.
pub fn publish(
    name: &str,
    tables: &str,
    verdicts: &[&Verdict],
    series: &[&Series],
    programs: &Programs,
) -> Result<()> {
    let peers = series
        .iter()
        .any(|series| series.trial.contender.is_peer())
        .then(|| programs.peer_origin());
    let rounds = series.iter().filter(|series| series.failure.is_none());
    let rounds = match Spread::of(rounds.map(|series| series.runs.len() as f64).collect()) {
        Some(Spread { min, max, .. }) if min < max => format!("{min} to {max}"),
        rounds => rounds.map_or(0.0, |rounds| rounds.max).to_string(),
    };
    let mut markdown = format!(
        "{tables}Medians of alternating rounds ({rounds}), a core for each end, on {}.\n\
         Data is checked in an untimed run first, except for UCX and the raw floors.\n",
        processor()
    );
    let control = fs::read_to_string(CONGESTION_CONTROL)?;
    let control = control.trim();
    markdown.extend(peers.iter().map(|peers| format!("Peers: {peers}.\n")));
    markdown += &format!("TCP uses this host's default, {control}, except beside Reno.\n");
    print!("{markdown}");

    let path = programs.directory().join(name);
    let results = json!({ "processor": processor(), "peers": peers, "tcp": control, "comparisons": verdicts, "series": series });
    fs::write(path.with_extension("json"), serde_json::to_string_pretty(&results)?)?;
    fs::write(path.with_extension("md"), markdown)?;
    eprintln!("These tables are in {0}.md, and every run is in {0}.json.", path.display());
    Ok(())
}

/// A line for each goal of each comparison.
pub fn verdicts<'v>(heading: &str, verdicts: impl IntoIterator<Item = &'v Verdict>) -> String {
    let header = ["Comparison", "Measured", "Best reference", "Ratio (range)", "Target", "Result"];
    table(heading, header.map(String::from), verdicts.into_iter().flat_map(lines))
}

/// A line for each trial that times operations.
pub fn trials(series: &[Series]) -> String {
    let header = ["Wire", "Work", "Contender", "p50 µs", "Mean µs", "A second", "MB/s"];
    let timed = series.iter().filter(|series| series.median("msgs_per_s").is_some());
    table("Every contender", header.map(String::from), timed.map(figures))
}

/// The median of `field`, or why there is none.
pub fn cell(series: Option<&Series>, field: &str) -> String {
    match series {
        Some(Series { failure: Some(_), .. }) => FAILED.into(),
        _ => series.and_then(|series| series.median(field)).map_or(UNKNOWN.into(), number),
    }
}

fn processor() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    model.map_or(std::env::consts::ARCH, |(_, name)| name).into()
}

fn figures(series: &Series) -> [String; 7] {
    let median = |field| cell(Some(series), field);
    let work = series.trial.work;
    // In a stream, each program times something different under these names.
    let time = |field| if work.test == "latency" { median(field) } else { String::new() };
    [
        format!("{:?}", series.trial.wire),
        work.to_string(),
        series.trial.contender.to_string(),
        time("p50_us"),
        time("mean_us"),
        median("msgs_per_s"),
        median("mb_per_s"),
    ]
}

fn lines(verdict: &Verdict) -> impl Iterator<Item = [String; 6]> {
    let names = [&*verdict.name].into_iter().chain(std::iter::repeat("  or"));
    names.zip(&verdict.goals).map(|(name, goal)| line(name, goal, &verdict.failed))
}

fn line(name: &str, goal: &Outcome, failed: &[String]) -> [String; 6] {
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
        Target::AtMost(bound) => format!("≤ {}{times}", (bound * 100.0).round() / 100.0),
        Target::AddsAtMost(bound) => format!("adds ≤ {bound}"),
    };
    let result = match goal.met {
        Some(true) => "met".into(),
        Some(false) => "MISSED".into(),
        None if failed.is_empty() => "not measured".into(),
        None => format!("{FAILED}: {}", failed.join(", ")),
    };
    [
        name.into(),
        figure(&goal.measured),
        figure(&goal.reference),
        goal.ratio.map_or(UNKNOWN.into(), ratio),
        target,
        result,
    ]
}

fn number(value: f64) -> String {
    match value {
        1e5.. => format!("{:.2} M", value / 1e6),
        100.0.. => format!("{value:.0}"),
        _ => format!("{value:.2}"),
    }
}
