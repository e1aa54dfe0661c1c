//! The hosted endpoint, on real links in private namespaces.

mod allocation;
#[cfg(feature = "dpdk")]
mod dpdk;
mod lifetime;
mod progress;
#[cfg(feature = "dpdk")]
mod queues;
mod support;
mod tasks;
mod udp;
