//! Building the images, and decoding their logs.

use crate::TARGET;
use anyhow::{Context, Result, anyhow, ensure};
use muslin_rig::checkout;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A program for the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// The appliance on virtio-net.
    ApplianceVirtio,
    /// The appliance on an e1000 or e1000e.
    ApplianceE1000,
    /// The appliance on virtio-net, on a board that has been given this key.
    ApplianceKeyed([u8; 32]),
    /// The drivers' conformance test, on any device.
    Conformance,
    /// Two cores that share one endpoint.
    TwoCores,
}

impl Image {
    const UNKEYED: [Self; 4] =
        [Self::ApplianceVirtio, Self::ApplianceE1000, Self::Conformance, Self::TwoCores];

    fn name(self) -> &'static str {
        match self {
            Self::ApplianceVirtio => "appliance-virtio",
            Self::ApplianceE1000 => "appliance-e1000",
            Self::ApplianceKeyed(_) => "appliance-keyed",
            Self::Conformance => "conformance",
            Self::TwoCores => "two-cores",
        }
    }

    fn path(self) -> PathBuf {
        products().join(self.name()).with_extension("elf")
    }

    /// The image's file. The first call in a process brings it up to date.
    pub fn build(self) -> Result<PathBuf> {
        static UNKEYED: LazyLock<Result<()>> = LazyLock::new(|| build(&[], &Image::UNKEYED));
        // Apart, or cargo would turn the feature on in every image.
        static KEYED: LazyLock<Result<()>> = LazyLock::new(|| {
            let what = ["--package=appliance", "--bin=appliance-keyed", "--features=keyed"];
            build(&what, &[Image::ApplianceKeyed([0; _])])
        });
        let built = if matches!(self, Self::ApplianceKeyed(_)) { &KEYED } else { &UNKEYED };
        built.as_ref().map(|()| self.path()).map_err(|error| anyhow!("{error:#}"))
    }
}

/// The text of the `log` that `image` wrote.
pub(crate) fn decode(image: &Path, log: &Path) -> Result<String> {
    // Not `cargo run`, which would wait for every other build.
    static DECODER: LazyLock<Result<()>> = LazyLock::new(|| {
        output(cargo("build").args(["--package=logs", "--target=host-tuple"])).map(drop)
    });
    DECODER.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    output(Command::new(built(host.trim(), "debug", "logs")).arg(image).arg(log))
}

/// Runs a tool to its end, and returns what it printed.
pub(crate) fn output(tool: &mut Command) -> Result<String> {
    let output = tool.output().with_context(|| format!("cannot run {tool:?}"))?;
    ensure!(
        output.status.success(),
        "{tool:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Where cargo leaves a program.
pub(crate) fn built(target: &str, profile: &str, program: &str) -> PathBuf {
    products().join("build").join(target).join(profile).join(program)
}

fn products() -> PathBuf {
    checkout().join("target/firmware")
}

/// A cargo subcommand in the firmware's workspace. Flags meant for the host are kept from it.
pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.arg(subcommand).current_dir(checkout().join("tests/firmware"));
    cargo.env("CARGO_TARGET_DIR", products().join("build")).env_remove("RUSTFLAGS");
    cargo
}

fn build(what: &[&str], images: &[Image]) -> Result<()> {
    output(cargo("build").args(what).args(["--release", "--target", TARGET]))?;
    for image in images {
        // By renaming, so that a QEMU that is starting never reads half a file.
        let copy = tempfile::NamedTempFile::new_in(products())?.into_temp_path();
        fs::copy(built(TARGET, "release", image.name()), &copy)?;
        copy.persist(image.path())?;
    }
    Ok(())
}
