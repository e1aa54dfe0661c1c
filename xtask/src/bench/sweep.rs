//! Latency and bandwidth against size, and the two rules that hold at every size.

use super::judge::Verdict;
use super::measure::Series;
use super::model::Contender::{self, Muslin, Provider, Ucx};
use super::model::Link::Udp;
use super::model::Target::{self, AtLeast, AtMost};
use super::model::Wire::Veth;
use super::model::{Comparison, KIB, MIB, Metric, Size, Trial, Work};
use super::plot::{self, Line};
use super::report;
use super::table::{BANDWIDTH, MEDIAN, RATE, RXD, TCP};
use crate::markdown::table;
use anyhow::Result;
use std::path::Path;

/// Each pair lies on both sides of a switch in the protocol.
#[rustfmt::skip]
const SIZES: &[usize] = &[
    0, 8,
    32, 33, // Kept in the operation's slot.
    255,
    1400, 1473, // One datagram.
    2800, 2945, // Two datagrams.
    4 * KIB, 4 * KIB + 1, // Injected.
    16 * KIB, 64 * KIB - 1,
    256 * KIB, 256 * KIB + 1, // Sent eagerly.
    MIB, 8 * MIB + 3, 64 * MIB,
];

/// A step up in size keeps at least this share of the bandwidth.
const KEPT_BY_A_STEP: f64 = 0.8;

/// One test at many sizes: a table and a plot.
struct Curve {
    name: &'static str,
    test: &'static str,
    metric: Metric,
    target: Target,
    sizes: &'static [usize],
    ours: &'static [Contender],
    peers: &'static [Contender],
}

const LATENCY: Curve = Curve {
    name: "latency",
    test: "latency",
    metric: MEDIAN,
    target: AtMost(1.0),
    sizes: SIZES,
    ours: &[Muslin(Udp), Provider(Udp)],
    peers: &[TCP, RXD, Ucx],
};
const STREAM: Curve =
    Curve { name: "bandwidth", test: "stream", metric: BANDWIDTH, target: AtLeast(1.0), ..LATENCY };
/// Only `fabric_perf` can keep its buffers out of cache.
const COLD: Curve = Curve {
    name: "cold bandwidth",
    test: "cold",
    sizes: &[255, 4 * KIB, 64 * KIB - 1, MIB],
    ours: &[Provider(Udp)],
    peers: &[TCP, RXD],
    ..STREAM
};
const CURVES: [Curve; 3] = [LATENCY, STREAM, COLD];

/// No size is slower than the best peer.
pub fn comparisons() -> Vec<Comparison> {
    let mut rows = Vec::new();
    for curve in &CURVES {
        for &size in curve.sizes {
            // `ucx_perftest` refuses empty messages.
            let peers = curve.peers.iter().copied().filter(|&peer| size > 0 || peer != Ucx);
            let peers: Vec<_> = peers.collect();
            rows.extend(curve.ours.iter().map(|&ours| {
                let name = format!("{}, {}, {ours}", curve.name, Size(size));
                curve.row(&name, ours, size).reach(curve.target, &peers)
            }));
        }
    }
    rows
}

/// No step in size cuts bandwidth by more than a fifth. These rows need no runs of their own.
pub fn steps(series: &[Series]) -> Vec<Comparison> {
    let mut rows = Vec::new();
    for curve in [STREAM, COLD] {
        for &ours in curve.ours {
            let sizes = curve.sizes.iter().copied().filter(|&size| size > 0);
            let sizes: Vec<_> =
                sizes.filter(|&size| curve.find(series, ours, size).is_some()).collect();
            rows.extend(sizes.iter().zip(sizes.iter().skip(1)).map(|(&from, &to)| {
                let name = format!("{}, {} to {}, {ours}", curve.name, Size(from), Size(to));
                let before = Work { test: curve.test, size: from };
                curve.row(&name, ours, to).reach(AtLeast(KEPT_BY_A_STEP), &[ours]).doing(before)
            }));
        }
    }
    rows
}

