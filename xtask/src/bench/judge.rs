//! From runs to ratios, and from ratios to whether a target is met.

use super::measure::Series;
use super::model::{Comparison, Goal, Metric, Target, Trial};
use serde::Serialize;

/// The middle and the extremes of some values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let (&min, &max) = (values.first()?, values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, min, max })
    }
}

/// One contender's figure.
#[derive(Serialize)]
pub struct Figure {
    pub contender: String,
    pub metric: Metric,
    pub value: Spread,
    #[serde(skip)]
    rounds: Vec<f64>,
}

/// How one goal went. What could not be measured is `None`.
#[derive(Serialize)]
pub struct Outcome {
    pub target: Target,
    /// Whether the target bounds a ratio, not the figure itself.
    pub relative: bool,
    pub measured: Option<Figure>,
    pub reference: Option<Figure>,
    /// Of the ratios, or differences, within each round, so that drift between rounds cancels.
    pub ratio: Option<Spread>,
    pub met: Option<bool>,
}

/// How one comparison went.
#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub goals: Vec<Outcome>,
    pub met: Option<bool>,
    /// The contenders that could not run.
    pub failed: Vec<String>,
}

pub fn judge(comparison: &Comparison, series: &[Series]) -> Verdict {
    let goals: Vec<_> =
        comparison.goals.iter().map(|goal| outcome(comparison, goal, series)).collect();
    let reached = goals.iter().any(|goal| goal.met == Some(true));
    let decided = reached || goals.iter().all(|goal| goal.met.is_some());
    let failed = series.iter().filter(|series| {
        series.failure.is_some() && comparison.trials().any(|trial| trial == series.trial)
    });
    let failed = failed.map(|series| series.trial.contender.to_string()).collect();
    Verdict { name: comparison.name.clone(), goals, met: decided.then_some(reached), failed }
}

fn outcome(comparison: &Comparison, goal: &Goal, series: &[Series]) -> Outcome {
    let measured = best(&comparison.subjects, comparison.metric, goal.target, series);
    let reference = best(&goal.references, goal.metric, goal.target, series);
    let ratio = measured.as_ref().zip(reference.as_ref()).and_then(|(ours, theirs)| {
        let compare = |(a, b): (&f64, &f64)| match goal.target {
            Target::AddsAtMost(_) => a - b,
            _ => a / b,
        };
        Spread::of(ours.rounds.iter().zip(&theirs.rounds).map(compare).collect())
    });
    let relative = !goal.references.is_empty();
    let judged = if relative { ratio } else { measured.as_ref().map(|figure| figure.value) };
    let met = judged.map(|Spread { median, .. }| match goal.target {
        Target::AtLeast(bound) => median >= bound,
        Target::AtMost(bound) | Target::AddsAtMost(bound) => median <= bound,
    });
    Outcome { target: goal.target, relative, measured, reference, ratio, met }
}

/// The trial with the best median. If any has no figure the best is unknown: a peer that fails
/// must not make a target easier.
fn best(trials: &[Trial], metric: Metric, target: Target, series: &[Series]) -> Option<Figure> {
    let figure = |trial: &Trial| {
        let rounds = series.iter().find(|series| series.trial == *trial)?.values(metric.field)?;
        let value = Spread::of(rounds.clone())?;
        Some(Figure { contender: trial.contender.to_string(), metric, value, rounds })
    };
    let figures = trials.iter().map(figure).collect::<Option<Vec<_>>>()?.into_iter();
    let by_median = |a: &Figure, b: &Figure| a.value.median.total_cmp(&b.value.median);
    match target {
        Target::AtLeast(_) => figures.max_by(by_median),
        Target::AtMost(_) | Target::AddsAtMost(_) => figures.min_by(by_median),
    }
}

#[cfg(test)]
mod tests {
    use super::super::model::Target::{AddsAtMost, AtLeast, AtMost};
    use super::super::model::{Contender, Link, Wire, Work};
    use super::*;

    const OURS: Contender = Contender::Muslin(Link::Udp);
    const TCP: Contender = Contender::Fabric("tcp");
    const UCX: Contender = Contender::Ucx;
    const WORK: Work = Work::new("stream", 8);

    fn row() -> Comparison {
        Comparison::new("row", Wire::Veth, WORK, Metric { field: "x", unit: "" }).by(OURS)
    }

    fn series(contender: Contender, values: &[f64]) -> Series {
        let runs = values.iter().map(|x| serde_json::json!({ "x": x })).collect();
        Series { trial: Trial { contender, wire: Wire::Veth, work: WORK }, runs, failure: None }
    }

    #[test]
    fn the_ratio_is_the_median_of_each_rounds_ratio() {
        let runs = [series(OURS, &[2.0, 30.0, 8.0]), series(TCP, &[1.0, 10.0, 16.0])];
        let verdict = judge(&row().reach(AtLeast(2.0), &[TCP]), &runs);
        assert_eq!(verdict.goals[0].ratio, Some(Spread { median: 2.0, min: 0.5, max: 3.0 }));
        assert_eq!(verdict.met, Some(true));
    }

    #[test]
    fn the_reference_is_the_hardest_to_beat_in_either_direction() {
        let runs = [series(OURS, &[4.0]), series(TCP, &[2.0]), series(UCX, &[8.0])];
        assert_eq!(judge(&row().reach(AtLeast(1.0), &[TCP, UCX]), &runs).met, Some(false));
        assert_eq!(judge(&row().reach(AtMost(1.0), &[TCP, UCX]), &runs).met, Some(false));
        let either = row().reach(AtMost(1.0), &[TCP]).reach(AtMost(1.0), &[UCX]);
        assert_eq!(judge(&either, &runs).met, Some(true));
    }

    #[test]
    fn an_overhead_is_a_difference() {
        let runs = [series(OURS, &[10.5]), series(TCP, &[10.0])];
        let met = |bound| judge(&row().reach(AddsAtMost(bound), &[TCP]), &runs).met;
        assert_eq!((met(0.5), met(0.4)), (Some(true), Some(false)));
    }

    #[test]
    fn a_peer_that_fails_leaves_the_target_undecided() {
        let failed = Series { failure: Some("crashed".into()), ..series(UCX, &[1.0]) };
        let runs = [series(OURS, &[4.0]), series(TCP, &[2.0]), failed];
        let verdict = judge(&row().reach(AtLeast(1.0), &[TCP, UCX]), &runs);
        assert_eq!((verdict.met, verdict.failed), (None, vec![UCX.to_string()]));
    }

    #[test]
    fn a_target_without_references_bounds_the_figure_itself() {
        let met = |bytes| judge(&row().reach(AtMost(256.0), &[]), &[series(OURS, &[bytes])]).met;
        assert_eq!((met(256.0), met(257.0)), (Some(true), Some(false)));
    }
}
