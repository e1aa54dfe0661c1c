//! Private networks and supervised processes for tests, the demo and the benchmarks.
//!
//! A [`Namespace`] has no name: a descriptor holds it, so concurrent runs cannot collide, and the
//! kernel removes it, with its interfaces and rules, when its owner ends in any way. A [`Process`]
//! dies with its owner too.
//!
//! ```
//! use muslin_rig::{Pair, Process};
//! use std::time::Duration;
//!
//! let pair = Pair::veth()?;
//! let mut command = pair.client.namespace().command("ip");
//! command.args(["address", "show", pair.client.name()]);
//! let output = Process::spawn(command)?.finish(Duration::from_secs(10))?;
//! assert!(output.stdout.contains("10.77.0.2/24"));
//! # anyhow::Ok(())
//! ```
//!
//! Making a namespace takes privilege. `cargo xtask test` arranges it with [`privileged`].

mod bridge;
mod checkout;
mod cores;
mod interface;
mod namespace;
mod pair;
mod privilege;
mod process;
mod wait;

pub use bridge::Bridge;
pub use checkout::checkout;
pub use cores::{allowed_cores, pin};
pub use interface::Interface;
pub use namespace::Namespace;
pub use pair::Pair;
pub use privilege::{Privilege, privileged};
pub use process::{Output, Process};
pub use wait::wait_until;

/// The Debian packages of the tools that the rig runs.
pub const PACKAGES: &[&str] = &["iproute2", "ethtool", "nftables", "util-linux"];
