//! `cargo xtask test`: the table of suites, and running them.

use crate::arguments::WrongCall;
use crate::setup;
use crate::shell::Run;
use crate::workspace::{self, Workspace};
use anyhow::Result;
use muslin_rig::checkout;
use std::collections::BTreeSet;

/// A named part of the tests.
///
/// Each integration test is already a suite under its own name. It takes a row only to group
/// several, or to say what they need beyond DPDK and the network tools.
struct Suite {
    name: &'static str,
    /// Debian packages to install first.
    packages: &'static [&'static str],
    /// Compilation targets to install first.
    targets: &'static [&'static str],
    /// What picks its tests among the workspace's, such as `--test NAME`. Not `--package` or
    /// `--features`: those would build the crates a second time.
    selection: &'static [&'static str],
}

const SUITES: &[Suite] = &[
    Suite {
        name: "unit",
        packages: &["libfabric-dev"],
        targets: &[],
        selection: &["--lib", "--bins"],
    },
    Suite { name: "doc", packages: &[], targets: &[], selection: &["--doc"] },
    Suite {
        name: "command",
        packages: &["tshark"],
        targets: &[],
        selection: &["--test", "command"],
    },
    Suite {
        name: "firmware",
        packages: muslin_emulator::PACKAGES,
        targets: muslin_emulator::TARGETS,
        selection: &["--test", "firmware"],
    },
    Suite {
        name: "heterogeneous",
        packages: &["gcc-powerpc-linux-gnu", "libc6-dev-powerpc-cross", "qemu-user"],
        targets: &["powerpc-unknown-linux-gnu"],
        selection: &["--test", "heterogeneous", "--test", "wire"],
    },
    Suite {
        name: "libfabric",
        packages: muslin_fabric::PACKAGES,
        targets: &[],
        selection: &["--test", "libfabric"],
    },
    Suite {
        name: "mpi",
        packages: muslin_fabric::MPI_PACKAGES,
        targets: &[],
        selection: &["--test", "mpi"],
    },
    Suite {
        name: "install",
        packages: &["dpkg-dev", "fakeroot", "git", "libfabric-bin", "libfabric-dev"],
        targets: &["thumbv7em-none-eabihf"],
        selection: &["--test", "install"],
    },
];

#[derive(clap::Args)]
pub struct Task {
    /// The suite to run; without one, every test in the workspace
    suite: Option<String>,
    /// Install what the tests need, and run none
    #[arg(long)]
    set_up_only: bool,
    /// Arguments for the test programs, such as part of a test's name
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Task {
    /// Runs `suite`, and shows what its tests print.
    pub fn showing_output(suite: &str) -> Self {
        Self {
            suite: Some(suite.into()),
            set_up_only: false,
            arguments: vec!["--show-output".into()],
        }
    }

    pub fn run(self) -> Result<()> {
        let workspace = Workspace::load()?;
        let name = self.suite.map(|name| name.trim().to_lowercase());
        let (suites, selection) = match &name {
            None => (SUITES, Vec::new()),
            Some(name) => select(name, &workspace)?,
        };

        let mut packages = [setup::NETWORK, setup::DPDK].concat();
        packages.extend(suites.iter().flat_map(|suite| suite.packages));
        setup::packages(&packages)?;
        suites.iter().try_for_each(|suite| setup::targets(suite.targets))?;
        if self.set_up_only {
            return Ok(());
        }

        // Build first, so that compilers and build scripts run without privilege.
        let everything = workspace.everything();
        let build = if selection == ["--doc"] { &["--lib"] } else { &selection[..] };
        workspace::cargo("test").args(&everything).args(build).arg("--no-run").run()?;
        muslin_rig::privileged("cargo")
            .current_dir(checkout())
            .args(["test", "--no-fail-fast"])
            .args(&everything)
            .args(&selection)
            .arg("--")
            .args(&self.arguments)
            .run()
    }
}

/// The rows whose needs the suite `name` has, and cargo's arguments for it.
fn select<'a>(name: &'a str, workspace: &Workspace) -> Result<(&'static [Suite], Vec<&'a str>)> {
    let row = |found: &dyn Fn(&Suite) -> bool| SUITES.iter().find(|suite| found(suite));
    if let Some(suite) = row(&|suite| suite.name == name) {
        return Ok((std::slice::from_ref(suite), suite.selection.to_vec()));
    }
    if workspace.tests().any(|test| test == name) {
        let group = row(&|suite| suite.selection.contains(&name));
        return Ok((group.map_or(&[], std::slice::from_ref), vec!["--test", name]));
    }
    let known: BTreeSet<_> =
        workspace.tests().chain(SUITES.iter().map(|suite| suite.name)).collect();
    let known = Vec::from_iter(known).join(", ");
    Err(WrongCall(format!("there is no suite {name:?}; the suites are: {known}")).into())
}
