//! Which connection needs attention next: a binary heap with at most one entry for each.
//!
//! An entry is never moved later or taken out early, so the usual change, pushing a timeout back,
//! costs one comparison. The price is an occasional early call, which the connection ignores.

use crate::Instant;
use crate::fault::{Checked, Fault};
use crate::storage::{Indexed, PeerIndex, Storage, Table};

/// Slot `i` holds entry `i` of the heap, and where in the heap peer `i` is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimerSlot {
    due: Instant,
    peer: Option<PeerIndex>,
    /// Plus one; 0 while the peer has no entry.
    place: u32,
}

pub(super) struct Timers<S: Storage> {
    slots: S::Table<TimerSlot>,
    len: usize,
}

impl<S: Storage> Timers<S> {
    pub(super) fn new(slots: S::Table<TimerSlot>) -> Self {
        Self { slots, len: 0 }
    }

    /// Makes room for one more peer.
    pub(super) fn grow(&mut self) -> Checked {
        self.slots.push(TimerSlot::default()).map_err(|_| Fault::Broken)
    }

    #[inline]
    pub(super) fn earliest(&self) -> Instant {
        self.slots.first().filter(|_| self.len > 0).map_or(Instant::NEVER, |first| first.due)
    }

    /// Sees that `peer` is called at `due` or before.
    #[inline]
    pub(super) fn arm(&mut self, peer: PeerIndex, due: Instant) -> Checked {
        match (self.slots.at(peer)?.place as usize).checked_sub(1) {
            Some(place) if self.entry(place)?.0 <= due => Ok(()),
            Some(place) => self.rise(place, peer, due),
            None if due == Instant::NEVER => Ok(()),
            None => {
                self.len += 1;
                self.rise(self.len - 1, peer, due)
            }
        }
    }

    #[inline]
    pub(super) fn pop(&mut self, now: Instant) -> Checked<Option<PeerIndex>> {
        if self.earliest() > now {
            return Ok(None);
        }
        let (_, expired) = self.entry(0)?;
        self.len -= 1;
        let (due, last) = self.entry(self.len)?;
        self.sink(last, due)?;
        self.slots.at_mut(expired)?.place = 0;
        Ok(Some(expired))
    }

    fn rise(&mut self, mut place: usize, peer: PeerIndex, due: Instant) -> Checked {
        while let Some(parent) = place.checked_sub(1).map(|place| place / 2) {
            let (parent_due, parent_peer) = self.entry(parent)?;
            if parent_due <= due {
                break;
            }
            self.set(place, parent_peer, parent_due)?;
            place = parent;
        }
        self.set(place, peer, due)
    }

    fn sink(&mut self, peer: PeerIndex, due: Instant) -> Checked {
        let mut place = 0;
        while 2 * place + 1 < self.len {
            let mut child = 2 * place + 1;
            if child + 1 < self.len && self.entry(child + 1)?.0 < self.entry(child)?.0 {
                child += 1;
            }
            let (child_due, child_peer) = self.entry(child)?;
            if due <= child_due {
                break;
            }
            self.set(place, child_peer, child_due)?;
            place = child;
        }
        self.set(place, peer, due)
    }

    #[inline]
    fn entry(&self, place: usize) -> Checked<(Instant, PeerIndex)> {
        self.slots.get(place).and_then(|slot| Some((slot.due, slot.peer?))).ok_or(Fault::Broken)
    }

    fn set(&mut self, place: usize, peer: PeerIndex, due: Instant) -> Checked {
        let slot = self.slots.get_mut(place).ok_or(Fault::Broken)?;
        (slot.due, slot.peer) = (due, Some(peer));
        self.slots.at_mut(peer)?.place = place as u32 + 1;
        Ok(())
    }
}
