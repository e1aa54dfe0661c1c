//! `cargo xtask bench`: muslin beside its peers and the raw floors, in one run.
//!
//! `table` says what is compared, `programs` installs and builds the contenders, `runner` runs one
//! on a `wire`, `measure` alternates them, `judge` finds the ratios and `report` shows them.

mod judge;
mod measure;
mod model;
mod programs;
mod report;
mod runner;
mod table;
mod wire;

use crate::shell::WrongCall;
use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use model::{Comparison, Trial};
use programs::Programs;
use std::env;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;

/// Set for the copy of this program that has the privilege to make networks.
const MEASURING: &str = "MUSLIN_BENCH_MEASURING";

#[derive(clap::Args)]
pub struct Task {
    /// Run the comparisons whose names have all of these words, such as `memif latency`
    filter: Vec<String>,
    /// How many times each contender runs
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Run only the peers and the raw floors, to see what this machine gives
    #[arg(long)]
    references_only: bool,
    /// Fail when a target is missed, not only when a contender cannot run
    #[arg(long, conflicts_with = "references_only")]
    strict: bool,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let comparisons = self.chosen()?;
        let workspace = Workspace::load()?;
        let programs = Programs::new(&workspace);
        if env::var_os(MEASURING).is_some() {
            return self.measure(&comparisons, &programs);
        }
        // Installing and building come first and without privilege: sudo does not work in a user
        // namespace.
        let trials = comparisons.iter().flat_map(|comparison| self.trials(comparison));
        programs.prepare(&trials.map(|trial| trial.contender).collect::<Vec<_>>())?;
        let mut measuring = muslin_rig::privileged(env::current_exe()?);
        let error = measuring.args(env::args_os().skip(1)).env(MEASURING, "1").exec();
        Err(error).with_context(|| format!("cannot run {measuring:?}"))
    }

    fn chosen(&self) -> Result<Vec<Comparison>> {
        let filter = self.filter.join(" ").to_lowercase();
        let (chosen, others): (Vec<_>, Vec<_>) =
            table::comparisons().into_iter().partition(|row| {
                let name = row.name.to_lowercase();
                filter.split_whitespace().all(|word| name.contains(word))
                    && self.trials(row).next().is_some()
            });
        if chosen.is_empty() {
            let runnable = others.iter().filter(|row| self.trials(row).next().is_some());
            let names = runnable.map(|row| row.name).collect::<Vec<_>>().join("\n  ");
            let why = format!("no comparison matches {filter:?}; the comparisons are:\n  {names}");
            return Err(WrongCall(why).into());
        }
        Ok(chosen)
    }

    fn trials(&self, comparison: &Comparison) -> impl Iterator<Item = Trial> {
        comparison.trials().filter(|trial| !self.references_only || trial.contender.is_reference())
    }

    fn measure(&self, comparisons: &[Comparison], programs: &Programs) -> Result<()> {
        let (mut verdicts, mut series) = (Vec::new(), Vec::new());
        // Neighbours that do the same work on the same wire share their runs.
        for group in comparisons.chunk_by(|a, b| (a.wire, a.work) == (b.wire, b.work)) {
            let trials = group.iter().flat_map(|comparison| self.trials(comparison));
            let measured = measure::alternate(trials, self.rounds.get(), programs);
            verdicts.extend(group.iter().map(|comparison| judge::judge(comparison, &measured)));
            series.extend(measured);
        }
        report::publish(&verdicts, &series, self.rounds.get(), programs)?;

        let failed = series.iter().filter(|series| series.failure.is_some()).count();
        ensure!(failed == 0, "{failed} of {} trials could not run", series.len());
        let missed = verdicts.iter().filter(|verdict| verdict.met != Some(true)).count();
        ensure!(!self.strict || missed == 0, "{missed} of {} targets missed", verdicts.len());
        Ok(())
    }
}
