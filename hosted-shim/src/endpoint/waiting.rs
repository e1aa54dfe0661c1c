//! Waiting: spin while an answer is likely, then yield, then sleep.

use std::time::Duration;

use muslin_core::{Buffer, Completion, Instant, PeerEvent, PeerId};

use super::{Core, Endpoint, Guard};
use crate::threads::{SPIN_NANOS, give_way};

/// From [`SPIN_NANOS`] until then it still polls, but lets others have the core in between.
const YIELD_NANOS: u64 = 200_000;

/// The time allowed for a wait ran out. Nothing was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("nothing came within {0:?}")]
pub struct TimedOut(pub Duration);

/// What [`Endpoint::wait_event`] gives.
#[derive(Debug)]
pub enum Event<B> {
    /// An operation has ended.
    Completion(Completion<B>),
    /// A peer's connection has ended.
    Peer(PeerEvent),
}

impl<B: Buffer + 'static> Event<B> {
    pub(super) fn take(core: &mut Core<B>) -> Option<Self> {
        core.next_completion()
            .map(Self::Completion)
            .or_else(|| core.next_peer_event().map(Self::Peer))
    }
}

impl<B: Buffer + 'static> Endpoint<B> {
    /// Makes progress until there is a completion, and takes it. With no time, it polls once.
    #[inline]
    pub fn wait(&self, timeout: Duration) -> Result<Completion<B>, TimedOut> {
        self.wait_until(timeout, Core::next_completion)
    }

    /// The same, or until a connection ends. A receive outlives its peer, so this, with
    /// [`watch`](Self::watch), is how to wait for an answer that may never come.
    pub fn wait_event(&self, timeout: Duration) -> Result<Event<B>, TimedOut> {
        self.wait_until(timeout, Event::take)
    }

    /// Waits until every transmit to `peer`, or to anyone, has finished, quiet ones included.
    /// Their completions, and any failures, are left to be taken.
    pub fn flush(&self, peer: Option<PeerId>, timeout: Duration) -> Result<(), TimedOut> {
        self.wait_until(timeout, |core| (core.unfinished(peer) == 0).then_some(()))
    }

    /// Makes progress until `check` gives something. It runs under the lock: first, after each
    /// poll, and after other threads' calls.
    #[inline]
    pub fn wait_until<T>(
        &self,
        timeout: Duration,
        mut check: impl FnMut(&mut Core<B>) -> Option<T>,
    ) -> Result<T, TimedOut> {
        let mut guard = self.lock();
        if let Some(found) = check(&mut guard) {
            return Ok(found);
        }
        guard.progress();
        let mut active_at = guard.now();
        let until = active_at + timeout;
        loop {
            if let Some(found) = check(&mut guard) {
                // Taking it may have made work for a thread that sleeps.
                guard.ring();
                guard.note_poll();
                return Ok(found);
            }
            if guard.now() >= until {
                guard.note_poll();
                return Err(TimedOut(timeout));
            }
            guard = self.pause(guard, active_at, until);
            guard.note_call();
            // An idle wait leaves the alarm alone, or each of its naps would wake two threads.
            if guard.poll_core() {
                active_at = guard.now();
                guard.note_poll();
                guard.ring();
            }
        }
    }

    /// Lets go of the lock between two polls, for longer the longer nothing has come.
    #[inline]
    fn pause<'a>(
        &'a self,
        mut guard: Guard<'a, B>,
        active_at: Instant,
        until: Instant,
    ) -> Guard<'a, B> {
        let quiet_nanos = guard.now().nanos_since(active_at);
        if quiet_nanos < YIELD_NANOS || guard.deadline() <= guard.now() {
            drop(guard);
            if quiet_nanos >= SPIN_NANOS {
                give_way();
            }
            return self.shared.lock();
        }
        guard.state.waiters += 1;
        let mut guard = guard.sleep(until, active_at);
        guard.state.waiters -= 1;
        guard
    }
}
