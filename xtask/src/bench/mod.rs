//! `cargo xtask bench`: muslin beside its peers and the raw floors, in one run.
//!
//! `table`, `features` and `curves` say what is compared, `programs` installs and builds the
//! contenders, `runner` runs one on a `wire` with its `orders`, `measure` alternates them, `judge`
//! finds the ratios, and `report`, `sweep` and `plot` show them.

mod curves;
mod features;
mod judge;
mod measure;
mod model;
mod orders;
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
use curves::Curve;
use measure::Pace;
use model::{Comparison, Size, Trial};
use programs::Programs;
use std::env;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::time::Duration;
use sweep::Swept;

/// Set for the copy of this program that has the privilege to make networks.
const MEASURING: &str = "MUSLIN_BENCH_MEASURING";

#[derive(clap::Args)]
pub struct Task {
    /// Run the comparisons whose names have all of these words, such as `memif latency`
    filter: Vec<String>,
    /// Measure every feature from 0 B to 64 MiB instead, through Rust, libfabric and MPI
    #[arg(long)]
    sweep: bool,
    /// One round of short runs
    #[arg(long)]
    quick: bool,
    /// How many times each contender runs [default: 5; against size, 3]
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
    /// The curve that they are the points of, if they are.
    curve: Option<Curve>,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let sections = self.chosen()?;
        let workspace = Workspace::load()?;
        let programs = Programs::new(&workspace);
        if env::var_os(MEASURING).is_some() {
            return self.measure_and_report(sections, &programs);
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
        let table = |heading, rows| Section { heading, rows, curve: None };
        let (mut sections, features) = if self.sweep {
            (Vec::new(), curves::FEATURES)
        } else {
            let tables = [
                table("Targets", table::comparisons()),
                table("Features", features::comparisons()),
            ];
            (tables.into(), [].as_slice())
        };
        sections.extend(curves::PLAIN.iter().chain(features).map(|&curve| Section {
            heading: "Sizes",
            rows: curve.comparisons(),
            curve: Some(curve),
        }));
        let (filter, mut names) = (self.filter.join(" "), String::new());
        for Section { heading, rows, curve } in &mut sections {
            rows.retain(|row| self.trials(row).next().is_some());
            match curve {
                Some(Curve { name, .. }) => names += &format!("\n  {name}, SIZE [cold], INTERFACE"),
                None => names.extend(rows.iter().map(|row| format!("\n  {}", row.name))),
            }
            rows.retain(|row| matches(&format!("{heading} {}", row.name), &filter));
        }
        sections.retain(|section| !section.rows.is_empty());
        if sections.is_empty() {
            let sizes =
                Vec::from_iter(curves::SIZES.iter().map(|&size| Size(size).to_string())).join(", ");
            let other =
                if self.sweep { "" } else { "\nWith --sweep, every feature has such a curve." };
            let why = format!(
                "no comparison matches {filter:?}; the comparisons are:{names}\nThe sizes are {sizes}.{other}"
            );
            return Err(WrongCall(why).into());
        }
        Ok(sections)
    }

    fn trials(&self, comparison: &Comparison) -> impl Iterator<Item = Trial> {
        comparison.trials().filter(|trial| !self.references_only || trial.contender.is_reference())
    }

    /// A run of a curve has dozens of points, so each is shorter.
    fn pace(&self, is_curve: bool) -> Pace {
        let (rounds, run_ms) = match (self.quick, is_curve) {
            (true, true) => (1, 5),
            (true, false) => (1, 50),
            (false, true) => (3, 15),
            (false, false) => (5, 250),
        };
        let rounds = self.rounds.map_or(rounds, NonZeroUsize::get);
        Pace { rounds, run: Duration::from_millis(run_ms) }
    }

    fn measure_and_report(&self, sections: Vec<Section>, programs: &Programs) -> Result<()> {
        let (mut tables, mut verdicts, mut series) = (String::new(), Vec::new(), Vec::new());
        let mut curves = Vec::new();
        for Section { heading, rows, curve } in sections {
            let measure = |rows: &[Comparison]| {
                let trials = rows.iter().flat_map(|comparison| self.trials(comparison));
                measure::alternate(trials, self.pace(curve.is_some()), programs)
            };
            if let Some(curve) = curve {
                let measured = measure(&rows);
                curves.push(Swept::new(curve, rows, measured));
                continue;
            }
            let first = verdicts.len();
            // Neighbours that do the same work on the same wire share their runs.
            let setting = |row: &Comparison| (row.wire, row.work.test, row.work.size);
            for group in rows.chunk_by(|a, b| setting(a) == setting(b)) {
                let measured = measure(group);
                verdicts.extend(group.iter().map(|comparison| judge::judge(comparison, &measured)));
                series.extend(measured);
            }
            tables += &report::verdicts(heading, &verdicts[first..]);
        }
        let tables =
            report::trials(&series) + &tables + &sweep::show(&curves, &programs.directory())?;
        let verdicts =
            Vec::from_iter(verdicts.iter().chain(curves.iter().flat_map(Swept::verdicts)));
        let series = Vec::from_iter(series.iter().chain(curves.iter().flat_map(|at| &at.series)));
        let name = if self.sweep { "sweep" } else { "results" };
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
    let name = words(name);
    words(filter).iter().all(|wanted| {
        let number = wanted.parse::<u64>().is_ok();
        name.iter().any(|word| if number { word == wanted } else { word.starts_with(wanted) })
    })
}

/// In lower case. A number loses its commas, and is a word apart from its unit.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for next in text.to_lowercase().chars() {
        let after_digit = spaced.ends_with(|last: char| last.is_ascii_digit());
        match next {
            ',' if after_digit => {}
            'a'..='z' if after_digit => spaced.extend([' ', next]),
            _ => spaced.push(if next.is_alphanumeric() || next == '%' { next } else { ' ' }),
        }
    }
    spaced.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_filter_picks_by_the_starts_of_words_and_by_whole_numbers() {
        assert!(matches("veth 1 MiB writes, libfabric", " LIBFABRIC write 1 mib\n"));
        assert!(matches("veth fetch-add", ""));
        assert!(matches("vectors, 1 MiB, MPI", "1MiB") && matches("vectors, 524289 B", "524,289"));
        assert!(!matches("veth 16 KiB writes", "1"));
        assert!(!matches("1% loss", "1"));
        assert!(!matches("unexpected messages", "expected"));
    }
}
