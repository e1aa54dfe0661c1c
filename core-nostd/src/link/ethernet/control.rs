//! The cold path: ARP and ping.

use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, IntoBytes};

use super::checksum::Sum;
use super::config::Station;
use super::counters::{EthernetCounters, Outcome};
use super::datagram::open_ipv4;
use super::headers::{
    Arp, BROADCAST, ETHERTYPE_ARP, ETHERTYPE_IPV4, Envelope, IP_AND_UDP, IcmpHeader, Ip,
    Ipv4Header, Mac, PROTOCOL_ICMP, is_group,
};
use super::neighbours::{Interest, Neighbours};
use super::queue::FrameQueue;
use crate::Instant;
use crate::link::{Blocked, Checksum, Nic};

/// Room for the answer to a ping of a standard MTU and an ARP reply, or a burst of 36 ARP replies.
const OUTBOX_BYTES: usize = 1600;

/// The state behind a link's ARP and ICMP traffic.
pub(super) struct Control {
    /// The time of the latest poll.
    pub now: Instant,
    neighbours: Neighbours,
    /// Answers wait here, because a device cannot send while it lends out a received frame.
    outbox: FrameQueue<[u8; OUTBOX_BYTES]>,
}

impl Control {
    pub fn new(station: &Station) -> Self {
        let mut outbox = FrameQueue::new([0; OUTBOX_BYTES]);
        // An announcement (RFC 5227) corrects hosts that knew another device at this address.
        if station.answers_arp_and_ping
            && let Some(room) = outbox.commit(arp_len(station))
        {
            write_arp(station, room, Arp::REQUEST, station.ip, None);
        }
        Self { now: Instant::ZERO, neighbours: Neighbours::new(), outbox }
    }

    /// Finds the MAC address that takes packets for `ip`, asking through `nic` if need be.
    #[cold]
    pub fn resolve(
        &mut self,
        station: &Station,
        nic: &mut impl Nic,
        ip: Ip,
    ) -> Result<Mac, Blocked> {
        if ip == station.ip {
            // Another UDP port of this host, to which a shared device turns the frame around.
            return Ok(station.mac);
        }
        let next_hop = station.next_hop(ip).ok_or(Blocked::Unreachable)?;
        if self.neighbours.should_ask(next_hop, self.now) {
            let room = nic.reserve().ok_or(Blocked::Busy)?;
            write_arp(station, room, Arp::REQUEST, next_hop, None).ok_or(Blocked::Busy)?;
            nic.commit(arp_len(station), Checksum::Complete);
            self.neighbours.note_request(next_hop, self.now);
        }
        self.neighbours.lookup(next_hop, self.now).ok_or(Blocked::Resolving)
    }

