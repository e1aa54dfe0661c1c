//! Making an endpoint's tables, in statics or at run time.

use heapless::Vec;
use zerocopy::FromZeros;

use crate::ops::{
    Chunk, EarlyLists, Manifest, Op, OperationTables, Peer, Ring, Window, WindowKind,
};
use crate::storage::{Allocate, Head, Peers, Static, StaticTable, Storage, Table};
use crate::transport::{Connection, Keys, Packet, TimerSlot, TransportTables};
use crate::{Buffer, Config, Error, Traffic};

/// The table space that an unkeyed peer takes, in bytes, whether it is idle or busy.
pub const BYTES_PER_PEER: usize =
    size_of::<Connection>() + size_of::<TimerSlot>() + size_of::<Head<Peers>>() + size_of::<Peer>();

/// All the memory of one endpoint, still empty.
pub struct Tables<S: Storage> {
    pub(super) transport: TransportTables<S, Manifest>,
    pub(super) operations: OperationTables<S>,
}

impl<S: Allocate> Tables<S> {
    /// Tables of the sizes that `config` asks for.
    pub fn allocate(config: &Config) -> Result<Self, Error> {
        fn table<S: Allocate, T>(capacity: usize) -> Result<S::Table<T>, Error> {
            S::table(capacity).ok_or(Error::OutOfMemory)
        }
        fn buckets<S: Allocate, T: FromZeros>(capacity: usize) -> Result<S::Table<T>, Error> {
            S::zeroed_table(capacity).ok_or(Error::OutOfMemory)
        }
        config.check()?;
        Ok(Self {
            transport: TransportTables {
                connections: table::<S, _>(config.peers)?,
                addresses: buckets::<S, _>(config.peers)?,
                timers: table::<S, _>(config.peers)?,
                packets: table::<S, _>(config.packets)?,
                reorder: table::<S, _>(config.reorder_bytes)?,
                keys: table::<S, _>(config.key.map_or(0, |_| config.peers))?,
                traffic: table::<S, _>(config.metered_peers())?,
            },
            operations: OperationTables {
                slots: table::<S, _>(config.operations())?,
                peers: table::<S, _>(config.peers)?,
                posted: buckets::<S, _>(config.receives)?,
                early: buckets::<S, _>(config.early)?,
                chunks: table::<S, _>(config.chunks)?,
                windows: table::<S, _>(config.windows)?,
                keys: buckets::<S, _>(config.windows)?,
            },
        })
    }
}

impl<S: Storage> Tables<S> {
    pub(super) fn are_sized_for(&self, config: &Config) -> bool {
        let Self { transport, operations } = self;
        transport.connections.capacity() == config.peers
            && (config.key.is_none() || transport.keys.capacity() == config.peers)
            && transport.traffic.capacity() == config.metered_peers()
            && transport.packets.capacity() == config.packets
            && transport.reorder.capacity() == config.reorder_bytes
            && operations.slots.capacity() == config.operations()
            && operations.posted.capacity() == config.receives
            && operations.early.capacity() == config.early
            && operations.chunks.capacity() == config.chunks
            && operations.windows.capacity() == config.windows
    }
}

/// Names the type of the static memory for an endpoint with buffers of type `$buffer` and the
/// constant configuration `$config`.
///
/// ```
/// use muslin_core::{Config, static_tables};
///
/// type Memory = static_tables!(&'static mut [u8], Config::FIRMWARE);
/// // Firmware would use a `static_cell::ConstStaticCell`.
/// let tables = Box::leak(Box::new(Memory::new())).tables();
/// ```
#[macro_export]
macro_rules! static_tables {
    ($buffer:ty, $config:expr) => {
        $crate::StaticTables<
            $buffer,
            { $config.peers },
            { $config.operations() },
            { $config.receives },
            { $config.early },
            { $config.windows },
            { $config.packets },
            { $config.chunks },
            { $config.reorder_bytes },
            { $config.metered_peers() },
        >
    };
}

/// Tables that live in a static. Name the type with [`static_tables!`].
pub struct StaticTables<
    B: Buffer + 'static,
    const PEERS: usize,
    const OPERATIONS: usize,
    const RECEIVES: usize,
    const EARLY: usize,
    const WINDOWS: usize,
    const PACKETS: usize,
    const CHUNKS: usize,
    const REORDER_BYTES: usize,
    const METERED: usize,
> {
    connections: Vec<Connection, PEERS>,
    addresses: Vec<Head<Peers>, PEERS>,
    timers: Vec<TimerSlot, PEERS>,
    packets: Vec<Packet<Manifest>, PACKETS>,
    reorder: Vec<u8, REORDER_BYTES>,
    ciphers: Vec<Keys, PEERS>,
    traffic: Vec<Traffic, METERED>,
    slots: Vec<Op<Static<B>>, OPERATIONS>,
    peers: Vec<Peer, PEERS>,
    posted: Vec<Ring, RECEIVES>,
    early: Vec<EarlyLists, EARLY>,
    chunks: Vec<Chunk, CHUNKS>,
    windows: Vec<Window<B>, WINDOWS>,
    keys: Vec<Head<WindowKind>, WINDOWS>,
}

impl<
    B: Buffer + 'static,
    const PEERS: usize,
    const OPERATIONS: usize,
    const RECEIVES: usize,
    const EARLY: usize,
    const WINDOWS: usize,
    const PACKETS: usize,
    const CHUNKS: usize,
    const REORDER_BYTES: usize,
    const METERED: usize,
>
    StaticTables<
        B,
        PEERS,
        OPERATIONS,
        RECEIVES,
        EARLY,
        WINDOWS,
        PACKETS,
        CHUNKS,
        REORDER_BYTES,
        METERED,
    >
{
    /// Empty tables. They are all zeros, so a static of them takes no flash.
    #[allow(clippy::new_without_default, reason = "a default would be built on the stack")]
    pub const fn new() -> Self {
        Self {
            connections: Vec::new(),
            addresses: Vec::new(),
            timers: Vec::new(),
            packets: Vec::new(),
            reorder: Vec::new(),
            ciphers: Vec::new(),
            traffic: Vec::new(),
            slots: Vec::new(),
            peers: Vec::new(),
            posted: Vec::new(),
            early: Vec::new(),
            chunks: Vec::new(),
            windows: Vec::new(),
            keys: Vec::new(),
        }
    }

    /// Gives them to an endpoint, for good.
    pub fn tables(&'static mut self) -> Tables<Static<B>> {
        Tables {
            transport: TransportTables {
                connections: StaticTable(&mut self.connections),
                addresses: StaticTable(&mut self.addresses),
                timers: StaticTable(&mut self.timers),
                packets: StaticTable(&mut self.packets),
                reorder: StaticTable(&mut self.reorder),
                keys: StaticTable(&mut self.ciphers),
                traffic: StaticTable(&mut self.traffic),
            },
            operations: OperationTables {
                slots: StaticTable(&mut self.slots),
                peers: StaticTable(&mut self.peers),
                posted: StaticTable(&mut self.posted),
                early: StaticTable(&mut self.early),
                chunks: StaticTable(&mut self.chunks),
                windows: StaticTable(&mut self.windows),
                keys: StaticTable(&mut self.keys),
            },
        }
    }
}
