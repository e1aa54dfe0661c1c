//! The hosted endpoint, on real links in private namespaces.

mod allocation;
#[cfg(feature = "dpdk")]
mod dpdk;
mod lifetime;
mod progress;
mod support;
mod udp;
