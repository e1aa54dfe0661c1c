//! `cargo xtask dist`: a Debian package, or the crates for a registry.

use crate::install::{Build, Products, place};
use crate::setup;
use crate::shell::Run;
use crate::workspace::{Workspace, cargo};
use anyhow::{Context, Result};
use muslin_rig::checkout;
use rustix::fs::Mode;
use std::fs;
use std::path::Path;
use std::process::Command;

/// The drivers that DPDK's libraries load for the virtual devices, less their ABI number.
const DPDK_DRIVERS: [&str; 5] = [
    "librte-mempool-ring",
    "librte-net-af-packet",
    "librte-net-memif",
    "librte-net-null",
    "librte-net-tap",
];

const DESCRIPTION: &str = "reliable fabric over UDP and DPDK, with a libfabric provider
 muslin carries messages, tagged messages, RMA and atomics between hosts and
 firmware. This package has the muslin command, the provider that libfabric and
 MPI programs load, and the header of its extensions.";

#[derive(clap::Args)]
pub struct Task {
    /// Package the published crates instead, without building them
    #[arg(long, conflicts_with_all = ["no_dpdk", "debug"])]
    crates: bool,
    /// Who answers for the Debian package, as `NAME <ADDRESS>`
    #[arg(long, default_value = "The muslin project")]
    maintainer: String,
    #[command(flatten)]
    build: Build,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let workspace = Workspace::load()?;
        if self.crates { crates(&workspace) } else { self.debian(&workspace) }
    }

    fn debian(&self, workspace: &Workspace) -> Result<()> {
        setup::packages(&["dpkg-dev"])?;
        let ask = |variable| {
            let answer = Command::new("dpkg-architecture").args(["--query", variable]).read();
            answer.map(|answer| answer.trim().to_owned()).context("a package needs Debian's tools")
        };
        let (architecture, multiarch) = (ask("DEB_HOST_ARCH")?, ask("DEB_HOST_MULTIARCH")?);
        let command = workspace.packages.iter().find(|package| package.name == "muslin");
        // Debian sorts a pre-release first only behind a tilde.
        let version = command.context("no package is named muslin")?.version.replace('-', "~");
        let products = self.build.run()?;

        // The modes of the staged files become those on every machine that installs them.
        rustix::process::umask(Mode::from(0o022));
        let scratch = tempfile::tempdir()?;
        let stage = scratch.path().join("debian/muslin");
        stage_files(&products, &stage.join("usr"), &multiarch)?;
        let size = Command::new("du").args(["-sk", "--apparent-size"]).arg(&stage).read()?;
        let (depends, recommends) = relations(&products, scratch.path())?;
        let fields = [
            ("Package", "muslin"),
            ("Version", &version),
            ("Architecture", &architecture),
            ("Maintainer", &self.maintainer.split_whitespace().collect::<Vec<_>>().join(" ")),
            ("Installed-Size", size.split('\t').next().unwrap_or_default()),
            ("Depends", &depends),
            ("Recommends", &recommends),
            ("Suggests", "libfabric-bin, libfabric-dev"),
            ("Section", "net"),
            ("Priority", "optional"),
            ("Description", DESCRIPTION),
        ];
        let fields = fields.iter().filter(|(_, value)| !value.is_empty());
        let control: String = fields.map(|(name, value)| format!("{name}: {value}\n")).collect();
        fs::create_dir(stage.join("DEBIAN"))?;
        fs::write(stage.join("DEBIAN/control"), control)?;

        let dist = workspace.target_directory.join("dist");
        fs::create_dir_all(&dist)?;
        let package = dist.join(format!("muslin_{version}_{architecture}.deb"));
        let mut dpkg_deb = Command::new("dpkg-deb");
        dpkg_deb.args(["--root-owner-group", "--build"]).args([&stage, &package]).read()?;
        println!("{}", package.display());
        Ok(())
    }
}

fn crates(workspace: &Workspace) -> Result<()> {
    cargo("package").args(["--workspace", "--allow-dirty", "--no-verify", "--quiet"]).run()?;
    for package in workspace.packages.iter().filter(|package| !package.is_private()) {
        let file = format!("package/{}-{}.crate", package.name, package.version);
        println!("{}", workspace.target_directory.join(file).display());
    }
    Ok(())
}

fn stage_files(products: &Products, usr: &Path, multiarch: &str) -> Result<()> {
    let files = products.place(usr, &format!("lib/{multiarch}"))?;
    Command::new("strip").arg("--strip-unneeded").args(&files[..2]).run()?;
    // Debian's zsh looks for `site-functions` only under /usr/local.
    fs::rename(usr.join("share/zsh/site-functions"), usr.join("share/zsh/vendor-completions"))?;

    let documents = usr.join("share/doc/muslin");
    let mut pages = vec![checkout().join("README.md"), checkout().join("CHANGELOG.md")];
    for entry in fs::read_dir(checkout().join("docs"))? {
        pages.push(entry?.path());
    }
    for page in pages.iter().filter(|page| page.is_file()) {
        place(page, documents.join(page.strip_prefix(checkout())?), "644")?;
    }
    let mit = fs::read_to_string(checkout().join("LICENSE-MIT"))?;
    let choice = "muslin is under the MIT licence below, or at your option under\n\
        /usr/share/common-licenses/Apache-2.0.";
    Ok(fs::write(documents.join("copyright"), format!("{choice}\n\n{mit}"))?)
}

/// The `Depends` and the `Recommends`. DPDK is loaded only when a link names it.
fn relations(products: &Products, scratch: &Path) -> Result<(String, String)> {
    // dpkg-shlibdeps runs only in a source package.
    fs::write(scratch.join("debian/control"), "Source: muslin\n")?;
    let linked = |files: &[&Path]| {
        let mut shlibdeps = Command::new("dpkg-shlibdeps");
        let answer =
            shlibdeps.current_dir(scratch).args(["-O", "--warnings=0"]).args(files).read()?;
        let packages = answer.trim().strip_prefix("shlibs:Depends=").map(str::to_owned);
        packages.with_context(|| format!("dpkg-shlibdeps answered {answer:?}"))
    };
    // libfabric loads the provider, which so has no need to link it.
    let depends = linked(&[&products.command, &products.provider])? + ", libfabric1";
    let Some(shim) = &products.dpdk_shim else { return Ok((depends, String::new())) };

    let libraries = linked(&[shim])?;
    let mut dpdk: Vec<_> = libraries
        .split(", ")
        .filter(|name| name.starts_with("librte-"))
        .map(String::from)
        .collect();
    let abi = libraries.split([' ', ',']).find_map(|name| name.strip_prefix("librte-eal"));
    let abi = abi.context("DPDK is not from a Debian package; use that, or `--no-dpdk`")?;
    dpdk.extend(DPDK_DRIVERS.map(|driver| format!("{driver}{abi}")));
    // It recommends the drivers of physical NICs, and has the tool that binds them.
    dpdk.push("dpdk".into());
    Ok((depends, dpdk.join(", ")))
}
