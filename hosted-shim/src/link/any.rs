//! A link chosen at run time.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{self, PathBuf};

use muslin_core::link::{Blocked, Link, Path};
use muslin_core::{Address, Instant};
#[cfg(feature = "dpdk")]
use {muslin_core::link::Ethernet, muslin_nic::dpdk::Dpdk};

use super::{Capture, Drops, LinkAddress, LinkSpec, Udp};

/// Why a link could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The kernel refused the socket or its address.
    #[error("cannot open the udp link at {address}: {cause}")]
    Udp {
        /// The address asked for.
        address: Address,
        /// What the kernel said.
        cause: io::Error,
    },
    /// No link was asked for, or more than there are ports.
    #[error("cannot open {count} links from port {first_port}; open at least 1, up to port 65535")]
    Count {
        /// How many were asked for.
        count: u16,
        /// The port of the first.
        first_port: u16,
    },
    /// A DPDK link was asked of a build that has none.
    #[error("this build of muslin has no DPDK; use the `udp` link, or build the `dpdk` feature")]
    NoDpdk,
    /// A DPDK link was given no IP address.
    #[error("a DPDK link needs an IPv4 address of its own, such as 10.77.0.1/24")]
    NoAddress,
    /// The device could not be opened.
    #[cfg(feature = "dpdk")]
    #[error(transparent)]
    Dpdk(#[from] muslin_nic::dpdk::Error),
    /// The address, gateway or VLAN cannot work.
    #[error("{0}")]
    Ethernet(muslin_core::link::EthernetError),
    /// The capture file could not be written.
    #[error("cannot capture to {path:?}: {cause}")]
    Capture {
        /// The file asked for.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// Whichever [`Link`] a [`LinkSpec`] names.
///
/// ```
/// use muslin_core::link::Link;
/// use muslin_hosted::link::AnyLink;
///
/// let link = AnyLink::open(&"udp".parse()?, "127.0.0.1".parse()?)?;
/// assert_ne!(link.local_address().port(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[non_exhaustive]
pub enum AnyLink {
    /// A kernel socket.
    Udp(Box<Udp>),
    /// A DPDK queue. Build this yourself to use one that the application owns.
    #[cfg(feature = "dpdk")]
    Dpdk(Box<Ethernet<Dpdk>>),
    /// Another link, whose datagrams are also written to a file.
    Capture(Box<Capture>),
}

/// Evaluates `$call` with `$link` bound to the link inside.
macro_rules! with_link {
    ($any:expr, $link:ident => $call:expr) => {
        match $any {
            AnyLink::Udp($link) => $call,
            #[cfg(feature = "dpdk")]
            AnyLink::Dpdk($link) => $call,
            AnyLink::Capture($link) => $call,
        }
    };
}

impl AnyLink {
    /// Opens the link at `address`, picking a port if that has none or 0.
    pub fn open(spec: &LinkSpec, address: LinkAddress) -> Result<Self, OpenError> {
        Ok(Self::open_queues(spec, address, 1)?.remove(0))
    }

    /// Opens `count` links at one IP address, for a thread each: sockets, or the queues of one DPDK
    /// port. Their UDP ports count up from that of `address`, or are picked if it has none or 0.
    pub fn open_queues(
        spec: &LinkSpec,
        address: LinkAddress,
        count: u16,
    ) -> Result<Vec<Self>, OpenError> {
        let first_port = address.address().port();
        if count == 0 || first_port.checked_add(count - 1).is_none() {
            return Err(OpenError::Count { count, first_port });
        }
        match spec {
            LinkSpec::Udp(offload) => {
                let bind = |number| {
                    let port = if first_port == 0 { 0 } else { first_port + number };
                    let address = Address::new(address.ip, port);
                    let link = Udp::bind(address, *offload);
                    Ok(Self::Udp(Box::new(
                        link.map_err(|cause| OpenError::Udp { address, cause })?,
                    )))
                };
                (0..count).map(bind).collect()
            }
            #[cfg(feature = "dpdk")]
            LinkSpec::Dpdk(device) => {
                let links = super::dpdk::open(device, address, count)?;
                Ok(links.into_iter().map(Box::new).map(Self::Dpdk).collect())
            }
            #[cfg(not(feature = "dpdk"))]
            LinkSpec::Dpdk(_) => Err(OpenError::NoDpdk),
        }
    }

    /// Writes every datagram that it sends or receives to a pcap file. If `file` is in use or has
    /// contents, a number goes before its extension: nothing is ever overwritten.
    pub fn capture(self, file: impl AsRef<path::Path>) -> Result<Self, OpenError> {
        Ok(Self::Capture(Box::new(Capture::new(self, file.as_ref())?)))
    }

    /// Descriptors of which one is readable while datagrams wait. A DPDK link has none, and is polled.
    pub fn descriptors(&self) -> Option<[BorrowedFd<'_>; 2]> {
        match self {
            Self::Udp(link) => Some(link.descriptors()),
            #[cfg(feature = "dpdk")]
            Self::Dpdk(_) => None,
            Self::Capture(capture) => capture.link.descriptors(),
        }
    }

    /// What it has lost so far.
    pub fn drops(&self) -> Drops {
        match self {
            Self::Udp(link) => link.drops(),
            #[cfg(feature = "dpdk")]
            Self::Dpdk(link) => super::dpdk::drops(link),
            Self::Capture(capture) => capture.link.drops(),
        }
    }
}

impl Link for AnyLink {
    fn local_address(&self) -> Address {
        with_link!(self, link => link.local_address())
    }

    fn max_datagram(&self) -> usize {
        with_link!(self, link => link.max_datagram())
    }

    fn max_datagram_to(&mut self, to: &Address) -> usize {
        with_link!(self, link => link.max_datagram_to(to))
    }

    fn receive_capacity(&self) -> usize {
        with_link!(self, link => link.receive_capacity())
    }

    #[inline]
    fn receive(&mut self, now: Instant, deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        with_link!(self, link => link.receive(now, deliver))
    }

    #[inline]
    fn reserve(&mut self, path: &mut Path) -> Result<&mut [u8], Blocked> {
        with_link!(self, link => link.reserve(path))
    }

    fn doubt(&mut self, path: &mut Path) {
        with_link!(self, link => link.doubt(path));
    }

    #[inline]
    fn commit(&mut self, len: usize) {
        with_link!(self, link => link.commit(len));
    }

    #[inline]
    fn queue_many(
        &mut self,
        path: &mut Path,
        count: usize,
        write: impl FnMut(&mut [u8]) -> Option<usize>,
    ) -> Result<(), Blocked> {
        with_link!(self, link => link.queue_many(path, count, write))
    }

    #[inline]
    fn flush(&mut self) -> bool {
        with_link!(self, link => link.flush())
    }
}
