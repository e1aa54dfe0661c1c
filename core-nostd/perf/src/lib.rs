//! The protocol and the server of `muslin perf`, for firmware and hosts alike.
//!
//! A [`Server`] borrows an endpoint for each call, and takes its buffers from a [`Supply`]. It
//! keeps to its own tags and contexts, so the application can use the same endpoint:
//!
//! ```
//! use muslin_core::{Endpoint, Instant, Static, link::Link};
//! use muslin_perf::{Block, Server, Shelf};
//!
//! // The server is `Server::new(Shelf::new(memory))`, with `Shelf::bytes_for(1 << 20)` of memory.
//! fn turn(endpoint: &mut Endpoint<impl Link, Static<Block>>, perf: &mut Server<Block, Shelf>) {
//!     # let now = Instant::ZERO;
//!     endpoint.poll(now);
//!     while let Some(event) = endpoint.next_peer_event() {
//!         perf.notice(endpoint, event);
//!     }
//!     while let Some(completion) = endpoint.next_completion() {
//!         if let Some(completion) = perf.offer(endpoint, completion) {
//!             // It is the application's own.
//!         }
//!     }
//!     while let Some(event) = perf.advance(endpoint) {
//!         // A run began, or a client left or was refused.
//!     }
//! }
//! ```
#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

pub mod pattern;
pub mod protocol;
mod run;
mod server;
mod supply;

pub use protocol::{Plan, Refusal, Test};
pub use server::{Event, Server};
pub use supply::{Block, Shelf, Supply};

use muslin_core::Config;

/// Whether a message of `size` bytes is better copied than lent.
pub const fn is_injected(size: usize, config: &Config) -> bool {
    size <= muslin_core::CHUNK_BYTES && size <= config.max_copy
}
