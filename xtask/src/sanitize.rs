//! `cargo xtask sanitize`: the tests of the `unsafe` edges, under AddressSanitizer.

use crate::setup;
use crate::shell::Run;
use crate::workspace::Workspace;
use anyhow::Result;
use muslin_rig::checkout;
use std::process::Command;

/// The suites that reach sockets, DPDK and shared memory.
const SUITES: &[&str] = &["links", "endpoint", "shared"];

#[derive(clap::Args)]
pub struct Task {
    /// Arguments for the test programs, such as part of a test's name
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Task {
    pub fn run(self) -> Result<()> {
        setup::packages(&[setup::NETWORK, setup::DPDK].concat())?;
        let directory = Workspace::load()?.target_directory.join("sanitize");
        let tests = |mut cargo: Command| {
            // Naming the target keeps the flag away from build scripts and macros.
            cargo.args([
                "test",
                "--package=muslin-hosted",
                "--target=host-tuple",
                "--no-fail-fast",
            ]);
            cargo.args(SUITES.iter().flat_map(|suite| ["--test", suite]));
            cargo.arg("--target-dir").arg(&directory).current_dir(checkout());
            cargo.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", "-Zsanitizer=address");
            // The shim would follow suit, and bring in a second runtime: that of the C compiler.
            cargo.env("CFLAGS", "-fno-sanitize=address");
            cargo
        };
        // Build first, so that compilers and build scripts run without privilege.
        tests(Command::new("cargo")).arg("--no-run").run()?;
        tests(muslin_rig::privileged("cargo")).arg("--").args(&self.arguments).run()
    }
}
