//! The provider as a user installs it.

use crate::build::{compile, products, run};
use anyhow::{Result, anyhow};
use muslin_rig::checkout;
use std::env;
use std::path::{self, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// An installation of the provider.
#[derive(Debug)]
pub struct Provider {
    prefix: PathBuf,
}

impl Provider {
    /// The one under `MUSLIN_TEST_PREFIX`, if that is set. Otherwise the first call in a process
    /// runs `cargo xtask install`.
    pub fn installed() -> Result<&'static Self> {
        static INSTALLED: LazyLock<Result<Provider>> = LazyLock::new(Provider::install);
        INSTALLED.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    fn install() -> Result<Self> {
        if let Some(prefix) = env::var_os("MUSLIN_TEST_PREFIX") {
            return Ok(Self { prefix: path::absolute(prefix)? });
        }
        let prefix = products()?.join("prefix");
        let mut cargo = Command::new("cargo");
        run(cargo.current_dir(checkout()).args(["xtask", "install", "--prefix"]).arg(&prefix))?;
        Ok(Self { prefix })
    }

    /// Makes the program that `command` starts use this provider, with none of the caller's
    /// settings for it.
    pub fn select(&self, command: &mut Command) {
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"FI_") {
                command.env_remove(name);
            }
        }
        command.env("FI_PROVIDER_PATH", self.prefix.join("lib/libfabric"));
        command.env("FI_PROVIDER", "muslin");
    }

    /// Builds a libfabric program that may include the installed header.
    pub fn compile(&self, name: &str, sources: &[PathBuf]) -> Result<PathBuf> {
        let mut gcc = Command::new("gcc");
        gcc.arg("-I").arg(self.prefix.join("include")).args(sources);
        compile(gcc.args(["-lfabric", "-pthread"]), name)
    }
}
