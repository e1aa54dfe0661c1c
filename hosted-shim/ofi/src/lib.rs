//! The muslin fabric as a libfabric provider: a translation layer over `muslin-hosted`.
//!
//! libfabric loads the library as `libmuslin-fi.so` and calls [`fi_prov_ini`]. Each of its objects
//! has a module here. An enabled endpoint is a `port`, which the other objects share.

mod abi;
mod atomic;
mod av;
mod bell;
mod boundary;
mod counter;
mod cq;
mod domain;
mod endpoint;
mod eq;
mod error;
mod extension;
mod fabric;
mod host;
mod info;
mod memory;
mod mr;
mod port;
mod settings;
mod sockaddr;
mod wait;

use std::ffi::c_void;

use crate::abi::{Provider, Slot, version};

const fn number(digits: &str) -> u32 {
    match u32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("a part of the package's version is not a number"),
    }
}

/// libfabric keeps its own state in `context`, so this must be writable.
static mut PROVIDER: Provider = Provider {
    version: version(
        number(env!("CARGO_PKG_VERSION_MAJOR")),
        number(env!("CARGO_PKG_VERSION_MINOR")),
    ),
    fi_version: version(2, 6),
    context: [0; 4],
    name: c"muslin".as_ptr(),
    getinfo: Slot(info::getinfo as *const ()),
    fabric: Slot(fabric::open as *const ()),
    cleanup: Slot(cleanup as *const ()),
};

/// Loading starts nothing, and each object cleans up when it is closed.
extern "C" fn cleanup() {}

/// The entry point of every provider. It returns a `struct fi_provider`.
#[unsafe(no_mangle)]
pub extern "C" fn fi_prov_ini() -> *mut c_void {
    let provider = &raw mut PROVIDER;
    boundary::contain((), || {
        host::attach(provider);
        settings::define();
    });
    provider.cast()
}
