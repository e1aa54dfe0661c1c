//! The hot path: a UDP datagram into a frame, and out of one.

use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, IntoBytes};

use super::checksum::Sum;
use super::config::Station;
use super::counters::Outcome;
use super::headers::{
    ETHERTYPE_IPV4, Envelope, Ip, Ipv4Header, Mac, PROTOCOL_UDP, UdpHeader, is_group, is_host,
};
use crate::Address;
use crate::link::{Checksum, Hop, Path};

/// Where a frame goes.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub mac: Mac,
    pub ip: Ip,
    pub port: U16,
}

/// What comes before a payload of `len` bytes, but for the checksum that depends on it.
#[derive(Clone, Copy)]
pub(super) struct Heading {
    pub len: usize,
    mac: Mac,
    ip: Ipv4Header,
    udp: UdpHeader,
    pseudo_header: Sum,
}

impl Station {
    /// Its sums come from registers: reading a frame's headers back would stall on the stores.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub fn heading(&self, to: &Destination, len: usize) -> Heading {
        let udp_len = (size_of::<UdpHeader>() + len) as u16;
        let ip = Ipv4Header::new(self.ip, to.ip, PROTOCOL_UDP, udp_len);
        let udp = UdpHeader {
            source: self.port,
            destination: to.port,
            len: udp_len.into(),
            checksum: UdpHeader::NO_CHECKSUM,
        };
        Heading { len, mac: to.mac, pseudo_header: ip.pseudo_header(&udp), ip, udp }
    }

    /// Writes the headers before the payload in `frame`, and says what is left for the device.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub fn encode(&self, frame: &mut [u8], heading: &Heading, offload: bool) -> Option<Checksum> {
        let Heading { len, ref mac, ip, udp, pseudo_header } = *heading;
        let packet = self.envelope(mac, ETHERTYPE_IPV4).write(frame)?;
        let (ip_room, rest) = Ipv4Header::mut_from_prefix(packet).ok()?;
        let (udp_room, rest) = UdpHeader::mut_from_prefix(rest).ok()?;
        let payload = rest.get(..len).filter(|_| len <= self.max_datagram)?;
        let (checksum, left) = if offload {
            (pseudo_header.folded(), Checksum::Udp { ip_offset: Envelope::len(self.vlan) as u8 })
        } else {
            match (pseudo_header + Sum::of_fixed(udp.as_bytes()) + Sum::of(payload)).checksum() {
                UdpHeader::NO_CHECKSUM => ([0xff; 2], Checksum::Complete),
                checksum => (checksum, Checksum::Complete),
            }
        };
        *ip_room = ip;
        *udp_room = UdpHeader { checksum, ..udp };
        Some(left)
    }

    /// Whether `packet` is a UDP datagram for this station's address and port.
    #[inline]
    pub fn owns(&self, envelope: &Envelope<'_>, packet: &[u8]) -> bool {
        let Ok((ip, rest)) = Ipv4Header::ref_from_prefix(packet) else { return false };
        let Some(udp) = UdpHeader::find(ip, rest) else { return false };
        self.is_addressee(envelope, ip) & (udp.destination == self.port)
    }

    /// Whether `envelope` and `ip` carry IPv4 to this station, whatever the protocol and port.
    #[inline]
    pub fn is_addressee(&self, envelope: &Envelope<'_>, ip: &Ipv4Header) -> bool {
        (*envelope.destination == self.mac)
            & (envelope.vlan == self.vlan)
            & (envelope.ethertype == ETHERTYPE_IPV4)
            & (ip.destination == self.ip)
    }

    /// Checks a packet that this station [owns](Self::owns), and finds its sender and payload.
    #[inline]
    pub fn decode<'a>(
        &self,
        envelope: &Envelope<'_>,
        packet: &'a mut [u8],
        checksum_verified: bool,
    ) -> Result<(Path, &'a mut [u8]), Outcome> {
        let (ip, segment) = open_ipv4(envelope, packet)?;
        let (udp, rest) = UdpHeader::mut_from_prefix(segment).map_err(|_| Outcome::Malformed)?;
        let len = usize::from(udp.len.get()).wrapping_sub(size_of::<UdpHeader>());
        let payload = rest.get_mut(..len).ok_or(Outcome::Malformed)?;
        if len > self.max_datagram {
            return Err(Outcome::Oversized);
        }
        if !checksum_verified
            && udp.checksum != UdpHeader::NO_CHECKSUM
            && !(ip.pseudo_header(udp) + Sum::of_fixed(udp.as_bytes()) + Sum::of(payload))
                .is_valid()
        {
            return Err(Outcome::BadChecksum);
        }
        if udp.source == U16::ZERO || (ip.source == self.ip && udp.source == self.port) {
            return Err(Outcome::BadSource);
        }
        let address = Address::v4(ip.source, udp.source.get());
        Ok((Path { address, hop: Hop(*envelope.source) }, payload))
    }
}

/// Checks an IPv4 packet, and returns its header and its payload without the frame's padding.
#[inline(always)]
pub(super) fn open_ipv4<'a>(
    envelope: &Envelope<'_>,
    packet: &'a mut [u8],
) -> Result<(&'a Ipv4Header, &'a mut [u8]), Outcome> {
    let (ip, rest) = Ipv4Header::mut_from_prefix(packet).map_err(|_| Outcome::Malformed)?;
    let len = usize::from(ip.total_len.get()).wrapping_sub(size_of::<Ipv4Header>());
    let mut payload = rest.get_mut(..len).ok_or(Outcome::Malformed)?;
    let mut sum = Sum::of_fixed(ip.as_bytes());
    if ip.version_and_words != Ipv4Header::PLAIN {
        core::hint::cold_path();
        let split = ip.options_len().and_then(|len| payload.split_at_mut_checked(len));
        let (options, after_options) = split.ok_or(Outcome::Malformed)?;
        (sum, payload) = (sum + Sum::of(options), after_options);
    }
    if !sum.is_valid() {
        Err(Outcome::BadChecksum)
    } else if ip.fragment_bits() != 0 {
        Err(Outcome::Fragment)
    } else if is_group(envelope.source) || !is_host(ip.source) {
        Err(Outcome::BadSource)
    } else {
        Ok((ip, payload))
    }
}
