//! A program linked only to be measured.

use crate::CallGraph;
use crate::images::{built, cargo, output};
use anyhow::{Result, bail};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use tempfile::{NamedTempFile, TempPath};

/// A private copy of a program of the firmware's workspace.
#[derive(Debug)]
pub struct Linked(TempPath);

impl Linked {
    /// The whole core with these comma-separated `features`, built for size.
    pub fn core(features: &str, target: &str) -> Result<Self> {
        Self::build(("budget", "budget"), features, target, "small")
    }

    pub(crate) fn build(
        (package, program): (&str, &str),
        features: &str,
        target: &str,
        profile: &str,
    ) -> Result<Self> {
        // Builds that differ only in their features are left at the same path.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let what = ["--package", package, "--bin", program, "--features", features];
        output(cargo("build").args(what).args(["--target", target, "--profile", profile]))?;
        let copy = NamedTempFile::new()?.into_temp_path();
        fs::copy(built(target, profile, program), &copy)?;
        Ok(Self(copy))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Its flash (code, constants and initial data) and its static RAM, in bytes.
    pub fn flash_and_ram(&self) -> Result<(usize, usize)> {
        let table = output(Command::new("size").arg(self.path()))?;
        let numbers: Vec<usize> = table.split_whitespace().flat_map(str::parse).collect();
        let [text, data, bss, ..] = numbers[..] else { bail!("no sizes in {table:?}") };
        Ok((text + data, data + bss))
    }

    /// The calls in a Cortex-M program.
    pub fn call_graph(&self) -> Result<CallGraph> {
        let code = output(Command::new("arm-none-eabi-objdump").arg("-dC").arg(self.path()))?;
        let relocations = output(Command::new("readelf").arg("-rW").arg(self.path()))?;
        CallGraph::parse(&code, &relocations)
    }
}
