//! Drivers that implement [`muslin_core::link::Nic`], each behind the feature of its name.
#![no_std]

#[cfg(feature = "dpdk")]
extern crate std;

#[cfg(any(feature = "embassy", feature = "smoltcp"))]
pub mod adaptor;
#[cfg(feature = "conformance")]
pub mod conformance;
#[cfg(any(feature = "e1000", feature = "virtio"))]
mod dma;
#[cfg(feature = "dpdk")]
pub mod dpdk;
#[cfg(feature = "e1000")]
pub mod e1000;
#[cfg(any(feature = "e1000", feature = "virtio"))]
mod layout;
#[cfg(any(feature = "e1000", feature = "embassy", feature = "smoltcp", feature = "virtio"))]
mod open_error;
#[cfg(feature = "virtio")]
pub mod virtio;

#[cfg(any(feature = "e1000", feature = "virtio"))]
pub use dma::{Buffers, Dma};
#[cfg(any(feature = "e1000", feature = "embassy", feature = "smoltcp", feature = "virtio"))]
pub use open_error::OpenError;
