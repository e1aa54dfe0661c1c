//! Drivers that implement [`muslin_core::link::Nic`], each behind the feature of its name.
#![no_std]

#[cfg(feature = "dpdk")]
extern crate std;

#[cfg(feature = "dpdk")]
pub mod dpdk;
