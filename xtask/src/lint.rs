//! `cargo xtask lint`: every check that runs no test.

use crate::setup;
use crate::shell::Run;
use crate::workspace::{Package, Workspace, cargo, deny_warnings};
use anyhow::Result;

/// The packages that build without an OS.
const NO_STD: &[&str] = &["muslin-core", "muslin-nic"];
/// Their features that need one all the same.
const HOSTED_FEATURES: &[&str] = &["cpu-detection", "dpdk"];
const BARE_METAL: &[&str] = &[
    "riscv32imac-unknown-none-elf",
    "thumbv7em-none-eabihf",
    "aarch64-unknown-none",
    "x86_64-unknown-none",
];

#[derive(clap::Args)]
pub struct Task {}

impl Task {
    pub fn run(self) -> Result<()> {
        setup::packages(setup::DPDK)?;
        setup::component("rustfmt", "fmt")?;
        setup::component("clippy", "clippy")?;
        setup::targets(BARE_METAL)?;
        let workspace = Workspace::load()?;
        let everything = workspace.everything();

        eprintln!("Checking the formatting");
        cargo("fmt").args(["--all", "--check"]).run()?;
        eprintln!("Linting the workspace and its tests");
        deny_warnings(cargo("clippy").args(&everything).arg("--all-targets"))?;
        eprintln!("Checking the documentation");
        cargo("doc").args(&everything).arg("--no-deps").env("RUSTDOCFLAGS", "-D warnings").run()?;
        workspace.packages.iter().try_for_each(each_feature_alone)?;
        crate::firmware::lint()?;
        crate::fuzz::lint()?;
        bare_metal(&workspace)
    }
}

/// Catches code that builds only because some other feature, DPDK above all, happens to be on.
fn each_feature_alone(package: &Package) -> Result<()> {
    if package.features().next().is_none() {
        return Ok(());
    }
    [""].into_iter().chain(package.features()).try_for_each(|feature| {
        eprintln!("Linting {} with the features [{feature}]", package.name);
        let only = ["--package", &package.name, "--no-default-features", "--features", feature];
        deny_warnings(cargo("clippy").arg("--quiet").args(only))
    })
}

fn bare_metal(workspace: &Workspace) -> Result<()> {
    eprintln!("Linting {} for bare metal", NO_STD.join(" and "));
    let mut clippy = cargo("clippy");
    clippy.args(["--quiet", "--no-default-features"]);
    clippy.args(BARE_METAL.iter().flat_map(|target| ["--target", target]));
    for package in workspace.packages.iter().filter(|package| NO_STD.contains(&&*package.name)) {
        let features = package.features().filter(|name| !HOSTED_FEATURES.contains(name));
        clippy.args(["--package", &package.name]);
        clippy.args(features.map(|name| format!("--features={}/{name}", package.name)));
    }
    deny_warnings(&mut clippy)
}
