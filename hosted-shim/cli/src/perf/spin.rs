//! The loop that drives both ends of a benchmark.

use std::time::Duration;

use muslin_hosted::threads::SPIN_NANOS;
use muslin_hosted::{Endpoint, Guard};

/// The longest time between two steps.
const TICK: Duration = Duration::from_millis(100);

/// Calls `step` after each poll until it gives something. It keeps the lock while traffic flows.
#[inline]
pub fn until<T>(endpoint: &Endpoint, mut step: impl FnMut(&mut Guard) -> Option<T>) -> T {
    loop {
        let mut core = endpoint.lock();
        let mut active_at = core.now();
        loop {
            if let Some(found) = step(&mut core) {
                return found;
            }
            let sent = core.traffic().datagrams_sent;
            if core.progress() || core.traffic().datagrams_sent != sent {
                active_at = core.now();
            } else if core.now().nanos_since(active_at) > SPIN_NANOS {
                break;
            }
        }
        let received = core.traffic().datagrams_received;
        drop(core);
        // Whether something came or the tick is over, a step is due.
        let _woken = endpoint.wait_until(TICK, |core| {
            (core.has_completion() || core.traffic().datagrams_received != received).then_some(())
        });
    }
}
