//! The test's frames: UDP datagrams whose every byte follows from a few numbers.

use muslin_core::link::Checksum;
use smoltcp::wire::{
    IPV4_HEADER_LEN, IpProtocol, Ipv4Address, Ipv4Packet, UDP_HEADER_LEN, UdpPacket, checksum,
};

const ETHERNET_HEADER_LEN: usize = 14;
/// The source address that tells probes from other traffic.
const SENDER: [u8; 6] = *b"\x02probe";
const VLAN_TAG: [u8; 4] = [0x81, 0x00, 0x00, 77];
const IPV4: [u8; 2] = [0x08, 0x00];
// From the range set aside for documentation.
const FROM: Ipv4Address = Ipv4Address::new(192, 0, 2, 1);
const TO: Ipv4Address = Ipv4Address::new(192, 0, 2, 2);
const DISCARD_PORT: u16 = 9;

const UNTAGGED_HEADERS: usize = ETHERNET_HEADER_LEN + IPV4_HEADER_LEN + UDP_HEADER_LEN;
/// The shortest probe that can be tagged.
pub const MIN_LEN: usize = UNTAGGED_HEADERS + VLAN_TAG.len();

/// What a probe's UDP checksum is when the driver gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Sum {
    /// Correct.
    Right,
    /// Wrong; the device must not vouch for it.
    Wrong,
    /// Left for the device to finish.
    Offloaded,
}

/// One frame of the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Probe {
    /// How many were sent before it.
    pub number: u32,
    /// Its length, without padding and CRC.
    pub len: usize,
    /// Whether it has a VLAN tag.
    pub tagged: bool,
    /// The state of its UDP checksum.
    pub sum: Sum,
}

impl Probe {
    pub(super) fn is_one(frame: &[u8]) -> bool {
        frame.get(6..12) == Some(&SENDER)
    }

    fn ip_offset(&self) -> usize {
        ETHERNET_HEADER_LEN + if self.tagged { VLAN_TAG.len() } else { 0 }
    }

    fn payload_offset(&self) -> usize {
        self.ip_offset() + IPV4_HEADER_LEN + UDP_HEADER_LEN
    }

    fn payload(&self) -> impl Iterator<Item = u8> {
        let start = self.number.wrapping_mul(0x9e37_79b9);
        (0..).map(move |at: u32| (start.wrapping_add(at).wrapping_mul(0x0101_3d4b) >> 24) as u8)
    }

    /// The headers before `payload`, of which the first `payload_offset` bytes count.
    fn headers(&self, mac: [u8; 6], payload: &[u8], sum: Sum) -> [u8; MIN_LEN] {
        let mut bytes = [0; MIN_LEN];
        let ip_offset = self.ip_offset();
        bytes[..6].copy_from_slice(&mac);
        bytes[6..12].copy_from_slice(&SENDER);
        bytes[12..16].copy_from_slice(&VLAN_TAG[..]);
        bytes[ip_offset - 2..ip_offset].copy_from_slice(&IPV4);

        let (ip, udp) = bytes[ip_offset..].split_at_mut(IPV4_HEADER_LEN);
        ip.fill(0);
        let mut ip = Ipv4Packet::new_unchecked(ip);
        ip.set_version(4);
        ip.set_header_len(IPV4_HEADER_LEN as u8);
        ip.set_total_len((self.len - ip_offset) as u16);
        ip.set_ident(self.number as u16);
        ip.set_hop_limit(1);
        ip.set_next_header(IpProtocol::Udp);
        ip.set_src_addr(FROM);
        ip.set_dst_addr(TO);
        ip.fill_checksum();

        let udp_len = (UDP_HEADER_LEN + payload.len()) as u16;
        let mut udp = UdpPacket::new_unchecked(&mut udp[..UDP_HEADER_LEN]);
        udp.set_src_port(DISCARD_PORT);
        udp.set_dst_port(DISCARD_PORT);
        udp.set_len(udp_len);
        let pseudo = checksum::pseudo_header_v4(&FROM, &TO, IpProtocol::Udp, udp_len.into());
        let all =
            checksum::combine(&[pseudo, checksum::data(udp.as_ref()), checksum::data(payload)]);
        // Zero would mean that there is no checksum.
        let right = if all == u16::MAX { u16::MAX } else { !all };
        udp.set_checksum(match sum {
            Sum::Right => right,
            Sum::Wrong => right % 0xfffe + 1,
            Sum::Offloaded => pseudo,
        });
        bytes
    }

    /// Builds the frame in `room`, and returns what the device must add.
    pub(super) fn write(&self, mac: [u8; 6], room: &mut [u8]) -> Checksum {
        let (headers, payload) = room[..self.len].split_at_mut(self.payload_offset());
        payload.iter_mut().zip(self.payload()).for_each(|(byte, value)| *byte = value);
        headers.copy_from_slice(&self.headers(mac, payload, self.sum)[..headers.len()]);
        match self.sum {
            Sum::Offloaded => Checksum::Udp { ip_offset: self.ip_offset() as u8 },
            Sum::Right | Sum::Wrong => Checksum::Complete,
        }
    }

    /// Whether `frame` starts with this probe, as it should be on the wire.
    pub(super) fn matches(&self, mac: [u8; 6], frame: &[u8]) -> bool {
        let Some(frame) = frame.get(..self.len) else { return false };
        let (headers, payload) = frame.split_at(self.payload_offset());
        let sum = if self.sum == Sum::Offloaded { Sum::Right } else { self.sum };
        payload.iter().zip(self.payload()).all(|(byte, value)| *byte == value)
            && self.headers(mac, payload, sum).starts_with(headers)
    }
}
