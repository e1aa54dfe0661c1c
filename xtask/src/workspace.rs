//! The workspace as cargo sees it, and building parts of it.

use crate::shell::Run;
use anyhow::Result;
use muslin_rig::checkout;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

/// Features that link only in firmware.
const FIRMWARE_FEATURES: &[&str] = &["defmt"];

/// A command that runs in the root of the checkout.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(checkout());
    command
}

/// A cargo subcommand that runs in the root of the checkout.
pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = command("cargo");
    cargo.arg(subcommand);
    cargo
}

/// Runs `clippy`, which fails on any warning.
pub fn deny_warnings(clippy: &mut Command) -> Result<()> {
    clippy.args(["--", "--deny", "warnings"]).run()
}

/// The part of `cargo metadata` that tasks use.
#[derive(Deserialize)]
pub struct Workspace {
    pub packages: Vec<Package>,
    pub target_directory: PathBuf,
}

/// A member of the workspace.
#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    description: Option<String>,
    /// The registries that it may go to, unless that is any.
    publish: Option<Vec<String>>,
    features: BTreeMap<String, Vec<String>>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

impl Workspace {
    pub fn load() -> Result<Self> {
        let json = cargo("metadata").args(["--format-version=1", "--no-deps"]).read()?;
        Ok(serde_json::from_str(&json)?)
    }

    /// Cargo's arguments for every package with every feature that links on the host. Whatever
    /// uses this one selection shares one build, and leaves no feature's tests out.
    pub fn everything(&self) -> [String; 2] {
        let features = self.packages.iter().flat_map(|package| {
            let hosted = package.features().filter(|name| !FIRMWARE_FEATURES.contains(name));
            hosted.map(|name| format!("{}/{name}", package.name))
        });
        ["--workspace".into(), format!("--features={}", features.collect::<Vec<_>>().join(","))]
    }

    /// The names of the integration tests.
    pub fn tests(&self) -> impl Iterator<Item = &str> {
        let targets = self.packages.iter().flat_map(|package| &package.targets);
        targets.filter(|target| target.kind == ["test"]).map(|target| &*target.name)
    }

    /// Builds what `selection` names into [`release`](Self::release).
    pub fn build_release(&self, selection: &[&str]) -> Result<()> {
        cargo("build").arg("--release").args(selection).run()
    }

    /// The directory of release builds.
    pub fn release(&self) -> PathBuf {
        self.target_directory.join("release")
    }
}

impl Package {
    /// Whether it is only for work on this repository.
    pub fn is_private(&self) -> bool {
        self.description.is_none() || self.publish.as_ref().is_some_and(Vec::is_empty)
    }

    /// The package's features, apart from `default`.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.features.keys().map(String::as_str).filter(|&name| name != "default")
    }
}
