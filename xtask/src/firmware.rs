//! `cargo xtask firmware`: builds the images, runs them under QEMU, and prints sizes and costs.

use crate::setup;
use crate::shell::Run;
use crate::workspace::deny_warnings;
use anyhow::Result;
use muslin_emulator::{Budgets, Comparison, Image, PACKAGES, TARGETS, cargo};
use std::process::Command;

#[derive(clap::Args)]
pub struct Task {
    /// Only build the images and print their sizes
    #[arg(long)]
    build_only: bool,
}

impl Task {
    pub fn run(self) -> Result<()> {
        setup::packages(PACKAGES)?;
        setup::targets(TARGETS)?;
        let images = [Image::ApplianceVirtio.build()?, Image::ApplianceE1000.build()?];
        if !self.build_only {
            crate::test::Task::showing_output("firmware").run()?;
            println!("{}\n{}", Budgets::measure()?, Comparison::measure()?);
        }
        println!(
            "The images, in bytes. Flash is text and data; RAM is data and bss, stack included."
        );
        Command::new("size").args(images).run()
    }
}

/// Checks the formatting and lints of the firmware's own workspace.
pub fn lint() -> Result<()> {
    eprintln!("Linting the firmware");
    cargo("fmt").args(["--all", "--check"]).run()?;
    let board: &[_] = &["--workspace", "--exclude=logs", "--features=appliance/keyed"];
    let host = &["--package=logs", "--target=host-tuple"];
    [board, host].into_iter().try_for_each(|part| deny_warnings(cargo("clippy").args(part)))
}
