//! Reference frames, built by smoltcp.

use std::net::Ipv4Addr;

use muslin_core::Address;
use muslin_core::link::{Hop, Path};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetProtocol, Icmpv4Packet, Icmpv4Repr,
    IpProtocol, Ipv4Packet, Ipv4Repr, UdpPacket, UdpRepr,
};

pub const HOST_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];

/// Where the headers of an untagged frame start, and its UDP checksum and payload.
pub const IP: usize = 14;
pub const UDP: usize = 34;
pub const UDP_CHECKSUM: usize = 40;
pub const PAYLOAD: usize = 42;

/// One end of a frame.
#[derive(Clone, Copy)]
pub struct End {
    pub mac: [u8; 6],
    pub ip: Ipv4Addr,
    pub port: u16,
}

pub const HOST: End = End { mac: HOST_MAC, ip: Ipv4Addr::new(10, 0, 0, 1), port: 7515 };
pub const PEER: End = End { mac: PEER_MAC, ip: Ipv4Addr::new(10, 0, 0, 2), port: 4000 };

impl End {
    pub fn address(self) -> Address {
        Address::new(self.ip.into(), self.port)
    }

    pub fn path(self) -> Path {
        Path { address: self.address(), hop: Hop(self.mac) }
    }
}

fn ethernet(from: [u8; 6], to: [u8; 6], protocol: EthernetProtocol, packet: &[u8]) -> Vec<u8> {
    [&to[..], &from, &u16::from(protocol).to_be_bytes(), packet].concat()
}

fn ipv4(from: End, to: End, next_header: IpProtocol, payload: &[u8]) -> Vec<u8> {
    let (src_addr, dst_addr, payload_len) = (from.ip, to.ip, payload.len());
    let header = Ipv4Repr { src_addr, dst_addr, next_header, payload_len, hop_limit: 64 };
    let mut packet = [&[0; 20], payload].concat();
    header.emit(&mut Ipv4Packet::new_unchecked(&mut packet), &ChecksumCapabilities::default());
    ethernet(from.mac, to.mac, EthernetProtocol::Ipv4, &packet)
}

pub fn udp(from: End, to: End, payload: &[u8]) -> Vec<u8> {
    let mut segment = vec![0; 8 + payload.len()];
    UdpRepr { src_port: from.port, dst_port: to.port }.emit(
        &mut UdpPacket::new_unchecked(&mut segment),
        &from.ip.into(),
        &to.ip.into(),
        payload.len(),
        |room| room.copy_from_slice(payload),
        &ChecksumCapabilities::default(),
    );
    ipv4(from, to, IpProtocol::Udp, &segment)
}

fn icmp(from: End, to: End, message: Icmpv4Repr<'_>) -> Vec<u8> {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut Icmpv4Packet::new_unchecked(&mut bytes), &ChecksumCapabilities::default());
    ipv4(from, to, IpProtocol::Icmp, &bytes)
}

pub fn ping(from: End, to: End, data: &[u8]) -> Vec<u8> {
    icmp(from, to, Icmpv4Repr::EchoRequest { ident: 0x1234, seq_no: 7, data })
}

pub fn pong(from: End, to: End, data: &[u8]) -> Vec<u8> {
    icmp(from, to, Icmpv4Repr::EchoReply { ident: 0x1234, seq_no: 7, data })
}

fn arp(operation: ArpOperation, from: End, target_ip: Ipv4Addr, to: Option<[u8; 6]>) -> Vec<u8> {
    let mut packet = [0; 28];
    ArpRepr::EthernetIpv4 {
        operation,
        source_hardware_addr: EthernetAddress(from.mac),
        source_protocol_addr: from.ip,
        target_hardware_addr: EthernetAddress(to.unwrap_or_default()),
        target_protocol_addr: target_ip,
    }
    .emit(&mut ArpPacket::new_unchecked(&mut packet));
    ethernet(from.mac, to.unwrap_or([0xff; 6]), EthernetProtocol::Arp, &packet)
}

pub fn arp_request(from: End, target_ip: Ipv4Addr) -> Vec<u8> {
    arp(ArpOperation::Request, from, target_ip, None)
}

pub fn arp_reply(from: End, to: End) -> Vec<u8> {
    arp(ArpOperation::Reply, from, to.ip, Some(to.mac))
}

/// `frame` with an 802.1Q tag that holds `priority_and_id`.
pub fn tagged(priority_and_id: u16, frame: &[u8]) -> Vec<u8> {
    [&frame[..12], &[0x81, 0], &priority_and_id.to_be_bytes(), &frame[12..]].concat()
}

/// `frame` after `edit` has changed its IPv4 header, with the header's checksum made right.
pub fn with_ip(mut frame: Vec<u8>, edit: impl FnOnce(&mut Ipv4Packet<&mut [u8]>)) -> Vec<u8> {
    let mut packet = Ipv4Packet::new_unchecked(&mut frame[IP..]);
    edit(&mut packet);
    packet.fill_checksum();
    frame
}
