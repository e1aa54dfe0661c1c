//! `cargo xtask bench`: muslin beside its peers and the raw floors, in one run.
//!
//! `table`, `features` and `sweep` say what is compared, `programs` installs and builds the
//! contenders, `runner` runs one on a `wire`, `measure` alternates them, `judge` finds the ratios,
//! and `report` and `plot` show them.

mod features;
mod judge;
mod measure;
mod model;
mod plot;
mod programs;
mod report;
mod runner;
mod sweep;
mod table;
mod wire;

use crate::arguments::WrongCall;
use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use judge::Verdict;
use measure::{Pace, Series};
use model::{Comparison, Trial};
use programs::Programs;
use std::env;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

/// Set for the copy of this program that has the privilege to make networks.
const MEASURING: &str = "MUSLIN_BENCH_MEASURING";

/// Unless its rounds are given, a sweep cuts them short to keep to this.
const SWEEP_TIME: Duration = Duration::from_secs(200);

#[derive(clap::Args)]
pub struct Task {
    /// Run the comparisons whose names have all of these words, such as `memif latency`
    filter: Vec<String>,
    /// Measure latency and bandwidth from 0 B to 64 MiB instead, and plot them
    #[arg(long)]
    sweep: bool,
    /// One round of short runs
    #[arg(long)]
    quick: bool,
    /// How many times each contender runs [default: 5; in a sweep, 3 as far as time allows]
    #[arg(long)]
    rounds: Option<NonZeroUsize>,
    /// Run only the peers and the raw floors, to see what this machine gives
    #[arg(long)]
    references_only: bool,
    /// Fail when a target is missed, not only when a contender cannot run
    #[arg(long, conflicts_with = "references_only")]
    strict: bool,
}

/// Comparisons that share a table.
struct Section {
    heading: &'static str,
    rows: Vec<Comparison>,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let sections = self.chosen()?;
        let workspace = Workspace::load()?;
        let programs = Programs::new(&workspace);
        if env::var_os(MEASURING).is_some() {
            return self.measure_and_report(&sections, &programs);
        }
        // Installing and building come first and without privilege: sudo does not work in a user
        // namespace.
        let rows = sections.iter().flat_map(|section| &section.rows);
        let trials = rows.flat_map(|comparison| self.trials(comparison));
        programs.prepare(&trials.map(|trial| trial.contender).collect::<Vec<_>>())?;
        let mut measuring = muslin_rig::privileged(env::current_exe()?);
        let error = measuring.args(env::args_os().skip(1)).env(MEASURING, "1").exec();
        Err(error).with_context(|| format!("cannot run {measuring:?}"))
    }

    fn chosen(&self) -> Result<Vec<Section>> {
        let mut sections = if self.sweep {
            vec![Section {
                heading: "No size is slower than the best peer",
                rows: sweep::comparisons(),
            }]
        } else {
            vec![
                Section { heading: "Targets", rows: table::comparisons() },
                Section { heading: "Features", rows: features::comparisons() },
            ]
        };
        let (filter, mut names) = (self.filter.join(" "), String::new());
        for Section { heading, rows } in &mut sections {
            rows.retain(|row| self.trials(row).next().is_some());
            names.extend(rows.iter().map(|row| format!("\n  {}", row.name)));
            rows.retain(|row| matches(&format!("{heading} {}", row.name), &filter));
        }
        if sections.iter().all(|section| section.rows.is_empty()) {
            let why = format!("no comparison matches {filter:?}; the comparisons are:{names}");
            return Err(WrongCall(why).into());
        }
        Ok(sections)
    }

    fn trials(&self, comparison: &Comparison) -> impl Iterator<Item = Trial> {
        comparison.trials().filter(|trial| !self.references_only || trial.contender.is_reference())
    }

    /// The pace of a group that should end by `sweep_deadline` if it is part of a sweep.
    fn pace(&self, sweep_deadline: Instant) -> Pace {
        let (rounds, run_ms, limit_s) = match (self.quick, self.sweep) {
            (true, _) => (1, 50, 15),
            (false, true) => (3, 50, 15),
            (false, false) => (5, 250, 60),
        };
        Pace {
            rounds: self.rounds.map_or(rounds, NonZeroUsize::get),
            run: Duration::from_millis(run_ms),
            limit: Duration::from_secs(limit_s),
            deadline: (self.sweep && self.rounds.is_none()).then_some(sweep_deadline),
        }
    }

    /// Neighbours that do the same work on the same wire share their runs.
    fn measure(&self, rows: &[Comparison], programs: &Programs) -> (Vec<Verdict>, Vec<Series>) {
        let groups: Vec<_> = rows.chunk_by(|a, b| (a.wire, a.work) == (b.wire, b.work)).collect();
        let (start, mut verdicts, mut series) = (Instant::now(), Vec::new(), Vec::new());
        for (group, number) in groups.iter().zip(1..) {
            let pace = self.pace(start + SWEEP_TIME * number / groups.len() as u32);
            let trials = group.iter().flat_map(|comparison| self.trials(comparison));
            let measured = measure::alternate(trials, pace, programs);
            verdicts.extend(group.iter().map(|comparison| judge::judge(comparison, &measured)));
            series.extend(measured);
        }
        (verdicts, series)
    }

    fn measure_and_report(&self, sections: &[Section], programs: &Programs) -> Result<()> {
        let (mut judged, mut series) = (Vec::new(), Vec::new());
        for Section { heading, rows } in sections {
            let (verdicts, measured) = self.measure(rows, programs);
            judged.push((*heading, verdicts));
            series.extend(measured);
        }
        let (name, tables) = if self.sweep {
            let steps = sweep::steps(&series);
            let steps = steps.iter().map(|step| judge::judge(step, &series)).collect();
            judged.push(("No step in size cuts bandwidth by more than a fifth", steps));
            let rules = judged.iter().map(|(rule, verdicts)| sweep::rule(rule, verdicts));
            ("sweep", sweep::curves(&series, &programs.directory())? + &*String::from_iter(rules))
        } else {
            let tables =
                judged.iter().map(|(heading, verdicts)| report::verdicts(heading, verdicts));
            ("results", report::trials(&series) + &*String::from_iter(tables))
        };
        let verdicts: Vec<_> = judged.iter().flat_map(|(_, verdicts)| verdicts).collect();
        report::publish(name, &tables, &verdicts, &series, programs)?;

        let failed = series.iter().filter(|series| series.failure.is_some()).count();
        ensure!(failed == 0, "{failed} of {} trials could not run", series.len());
        let missed = verdicts.iter().filter(|verdict| verdict.met != Some(true)).count();
        ensure!(!self.strict || missed == 0, "{missed} of {} targets missed", verdicts.len());
        Ok(())
    }
}

/// Whether each word of `filter` begins a word of `name`. Numbers match only whole.
fn matches(name: &str, filter: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '%');
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let name = words(name);
    words(filter).iter().all(|wanted| {
        let number = wanted.parse::<u64>().is_ok();
        name.iter().any(|word| if number { word == wanted } else { word.starts_with(wanted) })
    })
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_filter_picks_by_the_starts_of_words_and_by_whole_numbers() {
        assert!(matches("veth 1 MiB writes, libfabric", " LIBFABRIC write 1 mib\n"));
        assert!(matches("veth fetch-add", ""));
        assert!(!matches("veth 16 KiB writes", "1"));
        assert!(!matches("1% loss", "1"));
        assert!(!matches("unexpected messages", "expected"));
    }
}
