//! The text forms of a link and of an address on it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use muslin_core::Address;

use super::Offload;

/// Why text names no link or address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// It starts with neither `udp` nor `dpdk`.
    #[error("unknown link {0:?}; use `udp`, or `dpdk:` and a device, as in `dpdk:net_tap0`")]
    UnknownLink(String),
    /// Nothing follows `dpdk:`.
    #[error("`dpdk:` needs a device, as in `dpdk:net_tap0,iface=mus0` or `dpdk:0000:3b:00.0`")]
    NoDevice,
    /// What follows `udp:` is not an option.
    #[error("unknown option {0:?} of the `udp` link; it takes `offload=on` or `offload=off`")]
    UdpOption(String),
    /// The IP address is malformed.
    #[error("{0:?} is not an IP address; write IP[/PREFIX][:PORT], or [IPv6]:PORT")]
    Ip(String),
    /// An IPv6 address has a zone.
    #[error("{0:?} has a zone; leave it out, and bind this end to its link-local address there")]
    Zone(String),
    /// The prefix is malformed or too long.
    #[error("the prefix {text:?} is not a number from 0 to {max}")]
    Prefix {
        /// What was given.
        text: String,
        /// The length of the address in bits.
        max: u8,
    },
    /// The port is malformed or too large.
    #[error("the port {0:?} is not a number from 0 to 65535")]
    Port(String),
}

/// Which link to open: `udp`, `udp:offload=off`, or `dpdk:` and DPDK device arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkSpec {
    /// A kernel UDP socket.
    Udp(Offload),
    /// A DPDK device, such as `net_tap0,iface=mus0` or `0000:3b:00.0`. Beside the driver's own
    /// arguments it takes `gateway=IP`, `vlan=ID`, `mtu=BYTES` and `offload=on|off`.
    Dpdk(String),
}

impl Default for LinkSpec {
    fn default() -> Self {
        Self::Udp(Offload::On)
    }
}

impl FromStr for LinkSpec {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let rest = rest.trim();
        match kind.trim().to_ascii_lowercase().as_str() {
            "udp" => match rest.to_ascii_lowercase().replace(' ', "").as_str() {
                "" | "offload=on" => Ok(Self::Udp(Offload::On)),
                "offload=off" => Ok(Self::Udp(Offload::Off)),
                _ => Err(ParseError::UdpOption(rest.into())),
            },
            "dpdk" if rest.is_empty() => Err(ParseError::NoDevice),
            "dpdk" => Ok(Self::Dpdk(rest.into())),
            _ => Err(ParseError::UnknownLink(text.trim().into())),
        }
    }
}

impl fmt::Display for LinkSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Udp(Offload::On) => f.write_str("udp"),
            Self::Udp(Offload::Off) => f.write_str("udp:offload=off"),
            Self::Dpdk(device) => write!(f, "dpdk:{device}"),
        }
    }
}

/// An address on a link: `IP[/PREFIX][:PORT]`, with an IPv6 address in brackets before a port.
///
/// The default is every IPv4 address of this host, with no port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkAddress {
    /// The IP address. On `udp`, `0.0.0.0` stands for every IPv4 address, and `::` for all.
    pub ip: IpAddr,
    /// The length of the subnet's prefix in bits. Only a DPDK link uses it.
    pub prefix: u8,
    /// The UDP port, if one was given. With none, or 0, a link picks one.
    pub port: Option<u16>,
}

impl LinkAddress {
    /// The prefix unless one is given.
    pub const DEFAULT_PREFIX: u8 = 24;

    /// The same as a server's address: its port is [`Address::DEFAULT_PORT`] unless one was given.
    #[must_use]
    pub fn or_default_port(self) -> Self {
        Self { port: self.port.or(Some(Address::DEFAULT_PORT)), ..self }
    }

    /// The IP address and the port, which is 0 unless one was given.
    pub fn address(self) -> Address {
        Address::new(self.ip, self.port.unwrap_or(0))
    }
}

impl Default for LinkAddress {
    fn default() -> Self {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED).into()
    }
}

impl From<IpAddr> for LinkAddress {
    fn from(ip: IpAddr) -> Self {
        Self { ip, prefix: Self::DEFAULT_PREFIX, port: None }
    }
}

impl From<Address> for LinkAddress {
    fn from(address: Address) -> Self {
        Self { port: Some(address.port()), ..address.ip().into() }
    }
}

impl FromStr for LinkAddress {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        // The last colon starts a port unless it lies within an IPv6 address.
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.contains([']', '/']) => {
                (host, Some(port.trim()))
            }
            _ => (text, None),
        };
        let (ip, prefix) = host.split_once('/').map_or((host, None), |(a, b)| (a, Some(b.trim())));
        let ip = ip.trim();
        let bare = ip.strip_prefix('[').and_then(|ip| ip.strip_suffix(']')).unwrap_or(ip);
        if bare.contains(':') && bare.contains('%') {
            return Err(ParseError::Zone(ip.into()));
        }
        let ip = bare.parse::<IpAddr>().map_err(|_| ParseError::Ip(ip.into()))?.to_canonical();
        let max = if ip.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Ok(Self::DEFAULT_PREFIX), |text| {
            let bits = text.parse().ok().filter(|&bits| bits <= max);
            bits.ok_or_else(|| ParseError::Prefix { text: text.into(), max })
        })?;
        let port = port.map(|text| text.parse().map_err(|_| ParseError::Port(text.into())));
        Ok(Self { ip, prefix, port: port.transpose()? })
    }
}

impl fmt::Display for LinkAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            IpAddr::V4(ip) => write!(f, "{ip}")?,
            IpAddr::V6(ip) => write!(f, "[{ip}]")?,
        }
        if self.prefix != Self::DEFAULT_PREFIX {
            write!(f, "/{}", self.prefix)?;
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
