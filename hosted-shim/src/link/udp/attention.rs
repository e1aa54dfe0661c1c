//! Which of the two sockets a poll reads. Reading an empty one would delay what comes to the other.

use muslin_core::Instant;

/// After this many arrivals in a row at one socket, the other is merely glanced at.
const QUIET_AFTER: u8 = 16;

/// A glance is due after this time, or, on a clock that stands still, after this many polls.
const GLANCE_NANOS: u64 = 10_000;
const GLANCE_POLLS: u8 = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Inlet {
    #[default]
    Main,
    Direct,
}

#[derive(Default)]
pub(super) struct Attention {
    /// Where the last arrivals were, and how many in a row.
    busy: Inlet,
    streak: u8,
    glanced_at: Instant,
    polls_since: u8,
}

impl Attention {
    /// The only socket that this poll need read, or none if it is both.
    #[inline]
    pub(super) fn focus(&mut self, now: Instant) -> Option<Inlet> {
        self.polls_since += 1;
        if self.streak >= QUIET_AFTER
            && self.polls_since < GLANCE_POLLS
            && now.nanos_since(self.glanced_at) < GLANCE_NANOS
        {
            return Some(self.busy);
        }
        (self.glanced_at, self.polls_since) = (now, 0);
        None
    }

    #[inline]
    pub(super) fn note_arrival(&mut self, inlet: Inlet) {
        self.expect(inlet);
        (self.busy, self.streak) = (inlet, self.streak.saturating_add(1));
    }

    /// Something was sent from `inlet`, so an answer may come there.
    #[inline]
    pub(super) fn expect(&mut self, inlet: Inlet) {
        if inlet != self.busy {
            self.streak = 0;
        }
    }
}
