//! Showing curves: a table and a plot of each, and where the rules of every size hold.

use super::curves::{Curve, INTERFACES, Rule};
use super::judge::{Spread, Verdict, judge};
use super::measure::Series;
use super::model::{Comparison, Contender, Trial};
use super::plot::{self, Line};
use super::report;
use crate::markdown::table;
use anyhow::Result;
use std::path::Path;

/// A curve that has been measured, at the sizes and through the interfaces that `rows` have.
pub struct Swept {
    curve: Curve,
    rows: Vec<Comparison>,
    /// One for each row.
    verdicts: Vec<Verdict>,
    steps: Vec<Verdict>,
    pub series: Vec<Series>,
}

impl Swept {
    pub fn new(curve: Curve, rows: Vec<Comparison>, series: Vec<Series>) -> Self {
        let judged = |rows: &[Comparison]| rows.iter().map(|row| judge(row, &series)).collect();
        Self { curve, verdicts: judged(&rows), steps: judged(&curve.steps(&rows)), rows, series }
    }

    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.iter().chain(&self.steps)
    }

    fn title(&self) -> String {
        let Curve { name, metric, .. } = self.curve;
        format!("{}{}, {}", name[..1].to_uppercase(), &name[1..], metric.unit)
    }

    /// The series of each contender, and of the same one with a key.
    fn columns(&self) -> impl Iterator<Item = &[Series]> {
        self.series.chunk_by(|a, b| a.trial.runs_with(b.trial))
    }

    fn table(&self) -> String {
        let mut points: Vec<_> = self.rows.iter().map(|row| (row.work, row.metric)).collect();
        points.sort_by_key(|(work, _)| (work.cold, work.size));
        points.dedup_by_key(|(work, _)| *work);
        let rows = points.into_iter().map(|(work, metric)| {
            let is_here = |series: &&Series| series.trial.work.point() == work.point();
            let cell = |column: &[Series]| report::cell(column.iter().find(is_here), metric.field);
            let name = match metric.unit {
                unit if unit == self.curve.metric.unit => work.point(),
                unit => format!("{}, in {unit}", work.point()),
            };
            [name].into_iter().chain(self.columns().map(cell)).collect()
        });
        let names = self.columns().map(|column| label(column[0].trial));
        table::<Vec<_>>(&self.title(), ["Size".into()].into_iter().chain(names).collect(), rows)
    }

    /// Of our own figures and the peers', in cache.
    fn plot(&self, directory: &Path) -> Result<()> {
        let line = |column: &[Series]| {
            let warm = column.iter().filter(|series| !series.trial.work.cold);
            let points = warm.filter_map(|series| {
                Some((series.trial.work.size, series.median(self.curve.metric.field)?))
            });
            let trial = column[0].trial;
            Line { contender: trial.contender, label: label(trial), points: points.collect() }
        };
        let path = directory.join(self.curve.name.replace(' ', "-")).with_extension("svg");
        plot::draw(&path, &self.title(), &Vec::from_iter(self.columns().map(line)))
    }

    /// How many times as fast as its reference `ours` is, at the middle point and the worst.
    fn standing(&self, ours: Contender) -> Option<String> {
        let judged = self.rows.iter().zip(&self.verdicts);
        let judged: Vec<_> = judged.filter(|(row, _)| row.subjects[0].contender == ours).collect();
        let speeds = judged.iter().map(|(row, verdict)| {
            let ratio = verdict.goals[0].ratio?.median;
            Some((if self.curve.is_bandwidth() { ratio } else { 1.0 / ratio }, row.work))
        });
        let speeds = speeds.collect::<Option<Vec<_>>>()?;
        let Spread { median, min, .. } = Spread::of(speeds.iter().map(|at| at.0).collect())?;
        let worst = speeds.iter().find(|at| at.0 == min)?.1.point();
        let met = judged.iter().filter(|(_, verdict)| verdict.met == Some(true)).count();
        Some(format!("{met}/{}: {median:.1}×, least {min:.2}× ({worst})", judged.len()))
    }
}

fn label(Trial { contender, work, .. }: Trial) -> String {
    format!("{contender}{}", if work.keyed { ", keyed" } else { "" })
}

