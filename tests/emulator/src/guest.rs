//! One emulated board, on a tap.

use crate::Image;
use anyhow::{Context, Result, ensure};
use muslin_rig::{Interface, Process, wait_until};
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

/// A running board. Dropping it cuts the power.
#[derive(Debug)]
pub struct Guest {
    qemu: Process,
    image: Image,
    log: TempPath,
}

impl Guest {
    /// Starts `image` on a board whose `device` is plugged into `tap`.
    pub fn boot(image: Image, device: Device, tap: &Interface) -> Result<Self> {
        let log = NamedTempFile::new()?.into_temp_path();
        // The log is binary, and a `Process` keeps only text.
        let mut qemu = tap.namespace().command("sh");
        qemu.args(["-c", r#"exec "$@" >"$0""#]).arg(&log);
        qemu.args(["qemu-system-riscv32", "-M", "virt", "-bios", "none", "-semihosting"]);
        qemu.args(["-display", "none", "-kernel"]).arg(image.build()?);
        qemu.arg("-netdev")
            .arg(format!("tap,id=wire,ifname={},script=no,downscript=no", tap.name()));
        qemu.args(device.arguments());
        Ok(Self { qemu: Process::spawn(qemu)?, image, log })
    }

    /// The QEMU process.
    pub fn process(&self) -> &Process {
        &self.qemu
    }

    /// What the image has logged so far, decoded.
    pub fn log(&self) -> Result<String> {
        self.image.decode(&self.log)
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
        let log = self.image.decode(&self.log)?;
        exit.with_context(|| format!("the image failed, having logged:\n{log}"))?;
        Ok(log)
    }
}
