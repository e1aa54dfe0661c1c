//! Bindings to the system's DPDK, through a C shim that moves a whole burst in each call.
//!
//! No DPDK structure is mirrored here, so the layouts are always those of the installed headers.
//! The shim is a small shared object, embedded in this crate and linked to DPDK's libraries. They
//! enter the process at the first call of [`Api::load`]: a program that never opens a DPDK device
//! pays nothing for them, and runs where they are not installed.
//!
//! Functions that return a `c_int` give a negated `errno` on failure.

use std::error::Error;
use std::ffi::{c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::IntoRawFd;
use std::ptr;
use std::sync::LazyLock;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use rustix::fs::{MemfdFlags, memfd_create};

/// The most frames in one call.
pub const BURST: usize = 32;

/// The most queue pairs on a port that the shim configures.
pub const MAX_QUEUES: u16 = 32;

/// DPDK's `struct rte_mbuf`.
#[repr(C)]
pub struct Mbuf([u8; 0]);

/// DPDK's `struct rte_mempool`.
#[repr(C)]
pub struct Mempool([u8; 0]);

/// A receive queue and the transmit queue of the same number. One thread uses it at a time.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Queue {
    /// Where mbufs to send come from.
    pub pool: *mut Mempool,
    /// DPDK's number for the port.
    pub port: u16,
    /// The number of the queues.
    pub queue: u16,
    /// The shim configured the port, so the queue has a cache of the pool that any thread may use.
    pub private_pool: bool,
}

/// The frame in an mbuf.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct View {
    /// Its first byte.
    pub data: *mut u8,
    /// Its length in bytes.
    pub len: u16,
    /// On sending: where its IPv4 header starts if the device must add the UDP checksum, or 0.
    pub ip_offset: u8,
    /// On receiving: the device vouches for the UDP checksum.
    pub checksum_verified: bool,
    /// On receiving: it continues in another mbuf.
    pub chained: bool,
}

impl View {
    /// A view of no frame.
    pub const EMPTY: Self = Self {
        data: ptr::null_mut(),
        len: 0,
        ip_offset: 0,
        checksum_verified: false,
        chained: false,
    };
}

/// How to set up a port.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PortConfig {
    /// How many queue pairs, from 1 to [`MAX_QUEUES`].
    pub queues: u16,
    /// The longest IP packet.
    pub mtu: u16,
    /// The bytes that an mbuf holds after its headroom.
    pub frame_room: u16,
    /// Whether to use the UDP checksum offloads that the device has.
    pub offload: bool,
}

/// How a queue is set up.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct QueueInfo {
    /// How many mbufs its pool has.
    pub pool_size: u32,
    /// The longest IP packet.
    pub mtu: u16,
    /// The bytes that an mbuf holds after its headroom.
    pub frame_room: u16,
    /// The length of the receive ring, or 0 if the driver does not say.
    pub descriptors: u16,
    /// The port's address.
    pub mac: [u8; 6],
    /// Whether the device adds UDP checksums on request.
    pub offload: bool,
}

/// Frames that a port lost, as far as its driver counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Drops {
    /// Arrivals for which there was no descriptor or mbuf.
    pub missed: u64,
    /// Arrivals that were damaged.
    pub receive_errors: u64,
    /// Frames that could not be sent.
    pub send_errors: u64,
}

/// The start of what DPDK logged.
#[repr(C)]
pub struct Log {
    len: usize,
    text: [u8; 1024],
}

impl Log {
    /// A log with nothing in it.
    pub const EMPTY: Self = Self { len: 0, text: [0; _] };

    /// The messages, a line each.
    pub fn text(&self) -> &[u8] {
        &self.text[..self.len]
    }
}

macro_rules! api {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// The shim's functions. All but the first three need a running EAL.
        pub struct Api {
            $($(#[$doc])* pub $name: unsafe extern "C" fn($($argument: $type),*) $(-> $result)?,)*
        }

        impl Api {
            fn look_up(shim: Library) -> Result<Self, libloading::Error> {
                let shim = ManuallyDrop::new(shim);
                // SAFETY: each type is that of the shim's function, which is never unloaded.
                Ok(unsafe {
                    Self { $($name: *shim.get(concat!("muslin_", stringify!($name)).as_bytes())?,)* }
                })
            }
        }
    };
}

api! {
    /// Sends this thread's messages to `log` until called with null, if the shim started the EAL.
    fn capture_log(log: *mut Log);
    /// Whether anything in this process has started the EAL.
    fn eal_running() -> bool;
    /// Starts the EAL and pins this thread. With a PCI device's arguments it uses hugepages and
    /// probes that device alone; with null it uses neither hugepages nor the PCI bus.
    fn eal_start(pci_device: *mut c_char) -> c_int;
    /// Plugs in the device with these arguments.
    fn probe(device: *const c_char) -> c_int;
    /// The number of the port with this name.
    fn find_port(name: *const c_char) -> c_int;
    /// Gives a port its queue pairs, and `queue` a new pool for all of them.
    fn configure(queue: *mut Queue, config: *const PortConfig) -> c_int;
    /// Asks a started port to put datagrams for `udp_port` on `queue`, and says whether it will.
    fn steer(queue: *const Queue, udp_port: u16) -> bool;
    /// Starts a port, stopping it first if it runs. Meanwhile, bursts on it move nothing.
    fn start(port: u16) -> c_int;
    /// Closes and unplugs a port, and frees the pool, which may be null.
    fn close(queue: *const Queue);
    /// Describes a queue. Gives `ENODEV` for no such port, and `ERANGE` for no such queue.
    fn describe(queue: *const Queue, info: *mut QueueInfo) -> c_int;
    /// Whether a port has a carrier.
    fn link_up(port: u16) -> bool;
    /// What a port has lost.
    fn drops(port: u16) -> Drops;
    /// Frees the first `spent` mbufs, then receives up to [`BURST`] frames and says how many.
    fn receive(queue: *const Queue, mbufs: *mut *mut Mbuf, views: *mut View, spent: u16) -> u16;
    /// Takes up to `count` empty mbufs from the pool and says how many.
    fn allocate(queue: *const Queue, mbufs: *mut *mut Mbuf, views: *mut View, count: u16) -> u16;
    /// Offers `count` frames and says how many the device took. The rest stay the caller's.
    fn send(queue: *const Queue, mbufs: *mut *mut Mbuf, views: *const View, count: u16) -> u16;
    /// Frees `count` mbufs.
    fn free(queue: *const Queue, mbufs: *mut *mut Mbuf, count: u16);
}

impl Api {
    /// Loads the shim and DPDK's libraries, once, without starting the EAL.
    pub fn load() -> Result<&'static Self, &'static str> {
        static API: LazyLock<Result<Api, String>> =
            LazyLock::new(|| load_shim().map_err(|cause| cause.to_string()));
        API.as_ref().map_err(String::as_str)
    }
}

fn load_shim() -> Result<Api, Box<dyn Error>> {
    let mut file = File::from(memfd_create("muslin-dpdk", MemfdFlags::CLOEXEC)?);
    file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/shim.so")))?;
    // The loader knows an object by its path, so this descriptor's number must never be reused.
    let path = format!("/proc/self/fd/{}", file.into_raw_fd());
    // SAFETY: the shim has no constructors, and DPDK's only register things. It is global so that
    // drivers find the function that shim/memif.c stands in front of.
    let shim = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) }?;
    Ok(Api::look_up(shim)?)
}
