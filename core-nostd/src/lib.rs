//! The muslin fabric: messages, tags, multi-receive, RMA and atomics over any datagram link, with
//! no allocation, no clock and no I/O of its own.
//!
//! Make an [`Endpoint`] from a [`link::Link`], a [`Config`], [`Tables`] and a [`Seed`]; post
//! operations; call [`Endpoint::poll`]; take each [`Completion`]. [`Capabilities`] says what works
//! before anything is made. On an operating system, use the `muslin-hosted` crate.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

// On bare metal (`target_os = "none"`), some types have a `repr` that only saves flash. Thumb's
// short loads reach 32 bytes, 32 half-words or 32 words into a struct, so narrow and much-used
// fields come first; and what is a whole, aligned word is moved and tested in one instruction.

mod address;
mod buffer;
mod capabilities;
mod config;
mod counters;
mod crypto;
pub mod element;
mod endpoint;
mod error;
mod fault;
pub mod link;
mod ops;
mod prefetch;
mod secret;
mod simd;
mod storage;
mod time;
mod transport;
mod wire;

pub use address::Address;
pub use buffer::{Buffer, MAX_PARTS, ReadOnly, Vector};
pub use capabilities::{Capabilities, Feature, Limit, Services};
pub use config::{CHUNK_BYTES, Config, MAX_ALIGNMENT, Pool};
pub use counters::{Count, Counters, RemoteCounts, Traffic};
pub use crypto::SharedKey;
pub use endpoint::{
    BYTES_PER_PEER, Endpoint, PeerEvent, PeerInfo, PeerState, Posted, StaticTables, Tables,
};
pub use error::{Error, Failure, Refused};
pub use ops::{
    Access, Claim, Completion, Envelope, Key, Kind, Level, Options, PeerId, Selector, Source,
    Target, Ticket, WindowOptions,
};
pub use prefetch::prefetch_after;
pub use secret::Seed;
pub use storage::{Allocate, Static, StaticTable, Storage, Table};
pub use time::Instant;
pub use wire::VERSION as PROTOCOL_VERSION;
