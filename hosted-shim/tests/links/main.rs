//! The hosted links, on real sockets and devices in private namespaces.

#[cfg(feature = "dpdk")]
mod dpdk;
mod names;
mod support;
mod udp;
mod udp_busy_peer;
