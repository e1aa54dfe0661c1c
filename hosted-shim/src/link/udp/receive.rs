//! Takes packets from the socket, in batches only when that saves system calls.

use std::os::fd::BorrowedFd;

use muslin_core::link::Path;

use super::attention::Inlet;
use super::hops::Hops;
use super::message::Inbox;

/// Any packet fits. The extra cache line keeps the slots' first lines in different cache sets.
const SLOT_BYTES: usize = (64 << 10) + 64;

/// Small packets touch only the start of each slot.
const SLOTS: usize = 16;

/// A packet this long repays its own system call, and a batch of them would overflow the cache.
const LARGE_PACKET: usize = 16 << 10;

/// Datagrams from one peer, laid end to end.
pub(super) struct Packet<'a> {
    pub path: Path,
    pub bytes: &'a mut [u8],
    /// The length of every datagram but the last. Never 0.
    pub segment: usize,
}

pub(super) struct Receiver {
    inbox: Box<Inbox>,
    slots: Box<[u8]>,
    /// How many calls in a row have found small packets, at each inlet. A batch ends with a failed
    /// attempt, which would delay a lone datagram, so batches start once a queue is evident.
    streaks: [u8; 2],
    truncated: u64,
}

impl Receiver {
    pub(super) fn new() -> Self {
        let slots = vec![0; SLOTS * SLOT_BYTES].into();
        Self { inbox: Box::new(Inbox::new()), slots, streaks: [0; 2], truncated: 0 }
    }

    pub(super) fn truncated(&self) -> u64 {
        self.truncated
    }

    /// Fills slots from the first on, and says how many.
    #[inline]
    pub(super) fn fill(&mut self, fd: BorrowedFd<'_>, inlet: Inlet) -> usize {
        let streak = &mut self.streaks[inlet as usize];
        let batch = *streak >= 2;
        let (slots, _) = self.slots.as_chunks_mut::<SLOT_BYTES>();
        let filled = self.inbox.receive(fd, &mut slots[..if batch { SLOTS } else { 1 }]);
        let queue_evident = filled > usize::from(batch);
        *streak = if queue_evident { streak.saturating_add(1) } else { 0 };
        filled
    }

    /// The packet in a slot that was just filled.
    #[inline]
    pub(super) fn packet(
        &mut self,
        slot: usize,
        inlet: Inlet,
        hops: &mut Hops,
    ) -> Option<Packet<'_>> {
        let Some(arrival) = self.inbox.arrival(slot) else {
            self.truncated += 1;
            return None;
        };
        if arrival.len >= LARGE_PACKET {
            self.streaks[inlet as usize] = 0;
        }
        Some(Packet {
            path: hops.path(arrival.from, arrival.to),
            bytes: &mut self.slots[slot * SLOT_BYTES..][..arrival.len],
            segment: arrival.segment,
        })
    }
}
