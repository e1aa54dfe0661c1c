//! `cargo xtask demo`: the `metadata` example's server and clients, on a private network.

mod files;
mod network;

use crate::setup;
use crate::shell::Run;
use crate::workspace::{self, Workspace};
use anyhow::Result;
use clap::ValueEnum;
use files::{Out, readable};
use muslin_rig::Privilege;
use network::{CLIENTS, Link, Network};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Names the built example, to the run of this task that has the right to make namespaces.
const BUILT: &str = "MUSLIN_DEMO_PROGRAM";

#[derive(clap::Args)]
pub struct Task {
    /// The file that the server pulls; without one, the `cargo` program
    #[arg(allow_hyphen_values = true)]
    file: Option<PathBuf>,
    /// Where to keep the pulled copy
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    out: Option<PathBuf>,
    /// What carries the traffic: `dpdk` (taps), or `udp`, which needs neither root nor DPDK
    #[arg(long, default_value = "dpdk", value_parser = |text: &str| Link::from_str(text.trim(), true))]
    link: Link,
    /// Build without full optimisation, which is sooner done
    #[arg(long)]
    debug: bool,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let file = readable(self.file.as_deref().unwrap_or(Path::new(env!("CARGO"))))?;
        let out = self.out.as_deref().map(|out| Out::prepare(out, &file)).transpose()?;
        let Some(program) = env::var_os(BUILT) else {
            // That was only to fail before the build. The next run prepares its own.
            drop(out);
            return self.build_and_run_again();
        };
        let network = Network::new(self.link, program.into())?;
        let (mut stdout, size) = (io::stdout(), fs::metadata(&file)?.len());
        writeln!(stdout, "A metadata server and {CLIENTS} clients, {network}.")?;
        writeln!(stdout, "The server will pull {file:?}, of {size} bytes.")?;
        let reports = network.run(&file, out.as_ref().map_or(Ok(None), Out::open)?.as_ref())?;
        let kept = out.map(Out::keep).transpose()?;

        for (number, report) in reports.iter().enumerate() {
            let name = if number == 0 { "server".into() } else { format!("client {number}") };
            report.lines().try_for_each(|line| writeln!(stdout, "{name:>8}: {line}"))?;
        }
        writeln!(stdout, "The digests agree{}.", kept.unwrap_or_default())?;
        Ok(writeln!(stdout, "The source is in hosted-shim/examples/metadata/.")?)
    }

    /// Builds without privilege, and then takes what it needs.
    fn build_and_run_again(&self) -> Result<()> {
        let mut build = workspace::cargo("build");
        build.args(["--package=muslin-hosted", "--example=metadata"]);
        build.args((!self.debug).then_some("--release"));
        let mut again = match self.link {
            Link::Dpdk => {
                setup::packages(&[setup::NETWORK, setup::DPDK].concat())?;
                build.run()?;
                muslin_rig::privileged(env::current_exe()?)
            }
            Link::Udp => {
                build.arg("--no-default-features").run()?;
                match Privilege::available() {
                    Privilege::Sudo => Command::new(env::current_exe()?),
                    way => way.command(env::current_exe()?),
                }
            }
        };
        let profile = if self.debug { "debug" } else { "release" };
        let program = Workspace::load()?.target_directory.join(profile).join("examples/metadata");
        Err(again.args(env::args_os().skip(1)).env(BUILT, program).exec().into())
    }
}
