//! `cargo xtask install`: the command, the provider and their files, laid out under a prefix.

use crate::setup;
use crate::shell::Run;
use crate::workspace::cargo;
use anyhow::{Context, Result};
use muslin_rig::checkout;
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const HEADER: &str = "include/rdma/fi_ext_muslin.h";
const DISSECTOR: &str = "hosted-shim/wireshark/muslin.lua";

/// Each shell, and where under a prefix it looks for completions.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/muslin"),
    ("fish", "share/fish/vendor_completions.d/muslin.fish"),
    ("zsh", "share/zsh/site-functions/_muslin"),
];

#[derive(clap::Args)]
pub struct Task {
    /// The directory to install under; it is made if it is absent
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    #[command(flatten)]
    build: Build,
}

impl Task {
    pub fn run(self) -> Result<()> {
        for file in self.build.run()?.place(&self.prefix, "lib")? {
            println!("Installed {}", file.display());
        }
        Ok(())
    }
}

/// How to build what is installed.
#[derive(clap::Args)]
pub struct Build {
    /// Leave DPDK out, and have the `udp` link alone
    #[arg(long)]
    no_dpdk: bool,
    /// Build without full optimisation, which is sooner done
    #[arg(long)]
    debug: bool,
}

/// What a [`Build`] made.
pub struct Products {
    pub command: PathBuf,
    pub provider: PathBuf,
    /// The shared object that both embed, and load to use DPDK.
    pub dpdk_shim: Option<PathBuf>,
}

/// The part of one of cargo's messages that names what it made.
#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    filenames: Vec<PathBuf>,
    out_dir: Option<PathBuf>,
}

impl Build {
    pub fn run(&self) -> Result<Products> {
        let mut build = cargo("build");
        build.args(["--package=muslin", "--package=muslin-ofi"]);
        build.arg("--message-format=json-render-diagnostics");
        build.args((!self.debug).then_some("--release"));
        if self.no_dpdk {
            build.arg("--no-default-features");
        } else {
            setup::packages(setup::DPDK)?;
        }
        let mut made = Vec::new();
        for message in build.read()?.lines().map(serde_json::from_str::<Message>) {
            let Message { filenames, out_dir } = message?;
            made.extend(filenames);
            made.extend(out_dir.map(|out| out.join("shim.so")).filter(|shim| shim.exists()));
        }
        let find = |name: &str| {
            let found = made.iter().find(|file| file.ends_with(name));
            found.cloned().with_context(|| format!("the build made no {name}"))
        };
        Ok(Products {
            command: find("muslin")?,
            provider: find("libmuslin_fi.so")?,
            dpdk_shim: (!self.no_dpdk).then(|| find("shim.so")).transpose()?,
        })
    }
}

impl Products {
    /// Puts everything under `prefix`, whose libraries are in `lib`, and returns the files.
    pub fn place(&self, prefix: &Path, lib: &str) -> Result<Vec<PathBuf>> {
        let provider = format!("{lib}/libfabric/libmuslin-fi.so");
        let mut files = vec![
            place(&self.command, prefix.join("bin/muslin"), "755")?,
            place(&self.provider, prefix.join(provider), "644")?,
            place(&checkout().join("hosted-shim/ofi").join(HEADER), prefix.join(HEADER), "644")?,
            place(&checkout().join(DISSECTOR), prefix.join("share/muslin/muslin.lua"), "644")?,
        ];
        let script = tempfile::NamedTempFile::new()?;
        for (shell, under_prefix) in COMPLETIONS {
            fs::write(&script, Command::new(&self.command).args(["completions", shell]).read()?)?;
            files.push(place(script.path(), prefix.join(under_prefix), "644")?);
        }
        Ok(files)
    }
}

/// Copies `source` to `destination`, and makes the directories on the way.
pub fn place(source: &Path, destination: PathBuf, mode: &str) -> Result<PathBuf> {
    // Unlike a copy, `install` replaces a file that is running or loaded without harming it.
    Command::new("install")
        .args(["-D", "-T", "-m", mode, "--"])
        .args([source, &destination])
        .run()?;
    Ok(destination)
}
