//! Where an endpoint is reached.

use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// An IP address and UDP port. IPv4 is held in its IPv6-mapped form, so each has one spelling.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(target_os = "none", repr(align(4)))]
pub struct Address {
    ip: [u8; 16],
    port: u16,
}

impl Address {
    /// The port on which servers listen unless told otherwise.
    pub const DEFAULT_PORT: u16 = 7515;

    /// The endpoint at `ip` and `port`.
    #[inline]
    pub const fn new(ip: IpAddr, port: u16) -> Self {
        let ip = match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { ip: ip.octets(), port }
    }

    /// The endpoint at the IPv4 address `octets` and `port`.
    #[inline]
    pub const fn v4(octets: [u8; 4], port: u16) -> Self {
        Self::new(IpAddr::V4(Ipv4Addr::from_octets(octets)), port)
    }

    /// The IP address.
    #[inline]
    pub const fn ip(&self) -> IpAddr {
        // One comparison of the whole prefix; `to_canonical` tests it byte by byte.
        let bits = u128::from_be_bytes(self.ip);
        if bits >> 32 == 0xffff {
            IpAddr::V4(Ipv4Addr::from_bits(bits as u32))
        } else {
            IpAddr::V6(Ipv6Addr::from_bits(bits))
        }
    }

    /// The UDP port.
    #[inline]
    pub const fn port(&self) -> u16 {
        self.port
    }

    /// All of it, for hashing.
    #[inline]
    pub(crate) fn words(&self) -> [u64; 3] {
        let ip = u128::from_ne_bytes(self.ip);
        [ip as u64, (ip >> 64) as u64, self.port.into()]
    }
}

impl From<SocketAddr> for Address {
    #[inline]
    fn from(address: SocketAddr) -> Self {
        Self::new(address.ip(), address.port())
    }
}

impl From<Address> for SocketAddr {
    #[inline]
    fn from(address: Address) -> Self {
        Self::new(address.ip(), address.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SocketAddr::from(*self).fmt(f)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Address {
    fn format(&self, f: defmt::Formatter<'_>) {
        SocketAddr::from(*self).format(f);
    }
}
