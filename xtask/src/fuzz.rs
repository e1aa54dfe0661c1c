//! `cargo xtask fuzz`: the targets in `tests/fuzz`, under libFuzzer.

use crate::arguments::{self, WrongCall};
use crate::setup;
use crate::shell::{self, Run};
use crate::workspace;
use anyhow::Result;
use std::process::Command;
use std::time::Duration;

const DIRECTORY: &str = "tests/fuzz";

#[derive(clap::Args)]
pub struct Task {
    /// How long to run each target, such as `90s` or `20m`
    #[arg(default_value = "1m", value_parser = arguments::duration)]
    duration: Duration,
    /// Run only this target
    #[arg(long)]
    target: Option<String>,
}

impl Task {
    pub fn run(self) -> Result<()> {
        setup::packages(&["g++"])?;
        if !shell::exists("cargo-fuzz") {
            eprintln!("Installing with cargo: cargo-fuzz");
            workspace::cargo("install").args(["--locked", "cargo-fuzz"]).run()?;
        }
        let listing = cargo_fuzz("list").read()?;
        let wanted = self.target.map(|name| name.trim().to_lowercase());
        let is_wanted = |name: &&str| wanted.as_ref().is_none_or(|wanted| wanted == name);
        let targets: Vec<_> = listing.lines().filter(is_wanted).collect();
        if targets.is_empty() {
            let known = listing.trim().replace('\n', ", ");
            return Err(WrongCall(format!("there is no such target; they are: {known}")).into());
        }
        // To libFuzzer, 0 seconds means for ever.
        let time = format!("-max_total_time={}", self.duration.as_secs().max(1));
        targets.into_iter().try_for_each(|target| {
            eprintln!("Fuzzing {target}");
            // The code under test has no `unsafe`, so a sanitizer would only slow it.
            cargo_fuzz("run")
                .args(["--sanitizer=none", "--codegen-units=16", target, "--", &time])
                .args([
                    "-len_control=0",
                    "-max_len=2048",
                    "-timeout=10",
                    "-print_final_stats=1",
                    "-verbosity=0",
                ])
                .run()
        })
    }
}

fn cargo_fuzz(subcommand: &str) -> Command {
    let mut command = workspace::cargo("fuzz");
    command.args([subcommand, "--fuzz-dir", DIRECTORY]).env("RUSTC_BOOTSTRAP", "1");
    command
}

/// Checks the formatting and lints of the targets' own workspace, without building libFuzzer.
pub fn lint() -> Result<()> {
    eprintln!("Linting the fuzz targets");
    let manifest = format!("--manifest-path={DIRECTORY}/Cargo.toml");
    workspace::cargo("fmt").args([&manifest, "--check"]).run()?;
    workspace::deny_warnings(workspace::cargo("clippy").args([&manifest, "--no-default-features"]))
}
