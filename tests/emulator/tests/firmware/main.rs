//! The firmware images, under QEMU. The tests that need the `muslin` command are in its package,
//! under the same name.

mod appliance;
mod budgets;
mod commands;
mod drivers;
mod libfabric;
mod two_cores;
