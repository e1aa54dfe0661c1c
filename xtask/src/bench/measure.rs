//! Running trials in turn, in short runs, so that drift in the machine touches all alike.

use super::judge::Spread;
use super::model::{Contender, MIB, Trial, Wire, Work};
use super::orders::Load;
use super::programs::Programs;
use super::runner::Runner;
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const CALIBRATION_RUNS: usize = 5;

/// How thoroughly trials are run.
#[derive(Clone, Copy)]
pub struct Pace {
    pub rounds: usize,
    /// How long a timed run should take.
    pub run: Duration,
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
}

/// Runs each distinct trial once a round. One that fails drops out with those that run with it, and
/// the others go on.
pub fn alternate(
    trials: impl Iterator<Item = Trial>,
    pace: Pace,
    programs: &Programs,
) -> Vec<Series> {
    let mut entrants: Vec<Entrant> = Vec::new();
    for trial in trials {
        match entrants.iter_mut().find(|entrant| entrant.series[0].trial.runs_with(trial)) {
            Some(entrant) => entrant.add(trial),
            None => entrants.push(Entrant::new(trial, pace)),
        }
    }
    let runners: Vec<_> = entrants.iter_mut().map(|entrant| entrant.prepare(programs)).collect();
    for round in 0..pace.rounds {
        // Nobody always goes first.
        for index in (0..entrants.len()).map(|turn| (round + turn) % runners.len()) {
            if let Some(runner) = &runners[index] {
                entrants[index].take_turn(runner);
            }
        }
    }
    entrants.into_iter().flat_map(|entrant| entrant.series).collect()
}

/// Trials that run together, and the iterations that should fill a timed run of each.
struct Entrant {
    pace: Pace,
    series: Vec<Series>,
    loads: Vec<Load>,
    /// How many more runs may be spent on finding the iterations.
    calibrations: usize,
}

impl Entrant {
    fn new(trial: Trial, pace: Pace) -> Self {
        let mut entrant = Self { pace, series: Vec::new(), loads: Vec::new(), calibrations: 0 };
        entrant.add(trial);
        entrant
    }

    fn add(&mut self, trial: Trial) {
        if self.series.iter().all(|series| series.trial != trial) {
            self.series.push(Series { trial, runs: Vec::new(), failure: None });
            self.loads.push(Load { work: trial.work, iterations: 1 });
        }
    }

    /// Lays the network and checks the data.
    fn prepare<'p>(&mut self, programs: &'p Programs) -> Option<Runner<'p>> {
        let trial = self.series[0].trial;
        match self.series.len() {
            1 => eprintln!("Measuring {trial}"),
            count => eprintln!("Measuring {trial}, and {} more sizes", count - 1),
        }
        let runner = Runner::new(trial, programs);
        let checked = runner.and_then(|runner| self.check(&runner).map(|()| runner));
        checked.inspect_err(|error| self.fail(error)).ok()
    }

    fn check(&mut self, runner: &Runner) -> Result<()> {
        let Trial { contender, work, .. } = self.series[0].trial;
        if matches!(contender, Contender::Alone(_) | Contender::Waiting(_)) || work == Work::MPI4PY
        {
            return Ok(());
        }
        // Each checked operation needs a buffer of its own.
        let check = |size| Load {
            work: Work { size, cold: false, ..work },
            iterations: (8 * MIB / size.max(1)).clamp(1, 64) as u64,
        };
        let sizes = BTreeSet::from_iter(self.loads.iter().map(|load| load.work.size));
        let runs = runner.run(&Vec::from_iter(sizes.iter().copied().map(check)), true)?;
        let runs = BTreeMap::from_iter(sizes.into_iter().zip(runs));
        // Checking slows a contender, so this is only a first guess.
        self.calibrate(Vec::from_iter(self.loads.iter().map(|load| &runs[&load.work.size])))?;
        self.calibrations = CALIBRATION_RUNS;
        Ok(())
    }

    /// Sets the iterations from `runs`, and says whether those were long enough themselves.
    fn calibrate<'r>(&mut self, runs: impl IntoIterator<Item = &'r Value>) -> Result<bool> {
        let mut long_enough = true;
        for ((load, series), run) in self.loads.iter_mut().zip(&self.series).zip(runs) {
            let wanted = Length::of(series.trial, self.pace).iterations(rate(run)?);
            long_enough &= 2 * load.iterations >= wanted;
            load.iterations = wanted;
        }
        Ok(long_enough)
    }

    fn take_turn(&mut self, runner: &Runner) {
        if self.series[0].failure.is_some() {
            return;
        }
        match self.run(runner) {
            Ok(runs) => {
                self.series.iter_mut().zip(runs).for_each(|(series, run)| series.runs.push(run))
            }
            Err(error) => self.fail(&error),
        }
    }

    /// A timed run. The first time, runs that turn out too short are repeated with more to do.
    fn run(&mut self, runner: &Runner) -> Result<Vec<Value>> {
        loop {
            let runs = runner.run(&self.loads, false)?;
            if self.calibrations == 0 || self.calibrate(&runs)? {
                self.calibrations = 0;
                return Ok(runs);
            }
            self.calibrations -= 1;
        }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        eprintln!("Failed: {}: {error:#}", self.series[0].trial);
        self.series.iter_mut().for_each(|series| series.failure = Some(format!("{error:#}")));
    }
}

fn rate(run: &Value) -> Result<f64> {
    run["msgs_per_s"].as_f64().context("its JSON has no msgs_per_s")
}

/// How long a timed run should take, and the bounds on its iterations however long they take.
struct Length {
    seconds: f64,
    fewest: u64,
    most: u64,
}

impl Length {
    fn of(Trial { wire, work, .. }: Trial, pace: Pace) -> Self {
        match (wire, work.test) {
            // A mean over rare losses says nothing until it has seen some: from ten to a hundred,
            // here. A run that saw none must not ask for many more, since each can cost TCP 200 ms.
            (Wire::Dropping(per_thousand @ 1..), "latency") => {
                let fewest = 5000 / u64::from(per_thousand);
                Self { seconds: 0.5, fewest, most: 10 * fewest }
            }
            // Long enough to outlast one of TCP's 200 ms timeouts.
            (Wire::Dropping(_), _) => Self { seconds: 0.5, fewest: 8, most: u64::MAX },
            // A whole batch, to fill the pipeline, unless a few operations do that.
            _ => {
                let fewest = (64 * MIB / work.size.max(1)).clamp(2, 64) as u64;
                Self { seconds: pace.run.as_secs_f64(), fewest, most: u64::MAX }
            }
        }
    }

    fn iterations(&self, per_second: f64) -> u64 {
        ((per_second * self.seconds) as u64).clamp(self.fewest, self.most)
    }
}
