//! Keeping foreign frames for another IP stack on the same device.

use super::queue::FrameQueue;
use crate::link::{Checksum, Frame, Nic, NicInfo, Verdict};

/// A device that keeps a copy of each [foreign](Verdict::Foreign) frame for the application.
///
/// Put it under an [`Ethernet`](super::Ethernet) link, and after each poll feed the frames from
/// [`split`](Self::split) to the other stack. That stack may have the link's IP address: it is
/// given the ARP replies too, while the link answers ARP requests and pings for both, unless
/// [told not to](super::EthernetConfig::answers_arp_and_ping).
#[derive(Debug)]
pub struct KeepForeign<N, B> {
    nic: N,
    frames: FrameQueue<B>,
    overflowed: u64,
}

impl<N: Nic, B: AsMut<[u8]>> KeepForeign<N, B> {
    /// Wraps `nic`. Frames wait in `buffer`, which should hold a burst of them.
    pub const fn new(nic: N, buffer: B) -> Self {
        Self { nic, frames: FrameQueue::new(buffer), overflowed: 0 }
    }

    /// The waiting frames, and the device on which to answer them.
    pub fn split(&mut self) -> (&mut FrameQueue<B>, &mut N) {
        (&mut self.frames, &mut self.nic)
    }

    /// How many foreign frames found the buffer full.
    pub const fn overflowed(&self) -> u64 {
        self.overflowed
    }
}

impl<N: Nic, B: AsMut<[u8]>> Nic for KeepForeign<N, B> {
    fn info(&self) -> NicInfo {
        self.nic.info()
    }

    fn link_up(&mut self) -> bool {
        self.nic.link_up()
    }

    #[inline]
    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        self.nic.receive(|Frame { bytes, checksum_verified }| {
            let verdict = deliver(Frame { bytes, checksum_verified });
            if verdict == Verdict::Foreign && self.frames.push(bytes).is_none() {
                self.overflowed += 1;
            }
            verdict
        })
    }

    #[inline]
    fn reserve(&mut self) -> Option<&mut [u8]> {
        self.nic.reserve()
    }

    #[inline]
    fn commit(&mut self, len: usize, checksum: Checksum) {
        self.nic.commit(len, checksum);
    }

    #[inline]
    fn flush(&mut self) -> bool {
        self.nic.flush()
    }
}
