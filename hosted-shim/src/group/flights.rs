//! The accesses to one member that are on the link.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use muslin_core::{Buffer, Failure, Ticket};

use crate::Core;

/// Its lock is taken under the endpoint's, never around it.
#[derive(Default)]
pub(super) struct Flights(Mutex<State>);

#[derive(Default)]
struct State {
    /// Those not yet seen to have ended, in the order posted, and how many came before them.
    unfinished: VecDeque<Ticket>,
    finished: u64,
    /// Those for which nobody will wait, so that their completions are ours to take.
    unwatched: VecDeque<Ticket>,
    /// The first failure among the unwatched since the last flush.
    failure: Option<Failure>,
}

impl Flights {
    pub(super) fn add(&self, ticket: Ticket) {
        self.lock().unfinished.push_back(ticket);
    }

    pub(super) fn unwatch(&self, ticket: Ticket) {
        self.lock().unwatched.push_back(ticket);
    }

    /// How many there have ever been.
    pub(super) fn posted(&self) -> u64 {
        let state = self.lock();
        state.finished + state.unfinished.len() as u64
    }

    /// Frees the slots of the oldest that have ended, and returns how many have, with none missing.
    pub(super) fn settle<B: Buffer + 'static>(&self, core: &mut Core<B>) -> u64 {
        let state = &mut *self.lock();
        while state.unfinished.pop_front_if(|ticket| core.is_finished(*ticket)).is_some() {
            state.finished += 1;
        }
        while let Some(ended) =
            state.unwatched.front().and_then(|ticket| core.take_completion(*ticket))
        {
            state.unwatched.pop_front();
            state.failure = state.failure.or(ended.result.err());
        }
        state.finished
    }

    /// Notes the failure of an access that ended at once, with nobody waiting.
    pub(super) fn fail(&self, failure: Failure) {
        self.lock().failure.get_or_insert(failure);
    }

    pub(super) fn take_failure(&self) -> Option<Failure> {
        self.lock().failure.take()
    }

    /// Lets the rest end unseen.
    pub(super) fn detach<B: Buffer + 'static>(&self, core: &mut Core<B>) {
        let state = &mut *self.lock();
        state
            .unfinished
            .drain(..)
            .chain(state.unwatched.drain(..))
            .for_each(|ticket| core.detach(ticket));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
