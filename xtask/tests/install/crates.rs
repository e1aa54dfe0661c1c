//! The packaged crates, and new crates that depend on them.

use crate::support::{builder, run, take_turn};
use anyhow::{Context, Result};
use muslin_rig::{Namespace, checkout};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const BOARD: &str = "thumbv7em-none-eabihf";

/// The published crates, unpacked as from a registry, and room for their users.
struct Registry {
    directory: TempDir,
    crates: Vec<(String, PathBuf)>,
    _turn: File,
}

impl Registry {
    fn new() -> Result<Self> {
        let turn = take_turn()?;
        let directory = tempfile::tempdir()?;
        let mut xtask = builder(env!("CARGO_BIN_EXE_xtask"), directory.path());
        xtask.env("CARGO_NET_OFFLINE", "true");
        let mut crates = Vec::new();
        for file in run(xtask, &[&"dist", &"--crates"])?.lines() {
            run(Command::new("tar"), &[&"-xf", &file, &"-C", &directory.path()])?;
            let stem = Path::new(file).file_stem().context("no name")?.to_string_lossy();
            let name = stem.trim_end_matches(concat!("-", env!("CARGO_PKG_VERSION")));
            crates.push((name.into(), directory.path().join(&*stem)));
        }
        Ok(Self { directory, crates, _turn: turn })
    }

    /// Makes a crate of `users/NAME`, and returns a maker of cargo commands in it.
    fn user(&self, name: &str, dependencies: &[&str]) -> Result<impl Fn() -> Command + use<>> {
        let home = self.directory.path().join(name);
        fs::create_dir(&home)?;
        let source = checkout().join("xtask/tests/install/users").join(name);
        run(Command::new("cp"), &[&"-R", &source, &home.join("src")])?;
        // So that the other dependencies are the versions that are on this machine already.
        fs::copy(checkout().join("Cargo.lock"), home.join("Cargo.lock"))?;

        let mut manifest = format!("[package]\nname = {name:?}\nedition = \"2024\"\n[workspace]\n");
        manifest += "[dependencies]\n";
        manifest.extend(dependencies.iter().map(|dependency| format!("{dependency}\n")));
        manifest += "[patch.crates-io]\n";
        manifest.extend(self.crates.iter().map(|(name, path)| format!("{name}.path = {path:?}\n")));
        fs::write(home.join("Cargo.toml"), manifest)?;
        Ok(move || {
            let mut cargo = builder("cargo", &home);
            cargo.arg("--offline");
            cargo
        })
    }
}

/// Builds the user's program `name`, and runs it in a private network.
fn output_of(cargo: Command, name: &str) -> Result<String> {
    let messages =
        run(cargo, &[&"build", &"--bin", &name, &"--message-format=json-render-diagnostics"])?;
    let program = messages.lines().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    });
    run(Namespace::new()?.command(program.context("cargo made no program")?), &[])
}

#[test]
fn each_crate_has_its_licences_and_description_and_no_tests() -> Result<()> {
    let registry = Registry::new()?;
    assert!(registry.crates.iter().any(|(name, _)| name == "muslin"));
    for (name, path) in &registry.crates {
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            let packaged = fs::read(path.join(file)).with_context(|| format!("{name}'s {file}"))?;
            assert!(packaged == fs::read(checkout().join(file))?, "{name} has another {file}");
        }
        let manifest = fs::read_to_string(path.join("Cargo.toml"))?;
        for key in ["description", "license", "readme", "keywords", "categories", "rust-version"] {
            assert!(manifest.contains(&format!("\n{key} = ")), "{name} has no {key}");
        }
        assert!(!path.join("tests").exists(), "{name} carries its tests");
    }
    Ok(())
}

#[test]
fn a_new_hosted_crate_makes_a_transfer() -> Result<()> {
    let registry = Registry::new()?;
    let cargo = registry.user("hosted", &[r#"muslin-hosted = "0.1""#])?;
    assert_eq!(output_of(cargo(), "hosted")?, "1000000 bytes arrived intact\n");
    Ok(())
}

#[test]
fn a_new_no_std_crate_links_for_a_board_and_makes_a_transfer() -> Result<()> {
    let registry = Registry::new()?;
    let dependencies = [r#"muslin-core = "0.1""#, r#"heapless = "0.9""#];
    let cargo = registry.user("appliance", &dependencies)?;
    // Neither `std` nor an allocator is there to be linked.
    let mut for_board = cargo();
    for_board.env_remove("RUSTFLAGS");
    run(for_board, &[&"build", &"--bin=board", &"--target", &BOARD])?;
    assert_eq!(output_of(cargo(), "appliance")?, "Ok(20000)\n");
    Ok(())
}
