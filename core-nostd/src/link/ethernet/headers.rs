//! The layouts of Ethernet, ARP, IPv4, ICMP and UDP headers.
//!
//! smoltcp's `wire` types index their buffers, which would link panics into the poll path.

use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::checksum::Sum;

pub(super) type Mac = [u8; 6];
pub(super) type Ip = [u8; 4];

pub(super) const BROADCAST: Mac = [0xff; 6];

pub(super) const ETHERTYPE_IPV4: U16 = U16::new(0x0800);
pub(super) const ETHERTYPE_ARP: U16 = U16::new(0x0806);
const ETHERTYPE_VLAN: U16 = U16::new(0x8100);

pub(super) const PROTOCOL_ICMP: u8 = 1;
pub(super) const PROTOCOL_UDP: u8 = 17;

/// What IPv4 and UDP add to a datagram.
pub(super) const IP_AND_UDP: usize = size_of::<Ipv4Header>() + size_of::<UdpHeader>();

/// Whether `mac` names many stations, and so cannot be a sender's.
#[inline]
pub(super) const fn is_group(mac: &Mac) -> bool {
    mac[0] & 1 != 0
}

/// Whether `ip` can name one host on a wire: it is not in 0/8, loopback, multicast or reserved.
#[inline]
pub(super) const fn is_host(ip: Ip) -> bool {
    matches!(ip[0], 1..=126 | 128..=223)
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct EthernetHeader {
    destination: Mac,
    source: Mac,
    ethertype: U16,
}

/// What follows an Ethernet header whose type is [`ETHERTYPE_VLAN`].
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct VlanTag {
    priority_and_id: U16,
    ethertype: U16,
}

/// An Ethernet header, with or without an 802.1Q tag.
#[derive(Clone, Copy)]
pub(super) struct Envelope<'a> {
    pub destination: &'a Mac,
    pub source: &'a Mac,
    /// 0 for a frame with no tag, or with a tag that only gives a priority.
    pub vlan: u16,
    pub ethertype: U16,
}

impl<'a> Envelope<'a> {
    /// The length that is written for a frame on `vlan`.
    #[inline]
    pub const fn len(vlan: u16) -> usize {
        size_of::<EthernetHeader>() + if vlan == 0 { 0 } else { size_of::<VlanTag>() }
    }

    /// Splits `frame` into its envelope and its packet.
    #[inline]
    pub fn open(frame: &'a mut [u8]) -> Option<(Self, &'a mut [u8])> {
        let (header, rest) = EthernetHeader::mut_from_prefix(frame).ok()?;
        let EthernetHeader { ref destination, ref source, ethertype } = *header;
        if ethertype != ETHERTYPE_VLAN {
            return Some((Self { destination, source, vlan: 0, ethertype }, rest));
        }
        let (tag, rest) = VlanTag::mut_from_prefix(rest).ok()?;
        let vlan = tag.priority_and_id.get() & 0x0fff;
        Some((Self { destination, source, vlan, ethertype: tag.ethertype }, rest))
    }

    /// Starts a frame in `room`, and returns the room for its packet.
    #[inline]
    pub fn write(self, room: &mut [u8]) -> Option<&mut [u8]> {
        let Self { destination, source, vlan, ethertype } = self;
        let (header, rest) = EthernetHeader::mut_from_prefix(room).ok()?;
        header.destination = *destination;
        header.source = *source;
        header.ethertype = ethertype;
        if vlan == 0 {
            return Some(rest);
        }
        header.ethertype = ETHERTYPE_VLAN;
        let (tag, rest) = VlanTag::mut_from_prefix(rest).ok()?;
        *tag = VlanTag { priority_and_id: vlan.into(), ethertype };
        Some(rest)
    }
}

/// ARP for IPv4 over Ethernet (RFC 826).
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct Arp {
    pub format: [u8; 6],
    pub operation: U16,
    pub sender_mac: Mac,
    pub sender_ip: Ip,
    pub target_mac: Mac,
    pub target_ip: Ip,
}

