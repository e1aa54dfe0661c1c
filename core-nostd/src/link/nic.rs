//! What a driver provides: bursts of Ethernet frames.

/// What a device is and can do. It does not change while the device is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NicInfo {
    /// The address to which the device listens.
    pub mac: [u8; 6],
    /// The longest frame that it sends and receives, without the CRC: 1514 for an MTU of 1500,
    /// or 1518 with room for a VLAN tag.
    pub max_frame: usize,
    /// How many frames can wait between two polls without loss.
    pub receive_frames: usize,
    /// Whether it honours [`Checksum::Udp`].
    pub offloads_checksum: bool,
}

/// A received frame, in the device's memory.
#[derive(Debug)]
pub struct Frame<'a> {
    /// From the destination MAC address on. Padding and a CRC may follow the packet.
    pub bytes: &'a mut [u8],
    /// The device vouches for the UDP checksum.
    pub checksum_verified: bool,
}

/// What became of a received frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_os = "none", repr(u32))]
pub enum Verdict {
    /// It was used or dropped.
    Consumed,
    /// It is someone else's, and unchanged. A driver that shares its queue hands it on.
    Foreign,
}

/// What the device must add to a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    /// Nothing.
    Complete,
    /// The UDP checksum, whose field holds the pseudo-header's sum, not inverted. The IPv4 header
    /// is 20 bytes long and complete.
    Udp {
        /// Where the IPv4 header starts: 14, or 18 behind a VLAN tag.
        ip_offset: u8,
    },
}

/// A polled Ethernet device. No call blocks.
pub trait Nic {
    /// What the device is and can do.
    fn info(&self) -> NicInfo;

    /// Whether it has a carrier. May be slow.
    fn link_up(&mut self) -> bool;

    /// Hands one bounded burst of frames to `deliver`, and returns how many it took.
    fn receive(&mut self, deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize;

    /// Lends room for one frame, of at least `max_frame` bytes, or none while the device is full.
    /// Until a [`commit`](Nic::commit), each call lends the same room with its contents intact.
    fn reserve(&mut self) -> Option<&mut [u8]>;

    /// Queues the first `len` bytes of the room last reserved. The driver pads a short frame if
    /// its device needs that.
    fn commit(&mut self, len: usize, checksum: Checksum);

    /// Starts everything queued on its way. Returns false if the device left some for a later
    /// call. Must cost next to nothing when idle.
    fn flush(&mut self) -> bool;
}
