//! The firmware images, under QEMU.

mod appliance;
mod drivers;

use std::time::Duration;

/// The limit on steps that take seconds on an idle machine.
const PATIENCE: Duration = Duration::from_secs(120);
