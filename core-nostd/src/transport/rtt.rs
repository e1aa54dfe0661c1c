//! The round-trip estimate, and the timers that follow from it.

/// How long a receiver may keep an acknowledgement that nobody waits for, hoping for a ride.
pub(super) const ACK_DELAY_NANOS: u64 = 50_000;

/// The timeout until a round trip has been measured.
const FIRST_TIMEOUT_NANOS: u64 = 1_000_000;

/// Keeps a very steady path from taking a small hiccup for a loss.
const MIN_SLACK_NANOS: u64 = 30_000;

/// Waiting in a queue for less than this is what batching costs, and no sign of congestion.
const BATCHING_NANOS: u32 = 30_000;

/// Nanoseconds, all 0 until the first sample. The gains are those of RFC 6298.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RoundTrip {
    smoothed: u32,
    deviation: u32,
    least: u32,
}

impl RoundTrip {
    pub(super) fn sample(&mut self, nanos: u64) {
        let nanos = u32::try_from(nanos).unwrap_or(u32::MAX).max(1);
        if self.smoothed == 0 {
            *self = Self { smoothed: nanos, deviation: nanos / 2, least: nanos };
            return;
        }
        self.least = self.least.min(nanos);
        self.deviation = self.deviation - self.deviation / 4 + self.smoothed.abs_diff(nanos) / 4;
        self.smoothed = smooth(self.smoothed, nanos);
    }

    pub(super) fn smoothed_nanos(&self) -> Option<u64> {
        (self.smoothed != 0).then_some(self.smoothed.into())
    }

    /// How long to wait for an acknowledgement before probing.
    pub(super) fn timeout_nanos(&self) -> u64 {
        self.smoothed_nanos().map_or(FIRST_TIMEOUT_NANOS, |smoothed| {
            smoothed + (4 * u64::from(self.deviation)).max(MIN_SLACK_NANOS) + ACK_DELAY_NANOS
        })
    }

    /// How long a packet may trail a later one before it counts as lost.
    pub(super) fn reordering_nanos(&self) -> u64 {
        u64::from(self.least / 4)
    }

    /// Whether packets have been waiting in a queue, for longer than our own bursts explain.
    pub(super) fn shows_queue(&self, bursts: BurstTime) -> bool {
        // A burst can blur the time of sending, and another that of the answer.
        let own_nanos = bursts.smoothed.saturating_mul(2);
        self.smoothed.saturating_sub(self.least) > BATCHING_NANOS.max(self.least / 4).max(own_nanos)
    }
}

/// How long a poll takes that sends a burst. All of a poll happens at one instant of the clock, so
/// where the processor is slower than the wire, this passes for time spent on the path.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BurstTime {
    smoothed: u32,
    /// The last poll sent one, and the next must come at once to time it.
    pub(super) is_running: bool,
}

impl BurstTime {
    /// Fewer packets than this are not worth timing.
    pub(super) const PACKETS: u16 = 8;

    /// The most by which one burst is believed to exceed twice the average.
    const SURPRISE_NANOS: u32 = 200_000;

    pub(super) fn stop(&mut self, nanos: u64) {
        // The caller may have been stalled, and a slow flow may send no later burst to correct that.
        let most = self.smoothed.saturating_mul(2).saturating_add(Self::SURPRISE_NANOS);
        self.smoothed = smooth(self.smoothed, nanos.min(most.into()) as u32);
        self.is_running = false;
    }
}

fn smooth(average: u32, sample: u32) -> u32 {
    (average - average / 8).saturating_add(sample / 8)
}
