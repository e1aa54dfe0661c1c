//! A second socket at the same address, connected to the peer that gets nearly all the traffic.
//!
//! The kernel keeps a connected socket's routes. That saves two look-ups a packet, which are a tenth
//! of a small message's latency. Nothing depends on it: the main socket carries whatever this does
//! not, and both are read.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use muslin_core::link::Path;
use rustix::io::Errno;
use rustix::net::{self, sockopt};

use super::hops::Hops;

/// A peer gets the socket once it is this many packets ahead, which repays the system calls.
const ELECTED: u8 = 128;

/// What a packet to anyone else takes from that lead.
const DISSENT: u8 = 8;

/// A socket that is connected to nobody would take everyone's datagrams. So one that is not needed
/// is left connected to this port, from which nothing comes.
const DISCARD_PORT: u16 = 9;

pub(super) struct Direct {
    /// Opened with the main socket, and so in its network namespace, but bound only when needed.
    fd: OwnedFd,
    is_bound: bool,
    /// Where the kernel has it connected, unless that is nowhere.
    connected: Option<Path>,
    /// It is connected along `candidate`, and trusted to send there.
    is_serving: bool,
    candidate: Path,
    lead: u8,
}

impl Direct {
    pub(super) fn new(fd: OwnedFd) -> Self {
        let candidate = Path::default();
        Self { fd, is_bound: false, connected: None, is_serving: false, candidate, lead: 0 }
    }

    /// Whether anything can arrive here.
    #[inline]
    pub(super) fn is_bound(&self) -> bool {
        self.is_bound
    }

    #[inline]
    pub(super) fn carries(&self, path: &Path) -> bool {
        self.is_serving && self.candidate == *path
    }

    /// Counts a packet that went along `path`, by either socket.
    #[inline]
    pub(super) fn vote(&mut self, path: &Path) {
        if *path == self.candidate {
            self.lead = (self.lead + 1).min(ELECTED);
        } else if self.lead >= DISSENT {
            self.lead -= DISSENT;
        } else {
            self.stand_down();
            self.candidate = *path;
        }
    }

    /// Leaves the peer to the main socket, until it is elected again.
    pub(super) fn stand_down(&mut self) {
        (self.is_serving, self.lead) = (false, 0);
    }

    /// Whether the votes call for a [`switch`](Self::switch).
    #[inline]
    pub(super) fn is_outdated(&self) -> bool {
        !self.is_serving && (self.connected.is_some() || self.lead == ELECTED)
    }

    /// Lets go of the last peer, and takes the elected one if there is one. Both sockets should be
    /// empty, or that peer's datagrams may be read out of order.
    #[cold]
    pub(super) fn switch(&mut self, main: BorrowedFd<'_>, hops: &Hops) {
        let elected = (self.lead == ELECTED).then_some(self.candidate);
        let last = self.connected.take();
        if elected.is_some_and(|path| self.connect(main, &path, hops) == Ok(true)) {
            (self.connected, self.is_serving) = (elected, true);
        } else if let Some(path) = elected.or(last) {
            let (mut nobody, _) = hops.resolve(&path);
            nobody.set_port(DISCARD_PORT);
            // If this fails too, datagrams keep coming here, and are read here.
            let _parked = self.is_bound.then(|| net::connect(&self.fd, &nobody));
            self.stand_down();
        }
    }

    /// Returns whether the kernel chose the source address that `path` needs.
    fn connect(&mut self, main: BorrowedFd<'_>, path: &Path, hops: &Hops) -> Result<bool, Errno> {
        let own = net::getsockname(main)?;
        if !self.is_bound {
            // The port is shared for this moment alone, and only with the same user.
            let share = |shared| {
                sockopt::set_socket_reuseport(main, shared)?;
                sockopt::set_socket_reuseport(&self.fd, shared)
            };
            self.is_bound = share(true).and_then(|()| net::bind(&self.fd, &own)).is_ok();
            share(false)?;
            if !self.is_bound {
                return Ok(false);
            }
        }
        // Until it is disconnected, it keeps its first route's source address and its last peer's
        // interface. That would also forget the interface of a link-local address of its own.
        if !matches!(SocketAddr::try_from(own)?, SocketAddr::V6(own) if own.ip().is_unicast_link_local())
        {
            net::connect_unspec(&self.fd)?;
        }
        let (to, from) = hops.resolve(path);
        net::connect(&self.fd, &to)?;
        let chosen = SocketAddr::try_from(net::getsockname(&self.fd)?)?.ip();
        Ok(from.is_none_or(|from| from == chosen.to_canonical()))
    }
}

impl AsFd for Direct {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
