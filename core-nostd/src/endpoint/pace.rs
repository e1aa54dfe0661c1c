//! Whether a transmit goes at once, or waits for the next poll to be packed with others.
//!
//! Waiting pays while the application posts in bursts and then polls. One that computes between its
//! calls would only keep its peers waiting, so the time between polls decides.

/// Transmits that are this far apart on average gain little from sharing a datagram.
const LEISURELY_NANOS: u64 = 12_000;

/// Even then, a burst costs no more than this many datagrams before it is packed.
const LEISURELY_PACKETS: u16 = 4;

#[derive(Default)]
pub(super) struct Pace {
    /// Since the last poll.
    transmits: u32,
    is_leisurely: bool,
}

impl Pace {
    #[inline]
    pub(super) fn on_poll(&mut self, elapsed_nanos: u64) {
        if self.transmits > 0 {
            self.is_leisurely = elapsed_nanos > u64::from(self.transmits) * LEISURELY_NANOS;
            self.transmits = 0;
        }
    }

    /// Counts a transmit, which is `first` if its peer has had no other since the last poll. It goes
    /// at once if its connection has fewer packets on their way than this returns.
    #[inline]
    pub(super) fn on_transmit(&mut self, first: bool) -> u16 {
        self.transmits = self.transmits.wrapping_add(1);
        if self.is_leisurely { LEISURELY_PACKETS } else { first.into() }
    }
}
