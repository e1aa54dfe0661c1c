//! The little that the driver itself reads in a frame.

const ARP: u16 = 0x0806;
const IPV4: u16 = 0x0800;
const UDP: u8 = 17;

/// The EtherType behind any VLAN tag, and the packet.
#[inline]
fn packet(frame: &[u8]) -> Option<(u16, &[u8])> {
    let ([0x81, 0x00, _, _, rest @ ..] | rest) = frame.get(12..)?;
    let (ethertype, packet) = rest.split_first_chunk()?;
    Some((u16::from_be_bytes(*ethertype), packet))
}

pub(super) fn is_arp(frame: &[u8]) -> bool {
    matches!(packet(frame), Some((ARP, _)))
}

/// The port to which `frame` goes, if it is IPv4 UDP. Whoever has that port checks the rest.
pub(super) fn udp_destination(frame: &[u8]) -> Option<u16> {
    let (IPV4, packet @ [first, _, _, _, _, _, _, _, _, UDP, ..]) = packet(frame)? else {
        return None;
    };
    let port = packet.get(usize::from(first & 0xf) * 4 + 2..)?.first_chunk()?;
    Some(u16::from_be_bytes(*port))
}

/// Whether `frame` is IPv4 UDP, with no options, whose checksum a kernel left for its device.
///
/// A veth never finishes it. The kernel tells packet sockets so, but DPDK's af_packet driver does
/// not pass that on. The field then holds the sum of the pseudo-header alone, which a damaged
/// frame matches no more often than it would match its true checksum.
#[inline]
pub(super) fn has_unfinished_checksum(frame: &[u8]) -> bool {
    let Some((IPV4, packet)) = packet(frame) else { return false };
    let Some(headers) = packet.first_chunk::<28>() else { return false };
    let word = |at: usize| u32::from(u16::from_be_bytes([headers[at], headers[at + 1]]));
    let addresses = word(12) + word(14) + word(16) + word(18);
    let (udp_len, checksum) = (word(24), word(26));
    // A ones' complement sum is the plain sum modulo 0xffff.
    headers[0] == 0x45
        && headers[9] == UDP
        && (addresses + u32::from(UDP) + udp_len) % 0xffff == checksum % 0xffff
}
