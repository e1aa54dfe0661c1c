//! The installed provider under libfabric's own tools, and through the C API.

mod api;
mod tools;

use anyhow::Result;
use muslin_fabric::{Mpich, Provider};
use muslin_rig::Namespace;
use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(120);

/// A release of libfabric, which a program built on the distribution's can load.
#[derive(Clone, Copy, Debug)]
enum Library {
    /// The distribution's: 1.17 on Debian 12.
    System,
    /// The 2.x that comes with MPICH.
    Bundled,
}

impl Library {
    const BOTH: [Self; 2] = [Self::System, Self::Bundled];

    /// A command that runs `program` on `host`, with this library and the provider.
    fn command(self, host: &Namespace, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = host.command(program);
        Provider::installed()?.select(&mut command);
        if let Self::Bundled = self {
            command.env("LD_LIBRARY_PATH", Mpich::installed()?.libfabric());
        }
        Ok(command)
    }
}
