//! How many packets may be in flight.
//!
//! A loss alone is not congestion. The window shrinks when losses come with a queue, where
//! sending less costs nothing, or when they are too many to be noise, as under incast through a
//! queue too shallow to show in the round trip.

use crate::wire::Serial;

const INITIAL_WINDOW: u16 = 32;
const MIN_WINDOW: u16 = 2;
const MAX_WINDOW: u16 = 16_384;

/// The loss rate is an average over about this many packets.
const LOSS_MEMORY: u16 = 64;

/// One in eight: four standard deviations above a random loss of 5%.
const HEAVY_LOSS: u16 = u16::MAX / 8;

/// One in 500.
const LIGHT_LOSS: u16 = u16::MAX / 500;

/// With no queue and hardly any loss, the window grows by one for this many packets.
const ROOMY_STEP: u16 = 16;

/// Everything is in packets, since a NIC's ring and a switch's queue are spent by the packet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Congestion {
    window: u16,
    /// Below this the window doubles each round trip; above, it grows gently.
    threshold: u16,
    /// What the peer can take between two polls.
    limit: u16,
    /// Packets acknowledged towards the next step of growth.
    credit: u16,
    /// The share of packets lost, out of `u16::MAX`.
    loss_rate: u16,
    /// Packets before this were sent under a window that has been cut already, if `was_cut`.
    cut_before: Serial,
    was_cut: bool,
}

impl Congestion {
    pub(super) fn new(peer_capacity: usize) -> Self {
        let limit = peer_capacity.clamp(MIN_WINDOW.into(), MAX_WINDOW.into()) as u16;
        let window = INITIAL_WINDOW.min(limit);
        Self { window, threshold: limit, limit, ..Self::default() }
    }

    #[inline]
    pub(super) fn window(&self) -> u16 {
        self.window
    }

    /// The most packets that may be unconsumed, those held beyond a gap included.
    #[inline]
    pub(super) fn reach(&self) -> u16 {
        self.limit * 2
    }

    /// `in_flight` is from before the acknowledgement: a window that is not used does not grow.
    #[inline]
    pub(super) fn on_acknowledged(
        &mut self,
        packets: u16,
        in_flight: u16,
        echo: Serial,
        queued: bool,
    ) {
        for _ in 0..packets.min(4 * LOSS_MEMORY) {
            if self.loss_rate == 0 {
                break;
            }
            self.loss_rate -= self.loss_rate.div_ceil(LOSS_MEMORY);
        }
        if self.was_cut {
            if echo.precedes(self.cut_before) {
                return;
            }
            // Forgetting the mark once it is far behind keeps it from wrapping into the future.
            self.was_cut = echo.precedes(self.cut_before.plus(u16::MAX));
        }
        if in_flight < self.window / 2 {
            return;
        }
        if self.window < self.threshold {
            self.window = self.window.saturating_add(packets).min(self.threshold);
            return;
        }
        // One packet a round trip would take minutes to refill a long path that has room again.
        let roomy = self.loss_rate < LIGHT_LOSS && !queued;
        let step = if roomy { self.window.min(ROOMY_STEP) } else { self.window }.max(1);
        self.credit = self.credit.saturating_add(packets);
        self.window = self.window.saturating_add(self.credit / step).min(self.limit);
        self.credit %= step;
    }

    pub(super) fn on_lost(&mut self, number: Serial, next_number: Serial, queued: bool) {
        self.loss_rate += (u16::MAX - self.loss_rate) / LOSS_MEMORY;
        if self.was_cut && number.precedes(self.cut_before) {
            return;
        }
        let kept = if self.loss_rate > HEAVY_LOSS {
            self.window / 2
        } else if queued {
            self.window - self.window.div_ceil(4)
        } else {
            return;
        };
        self.window = kept.max(MIN_WINDOW);
        self.threshold = self.window;
        self.credit = 0;
        (self.cut_before, self.was_cut) = (next_number, true);
    }
}
