//! Building MPI programs, and launching their ranks in namespaces.

use crate::Mpich;
use crate::build::compile;
use anyhow::Result;
use muslin_rig::{Namespace, checkout};
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// An MPI library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// [`Mpich`].
    Mpich,
    /// The distribution's Open MPI.
    OpenMpi,
}

impl Mpi {
    /// Builds the C file `source` of the checkout.
    pub fn compile(self, source: &str) -> Result<PathBuf> {
        let mut mpicc = Command::new(match self {
            Self::Mpich => Mpich::installed()?.program("mpicc"),
            Self::OpenMpi => "mpicc.openmpi".into(),
        });
        let name = Path::new(source).file_stem().unwrap_or_default().display();
        compile(mpicc.arg("-O2").arg(checkout().join(source)), &format!("{name}-{self:?}"))
    }
}

/// Where one process of a [`Job`] runs.
#[derive(Clone, Debug)]
pub struct Rank {
    host: Namespace,
    /// Programs that each set something up, and then become the rest of the command line.
    wrappers: Vec<String>,
}

impl Rank {
    /// A rank on `host`.
    pub fn on(host: &Namespace) -> Self {
        Self { host: host.clone(), wrappers: Vec::new() }
    }

    /// Sets a variable for this rank alone.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.wrappers.extend(["env".into(), format!("{name}={value}")]);
        self
    }

    /// Confines the rank to one core.
    pub fn pinned(mut self, core: usize) -> Self {
        self.wrappers.extend(["taskset".into(), "--cpu-list".into(), core.to_string()]);
        self
    }
}

/// Ranks that talk through libfabric alone, even where they share a host.
#[derive(Clone, Debug)]
pub struct Job {
    /// Whose launcher starts them.
    pub mpi: Mpi,
    /// The libfabric provider's name.
    pub provider: &'static str,
    /// The launcher's host, and its address there. Open MPI's ranks must be able to reach it.
    pub launcher: (Namespace, Ipv4Addr),
    /// The ranks, in order.
    pub ranks: Vec<Rank>,
}

impl Job {
    /// A job of MPICH on muslin, whose `ranks` share a new host that has only its loopback.
    pub fn on_one_host(ranks: usize) -> Result<Self> {
        let host = Namespace::new()?;
        let ranks = vec![Rank::on(&host); ranks];
        Ok(Self {
            mpi: Mpi::Mpich,
            provider: "muslin",
            launcher: (host, Ipv4Addr::LOCALHOST),
            ranks,
        })
    }

    /// The launcher's command for the program and arguments in `line`. The ranks inherit its
    /// variables. Keep the job until it ends.
    pub fn command(&self, line: &[impl AsRef<OsStr>]) -> Result<Command> {
        let mut command = match self.mpi {
            Mpi::Mpich => self.hydra()?,
            Mpi::OpenMpi => self.orte(),
        };
        for (number, rank) in self.ranks.iter().enumerate() {
            command.args((number > 0).then_some(":")).args(["-n", "1"]);
            // Launchers put ranks in groups of their own, and an orphan would spin for ever.
            command.args(["setpriv", "--pdeathsig=KILL"]);
            command.args(["nsenter", &format!("--net={}", rank.host.path())]);
            command.args(&rank.wrappers).args(line);
        }
        Ok(command)
    }

    fn hydra(&self) -> Result<Command> {
        let (host, address) = &self.launcher;
        let mut command = host.command(Mpich::installed()?.program("mpiexec"));
        let address = address.to_string();
        command.args(["-launcher", "fork", "-localhost", &address, "-hosts", &address]);
        command.env("MPIR_CVAR_CH4_NETMOD", "ofi").env("MPIR_CVAR_NOLOCAL", "1");
        command.env("FI_PROVIDER", self.provider);
        Ok(command)
    }

    fn orte(&self) -> Command {
        let mut command = self.launcher.0.command("mpirun.openmpi");
        command.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
        let settings = [
            ("pml", "cm"),
            ("mtl", "ofi"),
            ("mtl_ofi_provider_include", self.provider),
            ("btl", "self"),
            ("osc", "pt2pt"),
            ("mpi_yield_when_idle", "1"),
        ];
        command.args(settings.into_iter().flat_map(|(name, value)| ["--mca", name, value]));
        // The launcher takes every rank for a local one, and would listen only on its loopback.
        command.env("PMIX_MCA_ptl_tcp_if_exclude", "lo");
        command
    }
}
