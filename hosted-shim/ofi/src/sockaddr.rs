//! Addresses as libfabric passes them: `sockaddr`s, and node and service names.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, SocketAddrV6, ToSocketAddrs};
use std::slice;

use libc::{sockaddr_in, sockaddr_in6};
use muslin_hosted::Address;
use nix::sys::socket::{SockaddrLike, SockaddrStorage};

use crate::abi::{FI_SOCKADDR_IN, FI_SOCKADDR_IN6};
use crate::boundary::copy_out;

/// The kind of address that a domain uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    /// Its `addr_format`.
    pub fn format(self) -> u32 {
        match self {
            Self::V4 => FI_SOCKADDR_IN,
            Self::V6 => FI_SOCKADDR_IN6,
        }
    }

    /// The size of its `sockaddr`.
    pub const fn size(self) -> usize {
        match self {
            Self::V4 => size_of::<sockaddr_in>(),
            Self::V6 => size_of::<sockaddr_in6>(),
        }
    }
}

/// The address in a `sockaddr`, if it is a whole one of either family.
///
/// # Safety
/// `bytes` is null, or points at `len` bytes.
pub unsafe fn decode(bytes: *const u8, len: usize) -> Option<Address> {
    if bytes.is_null() || len < Family::V4.size() {
        return None;
    }
    // SAFETY: each read is unaligned, and no longer than `len`.
    let address: SocketAddr = unsafe {
        match i32::from(bytes.cast::<libc::sa_family_t>().read_unaligned()) {
            libc::AF_INET => {
                let raw = bytes.cast::<sockaddr_in>().read_unaligned();
                SocketAddrV4::from(nix::sys::socket::SockaddrIn::from(raw)).into()
            }
            libc::AF_INET6 if len >= Family::V6.size() => {
                let raw = bytes.cast::<sockaddr_in6>().read_unaligned();
                SocketAddrV6::from(nix::sys::socket::SockaddrIn6::from(raw)).into()
            }
            _ => return None,
        }
    };
    Some(address.into())
}

/// The bytes of an address's `sockaddr`.
pub fn encode(address: Address) -> Vec<u8> {
    let storage = SockaddrStorage::from(SocketAddr::from(address));
    // SAFETY: the storage starts with a `sockaddr` of this size, which has no padding.
    unsafe { slice::from_raw_parts(storage.as_ptr().cast(), Family::of(address.ip()).size()) }
        .to_vec()
}

/// Stores as much of an address as fits, sets `len` to its whole size, and says whether it fitted.
///
/// # Safety
/// `out` is null, or has room for `len` bytes.
pub unsafe fn store(address: Address, out: *mut u8, len: &mut usize) -> bool {
    let bytes = encode(address);
    // SAFETY: the caller's promise.
    let stored = unsafe { copy_out(&bytes, out, *len) };
    *len = bytes.len();
    stored == bytes.len()
}

/// An address in the form of `FI_ADDR_STR`.
pub fn text(address: Address) -> String {
    format!("fi_sockaddr_in{}://{address}", if address.ip().is_ipv4() { "" } else { "6" })
}

/// The addresses of a node and a service, IPv4 first. No node is the unspecified address, and no
/// service is port 0. `numeric` forbids asking the resolver.
pub fn resolve(node: Option<&str>, service: Option<&str>, numeric: bool) -> Vec<Address> {
    let Ok(port) = service.map_or(Ok(0), |service| service.trim().parse()) else {
        return Vec::new();
    };
    let mut found: Vec<SocketAddr> = match node.map(str::trim) {
        None => vec![(Ipv4Addr::UNSPECIFIED, port).into()],
        Some(node) => match (node.split_once("://"), node.parse::<IpAddr>()) {
            (Some((format, rest)), _) if format.starts_with("fi_sockaddr") => {
                rest.parse().into_iter().collect()
            }
            (None, Ok(ip)) => vec![(ip, port).into()],
            (None, Err(_)) if !numeric => {
                (node, port).to_socket_addrs().into_iter().flatten().collect()
            }
            _ => Vec::new(),
        },
    };
    found.sort_by_key(SocketAddr::is_ipv6);
    found.dedup();
    found.into_iter().map(Address::from).collect()
}