impl Arp {
    /// Hardware type 1 and protocol 0x0800, with addresses of 6 and 4 bytes.
    pub const FORMAT: [u8; 6] = [0, 1, 8, 0, 6, 4];
    pub const REQUEST: U16 = U16::new(1);
    pub const REPLY: U16 = U16::new(2);
}

/// An IPv4 header up to its options (RFC 791).
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct Ipv4Header {
    pub version_and_words: u8,
    pub service: u8,
    pub total_len: U16,
    pub id: U16,
    pub fragment: U16,
    pub time_to_live: u8,
    pub protocol: u8,
    pub checksum: [u8; 2],
    pub source: Ip,
    pub destination: Ip,
}

impl Ipv4Header {
    /// Version 4, with no options.
    pub const PLAIN: u8 = 0x45;
    const DONT_FRAGMENT: u16 = 0x4000;
    const MORE_FRAGMENTS: u16 = 0x2000;
    const FRAGMENT_OFFSET: u16 = 0x1fff;

    /// A complete header for `payload_len` bytes.
    #[inline]
    pub fn new(source: Ip, destination: Ip, protocol: u8, payload_len: u16) -> Self {
        let header = Self {
            version_and_words: Self::PLAIN,
            service: 0,
            total_len: U16::new(payload_len.wrapping_add(size_of::<Self>() as u16)),
            // A packet that cannot be fragmented needs no identifier (RFC 6864).
            id: U16::ZERO,
            fragment: U16::new(Self::DONT_FRAGMENT),
            time_to_live: 64,
            protocol,
            checksum: [0; 2],
            source,
            destination,
        };
        Self { checksum: Sum::of_fixed(header.as_bytes()).checksum(), ..header }
    }

    /// The length of the options, unless this is not an IPv4 header at all.
    #[inline]
    pub fn options_len(&self) -> Option<usize> {
        let words = self.version_and_words.wrapping_sub(Self::PLAIN);
        (words <= 10).then_some(usize::from(words) * 4)
    }

    /// What follows the options in the `rest` of the packet, if a `protocol` header starts there.
    #[inline]
    pub fn payload<'a>(&self, protocol: u8, rest: &'a [u8]) -> Option<&'a [u8]> {
        if self.protocol != protocol || self.fragment.get() & Self::FRAGMENT_OFFSET != 0 {
            return None;
        }
        rest.get(self.options_len()?..)
    }

    /// Nonzero in a fragment.
    #[inline]
    pub fn fragment_bits(&self) -> u16 {
        self.fragment.get() & (Self::MORE_FRAGMENTS | Self::FRAGMENT_OFFSET)
    }

    /// The sum of the pseudo-header that the checksum of `udp` covers.
    #[inline]
    pub fn pseudo_header(&self, udp: &UdpHeader) -> Sum {
        Sum::of_fixed(&self.source)
            + Sum::of_fixed(&self.destination)
            + Sum::of_fixed(&[0, PROTOCOL_UDP])
            + Sum::of_fixed(udp.len.as_bytes())
    }
}

/// A UDP header (RFC 768).
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct UdpHeader {
    pub source: U16,
    pub destination: U16,
    pub len: U16,
    pub checksum: [u8; 2],
}

impl UdpHeader {
    /// The checksum of a sender that computed none.
    pub const NO_CHECKSUM: [u8; 2] = [0; 2];

    /// The UDP header after `ip`, if `rest` of the packet holds one.
    #[inline]
    pub fn find<'a>(ip: &Ipv4Header, rest: &'a [u8]) -> Option<&'a Self> {
        Some(Self::ref_from_prefix(ip.payload(PROTOCOL_UDP, rest)?).ok()?.0)
    }
}

/// What every ICMP message starts with (RFC 792).
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct IcmpHeader {
    pub type_and_code: [u8; 2],
    pub checksum: [u8; 2],
}

impl IcmpHeader {
    pub const ECHO_REQUEST: [u8; 2] = [8, 0];
    pub const ECHO_REPLY: [u8; 2] = [0, 0];
}