/// A table for each curve. Their plots go into `directory`.
pub fn curves(series: &[Series], directory: &Path) -> Result<String> {
    let mut tables = String::new();
    for curve in &CURVES {
        let title = format!(
            "{}{}, {}",
            curve.name[..1].to_uppercase(),
            &curve.name[1..],
            curve.metric.unit
        );
        tables += &curve.table(&title, series);
        let path = directory.join(curve.name.replace(' ', "-")).with_extension("svg");
        plot::draw(&path, &title, &curve.lines(series))?;
    }
    Ok(tables)
}

/// Says how often `rule` holds, and lists the exceptions.
pub fn rule(rule: &str, verdicts: &[Verdict]) -> String {
    let exceptions: Vec<_> = verdicts.iter().filter(|verdict| verdict.met != Some(true)).collect();
    let (held, all) = (verdicts.len() - exceptions.len(), verdicts.len());
    let exceptions = report::verdicts(&format!("{rule}: exceptions"), exceptions);
    format!("{exceptions}{rule}: holds in {held} of {all} cases.\n\n")
}

impl Curve {
    fn row(&self, name: &str, ours: Contender, size: usize) -> Comparison {
        Comparison::new(name, Veth, Work { test: self.test, size }, self.metric_at(size)).by(ours)
    }

    /// Empty messages have a rate, but no bandwidth.
    fn metric_at(&self, size: usize) -> Metric {
        if size == 0 && self.metric.field == BANDWIDTH.field { RATE } else { self.metric }
    }

    fn contenders(&self) -> impl Iterator<Item = Contender> {
        self.ours.iter().chain(self.peers).copied()
    }

    fn find<'s>(
        &self,
        series: &'s [Series],
        contender: Contender,
        size: usize,
    ) -> Option<&'s Series> {
        let trial = Trial { contender, wire: Veth, work: Work { test: self.test, size } };
        series.iter().find(|series| series.trial == trial)
    }

    fn table(&self, title: &str, series: &[Series]) -> String {
        let names = self.contenders().map(|contender| contender.to_string());
        let rows = self.sizes.iter().filter_map(|&size| {
            let found: Vec<_> = self.contenders().map(|who| self.find(series, who, size)).collect();
            let Metric { field, unit } = self.metric_at(size);
            let aside =
                if field == self.metric.field { String::new() } else { format!(", in {unit}") };
            let cells = found.iter().map(|&series| report::cell(series, field));
            let row = [format!("{}{aside}", Size(size))].into_iter().chain(cells).collect();
            found.iter().any(Option::is_some).then_some(row)
        });
        table::<Vec<_>>(title, ["Size".into()].into_iter().chain(names).collect(), rows)
    }

    fn lines(&self, series: &[Series]) -> Vec<Line> {
        let line = |contender| {
            let points = self.sizes.iter().filter_map(|&size| {
                Some((size, self.find(series, contender, size)?.median(self.metric.field)?))
            });
            Line { contender, points: points.collect() }
        };
        self.contenders().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::judge::judge;
    use super::*;

    fn measured(figures: &[(usize, f64)]) -> Vec<Series> {
        let series = |&(size, mb_per_s)| Series {
            trial: Trial {
                contender: Muslin(Udp),
                wire: Veth,
                work: Work { test: "stream", size },
            },
            runs: vec![serde_json::json!({ "mb_per_s": mb_per_s })],
            failure: None,
        };
        figures.iter().map(series).collect()
    }

    #[test]
    fn a_step_may_cost_a_fifth_of_the_bandwidth_and_no_more() {
        let series = measured(&[(0, 0.0), (32, 100.0), (33, 81.0), (4096, 64.0)]);
        let met: Vec<_> = steps(&series).iter().map(|step| judge(step, &series).met).collect();
        assert_eq!(met, [Some(true), Some(false)]);
    }

    #[test]
    fn only_what_was_measured_is_tabled_and_plotted() {
        let directory = tempfile::tempdir().unwrap();
        let series = measured(&[(0, 0.0), (32, 100.0), (MIB, 900.0)]);
        let tables = curves(&series, directory.path()).unwrap();
        assert!(tables.contains("| 1 MiB") && !tables.contains("Latency"), "{tables}");
        let plot = std::fs::read_to_string(directory.path().join("bandwidth.svg")).unwrap();
        assert!(plot.contains("muslin udp") && !plot.contains("UCX"));
        assert!(!directory.path().join("latency.svg").exists());
    }
}
