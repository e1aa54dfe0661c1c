//! An Ethernet link's settings, and the checks on them.

use core::net::{IpAddr, Ipv4Addr};

use zerocopy::network_endian::U16;

use super::headers::{Envelope, IP_AND_UDP, Ip, Mac, is_group, is_host};
use crate::Address;
use crate::link::{MAX_DATAGRAM, MIN_DATAGRAM, NicInfo};

const MIN_MTU: usize = MIN_DATAGRAM + IP_AND_UDP;
const MAX_MTU: usize = MAX_DATAGRAM + IP_AND_UDP;
const STANDARD_MTU: usize = 1500;

/// Where an [`Ethernet`](super::Ethernet) link sits on its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct EthernetConfig {
    /// The link's IPv4 address and UDP port.
    pub address: Address,
    /// How many leading bits the addresses on this subnet share.
    pub prefix: u8,
    /// The router for other subnets. Without one, their hosts can be answered but not called.
    pub gateway: Option<Ipv4Addr>,
    /// The 802.1Q VLAN to send and receive on, from 1 to 4094.
    pub vlan: Option<u16>,
    /// The longest IP packet, from 576 to 9000. The default is 1500, or the device's limit if that
    /// is lower: jumbo frames need every switch to agree, so they are never assumed.
    pub mtu: Option<usize>,
    /// Whether the link answers ARP requests and pings for its IP address. Clear it if another
    /// stack on that address does: they are then foreign frames. ARP replies always are.
    pub answers_arp_and_ping: bool,
}

impl EthernetConfig {
    /// `address` on an untagged /24 subnet with no gateway, answering ARP and ping.
    pub const fn new(address: Address) -> Self {
        Self {
            address,
            prefix: 24,
            gateway: None,
            vlan: None,
            mtu: None,
            answers_arp_and_ping: true,
        }
    }
}

/// Why an [`EthernetConfig`] cannot work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum EthernetError {
    /// The address is IPv6.
    #[error("{0} is an IPv6 address; an Ethernet link needs IPv4")]
    NotIpv4(Address),
    /// The address is unspecified, loopback, multicast, or a subnet's first or last.
    #[error("{0} cannot be a host's address on its subnet; choose another")]
    NotAHost(Ipv4Addr),
    /// The UDP port is 0.
    #[error("UDP port 0 cannot be reached; choose one from 1 to 65535")]
    NoPort,
    /// The prefix is longer than an address.
    #[error("the prefix /{0} is too long; IPv4 allows up to /32")]
    Prefix(u8),
    /// The gateway cannot be reached directly.
    #[error("the gateway {0} is not another host on the link's subnet")]
    Gateway(Ipv4Addr),
    /// The VLAN identifier is reserved or too large.
    #[error("VLAN {0} does not exist; choose one from 1 to 4094")]
    Vlan(u16),
    /// The MTU is outside what the protocol supports.
    #[error("an MTU of {0} is not supported; it must be from {MIN_MTU} to {MAX_MTU}")]
    Mtu(usize),
    /// The device's frames are too short for the MTU.
    #[error("an MTU of {mtu} does not fit the device's frames, which have room for {room}")]
    MtuAboveDevice {
        /// The MTU asked for.
        mtu: usize,
        /// The device's longest frame, less the Ethernet header and any VLAN tag.
        room: usize,
    },
    /// The device's MAC address is zero or multicast.
    #[error("the device's MAC address {0:02x?} is zero or multicast; give it one of its own")]
    Mac([u8; 6]),
}

/// A checked configuration, in the form that frames carry.
pub(super) struct Station {
    pub mac: Mac,
    pub ip: Ip,
    pub port: U16,
    /// 0 for none.
    pub vlan: u16,
    pub max_datagram: usize,
    pub answers_arp_and_ping: bool,
    /// The bits that differ between hosts on the subnet.
    host_mask: u32,
    gateway: Option<Ip>,
}

impl Station {
    pub fn new(config: &EthernetConfig, nic: &NicInfo) -> Result<Self, EthernetError> {
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        let IpAddr::V4(ip) = config.address.ip() else {
            return Err(EthernetError::NotIpv4(config.address));
        };
        require(config.address.port() != 0, EthernetError::NoPort)?;
        require(config.prefix <= 32, EthernetError::Prefix(config.prefix))?;
        require(nic.mac != [0; 6] && !is_group(&nic.mac), EthernetError::Mac(nic.mac))?;
        if let Some(vlan) = config.vlan {
            require(matches!(vlan, 1..=4094), EthernetError::Vlan(vlan))?;
        }
        let vlan = config.vlan.unwrap_or(0);
        let room = nic.max_frame.saturating_sub(Envelope::len(vlan));
        let mtu = config.mtu.unwrap_or(room.clamp(MIN_MTU, STANDARD_MTU));
        require(matches!(mtu, MIN_MTU..=MAX_MTU), EthernetError::Mtu(mtu))?;
        require(mtu <= room, EthernetError::MtuAboveDevice { mtu, room })?;

        let station = Self {
            mac: nic.mac,
            ip: ip.octets(),
            port: config.address.port().into(),
            vlan,
            max_datagram: mtu - IP_AND_UDP,
            answers_arp_and_ping: config.answers_arp_and_ping,
            host_mask: u32::MAX.checked_shr(config.prefix.into()).unwrap_or(0),
            gateway: config.gateway.map(|gateway| gateway.octets()),
        };
        require(station.is_neighbour(station.ip), EthernetError::NotAHost(ip))?;
        if let Some(gateway) = config.gateway {
            let usable = gateway != ip && station.is_neighbour(gateway.octets());
            require(usable, EthernetError::Gateway(gateway))?;
        }
        Ok(station)
    }

    #[inline]
    pub fn address(&self) -> Address {
        Address::v4(self.ip, self.port.get())
    }

    /// The envelope of a frame from here to `destination`.
    #[inline]
    pub fn envelope<'a>(&'a self, destination: &'a Mac, ethertype: U16) -> Envelope<'a> {
        Envelope { destination, source: &self.mac, vlan: self.vlan, ethertype }
    }

    /// The host on this subnet that takes packets for `ip`.
    pub fn next_hop(&self, ip: Ip) -> Option<Ip> {
        if self.is_on_subnet(ip) {
            self.is_neighbour(ip).then_some(ip)
        } else {
            self.gateway.filter(|_| is_host(ip))
        }
    }

    /// Whether `ip` is a host on this subnet. A /31 or /32 reserves no address (RFC 3021).
    pub fn is_neighbour(&self, ip: Ip) -> bool {
        let host = u32::from_be_bytes(ip) & self.host_mask;
        let reserved = self.host_mask > 1 && (host == 0 || host == self.host_mask);
        is_host(ip) && self.is_on_subnet(ip) && !reserved
    }

    fn is_on_subnet(&self, ip: Ip) -> bool {
        (u32::from_be_bytes(ip) ^ u32::from_be_bytes(self.ip)) & !self.host_mask == 0
    }
}
