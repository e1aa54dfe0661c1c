//! Why a DPDK device could not be opened.

use std::string::String;

/// Why a DPDK device could not be opened or attached to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device string is malformed.
    #[error("bad DPDK device {device:?}: {cause}")]
    BadDevice {
        /// The string.
        device: String,
        /// What is wrong with it.
        cause: String,
    },
    /// DPDK's shared libraries are missing, or are not the release that muslin was built with.
    #[error("cannot load DPDK: {0}; install the release that muslin was built with (libdpdk-dev)")]
    Load(&'static str),
    /// The EAL did not start. It cannot be tried again in this process.
    #[error("cannot start DPDK: {0}")]
    Eal(String),
    /// This host has no such PCI device.
    #[error("there is no PCI device {0}; `lspci -D` lists them")]
    NoPciDevice(String),
    /// The EAL started for a virtual device, without hugepages or the PCI bus.
    #[error("DPDK already runs without PCI support; open {0} before any virtual device")]
    PciAfterVirtual(String),
    /// This process already has a port of that name.
    #[error("the DPDK device {0} is already open; give each device its own number")]
    AlreadyOpen(String),
    /// DPDK refused a step.
    #[error("cannot {step} the DPDK device {device}: {cause}")]
    Refused {
        /// What was tried.
        step: &'static str,
        /// The device's name.
        device: String,
        /// What DPDK said.
        cause: String,
    },
    /// The application's EAL has no such port and queue.
    #[error(
        "DPDK has no queue {queue} on port {port}; set it up first, with DPDK's shared libraries"
    )]
    NoQueue {
        /// The port's number.
        port: u16,
        /// The queue's number.
        queue: u16,
    },
    /// There are no queues or too many, or their UDP ports do not all exist.
    #[error(
        "cannot open {count} queues from UDP port {first_port}; open 1 to {}, on ports from 1 to 65535",
        muslin_dpdk_sys::MAX_QUEUES
    )]
    BadQueues {
        /// How many were asked for.
        count: u16,
        /// The port of the first.
        first_port: u16,
    },
    /// Frames are too short to carry the smallest datagram that muslin needs.
    #[error("frames hold only {0} bytes; the MTU and the mbufs must allow 590")]
    FramesTooShort(usize),
}
