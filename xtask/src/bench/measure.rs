//! Running trials in turn, in short runs, so that drift in the machine touches all alike.

use super::model::{Contender, Trial, Wire, Work};
use super::programs::Programs;
use super::runner::{Load, Runner};
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

const CALIBRATION_RUNS: usize = 5;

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

    fn fail(&mut self, error: &anyhow::Error) {
        eprintln!("Failed: {}: {error:#}", self.trial);
        self.failure = Some(format!("{error:#}"));
    }
}

/// Runs each distinct trial once a round. One that fails drops out, and the others go on.
pub fn alternate(
    trials: impl Iterator<Item = Trial>,
    rounds: usize,
    programs: &Programs,
) -> Vec<Series> {
    let mut entries: Vec<(Series, Option<(Runner, Load)>)> = Vec::new();
    for trial in trials {
        if entries.iter().all(|(series, _)| series.trial != trial) {
            eprintln!("Measuring {trial}");
            let mut series = Series { trial, runs: Vec::new(), failure: None };
            let ready = calibrate(trial, programs).inspect_err(|error| series.fail(error));
            entries.push((series, ready.ok()));
        }
    }
    for round in 0..rounds {
        for turn in 0..entries.len() {
            // Nobody always goes first.
            let index = (round + turn) % entries.len();
            let (series @ Series { failure: None, .. }, Some((runner, load))) = &mut entries[index]
            else {
                continue;
            };
            match runner.run(*load) {
                Ok(run) => series.runs.push(run),
                Err(error) => series.fail(&error),
            }
        }
    }
    entries.into_iter().map(|(series, _)| series).collect()
}

/// Checks a trial's data in an untimed run, then finds how many iterations fill a timed one.
fn calibrate<'p>(trial: Trial, programs: &'p Programs) -> Result<(Runner<'p>, Load)> {
    let runner = Runner::new(trial, programs)?;
    let (seconds, fewest) = run_length(trial);
    let mut load = Load { iterations: fewest, verify: false };
    if matches!(trial.contender, Contender::Example(_)) || trial.work == Work::MPI4PY {
        return Ok((runner, load));
    }
    let mut run = runner.run(Load { verify: true, ..load })?;
    // Checking slows a contender, so that run gives only a first guess.
    for attempt in 0..CALIBRATION_RUNS {
        let rate = run["msgs_per_s"].as_f64().context("its JSON has no msgs_per_s")?;
        let long_enough = load.iterations as f64 / rate >= seconds / 4.0;
        load.iterations = ((rate * seconds) as u64).max(fewest);
        if attempt > 0 && long_enough {
            break;
        }
        run = runner.run(load)?;
    }
    Ok((runner, load))
}

/// How many seconds a timed run should take, and its fewest iterations however long they take.
fn run_length(trial: Trial) -> (f64, u64) {
    match (trial.wire, trial.work.test) {
        // A mean over rare losses says nothing until it has seen some: about ten, here.
        (Wire::Dropping(per_thousand @ 1..), "latency") => (0.5, 5000 / u64::from(per_thousand)),
        // Long enough to outlast one of TCP's 200 ms timeouts.
        (Wire::Dropping(_), _) => (0.5, 8),
        // A whole batch, to fill the pipeline.
        _ => (0.25, 64),
    }
}
