//! Installing the system packages and toolchain parts that a task lacks.

use crate::shell::{self, Run};
use crate::workspace;
use anyhow::{Context, Result};
use std::process::Command;

/// What it takes to make private networks.
pub const NETWORK: &[&str] = muslin_rig::PACKAGES;
/// What it takes to build the DPDK driver.
pub const DPDK: &[&str] = &["libdpdk-dev", "pkg-config", "gcc", "libc6-dev"];

/// Installs those of the Debian `packages` that are missing.
pub fn packages(packages: &[&str]) -> Result<()> {
    if !shell::exists("dpkg-query") {
        eprintln!("Not a Debian system; assuming the equivalents of: {}", packages.join(" "));
        return Ok(());
    }
    let format = "--showformat=${db:Status-Status} ${Package}\n";
    let listing = Command::new("dpkg-query").args(["--show", format]).read()?;
    let installed = listing.lines().filter_map(|line| line.strip_prefix("installed "));
    let missing = missing(packages, installed);
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt-get: {}", missing.join(" "));
    let install =
        || apt_get().args(["install", "--yes", "--no-install-recommends"]).args(&missing).run();
    install()
        .or_else(|_| {
            eprintln!("The package lists may be absent or stale; updating them.");
            apt_get().arg("update").run().and_then(|()| install())
        })
        .with_context(|| format!("cannot install {}, which takes root or sudo", missing.join(" ")))
}

/// Adds those of the compilation `targets` that are missing.
pub fn targets(targets: &[&str]) -> Result<()> {
    if targets.is_empty() {
        return Ok(());
    }
    let installed = workspace::command("rustup").args(["target", "list", "--installed"]).read()?;
    missing(targets, installed.lines()).into_iter().try_for_each(|name| rustup_add("target", name))
}

/// Adds the toolchain `component`, unless cargo already has the `subcommand` that it brings.
pub fn component(component: &str, subcommand: &str) -> Result<()> {
    if workspace::cargo(subcommand).arg("--version").output()?.status.success() {
        return Ok(());
    }
    rustup_add("component", component)
}

fn missing<'a, 'b>(wanted: &[&'a str], installed: impl Iterator<Item = &'b str>) -> Vec<&'a str> {
    let installed: Vec<_> = installed.collect();
    let mut missing: Vec<_> =
        wanted.iter().copied().filter(|name| !installed.contains(name)).collect();
    missing.sort_unstable();
    missing.dedup();
    missing
}

fn rustup_add(kind: &str, name: &str) -> Result<()> {
    eprintln!("Installing with rustup: {kind} {name}");
    workspace::command("rustup").args([kind, "add", name]).run()
}

fn apt_get() -> Command {
    // Either program takes the variable as an argument; sudo would drop it from the environment.
    let mut command =
        Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    // A fresh machine often runs its own upgrade first.
    command.args(["--option", "DPkg::Lock::Timeout=300"]);
    command
}
