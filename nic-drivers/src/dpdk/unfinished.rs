//! Recognises a UDP checksum that a kernel left for its device to finish.
//!
//! A veth never finishes it. The kernel tells packet sockets so, but DPDK's af_packet driver does
//! not pass that on. The field then holds the sum of the pseudo-header alone, which a damaged
//! frame matches no more often than it would match its true checksum.

/// Whether `frame` is IPv4 UDP, with no options, whose checksum is its pseudo-header's sum.
#[inline]
pub(super) fn has_unfinished_checksum(frame: &[u8]) -> bool {
    const UDP: u8 = 17;
    let packet = match frame.get(12..) {
        Some([0x08, 0x00, packet @ ..] | [0x81, 0x00, _, _, 0x08, 0x00, packet @ ..]) => packet,
        _ => return false,
    };
    let Some(headers) = packet.first_chunk::<28>() else { return false };
    let word = |at: usize| u32::from(u16::from_be_bytes([headers[at], headers[at + 1]]));
    let addresses = word(12) + word(14) + word(16) + word(18);
    let (udp_len, checksum) = (word(24), word(26));
    // A ones' complement sum is the plain sum modulo 0xffff.
    headers[0] == 0x45
        && headers[9] == UDP
        && (addresses + u32::from(UDP) + udp_len) % 0xffff == checksum % 0xffff
}
