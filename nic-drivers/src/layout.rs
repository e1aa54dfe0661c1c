//! Where things are in the frames that DMA drivers send.

use muslin_core::link::Checksum;

/// An Ethernet header: nothing shorter is a frame.
pub(crate) const HEADER: usize = 14;

/// The shortest frame on a wire, without its CRC.
const MIN_FRAME: usize = 60;

/// Where the checksum is in a UDP header.
pub(crate) const UDP_CHECKSUM: u16 = 6;

/// Where the UDP header starts, if the device is to finish its checksum.
pub(crate) fn udp_start(checksum: Checksum) -> Option<u16> {
    match checksum {
        Checksum::Complete => None,
        Checksum::Udp { ip_offset } => Some(u16::from(ip_offset) + 20),
    }
}

/// Pads the frame in the first `len` bytes of `room` with zeros, so that it shows nothing of an
/// earlier one, and returns its new length.
pub(crate) fn pad(room: &mut [u8], len: usize) -> usize {
    if let Some(padding) = room.get_mut(len..MIN_FRAME) {
        padding.fill(0);
    }
    len.max(MIN_FRAME)
}
