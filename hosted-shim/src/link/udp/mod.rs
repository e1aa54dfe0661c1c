//! The `udp` link: non-blocking kernel sockets at one address.

mod attention;
mod direct;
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
use attention::{Attention, Inlet};
use direct::Direct;
use hops::Hops;
use receive::Receiver;
use send::Sender;
use socket::{Socket, kernel_drops, open_for_traffic};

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
/// A peer that gets nearly all of the traffic is given a connected socket on the same port, for
/// which the kernel looks up no routes.
pub struct Udp {
    socket: Socket,
    direct: Direct,
    attention: Attention,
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
            direct: Direct::new(open_for_traffic(address.ip(), offload)?),
            attention: Attention::default(),
            sender: Sender::new(offload),
            receiver: Receiver::new(),
            unroutable: None,
        })
    }

    /// Its sockets, one of which is readable while datagrams wait. They never change.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.socket.as_fd(), self.direct.as_fd()]
    }

    /// What it has lost so far.
    pub fn drops(&self) -> Drops {
        Drops {
            receive_missed: self.descriptors().into_iter().map(kernel_drops).sum(),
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

    /// Hands one batch from one socket to `deliver`, and says how many datagrams it had.
    #[inline]
    fn read(&mut self, inlet: Inlet, deliver: &mut impl FnMut(&Path, &mut [u8])) -> usize {
        let fd = if inlet == Inlet::Main { self.socket.as_fd() } else { self.direct.as_fd() };
        let mut datagrams = 0;
        for slot in 0..self.receiver.fill(fd, inlet) {
            let mut delivered = 0;
            if let Some(packet) = self.receiver.packet(slot, inlet, &mut self.hops) {
                for datagram in packet.bytes.chunks_mut(packet.segment) {
                    deliver(&packet.path, datagram);
                    delivered += 1;
                }
            }
            datagrams += delivered.max(1);
            self.attention.note_arrival(inlet);
        }
        datagrams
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
    fn receive(&mut self, now: Instant, mut deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        let switching = self.direct.is_outdated();
        let focus = if self.direct.is_bound() {
            self.attention.focus(now).filter(|_| !switching)
        } else {
            Some(Inlet::Main)
        };
        let inlets = [Inlet::Main, Inlet::Direct]
            .into_iter()
            .filter(|&inlet| focus.is_none_or(|only| only == inlet));
        let datagrams = inlets.map(|inlet| self.read(inlet, &mut deliver)).sum();
        if switching && datagrams == 0 {
            self.direct.switch(self.socket.as_fd(), &self.hops);
            self.attention = Attention::default();
        }
        datagrams
    }

    #[inline(always)]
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

    /// The hop is the address by which the peer knows us, so it must stay. What the connected socket
    /// remembers of the route need not.
    fn doubt(&mut self, path: &mut Path) {
        if self.direct.carries(path) {
            self.direct.stand_down();
        }
    }

    #[inline(always)]
    fn commit(&mut self, len: usize) {
        self.sender.commit(len);
    }

    #[inline]
    fn flush(&mut self) -> bool {
        let Self { sender, socket, direct, attention, hops, .. } = self;
        sender.is_empty() || sender.flush(socket.as_fd(), direct, attention, hops)
    }
}
