//! Builds the firmware images in `tests/firmware`, and runs them under QEMU on a private network.

mod guest;
mod images;

pub use guest::{Device, Guest};
pub use images::{Image, cargo};

/// The target that the images are built for.
pub const TARGET: &str = "riscv32imac-unknown-none-elf";

/// The Debian packages of the tools that build, run and exercise the images.
pub const PACKAGES: &[&str] = &["qemu-system-misc", "ipxe-qemu", "iputils-ping", "binutils"];
