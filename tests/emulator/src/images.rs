//! Building the images, and decoding their logs.

use crate::TARGET;
use anyhow::{Result, anyhow, ensure};
use muslin_rig::Process;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

/// A program for the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// The appliance on virtio-net.
    ApplianceVirtio,
    /// The appliance on an e1000 or e1000e.
    ApplianceE1000,
    /// The drivers' conformance test, on any device.
    Conformance,
}

impl Image {
    const ALL: [Self; 3] = [Self::ApplianceVirtio, Self::ApplianceE1000, Self::Conformance];

    fn name(self) -> &'static str {
        match self {
            Self::ApplianceVirtio => "appliance-virtio",
            Self::ApplianceE1000 => "appliance-e1000",
            Self::Conformance => "conformance",
        }
    }

    fn path(self) -> PathBuf {
        products().join(self.name()).with_extension("elf")
    }

    /// The image's file. The first call in a process brings every image up to date.
    pub fn build(self) -> Result<PathBuf> {
        static BUILT: LazyLock<Result<()>> = LazyLock::new(build_all);
        BUILT.as_ref().map(|()| self.path()).map_err(|error| anyhow!("{error:#}"))
    }

    /// The text of the `log` that the image wrote.
    pub(crate) fn decode(self, log: &Path) -> Result<String> {
        let mut decoder = cargo("run");
        decoder.args(["--quiet", "--package=logs", "--target=host-tuple", "--"]);
        decoder.arg(self.build()?).arg(log);
        Ok(Process::spawn(decoder)?.finish(Duration::from_secs(300))?.stdout)
    }
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in tests/")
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

fn build_all() -> Result<()> {
    let run = |cargo: &mut Command| {
        ensure!(cargo.status()?.success(), "cannot build the firmware: {cargo:?} failed");
        Ok(())
    };
    run(cargo("build").args(["--release", "--target", TARGET]))?;
    for image in Image::ALL {
        let built = products().join("build").join(TARGET).join("release").join(image.name());
        // By renaming, so that a QEMU that is starting never reads half a file.
        let copy = tempfile::NamedTempFile::new_in(products())?.into_temp_path();
        fs::copy(built, &copy)?;
        copy.persist(image.path())?;
    }
    run(cargo("build").args(["--package=logs", "--target=host-tuple"]))
}