/// The tables of all of `curves`. Their plots go into `directory`.
pub fn show(curves: &[Swept], directory: &Path) -> Result<String> {
    if curves.is_empty() {
        return Ok(String::new());
    }
    curves.iter().try_for_each(|curve| curve.plot(directory))?;
    let standings = curves.iter().filter_map(|swept| {
        let cells = INTERFACES.map(|ours| swept.standing(ours));
        let row = cells.clone().map(|cell| cell.unwrap_or("-".into()));
        cells
            .iter()
            .any(Option::is_some)
            .then(|| [swept.curve.name.into()].into_iter().chain(row).collect())
    });
    let header = ["Feature"].into_iter().chain(INTERFACES.map(Contender::interface));
    Ok([
        curves.iter().map(Swept::table).collect(),
        Rule::ALL
            .map(|held_to| {
                let curves = curves.iter().filter(|at| at.curve.rule == held_to);
                rule(&held_to.text(), curves.flat_map(|at| &at.verdicts))
            })
            .concat(),
        rule(
            "No step in size cuts bandwidth by over a fifth",
            curves.iter().flat_map(|at| &at.steps),
        ),
        table::<Vec<_>>(
            "Sizes that meet their target, and speed to the reference's: median, and least",
            header.map(String::from).collect(),
            standings,
        ),
    ]
    .concat())
}

/// Says how often `rule` holds, and lists the exceptions.
fn rule<'v>(rule: &str, verdicts: impl Iterator<Item = &'v Verdict>) -> String {
    // Rows that were left out on purpose are no cases.
    let verdicts = verdicts.filter(|at| at.met.is_some() || !at.failed.is_empty());
    let (held, exceptions): (Vec<_>, Vec<_>) = verdicts.partition(|at| at.met == Some(true));
    let (held, all) = (held.len(), held.len() + exceptions.len());
    let exceptions = report::verdicts(&format!("{rule}: exceptions"), exceptions);
    if all == 0 {
        exceptions
    } else {
        format!("{exceptions}{rule}: holds in {held} of {all} cases.\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::super::curves::PLAIN;
    use super::super::model::{MIB, Work};
    use super::*;

    /// Rust's bandwidth at some sizes, beside peers that always give 70 MB/s.
    fn bandwidth(figures: &[(usize, f64)]) -> Swept {
        let figure = |work| figures.iter().find(|at| work == Work::new("stream", at.0));
        let mut rows = PLAIN[1].comparisons();
        rows.retain(|row| {
            row.subjects[0].contender == Contender::Rust && figure(row.work).is_some()
        });
        let mut trials: Vec<_> = rows.iter().flat_map(Comparison::trials).collect();
        trials.sort_by_key(|trial| trial.contender.to_string());
        let series = trials.into_iter().map(|trial| {
            let ours = figure(trial.work).filter(|_| trial.contender == Contender::Rust);
            let runs = vec![serde_json::json!({ "mb_per_s": ours.map_or(70.0, |at| at.1) })];
            Series { trial, runs, failure: None }
        });
        Swept::new(PLAIN[1], rows, series.collect())
    }

    #[test]
    fn a_step_may_cost_a_fifth_of_the_bandwidth_and_no_more() {
        let swept = bandwidth(&[(0, 0.0), (32, 100.0), (33, 81.0), (4096, 64.0)]);
        let met: Vec<_> = swept.steps.iter().map(|step| step.met).collect();
        assert_eq!(met, [Some(true), Some(false)]);
    }

    #[test]
    fn the_standing_names_the_worst_size() {
        let swept = bandwidth(&[(32, 700.0), (4096, 35.0), (MIB, 140.0)]);
        assert_eq!(swept.standing(Contender::Rust).unwrap(), "2/3: 2.0×, least 0.50× (4 KiB)");
    }

    #[test]
    fn only_what_was_measured_is_tabled_and_plotted() {
        let directory = tempfile::tempdir().unwrap();
        let swept = bandwidth(&[(0, 0.0), (32, 100.0), (MIB, 900.0)]);
        let tables = show(&[swept], directory.path()).unwrap();
        assert!(tables.contains("| 1 MiB") && !tables.contains("64 MiB"), "{tables}");
        let plot = std::fs::read_to_string(directory.path().join("bandwidth.svg")).unwrap();
        assert!(plot.contains("Rust muslin udp") && !plot.contains("MPICH"));
    }
}
