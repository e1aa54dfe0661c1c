//! The muslin fabric: messages, tags, multi-receive, RMA and atomics over any datagram link.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

// Only to ask which vector instructions the processor has.
#[cfg(feature = "simd-dispatch")]
extern crate std;

mod address;
mod buffer;
pub mod element;
pub mod link;
mod time;

pub use address::Address;
pub use buffer::{Buffer, MAX_PARTS, Vector};
pub use time::Instant;
