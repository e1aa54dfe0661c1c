//! What the kernel says of this host's addresses and routes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use muslin_core::Address;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

/// An address of an interface that is up.
#[derive(Clone, Debug)]
pub struct Interface {
    /// Such as `eth0`.
    pub name: String,
    /// One of its addresses.
    pub ip: IpAddr,
    /// The length of that address's network prefix.
    pub prefix: u8,
    /// Whether it can send, as an idle bridge cannot.
    pub has_carrier: bool,
}

impl Interface {
    /// Whether `ip` is this address, or both are loopback addresses of one version.
    pub fn has(&self, ip: IpAddr) -> bool {
        ip == self.ip
            || (ip.is_loopback() && self.ip.is_loopback() && ip.is_ipv4() == self.ip.is_ipv4())
    }
}

/// The host's addresses, best first: not loopback, with a carrier, IPv4, with the default route.
pub fn interfaces() -> Vec<Interface> {
    let ip_of = |address: SockaddrStorage| {
        let v4 = address.as_sockaddr_in().map(|address| IpAddr::V4(address.ip()));
        v4.or(address.as_sockaddr_in6().map(|address| IpAddr::V6(address.ip())))
    };
    let routes = std::fs::read_to_string("/proc/thread-self/net/route").unwrap_or_default();
    let mut found = Vec::new();
    for interface in getifaddrs()
        .into_iter()
        .flatten()
        .filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP))
    {
        let (ip, prefix) =
            match (interface.address.and_then(ip_of), interface.netmask.and_then(ip_of)) {
                // It means nothing without a scope, which an endpoint's address does not have.
                (Some(IpAddr::V6(ip)), _) if ip.is_unicast_link_local() => continue,
                (Some(ip), Some(IpAddr::V4(mask))) => (ip, mask.to_bits().count_ones()),
                (Some(ip), Some(IpAddr::V6(mask))) => (ip, mask.to_bits().count_ones()),
                _ => continue,
            };
        let name = interface.interface_name;
        let is_default =
            routes.lines().any(|route| route.starts_with(&format!("{name}\t00000000\t")));
        let has_carrier = interface.flags.contains(InterfaceFlags::IFF_RUNNING);
        let rank = (ip.is_loopback(), !has_carrier, ip.is_ipv6(), !is_default);
        found.push((rank, Interface { name, ip, prefix: prefix as u8, has_carrier }));
    }
    found.sort_by_key(|(rank, _)| *rank);
    found.into_iter().map(|(_, interface)| interface).collect()
}

/// The address that the kernel would send to `peer` from. Connecting a UDP socket sends nothing.
pub fn route_to(peer: Address) -> Option<IpAddr> {
    let any: IpAddr = if peer.ip().is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(SocketAddr::from(peer)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
