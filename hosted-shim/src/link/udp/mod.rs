//! The `udp` link: one non-blocking kernel socket.

mod hops;
mod message;
mod receive;
mod send;
mod socket;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use muslin_core::link::{Blocked, Link, MAX_DATAGRAM, MIN_DATAGRAM, Path};
use muslin_core::{Address, Instant};

use super::Drops;
use hops::Hops;
use receive::Receiver;
use send::Sender;
use socket::Socket;

/// Whether many datagrams cross the kernel as one packet (UDP GSO and GRO).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offload {
    /// They do, which is several times faster for bulk data.
    On,
    /// Each goes alone: for an emulator such as `qemu-user`, or for a peer that reads a veth
    /// through af_packet, where nothing would cut the packet up.
    Off,
}

/// A [`Link`] over a kernel UDP socket. It needs no privilege, and allocates only when it is bound.
///
/// Its descriptor ([`AsFd`]) is readable while datagrams wait.
pub struct Udp {
    socket: Socket,
    hops: Hops,
    sender: Sender,
    receiver: Receiver,
    /// The destination for which the kernel last had no route.
    unroutable: Option<Address>,
}

impl Udp {
    /// Binds a socket to `address`. Port 0 picks a port. `0.0.0.0` listens on every IPv4 address
    /// and `::` on every address; each peer is then answered from the one that it used.
    pub fn bind(address: Address, offload: Offload) -> io::Result<Self> {
        let socket = Socket::bind(address, offload)?;
        Ok(Self {
            hops: Hops::new(socket.is_ipv6()),
            socket,
            sender: Sender::new(offload),
            receiver: Receiver::new(),
            unroutable: None,
        })
    }

    /// What it has lost so far.
    pub fn drops(&self) -> Drops {
        Drops {
            receive_missed: self.socket.kernel_drops(),
            receive_damaged: self.receiver.truncated(),
            ..self.sender.drops()
        }
    }

    /// The largest datagram that the route to `to` carries, if there is a route.
    fn look_up_route(&mut self, to: &Address) -> Option<usize> {
        let payload = self.socket.route_payload(to);
        self.unroutable = payload.is_none().then_some(*to);
        payload
    }
}

impl AsFd for Udp {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Link for Udp {
    fn local_address(&self) -> Address {
        self.socket.local_address()
    }

    fn max_datagram(&self) -> usize {
        MAX_DATAGRAM
    }

    fn max_datagram_to(&mut self, to: &Address) -> usize {
        self.look_up_route(to).unwrap_or(MIN_DATAGRAM).clamp(MIN_DATAGRAM, MAX_DATAGRAM)
    }

    fn receive_capacity(&self) -> usize {
        self.socket.receive_capacity()
    }

    #[inline]
    fn receive(&mut self, _: Instant, mut deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        let mut datagrams = 0;
        for slot in 0..self.receiver.fill(self.socket.as_fd()) {
            let mut delivered = 0;
            if let Some(packet) = self.receiver.packet(slot, &mut self.hops) {
                for datagram in packet.bytes.chunks_mut(packet.segment) {
                    deliver(&packet.path, datagram);
                    delivered += 1;
                }
            }
            datagrams += delivered.max(1);
        }
        datagrams
    }

    #[inline]
    fn reserve(&mut self, path: &mut Path) -> Result<&mut [u8], Blocked> {
        let to = &path.address;
        if !self.socket.can_address(to)
            || self.unroutable == Some(*to) && self.look_up_route(to).is_none()
        {
            return Err(Blocked::Unreachable);
        }
        if self.sender.is_full() && !self.flush() {
            return Err(Blocked::Busy);
        }
        Ok(self.sender.reserve(path))
    }

    /// The hop is the address by which the peer knows us, so it must stay.
    fn doubt(&mut self, _: &mut Path) {}

    #[inline]
    fn commit(&mut self, len: usize) {
        self.sender.commit(len);
    }

    #[inline]
    fn flush(&mut self) -> bool {
        self.sender.is_empty() || self.sender.flush(self.socket.as_fd(), &self.hops)
    }
}
