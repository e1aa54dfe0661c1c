//! Installing and building the contenders, and where they then are.

use super::model::Contender::{self, Fabric, Mpi, Provider};
use crate::setup;
use crate::shell::{self, Run};
use crate::workspace::{self, Workspace};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// The peers' releases on conda-forge, which are newer than Debian's.
const PEER_RELEASES: [&str; 2] = ["libfabric=2.6", "ucx=1.22"];

pub struct Programs<'w> {
    workspace: &'w Workspace,
}

impl<'w> Programs<'w> {
    pub fn new(workspace: &'w Workspace) -> Self {
        Self { workspace }
    }

    /// Where the peers and the results are kept.
    pub fn directory(&self) -> PathBuf {
        self.workspace.target_directory.join("bench")
    }

    pub fn muslin(&self) -> PathBuf {
        self.workspace.release().join("muslin")
    }

    pub fn muslin_bench(&self) -> PathBuf {
        self.workspace.release().join("muslin-bench")
    }

    pub fn fabric_perf(&self) -> PathBuf {
        self.directory().join("fabric_perf")
    }

    pub fn mpi_perf(&self) -> PathBuf {
        self.directory().join("mpi_perf")
    }

    /// Makes the program that `command` starts find muslin's provider.
    pub fn offer_provider(&self, command: &mut Command) {
        command.env("FI_PROVIDER_PATH", self.workspace.release());
    }

    /// Makes `command` load the peers' release of libfabric, if it is there.
    pub fn prefer_newer_libfabric(&self, command: &mut Command) {
        command.env("LD_LIBRARY_PATH", self.peers().join("lib"));
    }

    pub fn ucx_perftest(&self) -> PathBuf {
        if self.has_peer_releases() {
            self.peers().join("bin/ucx_perftest")
        } else {
            "ucx_perftest".into()
        }
    }

    /// Which builds of the peers run, for the report.
    pub fn peer_origin(&self) -> String {
        if self.has_peer_releases() {
            return format!("{} from conda-forge", PEER_RELEASES.join(" and "));
        }
        "the distribution's older libfabric and UCX. For current releases, install micromamba \
         (https://mamba.readthedocs.io) and run this again"
            .into()
    }

    /// Makes sure that each of `contenders` can run.
    pub fn prepare(&self, contenders: &[Contender]) -> Result<()> {
        setup::packages(setup::NETWORK)?;
        fs::create_dir_all(self.directory())?;
        if contenders.iter().any(|contender| contender.is_peer()) {
            self.install_peers()?;
        }
        if contenders.iter().any(|contender| matches!(contender, Fabric(_) | Provider(_))) {
            self.build_fabric_perf()?;
        }
        if contenders.iter().any(|contender| matches!(contender, Mpi(_))) {
            setup::packages(muslin_fabric::PACKAGES)?;
            let program = muslin_fabric::Mpi::Mpich.compile("xtask/bench/mpi_perf.c")?;
            fs::rename(program, self.mpi_perf())?;
        }
        self.build_ours(contenders)
    }

    fn peers(&self) -> PathBuf {
        self.directory().join("peers")
    }

    /// A file that is written once the installation is whole.
    fn peers_stamp(&self) -> PathBuf {
        self.peers().join(PEER_RELEASES.join("+"))
    }

    fn has_peer_releases(&self) -> bool {
        self.peers_stamp().exists()
    }

    fn install_peers(&self) -> Result<()> {
        if self.has_peer_releases() {
            return Ok(());
        }
        if !shell::exists("micromamba") {
            eprintln!("Using {}.", self.peer_origin());
            return setup::packages(&["ucx-utils"]);
        }
        eprintln!("Installing with micromamba: {}", PEER_RELEASES.join(" "));
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
            .arg("--prefix")
            .arg(self.peers())
            .args(PEER_RELEASES)
            .run()
            .context("cannot install the peers")?;
        Ok(fs::write(self.peers_stamp(), "")?)
    }

    /// Built on the distribution's headers, so that it runs with either release of the library.
    fn build_fabric_perf(&self) -> Result<()> {
        setup::packages(&["gcc", "libc6-dev", "libfabric-dev"])?;
        workspace::command("gcc")
            .args(["-O2", "-Wall", "-Wextra", "-Ihosted-shim/ofi/include"])
            .args(["xtask/bench/fabric_perf.c", "-lfabric", "-o"])
            .arg(self.fabric_perf())
            .run()
    }

    /// One build for all of them, so that they share their dependencies.
    fn build_ours(&self, contenders: &[Contender]) -> Result<()> {
        let products: BTreeSet<_> =
            contenders.iter().filter_map(|&contender| product(contender)).collect();
        if products.is_empty() {
            return Ok(());
        }
        setup::packages(setup::DPDK)?;
        self.workspace.build_release(Vec::from_iter(products).as_flattened())
    }
}

/// Cargo's arguments for a contender that it builds.
fn product(contender: Contender) -> Option<[&'static str; 3]> {
    match contender {
        Contender::Muslin(_) => Some(["--package=muslin", "--bin", "muslin"]),
        Contender::Rust
        | Contender::Raw(_)
        | Contender::Datagrams
        | Contender::Waiting(_)
        | Contender::Alone(_) => Some(["--package=muslin-bench", "--bin", "muslin-bench"]),
        Provider(_) | Mpi("muslin") => Some(["--package", "muslin-ofi", "--lib"]),
        Fabric(_) | Mpi(_) | Contender::Ucx => None,
    }
}