    #[inline]
    pub fn has_answers(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Queues as many waiting answers as `nic` takes.
    #[cold]
    pub fn send_answers(&mut self, nic: &mut impl Nic) {
        while let Some(room) = nic.reserve()
            && let Some(frame) = self.outbox.pop()
            && frame.write_to_prefix(room).is_ok()
        {
            nic.commit(frame.len(), Checksum::Complete);
        }
    }

    /// Deals with a frame that is not one of the station's datagrams, leaving it unchanged.
    #[cold]
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn receive(
        &mut self,
        station: &Station,
        frame: &mut [u8],
        counters: &mut EthernetCounters,
    ) -> Outcome {
        let Some((envelope, packet)) = Envelope::open(frame) else { return Outcome::Malformed };
        if envelope.ethertype == ETHERTYPE_ARP {
            self.receive_arp(station, &envelope, packet, counters)
        } else if station.answers_arp_and_ping && is_ping(station, &envelope, packet) {
            self.answer_ping(station, &envelope, packet).err().unwrap_or(Outcome::Answered)
        } else {
            Outcome::Foreign
        }
    }

    fn receive_arp(
        &mut self,
        station: &Station,
        envelope: &Envelope<'_>,
        packet: &[u8],
        counters: &mut EthernetCounters,
    ) -> Outcome {
        let Ok((arp, _)) = Arp::ref_from_prefix(packet) else { return Outcome::Foreign };
        let reaches_station = envelope.vlan == station.vlan
            && (*envelope.destination == station.mac || *envelope.destination == BROADCAST);
        let from_another = !is_group(&arp.sender_mac) && arp.sender_mac != station.mac;
        if !reaches_station || !from_another || arp.format != Arp::FORMAT {
            return Outcome::Foreign;
        }
        if arp.sender_ip == station.ip {
            counters.address_conflicts += 1;
            return Outcome::Foreign;
        }
        let interest = match arp.operation {
            _ if arp.target_ip != station.ip => Interest::Overheard,
            Arp::REQUEST => Interest::Caller,
            Arp::REPLY => Interest::Answer,
            _ => return Outcome::Foreign,
        };
        if station.is_neighbour(arp.sender_ip) {
            self.neighbours.learn(arp.sender_ip, arp.sender_mac, interest, self.now);
        }
        if !(station.answers_arp_and_ping && matches!(interest, Interest::Caller)) {
            return Outcome::Foreign;
        }
        self.outbox
            .commit(arp_len(station))
            .and_then(|room| {
                write_arp(station, room, Arp::REPLY, arp.sender_ip, Some(arp.sender_mac))
            })
            .map_or(Outcome::Unanswered, |()| Outcome::Answered)
    }

    fn answer_ping(
        &mut self,
        station: &Station,
        envelope: &Envelope<'_>,
        packet: &mut [u8],
    ) -> Result<(), Outcome> {
        let (ip, request) = open_ipv4(envelope, packet)?;
        if !Sum::of(request).is_valid() {
            return Err(Outcome::BadChecksum);
        }
        let echoed = request.get(size_of::<IcmpHeader>()..).ok_or(Outcome::Malformed)?;
        let packet_len = size_of::<Ipv4Header>() + request.len();
        if packet_len > station.max_datagram + IP_AND_UDP {
            return Err(Outcome::Oversized);
        }
        let mut write_reply = || {
            let room = self.outbox.commit(Envelope::len(station.vlan) + packet_len)?;
            let room = station.envelope(envelope.source, ETHERTYPE_IPV4).write(room)?;
            let (header, room) = Ipv4Header::mut_from_prefix(room).ok()?;
            *header = Ipv4Header::new(station.ip, ip.source, PROTOCOL_ICMP, request.len() as u16);
            let (header, room) = IcmpHeader::mut_from_prefix(room).ok()?;
            // An echo reply's type and code are zero, and add nothing to the sum.
            let checksum = Sum::of(echoed).checksum();
            *header = IcmpHeader { type_and_code: IcmpHeader::ECHO_REPLY, checksum };
            echoed.write_to(room).ok()
        };
        write_reply().ok_or(Outcome::Unanswered)
    }
}

fn is_ping(station: &Station, envelope: &Envelope<'_>, packet: &[u8]) -> bool {
    let Ok((ip, rest)) = Ipv4Header::ref_from_prefix(packet) else { return false };
    station.is_addressee(envelope, ip)
        && ip.payload(PROTOCOL_ICMP, rest).and_then(<[u8]>::first_chunk)
            == Some(&IcmpHeader::ECHO_REQUEST)
}

fn arp_len(station: &Station) -> usize {
    Envelope::len(station.vlan) + size_of::<Arp>()
}

/// Writes an ARP frame for the host at `target_ip`, broadcast if its MAC address is not known.
fn write_arp(
    station: &Station,
    room: &mut [u8],
    operation: U16,
    target_ip: Ip,
    target_mac: Option<Mac>,
) -> Option<()> {
    let arp = Arp {
        format: Arp::FORMAT,
        operation,
        sender_mac: station.mac,
        sender_ip: station.ip,
        target_mac: target_mac.unwrap_or_default(),
        target_ip,
    };
    let room = station.envelope(&target_mac.unwrap_or(BROADCAST), ETHERTYPE_ARP).write(room)?;
    arp.write_to_prefix(room).ok()
}
