//! Builds the firmware images in `tests/firmware`, and runs them under QEMU on a private network.

mod budgets;
mod call_graph;
mod comparison;
mod guest;
mod images;
mod linked;
mod site;

pub use budgets::{Budgets, Footprint};
pub use call_graph::{CallGraph, Chain};
pub use comparison::Comparison;
pub use guest::{Device, Guest};
pub use images::{Image, cargo};
pub use linked::Linked;
pub use site::{APPLIANCES, PATIENCE, Site};

/// The target that the images are built for.
pub const TARGET: &str = "riscv32imac-unknown-none-elf";

/// The target on which flash, RAM and stack are measured.
pub const CORTEX_M4: &str = "thumbv7em-none-eabihf";

/// Every target for which something is linked.
pub const TARGETS: &[&str] = &[TARGET, CORTEX_M4, "aarch64-unknown-none", "x86_64-unknown-none"];

/// The Debian packages of the tools that build, run and exercise the images.
pub const PACKAGES: &[&str] = &[
    "qemu-system-misc",
    "ipxe-qemu",
    "iputils-ping",
    "binutils",
    "binutils-arm-none-eabi",
    "libfabric-dev",
];
