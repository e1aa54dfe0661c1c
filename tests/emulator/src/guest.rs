//! One emulated board, on a tap.

use crate::images::{Image, decode};
use anyhow::{Context, Result, ensure};
use muslin_rig::{Interface, Process, wait_until};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::{NamedTempFile, TempPath};

/// The board's network device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// virtio-net over MMIO. QEMU's default is legacy, with mergeable buffers.
    Virtio {
        /// Whether it speaks virtio 1.
        modern: bool,
        /// Whether it offers mergeable receive buffers.
        mergeable: bool,
    },
    /// Intel's 82540EM.
    E1000,
    /// Intel's 82574L.
    E1000e,
}

impl Device {
    /// What a plain `-device virtio-net-device` is.
    pub const VIRTIO: Self = Self::Virtio { modern: false, mergeable: true };

    fn arguments(self) -> Vec<&'static str> {
        match self {
            Self::Virtio { modern, mergeable } => {
                let mut arguments = vec!["-device", "virtio-net-device,netdev=wire"];
                if modern {
                    arguments.extend(["-global", "virtio-mmio.force-legacy=false"]);
                }
                if !mergeable {
                    arguments.extend(["-global", "virtio-net-device.mrg_rxbuf=off"]);
                }
                arguments
            }
            Self::E1000 => vec!["-device", "e1000,netdev=wire"],
            Self::E1000e => vec!["-device", "e1000e,netdev=wire"],
        }
    }
}

/// The devices that put a test's `key` where the board keeps it.
fn loaders(key: [u8; 32]) -> Vec<String> {
    const KEY_ADDRESS: u32 = 0x8100_0000;
    let words = key.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let places = (KEY_ADDRESS..).step_by(8).zip(words);
    places.map(|(at, word)| format!("loader,addr={at:#x},data={word:#x},data-len=8")).collect()
}

/// A running board. Dropping it cuts the power.
#[derive(Debug)]
pub struct Guest {
    qemu: Process,
    image: PathBuf,
    log: TempPath,
}

impl Guest {
    /// Starts `image` on a board whose `device` is plugged into `tap`.
    pub fn boot(image: Image, device: Device, tap: &Interface) -> Result<Self> {
        let wire = format!("tap,id=wire,ifname={},script=no,downscript=no", tap.name());
        let cores = if image == Image::TwoCores { "2" } else { "1" };
        let mut board = [&["-smp", cores, "-netdev", &wire], &device.arguments()[..]].concat();
        let loaders =
            if let Image::ApplianceKeyed(key) = image { loaders(key) } else { Vec::new() };
        board.extend(loaders.iter().flat_map(|loader| ["-device", loader]));
        Self::start(tap.namespace().command("sh"), image.build()?, &board)
    }

    /// Starts `image` with no network, on a board whose `minstret` counts instructions.
    pub(crate) fn counting(image: &Path) -> Result<Self> {
        Self::start(Command::new("sh"), image.into(), &["-icount", "shift=0"])
    }

    fn start(mut shell: Command, image: PathBuf, board: &[&str]) -> Result<Self> {
        let log = NamedTempFile::new()?.into_temp_path();
        // The log is binary, and a `Process` keeps only text.
        shell.args(["-c", r#"exec "$@" >"$0""#]).arg(&log);
        shell.args(["qemu-system-riscv32", "-M", "virt", "-bios", "none", "-semihosting"]);
        shell.args(["-display", "none", "-kernel"]).arg(&image).args(board);
        Ok(Self { qemu: Process::spawn(shell)?, image, log })
    }

    /// The QEMU process.
    pub fn process(&self) -> &Process {
        &self.qemu
    }

    /// What the image has logged so far, decoded.
    pub fn log(&self) -> Result<String> {
        decode(&self.image, &self.log)
    }

    /// Waits until the image has logged `text`; fails if it exits first.
    pub fn wait_for_log(&self, text: &str, limit: Duration) -> Result<()> {
        wait_until(&format!("the log line {text:?}"), limit, || {
            let exited = self.qemu.exits_within(Duration::from_millis(200))?;
            let seen = self.log()?.contains(text);
            ensure!(seen || !exited, "it exited without logging {text:?}");
            Ok(seen)
        })
        .with_context(|| format!("{}{}", self.qemu, self.log().unwrap_or_default()))
    }

    /// Waits for the image to exit, and returns its log. Any status but 0 is an error.
    pub fn finish(self, limit: Duration) -> Result<String> {
        let exit = self.qemu.finish(limit);
        let log = decode(&self.image, &self.log)?;
        exit.with_context(|| format!("the image failed, having logged:\n{log}"))?;
        Ok(log)
    }
}
