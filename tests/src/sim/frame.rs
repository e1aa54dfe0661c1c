//! Looking into frames, with smoltcp's parsers rather than the ones under test.

use std::ops::Range;

use smoltcp::wire::{
    ETHERNET_HEADER_LEN, EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet, UDP_HEADER_LEN,
    UdpPacket, checksum,
};

const VLAN_ETHERTYPE: [u8; 2] = [0x81, 0x00];
const VLAN_TAG_LEN: usize = 4;

/// The payload of `frame`, if it holds a whole UDP datagram over IPv4.
pub fn udp_payload(frame: &[u8]) -> Option<&[u8]> {
    udp_payload_range(frame).map(|range| &frame[range])
}

/// `frame` with its UDP payload as `change` leaves it, and lengths and checksums to match.
pub fn with_udp_payload(frame: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Option<Vec<u8>> {
    let range = udp_payload_range(frame)?;
    let mut payload = frame[range.clone()].to_vec();
    change(&mut payload);
    let mut changed = [&frame[..range.start], &payload].concat();

    let packet = &mut changed[packet_offset(frame)..];
    let total_len = packet.len() as u16;
    let mut ip = Ipv4Packet::new_unchecked(packet);
    ip.set_total_len(total_len);
    ip.fill_checksum();
    let (source, destination) = (ip.src_addr().into(), ip.dst_addr().into());
    let mut udp = UdpPacket::new_unchecked(ip.payload_mut());
    udp.set_len((UDP_HEADER_LEN + payload.len()) as u16);
    udp.fill_checksum(&source, &destination);
    Some(changed)
}

pub(super) fn udp_payload_range(frame: &[u8]) -> Option<Range<usize>> {
    let start = packet_offset(frame);
    // Skipping a tag's length leaves the inner type where an untagged frame has its own.
    let ethernet = EthernetFrame::new_checked(frame.get(start - ETHERNET_HEADER_LEN..)?).ok()?;
    let ip = Ipv4Packet::new_checked(ethernet.payload()).ok()?;
    if ethernet.ethertype() != EthernetProtocol::Ipv4 || ip.next_header() != IpProtocol::Udp {
        return None;
    }
    let udp = UdpPacket::new_checked(ip.payload()).ok()?;
    let start = start + usize::from(ip.header_len());
    Some(start + UDP_HEADER_LEN..start + usize::from(udp.len()))
}

/// Where the packet starts, after any VLAN tag.
pub(super) fn packet_offset(frame: &[u8]) -> usize {
    let is_tagged = frame.get(12..ETHERNET_HEADER_LEN) == Some(&VLAN_ETHERTYPE);
    ETHERNET_HEADER_LEN + if is_tagged { VLAN_TAG_LEN } else { 0 }
}

/// Does what a device does: sums the datagram, whose checksum field holds the pseudo-header's sum.
pub(super) fn finish_udp_checksum(packet: &mut [u8]) {
    let mut ip = Ipv4Packet::new_checked(packet).expect("an offloaded frame holds an IPv4 packet");
    let sum = !checksum::data(ip.payload_mut());
    UdpPacket::new_unchecked(ip.payload_mut()).set_checksum(if sum == 0 { 0xffff } else { sum });
}
