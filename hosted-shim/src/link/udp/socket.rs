//! Opens the socket, and asks the kernel about its addresses, routes and buffers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use muslin_core::Address;
use nix::ifaddrs::getifaddrs;
use nix::libc;
use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::{Ipv4PacketInfo, Ipv6RecvPacketInfo, UdpGroSegment};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::Offload;
use super::hops::socket_address;
use crate::link::interfaces;

/// Asked for in each direction. Without privilege the kernel cuts it to `net.core.[rw]mem_max`.
const BUFFER_BYTES: usize = 8 << 20;

/// The kernel charges a datagram for its whole buffer, up to a page and a header for 1472 bytes,
/// and gives back the last quarter of the receive buffer late.
const CHARGE_PER_BYTE: usize = 4;

const IPV4_UDP_HEADERS: usize = 28;
const IPV6_UDP_HEADERS: usize = 48;
const IPV6_MIN_MTU: usize = 1280;

pub(super) struct Socket {
    fd: OwnedFd,
    /// Connected to each new peer in turn to learn its route's MTU. It never sends.
    route_probe: OwnedFd,
    /// As given to `bind`, so perhaps a wildcard.
    bound: IpAddr,
    local: Address,
    receive_capacity: usize,
}

impl Socket {
    pub(super) fn bind(address: Address, offload: Offload) -> io::Result<Self> {
        let bound = address.ip();
        let fd = open_for_traffic(bound, offload)?;
        net::bind(&fd, &with_scope(address)?)?;

        // Routing rules may choose by the source address.
        let route_probe = open(bound)?;
        net::bind(&route_probe, &with_scope(Address::new(bound, 0))?)?;

        let port = SocketAddr::try_from(net::getsockname(&fd)?)?.port();
        let ip = if bound.is_unspecified() { public_ip(bound.is_ipv6()) } else { bound };
        Ok(Self {
            receive_capacity: sockopt::socket_recv_buffer_size(&fd)? / CHARGE_PER_BYTE,
            route_probe,
            local: Address::new(ip, port),
            bound,
            fd,
        })
    }

    pub(super) fn is_ipv6(&self) -> bool {
        self.bound.is_ipv6()
    }

    pub(super) fn local_address(&self) -> Address {
        self.local
    }

    pub(super) fn receive_capacity(&self) -> usize {
        self.receive_capacity
    }

    /// Whether `to` is one endpoint, with an IP version that this socket has.
    #[inline]
    pub(super) fn can_address(&self, to: &Address) -> bool {
        let dual_stack = self.bound.is_ipv6() && self.bound.is_unspecified();
        let ip = to.ip();
        (dual_stack || ip.is_ipv6() == self.bound.is_ipv6())
            && !ip.is_unspecified()
            && to.port() != 0
    }

    /// The UDP payload that fits the MTU of the route to `to`, or none without a route.
    pub(super) fn route_payload(&self, to: &Address) -> Option<usize> {
        let probe = &self.route_probe;
        // A wildcard socket keeps its first route's source address until it is disconnected.
        let mtu = net::connect_unspec(probe)
            .and_then(|()| net::connect(probe, &socket_address(to, self.is_ipv6(), 0)))
            .and_then(|()| {
                if self.is_ipv6() { sockopt::ipv6_mtu(probe) } else { sockopt::ip_mtu(probe) }
            });
        let mtu = match mtu {
            Ok(mtu) => mtu as usize,
            Err(Errno::NETUNREACH | Errno::HOSTUNREACH) => return None,
            // A link-local peer, say, whose interface only its hop names.
            Err(_) => IPV6_MIN_MTU,
        };
        let headers = if to.ip().is_ipv6() { IPV6_UDP_HEADERS } else { IPV4_UDP_HEADERS };
        Some(mtu.saturating_sub(headers))
    }
}

impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// How many arrivals the kernel discarded at a socket.
pub(super) fn kernel_drops(fd: BorrowedFd<'_>) -> u64 {
    const DROPS: usize = libc::SK_MEMINFO_DROPS as usize;
    let mut info = [0u32; DROPS + 1];
    let mut len = size_of_val(&info) as libc::socklen_t;
    let (fd, out) = (fd.as_raw_fd(), info.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `len` bytes, the size of `info`, or none if it fails.
    unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_MEMINFO, out, &mut len) };
    info[DROPS].into()
}

/// A socket with every option that a link needs, to be bound to `bound`.
pub(super) fn open_for_traffic(bound: IpAddr, offload: Offload) -> io::Result<OwnedFd> {
    let fd = open(bound)?;
    // For the IPv4 traffic of an IPv6 socket too.
    sockopt::set_ip_mtu_discover(&fd, Ipv4PathMtuDiscovery::DO)?;
    if bound.is_ipv6() {
        sockopt::set_ipv6_mtu_discover(&fd, Ipv6PathMtuDiscovery::DO)?;
    }
    match bound {
        IpAddr::V4(ip) if ip.is_unspecified() => setsockopt(&fd, Ipv4PacketInfo, &true)?,
        IpAddr::V6(ip) if ip.is_unspecified() => setsockopt(&fd, Ipv6RecvPacketInfo, &true)?,
        _ => {}
    }
    if offload == Offload::On {
        setsockopt(&fd, UdpGroSegment, &true)?;
    }
    sockopt::set_socket_recv_buffer_size_force(&fd, BUFFER_BYTES)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&fd, BUFFER_BYTES))?;
    sockopt::set_socket_send_buffer_size_force(&fd, BUFFER_BYTES)
        .or_else(|_| sockopt::set_socket_send_buffer_size(&fd, BUFFER_BYTES))?;
    Ok(fd)
}

fn open(ip: IpAddr) -> io::Result<OwnedFd> {
    let family = if ip.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let fd = net::socket_with(family, SocketType::DGRAM, flags, None)?;
    if ip.is_ipv6() {
        sockopt::set_ipv6_v6only(&fd, false)?;
    }
    Ok(fd)
}

/// `address` for `bind`, which needs the interface of a link-local one.
fn with_scope(address: Address) -> io::Result<SocketAddr> {
    match address.ip() {
        IpAddr::V6(ip) if ip.is_unicast_link_local() => {
            let own = getifaddrs()?
                .filter_map(|interface| interface.address?.as_sockaddr_in6().copied())
                .find(|own| own.ip() == ip)
                .ok_or(Errno::ADDRNOTAVAIL)?;
            Ok(SocketAddrV6::new(ip, address.port(), 0, own.scope_id()).into())
        }
        _ => Ok(address.into()),
    }
}

/// The address to give to peers for a wildcard socket: the host's best with a carrier, and of the
/// socket's own IP version if possible. Loopback comes last.
fn public_ip(ipv6: bool) -> IpAddr {
    let live = interfaces().into_iter().filter(|own| own.has_carrier).map(|own| own.ip);
    let usable = live.filter(|ip| ipv6 || ip.is_ipv4());
    let best = usable.min_by_key(|ip| (ip.is_loopback(), ip.is_ipv6() != ipv6));
    best.unwrap_or(Ipv4Addr::LOCALHOST.into())
}
