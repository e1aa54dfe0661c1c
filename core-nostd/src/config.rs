//! The sizes and timeouts of an endpoint.

use core::fmt;
use core::time::Duration;

use crate::capabilities::PEER_TRAFFIC;
use crate::{Error, SharedKey};

/// Bytes that an operation's own slot can hold.
pub(crate) const INLINE_BYTES: usize = 32;

/// The unit in which longer copies are kept.
pub const CHUNK_BYTES: usize = 256;

/// The largest minimum alignment.
pub const MAX_ALIGNMENT: usize = 4096;

/// Keeps every index well inside 32 bits.
const MAX_SLOTS: usize = 1 << 26;

/// Everything about an endpoint that is fixed when it is made.
///
/// Start from [`Config::HOSTED`] or [`Config::FIRMWARE`]. Pools are shared by all peers. A pool
/// that a peer fills slows that peer down; nothing is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Peers in the address table: those added, and strangers that connect.
    pub peers: usize,
    /// Windows open at once.
    pub windows: usize,
    /// Sends, RMA and atomics, from posting until their completion is taken.
    pub transmits: usize,
    /// Receives and multi-receive buffers, likewise.
    pub receives: usize,
    /// Messages that arrived before a matching receive.
    pub early: usize,
    /// Completions that peers cause: multi-receive messages and writes with data.
    pub events: usize,
    /// Peers' reads, fetches and long writes that are being served.
    pub services: usize,
    /// Datagrams sent and not yet acknowledged.
    pub packets: usize,
    /// Chunks of [`CHUNK_BYTES`], for early messages, injected data and fetched values that are
    /// over 32 bytes. An early message that finds none waits at its sender.
    pub chunks: usize,
    /// Room for datagrams that arrive beyond a gap. Those that find none are sent again.
    pub reorder_bytes: usize,

    /// The most bytes that one operation can inject, or fetch atomically.
    pub max_copy: usize,
    /// Longer messages wait at the sender until they are matched, which costs a round trip.
    pub max_eager: usize,
    /// Messages in multi-receive buffers start at a multiple of this address.
    pub alignment: usize,
    /// The bits of a tag by which matching is hashed. A receive that ignores any of them is
    /// matched by a linear search.
    pub hashed_tag_bits: u64,
    /// How long a peer may leave us unanswered before it is lost. One that is merely awaited is
    /// first asked after an eighth of this.
    pub peer_timeout: Duration,
    /// How long a stranger must be quiet before another may take its slot in a full table.
    pub idle_timeout: Duration,
    /// With a key, every datagram is encrypted and authenticated, only its holders can connect,
    /// and they may all use the windows.
    pub key: Option<SharedKey>,
    /// Whether to keep a [`Traffic`](crate::Traffic) for each peer, beside the endpoint's. It needs
    /// the `peer-traffic` feature.
    pub peer_traffic: bool,
}

impl Config {
    /// Sized for MPI. Heap tables touch memory only as it is used.
    pub const HOSTED: Self = Self {
        peers: 1 << 15,
        windows: 1 << 14,
        transmits: 1 << 17,
        receives: 1 << 17,
        early: 1 << 17,
        events: 1 << 16,
        services: 1 << 14,
        packets: 1 << 16,
        chunks: 1 << 18,
        reorder_bytes: 32 << 20,
        max_copy: 4096,
        max_eager: 512 << 10,
        ..Self::FIRMWARE
    };

    /// Sized for 4 peers and 16 operations of each kind on a microcontroller.
    pub const FIRMWARE: Self = Self {
        peers: 4,
        windows: 4,
        transmits: 16,
        receives: 8,
        early: 8,
        events: 16,
        services: 8,
        packets: 32,
        chunks: 8,
        reorder_bytes: 3 << 10,
        max_copy: 256,
        max_eager: 16 << 10,
        alignment: 8,
        hashed_tag_bits: u64::MAX,
        peer_timeout: Duration::from_secs(8),
        idle_timeout: Duration::from_secs(8),
        key: None,
        peer_traffic: false,
    };

