//! The job on muslin: requests land in multi-receive buffers, and are read in place.

use muslin_core::link::{Ethernet, EthernetConfig};
use muslin_core::{
    Address, Completion, Config, Instant, Kind, Options, PeerId, Seed, Selector, Source, Static,
    static_tables,
};
use static_cell::ConstStaticCell;

use crate::{DEPTH, Host, Message, PEERS, Port, SERVICE_PORT, answer};

const IN_FLIGHT: usize = PEERS * DEPTH;

/// What the job needs: no windows, and no room for datagrams beyond a gap, which are sent again.
/// A reply keeps its slot until the peer's next request acknowledges it.
const CONFIG: Config = Config {
    peers: PEERS,
    windows: 0,
    transmits: IN_FLIGHT,
    receives: 2,
    early: 0,
    events: IN_FLIGHT,
    services: 1,
    packets: IN_FLIGHT,
    chunks: 0,
    reorder_bytes: 0,
    max_copy: 32,
    ..Config::FIRMWARE
};

type Buffer = &'static mut [u8];
type Tables = static_tables!(Buffer, CONFIG);
type Endpoint = muslin_core::Endpoint<Ethernet<&'static mut Port>, Static<Buffer>>;

#[repr(C, align(8))]
struct Memory {
    inboxes: [[Message; IN_FLIGHT]; 2],
    outgoing: [Message; IN_FLIGHT],
    tables: Tables,
}

impl Memory {
    const fn new() -> Self {
        Self { inboxes: [[[0; _]; _]; _], outgoing: [[0; _]; _], tables: Tables::new() }
    }
}

/// An endpoint with its inboxes posted, and the buffers that are not being sent.
pub struct Node {
    endpoint: Endpoint,
    spare: heapless::Vec<Buffer, IN_FLIGHT>,
}

impl Node {
    fn new(port: &'static mut Port, memory: &'static mut Memory, seed: [u8; 16]) -> Option<Self> {
        let network = EthernetConfig::new(Address::v4(port.ip(), SERVICE_PORT));
        let (link, tables) = (Ethernet::new(port, network).ok()?, memory.tables.tables());
        let mut endpoint = Endpoint::new(link, &CONFIG, tables, Seed::from_entropy(seed)).ok()?;
        for inbox in &mut memory.inboxes {
            endpoint.receive_multi(Selector::UNTAGGED, inbox.as_flattened_mut(), 0, 0).ok()?;
        }
        Some(Self { endpoint, spare: memory.outgoing.iter_mut().map(|it| &mut it[..]).collect() })
    }

    /// Takes completions up to the next message.
    fn next_message(&mut self) -> Option<Completion<Buffer>> {
        loop {
            let mut completion = self.endpoint.next_completion()?;
            match (completion.kind, completion.buffer.take()) {
                (Kind::Released, Some(inbox)) => {
                    self.endpoint.receive_multi(Selector::UNTAGGED, inbox, 0, 0).ok()?;
                }
                (_, Some(sent)) => self.spare.push(sent).ok()?,
                (_, None) => return Some(completion),
            }
        }
    }

    fn send(&mut self, peer: PeerId, message: &Message) -> Option<()> {
        let buffer = self.spare.pop()?;
        *buffer.first_chunk_mut()? = *message;
        let options = Options::new(0).more();
        self.endpoint.post_send(peer, None, Source::Buffer(buffer), options).ok().map(drop)
    }
}

/// The server.
pub struct Server(Node);

impl crate::Server for Server {
    fn start(port: &'static mut Port, seed: [u8; 16]) -> Option<Self> {
        static MEMORY: ConstStaticCell<Memory> = ConstStaticCell::new(Memory::new());
        Node::new(port, MEMORY.try_take()?, seed).map(Self)
    }
}

impl Host for Server {
    fn port(&mut self) -> &mut Port {
        self.0.endpoint.link_mut().nic_mut()
    }

    fn run(&mut self, now: Instant) {
        let Self(node) = self;
        while node.endpoint.poll(now) {
            while let Some(request) = node.next_message() {
                if let (Some(peer), Ok(bytes)) = (request.peer, node.endpoint.view_as(&request)) {
                    node.send(peer, &answer(bytes));
                }
            }
        }
    }
}

/// A client.
pub struct Client {
    node: Node,
    server: PeerId,
}

impl crate::Client for Client {
    fn start(index: usize, port: &'static mut Port) -> Option<Self> {
        static MEMORY: [ConstStaticCell<Memory>; PEERS] =
            [const { ConstStaticCell::new(Memory::new()) }; _];
        let seed = [port.host; 16];
        let mut node = Node::new(port, MEMORY.get(index)?.try_take()?, seed)?;
        let server = node.endpoint.add_peer(Address::v4(Port::SERVER_IP, SERVICE_PORT)).ok()?;
        Some(Self { node, server })
    }

    fn request(&mut self, request: &Message) -> Option<()> {
        self.node.send(self.server, request)
    }

    fn reply(&mut self) -> Option<Message> {
        let reply = self.node.next_message()?;
        self.node.endpoint.view_as(&reply).ok().copied()
    }
}

impl Host for Client {
    fn port(&mut self) -> &mut Port {
        self.node.endpoint.link_mut().nic_mut()
    }

    fn run(&mut self, now: Instant) {
        self.node.endpoint.poll(now);
    }
}
