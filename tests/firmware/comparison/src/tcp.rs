//! The job on smoltcp: a socket for each peer, with no Nagle and with delayed acknowledgements, so
//! that a request and a reply are one segment each.

use core::net::Ipv4Addr;

use muslin_core::Instant;
use smoltcp::iface::{Config, Interface, SocketSet, SocketStorage};
use smoltcp::socket::{AnySocket, tcp};
use smoltcp::wire::{EthernetAddress, IpCidr};
use static_cell::ConstStaticCell;

use crate::{DEPTH, Host, Message, PEERS, Port, SERVICE_PORT, answer};

/// Twice what can be outstanding, so that reading never calls for a window update. A whole number
/// of messages, so that none wraps around.
const WINDOW: usize = 2 * DEPTH * size_of::<Message>();

#[repr(C, align(8))]
struct Memory<const SOCKETS: usize> {
    windows: [[[u8; WINDOW]; 2]; SOCKETS],
    sockets: [SocketStorage<'static>; SOCKETS],
}

impl<const SOCKETS: usize> Memory<SOCKETS> {
    const fn new() -> Self {
        Self { windows: [[[0; _]; _]; _], sockets: [SocketStorage::EMPTY; _] }
    }
}

/// An interface and its sockets.
struct Node {
    port: &'static mut Port,
    interface: Interface,
    sockets: SocketSet<'static>,
}

impl Node {
    fn new<const N: usize>(
        port: &'static mut Port,
        memory: &'static mut Memory<N>,
        seed: u64,
    ) -> Self {
        let mut config = Config::new(EthernetAddress(port.mac()).into());
        config.random_seed = seed;
        let mut interface = Interface::new(config, port, smoltcp::time::Instant::ZERO);
        let address = IpCidr::new(Ipv4Addr::from(port.ip()).into(), 24);
        interface.update_ip_addrs(|addresses| addresses.extend([address]));
        let mut sockets = SocketSet::new(&mut memory.sockets[..]);
        for [incoming, outgoing] in &mut memory.windows {
            let [incoming, outgoing] =
                [incoming, outgoing].map(|it| tcp::SocketBuffer::new(&mut it[..]));
            let mut socket = tcp::Socket::new(incoming, outgoing);
            socket.set_nagle_enabled(false);
            sockets.add(socket);
        }
        Self { port, interface, sockets }
    }
}

fn each<'a>(
    sockets: &'a mut SocketSet<'static>,
) -> impl Iterator<Item = &'a mut tcp::Socket<'static>> {
    sockets.iter_mut().filter_map(|(_, socket)| AnySocket::downcast_mut(socket))
}

/// A board would keep its clock in each stack's own unit, so the division is not counted against
/// this one: a shift stands in for it.
fn clock(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_micros((now.as_nanos() >> 10) as i64)
}

/// Takes the next whole message, and gives it to `read` where it lies.
fn take<T>(socket: &mut tcp::Socket<'_>, read: impl FnOnce(&Message) -> T) -> Option<T> {
    let taken = socket.recv(|bytes| match bytes.first_chunk() {
        Some(message) => (size_of::<Message>(), Some(read(message))),
        None => (0, None),
    });
    taken.ok()?
}

/// The server.
pub struct Server(Node);

impl crate::Server for Server {
    fn start(port: &'static mut Port, seed: [u8; 16]) -> Option<Self> {
        static MEMORY: ConstStaticCell<Memory<PEERS>> = ConstStaticCell::new(Memory::new());
        let mut node = Node::new(port, MEMORY.try_take()?, u128::from_le_bytes(seed) as u64);
        each(&mut node.sockets).try_for_each(|socket| socket.listen(SERVICE_PORT)).ok()?;
        Some(Self(node))
    }
}

impl Host for Server {
    fn port(&mut self) -> &mut Port {
        self.0.port
    }

    /// Two calls of `Interface::poll` would be the usual way, but take more instructions.
    fn run(&mut self, now: Instant) {
        use smoltcp::iface::PollIngressSingleResult::None as Empty;
        let Self(Node { port, interface, sockets }) = self;
        while interface.poll_ingress_single(clock(now), *port, sockets) != Empty {}
        for socket in each(sockets) {
            while socket.can_recv()
                && let Some(reply) = take(socket, answer)
                && socket.send_slice(&reply).is_ok()
            {}
        }
        interface.poll_egress(clock(now), *port, sockets);
    }
}

/// A client.
pub struct Client(Node);

impl crate::Client for Client {
    fn start(index: usize, port: &'static mut Port) -> Option<Self> {
        static MEMORY: [ConstStaticCell<Memory<1>>; PEERS] =
            [const { ConstStaticCell::new(Memory::new()) }; _];
        let mut node = Node::new(port, MEMORY.get(index)?.try_take()?, index as u64);
        let server = (Ipv4Addr::from(Port::SERVER_IP), SERVICE_PORT);
        let socket = each(&mut node.sockets).next()?;
        socket.connect(node.interface.context(), server, SERVICE_PORT).ok()?;
        Some(Self(node))
    }

    fn request(&mut self, request: &Message) -> Option<()> {
        let queued = each(&mut self.0.sockets).next()?.send_slice(request);
        (queued == Ok(request.len())).then_some(())
    }

    fn reply(&mut self) -> Option<Message> {
        take(each(&mut self.0.sockets).next()?, |reply| *reply)
    }
}

impl Host for Client {
    fn port(&mut self) -> &mut Port {
        self.0.port
    }

    fn run(&mut self, now: Instant) {
        self.0.interface.poll(clock(now), self.0.port, &mut self.0.sockets);
    }
}
