//! What a [`Hop`] means on this link: the local address that a peer used, and its interface.
//!
//! | First byte | Second | Last four |
//! |---|---|---|
//! | 0 | | nothing: the kernel picks the source |
//! | 4 | | the local IPv4 address |
//! | 6 | a slot of [`Hops`], or `NO_SLOT` | the interface of a link-local peer, or 0 |

use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};

use muslin_core::Address;
use muslin_core::link::{Hop, Path};

const SLOTS: usize = 64;
const NO_SLOT: u8 = u8::MAX;

/// Makes and reads hops. An IPv6 address does not fit in one, so the latest few are kept here.
pub(super) struct Hops {
    ipv6_socket: bool,
    local_ipv6: [Ipv6Addr; SLOTS],
    next_slot: usize,
}

impl Hops {
    pub(super) fn new(ipv6_socket: bool) -> Self {
        Self { ipv6_socket, local_ipv6: [Ipv6Addr::UNSPECIFIED; SLOTS], next_slot: 0 }
    }

    /// The way back to `from`, which wrote to `local` if the socket is a wildcard.
    #[inline]
    pub(super) fn path(&mut self, from: SocketAddr, local: Option<IpAddr>) -> Path {
        let (kind, slot, [a, b, c, d]) = match (local, from) {
            (Some(IpAddr::V4(ip)), _) => (4, 0, ip.octets()),
            (Some(IpAddr::V6(ip)), SocketAddr::V6(from)) => {
                (6, self.slot_of(ip), from.scope_id().to_ne_bytes())
            }
            (_, SocketAddr::V6(from)) => (6, NO_SLOT, from.scope_id().to_ne_bytes()),
            (_, SocketAddr::V4(_)) => (0, 0, [0; 4]),
        };
        Path { address: from.into(), hop: Hop([kind, slot, a, b, c, d]) }
    }

    /// The destination for the kernel, and the source address if it must not pick one.
    #[inline]
    pub(super) fn resolve(&self, path: &Path) -> (SocketAddr, Option<IpAddr>) {
        let Hop([kind, slot, rest @ ..]) = path.hop;
        let (source, scope) = match kind {
            4 => (Some(rest.into()), 0),
            6 => (
                self.local_ipv6.get(usize::from(slot)).map(|&ip| ip.into()),
                u32::from_ne_bytes(rest),
            ),
            _ => (None, 0),
        };
        (socket_address(&path.address, self.ipv6_socket, scope), source)
    }

    fn slot_of(&mut self, ip: Ipv6Addr) -> u8 {
        let slot = self.local_ipv6.iter().position(|&known| known == ip).unwrap_or_else(|| {
            let slot = self.next_slot;
            self.local_ipv6[slot] = ip;
            self.next_slot = (slot + 1) % SLOTS;
            slot
        });
        slot as u8
    }
}

/// `address` in the family of the socket.
#[inline]
pub(super) fn socket_address(address: &Address, ipv6_socket: bool, scope: u32) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ipv6_socket => (ip.to_ipv6_mapped(), address.port()).into(),
        IpAddr::V4(ip) => (ip, address.port()).into(),
        IpAddr::V6(ip) => SocketAddrV6::new(ip, address.port(), 0, scope).into(),
    }
}
