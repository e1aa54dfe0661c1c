//! A network device in memory, which costs both stacks the same few instructions.

use muslin_core::link::{Checksum, Frame, Nic, NicInfo, Verdict};
use smoltcp::phy::{self, DeviceCapabilities, Medium};

const MAX_FRAME: usize = 1514;
const SLOTS: usize = 32;

#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Slot {
    bytes: [u8; MAX_FRAME],
    len: u16,
}

impl Slot {
    fn frame(&mut self) -> &mut [u8] {
        self.bytes.get_mut(..self.len.into()).unwrap_or_default()
    }
}

/// Frames from `taken` up to `added` are waiting.
struct Ring {
    slots: [Slot; SLOTS],
    taken: usize,
    added: usize,
}

impl Ring {
    const EMPTY: Self = Self { slots: [Slot { bytes: [0; _], len: 0 }; _], taken: 0, added: 0 };

    fn pop(&mut self) -> Option<&mut Slot> {
        let oldest = self.taken;
        (oldest != self.added).then(|| {
            self.taken += 1;
            &mut self.slots[oldest % SLOTS]
        })
    }

    fn has_room(&self) -> bool {
        self.added - self.taken < SLOTS
    }

    fn next(&mut self) -> &mut Slot {
        &mut self.slots[self.added % SLOTS]
    }

    fn commit(&mut self, len: usize) {
        self.next().len = len as u16;
        self.added += 1;
    }
}

/// The device of the host with the last address byte `host`.
pub struct Port {
    /// 1 for the server, and from 2 for its clients.
    pub host: u8,
    incoming: Ring,
    outgoing: Ring,
}

impl Port {
    /// A device with no frames.
    pub const EMPTY: Self = Self { host: 0, incoming: Ring::EMPTY, outgoing: Ring::EMPTY };

    pub(crate) const SERVER_IP: [u8; 4] = [10, 77, 0, 1];

    pub(crate) fn ip(&self) -> [u8; 4] {
        [10, 77, 0, self.host]
    }

    pub(crate) fn mac(&self) -> [u8; 6] {
        [2, 0, 0, 0, 0, self.host]
    }

    /// Moves what this device has sent to those of `others` that it is for. Returns how many frames
    /// there were, or none if one found no room.
    pub fn send_to(&mut self, others: &mut [&mut Self]) -> Option<usize> {
        let frames = self.outgoing.added - self.outgoing.taken;
        while let Some(slot) = self.outgoing.pop() {
            let frame = slot.frame();
            let is_for = |port: &Self| frame.starts_with(&port.mac()) || frame[0] == 0xff;
            for other in others.iter_mut().filter(|other| is_for(other)) {
                other.incoming.has_room().then_some(())?;
                other.incoming.next().bytes[..frame.len()].copy_from_slice(frame);
                other.incoming.commit(frame.len());
            }
        }
        Some(frames)
    }
}

impl Nic for &mut Port {
    fn info(&self) -> NicInfo {
        let mac = self.mac();
        NicInfo { mac, max_frame: MAX_FRAME, receive_frames: SLOTS, offloads_checksum: false }
    }

    fn link_up(&mut self) -> bool {
        true
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let frames = self.incoming.added - self.incoming.taken;
        while let Some(slot) = self.incoming.pop() {
            deliver(Frame { bytes: slot.frame(), checksum_verified: false });
        }
        frames
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        self.outgoing.has_room().then(|| &mut self.outgoing.next().bytes[..])
    }

    fn commit(&mut self, len: usize, _: Checksum) {
        self.outgoing.commit(len);
    }

    fn flush(&mut self) -> bool {
        true
    }
}

pub struct Arrival<'a>(&'a [u8]);
pub struct Room<'a>(&'a mut Ring);

impl phy::Device for Port {
    type RxToken<'a> = Arrival<'a>;
    type TxToken<'a> = Room<'a>;

    fn receive(&mut self, _: smoltcp::time::Instant) -> Option<(Arrival<'_>, Room<'_>)> {
        self.outgoing.has_room().then_some(())?;
        Some((Arrival(self.incoming.pop()?.frame()), Room(&mut self.outgoing)))
    }

    fn transmit(&mut self, _: smoltcp::time::Instant) -> Option<Room<'_>> {
        self.outgoing.has_room().then_some(Room(&mut self.outgoing))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = MAX_FRAME;
        capabilities
    }
}

impl phy::RxToken for Arrival<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for Room<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let written = write(&mut self.0.next().bytes[..len]);
        self.0.commit(len);
        written
    }
}
