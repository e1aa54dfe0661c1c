//! The firmware images, under QEMU. Those tests that need the `muslin` command or the libfabric
//! provider are in their packages, under the same name.

mod appliance;
mod budgets;
mod commands;
mod drivers;
mod two_cores;
