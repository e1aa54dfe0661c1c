//! Running trials in turn, in short runs, so that drift in the machine touches all alike.

use super::judge::Spread;
use super::model::{Contender, MIB, Trial, Wire, Work};
use super::programs::Programs;
use super::runner::{Load, Runner};
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use std::time::{Duration, Instant};

const CALIBRATION_RUNS: usize = 5;

/// How thoroughly trials are run.
#[derive(Clone, Copy)]
pub struct Pace {
    pub rounds: usize,
    /// How long a timed run should take.
    pub run: Duration,
    /// How long a run may take before its trial counts as failed.
    pub limit: Duration,
    /// After the first round, none starts that would end later than this.
    pub deadline: Option<Instant>,
}

/// What a trial gave.
#[derive(Serialize)]
pub struct Series {
    pub trial: Trial,
    /// The JSON of each round's run.
    pub runs: Vec<Value>,
    /// Why it stopped running, if it did. It then has no figure.
    pub failure: Option<String>,
}

impl Series {
    /// The value of `field` in each round.
    pub fn values(&self, field: &str) -> Option<Vec<f64>> {
        let values = self.runs.iter().map(|run| run[field].as_f64());
        self.failure.is_none().then(|| values.collect())?
    }

    pub fn median(&self, field: &str) -> Option<f64> {
        Some(Spread::of(self.values(field)?)?.median)
    }

    fn fail(&mut self, error: &anyhow::Error) {
        eprintln!("Failed: {}: {error:#}", self.trial);
        self.failure = Some(format!("{error:#}"));
    }
}

/// Runs each distinct trial once a round. One that fails drops out, and the others go on.
pub fn alternate(
    trials: impl Iterator<Item = Trial>,
    pace: Pace,
    programs: &Programs,
) -> Vec<Series> {
    let mut entries: Vec<(Series, Option<Entrant>)> = Vec::new();
    for trial in trials {
        if entries.iter().all(|(series, _)| series.trial != trial) {
            eprintln!("Measuring {trial}");
            let mut series = Series { trial, runs: Vec::new(), failure: None };
            let ready = Entrant::new(trial, pace, programs).inspect_err(|error| series.fail(error));
            entries.push((series, ready.ok()));
        }
    }
    for round in 0..pace.rounds {
        let start = Instant::now();
        for turn in 0..entries.len() {
            // Nobody always goes first.
            let index = (round + turn) % entries.len();
            let (series @ Series { failure: None, .. }, Some(entrant)) = &mut entries[index] else {
                continue;
            };
            match entrant.run() {
                Ok(run) => series.runs.push(run),
                Err(error) => series.fail(&error),
            }
        }
        if pace.deadline.is_some_and(|deadline| Instant::now() + start.elapsed() > deadline) {
            break;
        }
    }
    entries.into_iter().map(|(series, _)| series).collect()
}

/// A trial whose data has been checked, and the iterations that should fill a timed run.
struct Entrant<'p> {
    runner: Runner<'p>,
    length: Length,
    iterations: u64,
    /// How many more runs may be spent on finding `iterations`.
    calibrations: usize,
}

impl<'p> Entrant<'p> {
    fn new(trial: Trial, pace: Pace, programs: &'p Programs) -> Result<Self> {
        let (runner, length) = (Runner::new(trial, programs, pace.limit)?, Length::of(trial, pace));
        if matches!(trial.contender, Contender::Alone(_) | Contender::Waiting(_))
            || trial.work == Work::MPI4PY
        {
            return Ok(Self { runner, length, iterations: 1, calibrations: 0 });
        }
        // Each checked operation needs a buffer of its own.
        let checked = (16 * MIB / trial.work.size.max(1)).clamp(1, 64) as u64;
        let run = runner.run(Load { iterations: checked, verify: true })?;
        // Checking slows a contender, so this is only a first guess.
        let iterations = length.iterations(rate(&run)?);
        Ok(Self { runner, length, iterations, calibrations: CALIBRATION_RUNS })
    }

    /// A timed run. The first time, runs that turn out too short are repeated with more to do.
    fn run(&mut self) -> Result<Value> {
        loop {
            let run = self.runner.run(Load { iterations: self.iterations, verify: false })?;
            if self.calibrations == 0 {
                return Ok(run);
            }
            let wanted = self.length.iterations(rate(&run)?);
            let long_enough = 2 * self.iterations >= wanted;
            self.iterations = wanted;
            if long_enough {
                self.calibrations = 0;
                return Ok(run);
            }
            self.calibrations -= 1;
        }
    }
}

fn rate(run: &Value) -> Result<f64> {
    run["msgs_per_s"].as_f64().context("its JSON has no msgs_per_s")
}

/// How long a timed run should take, and its fewest iterations however long they take.
struct Length {
    seconds: f64,
    fewest: u64,
}

impl Length {
    fn of(Trial { wire, work, .. }: Trial, pace: Pace) -> Self {
        let seconds = pace.run.as_secs_f64();
        let (seconds, fewest) = match (wire, work.test) {
            // A mean over rare losses says nothing until it has seen some: about ten, here.
            (Wire::Dropping(per_thousand @ 1..), "latency") => {
                (0.5, 5000 / u64::from(per_thousand))
            }
            // Long enough to outlast one of TCP's 200 ms timeouts.
            (Wire::Dropping(_), _) => (0.5, 8),
            // A whole batch, to fill the pipeline, unless a few operations do that.
            _ => (seconds, (64 * MIB / work.size.max(1)).clamp(2, 64) as u64),
        };
        Self { seconds, fewest }
    }

    fn iterations(&self, per_second: f64) -> u64 {
        ((per_second * self.seconds) as u64).max(self.fewest)
    }
}
