//! The async tasks that are pending on an endpoint, and when they are due another look.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

/// Names one registration. It is never used again.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskId(u64);

/// Waking or dropping a [`Waker`] runs the executor's code, which may call the endpoint. So they
/// leave here by value, for their taker to use once it has let go of the lock.
#[derive(Default)]
pub(super) struct Tasks {
    wakers: BTreeMap<TaskId, Waker>,
    last: TaskId,
    /// The count of the application's calls when the oldest of them looked.
    calls: u32,
    /// Whether a poll has taken arrivals or run timers since then.
    stirred: bool,
}

impl Tasks {
    pub(super) fn is_empty(&self) -> bool {
        self.wakers.is_empty()
    }

    /// Adds a task that has just looked, when the count of calls is `calls`.
    pub(super) fn add(&mut self, waker: Waker, calls: u32) -> TaskId {
        if self.is_empty() {
            (self.calls, self.stirred) = (calls, false);
        }
        self.last.0 += 1;
        self.wakers.insert(self.last, waker);
        self.last
    }

    pub(super) fn remove(&mut self, task: TaskId) -> Option<Waker> {
        self.wakers.remove(&task)
    }

    pub(super) fn stir(&mut self) {
        self.stirred = true;
    }

    /// Takes them all, if the endpoint may have changed since one of them looked.
    pub(super) fn take_due(&mut self, calls: u32) -> Option<impl Iterator<Item = Waker> + use<>> {
        let due = !self.is_empty() && (self.stirred || self.calls != calls);
        due.then(|| mem::take(&mut self.wakers).into_values())
    }
}
