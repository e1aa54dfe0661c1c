//! `cargo install --git URL muslin`, with DPDK and without.

use crate::support::{builder, refused, run, take_turn, transfer};
use anyhow::{Context, Result};
use muslin_rig::{Namespace, checkout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

/// A git repository whose one commit is the work tree as it stands.
struct Repository(TempDir);

impl Repository {
    fn new() -> Result<Self> {
        let repository = Self(TempDir::with_prefix("muslin-")?);
        let git = || {
            let mut git = Command::new("git");
            git.current_dir(checkout())
                .env_clear()
                .env("PATH", env::var_os("PATH").unwrap_or_default());
            git.env("GIT_DIR", repository.0.path()).env("GIT_WORK_TREE", checkout());
            git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]);
            git
        };
        run(git(), &[&"init"])?;
        run(git(), &[&"add", &"--all"])?;
        run(git(), &[&"commit", &"--message=Snapshot"])?;
        Ok(repository)
    }

    fn install(&self, root: &Path) -> Command {
        let mut cargo = builder("cargo", root);
        cargo.args(["install", "--git", &format!("file://{}", self.0.path().display()), "muslin"]);
        cargo.args(["--locked", "--debug", "--root"]).arg(root);
        cargo
    }

    /// Removes the clones that cargo keeps in the user's home, named after the repository.
    fn remove_clones(&self) -> Result<()> {
        let home = PathBuf::from(env::var_os("CARGO_HOME").context("cargo sets its home")?);
        let name = self.0.path().file_name().context("no name")?.as_encoded_bytes();
        for clones in ["git/db", "git/checkouts"] {
            for clone in fs::read_dir(home.join(clones))? {
                let clone = clone?;
                if clone.file_name().as_encoded_bytes().starts_with(name) {
                    fs::remove_dir_all(clone.path())?;
                }
            }
        }
        Ok(())
    }
}

#[test]
fn cargo_installs_the_command_from_git_and_says_what_to_do_without_dpdk() -> Result<()> {
    let _turn = take_turn()?;
    let (repository, root) = (Repository::new()?, tempfile::tempdir()?);
    let muslin = |host: &Namespace| host.command(root.path().join("bin/muslin"));
    let without_dpdk = || {
        let mut install = repository.install(root.path());
        install.env("PKG_CONFIG_LIBDIR", root.path()).env_remove("PKG_CONFIG_PATH");
        install
    };

    // Cargo takes a git package of the same version for unchanged, whatever its commit.
    run(builder("cargo", checkout()), &[&"clean", &"--workspace"])?;
    let advice = refused(without_dpdk())?.stderr;
    assert!(advice.contains("apt install libdpdk-dev"), "{advice}");
    assert!(advice.contains("`--no-default-features`"), "{advice}");

    run(without_dpdk(), &[&"--no-default-features"])?;
    transfer(muslin, false)?;
    let mut on_dpdk = muslin(&Namespace::new()?);
    on_dpdk.args(["perf", "--link=dpdk:net_null0", "--addr=10.77.0.1"]);
    let cause = refused(on_dpdk)?.stderr;
    assert!(cause.contains("DPDK"), "{cause}");

    run(repository.install(root.path()), &[])?;
    transfer(muslin, true)?;
    repository.remove_clones()
}
