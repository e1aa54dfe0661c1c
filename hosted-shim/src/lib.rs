//! The muslin fabric on Linux, over kernel UDP or DPDK.
//!
//! ```
//! use std::time::Duration;
//! use muslin_hosted::{Endpoint, Selector};
//!
//! let server = Endpoint::bind("127.0.0.1")?;
//! server.receive(Selector::UNTAGGED, vec![0u8; 64], 1)?;
//!
//! let client = Endpoint::bind("127.0.0.1")?;
//! let peer = client.add_peer(server.address())?;
//! client.send(peer, "hello", 2)?;
//!
//! let received = server.wait(Duration::from_secs(10))?;
//! received.result?;
//! assert_eq!(received.buffer.unwrap().to_vec()[..received.len], *b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod endpoint;
pub mod group;
mod heap;
mod key;
pub mod link;
mod memory;
mod random;
mod report;
mod shareable;
pub mod threads;

pub use endpoint::{
    Core, Endpoint, Event, Guard, RemoteWindowError, StartError, TimedOut, TypedWindow,
};
pub use heap::{Heap, HeapTable};
pub use key::{KeyFileError, generate_key, read_key_file};
pub use memory::{Element, Memory};
pub use muslin_core::{
    Access, Address, Buffer, Capabilities, Claim, Completion, Config, Count, Counters, Envelope,
    Error, Failure, Feature, Key, Kind, Level, Limit, Options, PeerEvent, PeerId, PeerInfo,
    PeerState, Pool, Refused, RemoteCounts, Selector, SharedKey, Source, Target, Ticket, Traffic,
    Vector, WindowOptions, element, layout,
};
pub use report::{PeerReport, PoolUse, Report};
pub use shareable::{AllocateError, Atomic, SharedMemory};

/// Compiles and runs the code in the README and the docs.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../README.md"), include_str!("../../docs/guide.md"))]
#[doc = include_str!("../../docs/unlike-machines.md")]
#[doc = include_str!("../../docs/porting.md")]
struct Documents;