    /// The slots of all operation pools together.
    pub const fn operations(&self) -> usize {
        self.transmits + self.receives + self.early + self.events + self.services
    }

    /// How many peers have their traffic counted.
    pub const fn metered_peers(&self) -> usize {
        if self.peer_traffic { self.peers } else { 0 }
    }

    /// How many slots `pool` has.
    pub const fn capacity(&self, pool: Pool) -> usize {
        match pool {
            Pool::Transmits => self.transmits,
            Pool::Receives => self.receives,
            Pool::Early => self.early,
            Pool::Events => self.events,
            Pool::Services => self.services,
            Pool::Peers => self.peers,
            Pool::Windows => self.windows,
            Pool::Chunks => self.chunks,
        }
    }

    /// Says what is wrong with it, if anything.
    pub const fn check(&self) -> Result<(), Error> {
        let Self {
            peers,
            windows,
            transmits,
            receives,
            early,
            events,
            services,
            packets,
            chunks,
            ..
        } = *self;
        let problem = if !is_alignment(self.alignment) {
            return Err(Error::BadAlignment(self.alignment));
        } else if peers == 0 || transmits == 0 || receives == 0 || events == 0 || services == 0 {
            "peers, transmits, receives, events and services must each be at least 1"
        } else if peers
            | windows
            | transmits
            | receives
            | early
            | events
            | services
            | packets
            | chunks
            >= MAX_SLOTS
        {
            "no table can have 2^26 slots or more"
        } else if packets < 2 {
            "packets must be at least 2"
        } else if self.max_copy > INLINE_BYTES && self.max_copy.div_ceil(CHUNK_BYTES) > chunks / 4 {
            "max_copy must be at most 32, or fit in a quarter of the chunks"
        } else if self.max_copy > 1 << 16 || self.max_eager > 1 << 30 {
            "max_copy must be at most 64 KiB, and max_eager at most 1 GiB"
        } else if self.peer_timeout.as_millis() == 0 || self.peer_timeout.as_secs() > 3600 {
            "peer_timeout must be from a millisecond to an hour"
        } else if self.idle_timeout.as_secs() > 600 {
            "idle_timeout must be at most ten minutes"
        } else if self.peer_traffic && !PEER_TRAFFIC {
            "peer_traffic needs its feature"
        } else {
            return Ok(());
        };
        Err(Error::BadConfig(problem))
    }

    /// The chunks of the longest copy. Injects leave so many free, or they could hold those that a
    /// fetch needs while they wait behind it.
    pub(crate) const fn chunks_per_copy(&self) -> usize {
        if self.max_copy > INLINE_BYTES { self.max_copy.div_ceil(CHUNK_BYTES) } else { 0 }
    }

    pub(crate) const fn full(&self, pool: Pool) -> Error {
        Error::Full { pool, capacity: self.capacity(pool) }
    }
}

pub(crate) const fn is_alignment(alignment: usize) -> bool {
    alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT
}

/// A table that can be full. Each is sized by the [`Config`] field of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "see the fields of `Config`")]
pub enum Pool {
    Transmits,
    Receives,
    Early,
    Events,
    Services,
    Peers,
    Windows,
    Chunks,
}

impl Pool {
    /// Every pool.
    pub const ALL: [Self; 8] = [
        Self::Transmits,
        Self::Receives,
        Self::Early,
        Self::Events,
        Self::Services,
        Self::Peers,
        Self::Windows,
        Self::Chunks,
    ];

    pub(crate) const fn remedy(self) -> &'static str {
        match self {
            Self::Peers => "remove a peer, or configure more",
            Self::Windows => "close a window, or configure more",
            _ => "poll and take completions, or configure more",
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Transmits => "transmits",
            Self::Receives => "receives",
            Self::Early => "early messages",
            Self::Events => "events",
            Self::Services => "services",
            Self::Peers => "peers",
            Self::Windows => "windows",
            Self::Chunks => "chunks",
        })
    }
}
