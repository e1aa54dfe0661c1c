//! Timing every operation of a round with the clock readings that the polls make anyway.

use std::collections::VecDeque;

use anyhow::Result;
use hdrhistogram::Histogram;
use muslin_core::Instant;

/// Longer times count as this: an hour.
const MAX_NANOS: u64 = 3_600_000_000_000;

/// An operation lasts from the poll after which it was posted to the poll in which it ended.
/// Operations are taken to end in the order posted.
pub struct Stopwatch {
    /// When each unfinished batch was posted, and how many of its operations are left.
    batches: VecDeque<(Instant, u64)>,
    nanos: Histogram<u64>,
}

impl Stopwatch {
    /// For up to `depth` operations at once. It allocates nothing later.
    pub fn new(depth: usize) -> Result<Self> {
        Ok(Self {
            batches: VecDeque::with_capacity(depth),
            nanos: Histogram::new_with_bounds(1, MAX_NANOS, 3)?,
        })
    }

    #[inline]
    pub fn start(&mut self, count: u64, now: Instant) {
        if count > 0 {
            self.batches.push_back((now, count));
        }
    }

    #[inline]
    pub fn stop(&mut self, mut count: u64, now: Instant) {
        while count > 0
            && let Some((posted_at, left)) = self.batches.front_mut()
        {
            let ended = count.min(*left);
            self.nanos.saturating_record_n(now.nanos_since(*posted_at), ended);
            count -= ended;
            *left -= ended;
            if *left == 0 {
                self.batches.pop_front();
            }
        }
    }

    /// The times so far, in nanoseconds, to three figures.
    pub fn into_times(self) -> Histogram<u64> {
        self.nanos
    }
}
