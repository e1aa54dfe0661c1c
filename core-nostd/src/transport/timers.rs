//! Which connection needs attention next: a binary heap with at most one entry for each.
//!
//! An entry is never moved later or taken out early, so the usual change, pushing a timeout back,
//! costs one comparison. The price is an occasional early call, which the connection ignores.

use core::num::NonZeroU32;

use crate::Instant;
use crate::fault::{Checked, Fault};
use crate::storage::{Indexed, PeerIndex, Storage, Table};
use crate::wire::Serial;

/// The most that the transport's clock may move between two polls. With the longest timer, this
/// keeps every [`Due`] within half a turn of the present.
pub(crate) const MAX_STEP_NANOS: u64 = 600_000_000_000;

/// A moment near the present, in four bytes: steps of 1024 ns, which turn over in 73 minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Due(NonZeroU32);

impl Due {
    const SHIFT: u32 = 10;

    #[inline]
    pub(super) fn after(now: Instant, nanos: u64) -> Self {
        Self(NonZeroU32::MIN | Self::steps(now.plus_nanos(nanos)).0.wrapping_add(1))
    }

    #[inline]
    pub(super) fn is_reached(self, now: Instant) -> bool {
        !Self::steps(now).precedes(Serial(self.0.get()))
    }

    #[inline]
    fn precedes(self, other: Self) -> bool {
        Serial(self.0.get()).precedes(Serial(other.0.get()))
    }

    pub(super) fn instant(self, now: Instant) -> Instant {
        let ahead = self.0.get().wrapping_sub(Self::steps(now).0).cast_signed().max(0);
        now.plus_nanos(u64::from(ahead.unsigned_abs()) << Self::SHIFT)
    }

    #[inline]
    fn steps(time: Instant) -> Serial {
        Serial((time.as_nanos() >> Self::SHIFT) as u32)
    }
}

/// Slot `i` holds entry `i` of the heap, and where in the heap peer `i` is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimerSlot {
    entry: Option<(Due, PeerIndex)>,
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

    pub(super) fn earliest(&self, now: Instant) -> Instant {
        self.entry(0).map_or(Instant::NEVER, |(due, _)| due.instant(now))
    }

    #[inline]
    pub(super) fn any_reached(&self, now: Instant) -> bool {
        self.entry(0).is_ok_and(|(due, _)| due.is_reached(now))
    }

    /// Sees that `peer` is called at `due` or before.
    #[inline]
    pub(super) fn arm(&mut self, peer: PeerIndex, due: Option<Due>) -> Checked {
        let Some(due) = due else { return Ok(()) };
        match (self.slots.at(peer)?.place as usize).checked_sub(1) {
            Some(place) if !due.precedes(self.entry(place)?.0) => Ok(()),
            Some(place) => self.rise(place, peer, due),
            None => {
                self.len += 1;
                self.rise(self.len - 1, peer, due)
            }
        }
    }

    pub(super) fn pop(&mut self, now: Instant) -> Checked<Option<PeerIndex>> {
        if !self.any_reached(now) {
            return Ok(None);
        }
        let (_, expired) = self.entry(0)?;
        self.len -= 1;
        let last = self.slots.get_mut(self.len).and_then(|slot| slot.entry.take());
        let (due, last) = last.ok_or(Fault::Broken)?;
        if self.len > 0 {
            self.sink(last, due)?;
        }
        self.slots.at_mut(expired)?.place = 0;
        Ok(Some(expired))
    }

    fn rise(&mut self, mut place: usize, peer: PeerIndex, due: Due) -> Checked {
        while let Some(parent) = place.checked_sub(1).map(|place| place / 2) {
            let (parent_due, parent_peer) = self.entry(parent)?;
            if !due.precedes(parent_due) {
                break;
            }
            self.set(place, parent_peer, parent_due)?;
            place = parent;
        }
        self.set(place, peer, due)
    }

    fn sink(&mut self, peer: PeerIndex, due: Due) -> Checked {
        let mut place = 0;
        while 2 * place + 1 < self.len {
            let mut child = 2 * place + 1;
            if child + 1 < self.len && self.entry(child + 1)?.0.precedes(self.entry(child)?.0) {
                child += 1;
            }
            let (child_due, child_peer) = self.entry(child)?;
            if !child_due.precedes(due) {
                break;
            }
            self.set(place, child_peer, child_due)?;
            place = child;
        }
        self.set(place, peer, due)
    }

    #[inline]
    fn entry(&self, place: usize) -> Checked<(Due, PeerIndex)> {
        self.slots.get(place).and_then(|slot| slot.entry).ok_or(Fault::Broken)
    }

    fn set(&mut self, place: usize, peer: PeerIndex, due: Due) -> Checked {
        self.slots.get_mut(place).ok_or(Fault::Broken)?.entry = Some((due, peer));
        self.slots.at_mut(peer)?.place = place as u32 + 1;
        Ok(())
    }
}
