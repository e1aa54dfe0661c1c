//! `cargo xtask instructions`: what each side executes for an operation, counted by callgrind.
//!
//! Unlike a time, a count is the same on a busy machine, so it can judge a small change.

use crate::arguments::WrongCall;
use crate::markdown::table;
use crate::setup;
use crate::shell::Run;
use crate::workspace::Workspace;
use anyhow::{Context, Result};
use serde_json::Value;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

#[derive(clap::Args)]
pub struct Task {
    /// The kinds of work to count, such as `idle` or `stream` [default: all]
    work: Vec<String>,
}

impl Task {
    pub fn run(self) -> Result<()> {
        setup::packages(&[setup::DPDK, &["valgrind"]].concat())?;
        let workspace = Workspace::load()?;
        workspace.build_release(&["--package=muslin-bench"])?;
        let program = workspace.release().join("muslin-bench");
        let profiles = workspace.target_directory.join("instructions");
        fs::create_dir_all(&profiles)?;

        let mut rows = Vec::new();
        for (work, about) in self.chosen(&program)? {
            let count = |side| count(&program, &work, side, &profiles);
            let (sender, receiver) = (count("sender")?, count("receiver")?);
            rows.push([work, about, sender, receiver]);
        }
        let header = ["Work", "Operations", "Sender", "Receiver"].map(String::from);
        print!("{}", table("Instructions for each operation", header, rows.into_iter()));
        eprintln!("The profiles, for callgrind_annotate, are in {}.", profiles.display());
        Ok(())
    }

    /// The name and the description of each kind of work that was asked for.
    fn chosen(&self, program: &Path) -> Result<Vec<(String, String)>> {
        let kinds: Vec<(String, String)> =
            serde_json::from_str(&Command::new(program).arg("instructions").read()?)?;
        if self.work.is_empty() {
            return Ok(kinds);
        }
        let find = |wanted: &String| {
            let kind = kinds.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted.trim()));
            kind.cloned().ok_or_else(|| {
                let names: Vec<_> = kinds.iter().map(|(name, _)| &**name).collect();
                WrongCall(format!("no work is called {wanted:?}; there are: {}", names.join(", ")))
            })
        };
        Ok(self.work.iter().map(find).collect::<Result<_, _>>()?)
    }
}

/// Counts only within one side's turns after the warm-up, so that set-up cannot move the figure.
fn count(program: &Path, work: &str, side: &str, profiles: &Path) -> Result<String> {
    let profile = profiles.join(format!("{work}.{side}"));
    let mut out_file = OsString::from("--callgrind-out-file=");
    out_file.push(&profile);
    let stdout = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--collect-atstart=no"])
        .args([&format!("--toggle-collect=*::{side}_turn"), "--zero-before=*::warm_up_ends"])
        .arg(out_file)
        .arg(program)
        .args(["instructions", work])
        .read()?;
    let operations = serde_json::from_str::<Value>(&stdout)?["operations"].as_f64();

    let profile = fs::read_to_string(profile)?;
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")?.parse::<f64>().ok());
    let total = total.filter(|&total| total > 0.0);
    let total = total.with_context(|| format!("callgrind counted nothing in {side}_turn"))?;
    Ok(format!("{:.0}", total / operations.context("the program did not count its operations")?))
}
