//! `cargo xtask install`: release builds, laid out under a prefix.

use crate::setup;
use crate::shell::Run;
use crate::workspace::{Workspace, root};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

const HEADER: &str = "include/rdma/fi_ext_muslin.h";

#[derive(clap::Args)]
pub struct Task {
    /// The directory to install under; it is made if it is absent
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Leave DPDK out, and have the `udp` link alone
    #[arg(long)]
    no_dpdk: bool,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let mut selection = vec!["--package", "muslin", "--package", "muslin-ofi"];
        if self.no_dpdk {
            selection.push("--no-default-features");
        } else {
            setup::packages(setup::DPDK)?;
        }
        let workspace = Workspace::load()?;
        workspace.build_release(&selection)?;
        self.place(&workspace.release().join("muslin"), "bin/muslin", "755")?;
        let provider = workspace.release().join("libmuslin_fi.so");
        self.place(&provider, "lib/libfabric/libmuslin-fi.so", "755")?;
        self.place(&root().join("hosted-shim/ofi").join(HEADER), HEADER, "644")
    }

    fn place(&self, source: &Path, under_prefix: &str, mode: &str) -> Result<()> {
        let destination = self.prefix.join(under_prefix);
        // Unlike a copy, `install` replaces a file that is running or loaded without harming it.
        Command::new("install")
            .args(["-D", "-T", "-m", mode, "--"])
            .args([source, &destination])
            .run()?;
        println!("Installed {}", destination.display());
        Ok(())
    }
}
