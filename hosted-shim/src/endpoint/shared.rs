//! The lock around the core, and sleeping until the core has something to do.
//!
//! Of the threads that sleep, one watches the link, and wakes the others when it wakes.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use muslin_core::{Buffer, Instant};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, clock_gettime,
    timerfd_create, timerfd_settime,
};

use super::Core;
use super::tasks::{TaskId, Tasks};

/// A link without a descriptor is polled after an eighth of the time that it has been quiet,
/// within these bounds.
const MIN_NAP: Duration = Duration::from_micros(20);
const MAX_NAP: Duration = Duration::from_millis(5);

/// The background thread takes over between half of this and all of it after the last poll.
const PATIENCE: Duration = Duration::from_micros(1500);

pub(super) struct State<B: Buffer + 'static> {
    core: Core<B>,
    /// The time of the last poll, and of the last that brought something.
    polled_at: Instant,
    busy_at: Instant,
    watcher: Watcher,
    /// Threads asleep behind the watcher.
    followers: usize,
    /// Application threads that are waiting, and so make progress themselves.
    pub(super) waiters: usize,
    /// Changes with each of the application's calls.
    calls: u32,
    tasks: Tasks,
    /// When a poll next puts the alarm off. None once it has gone off, until the next poll.
    pub(super) snooze_at: Option<Instant>,
    pub(super) stopping: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watcher {
    None,
    Asleep,
    /// The bell has been rung for it.
    Waking,
}

pub(super) struct Shared<B: Buffer + 'static> {
    state: Mutex<State<B>>,
    /// Wakes the background thread. The application's polls put it off.
    alarm: OwnedFd,
    epoch_nanos: u64,
    /// Copies of the link's descriptors, if it has any.
    link: Option<[OwnedFd; 2]>,
    /// Wakes the watcher.
    bell: OwnedFd,
    followers: Condvar,
}

impl<B: Buffer + 'static> Shared<B> {
    pub(super) fn new(core: Core<B>) -> io::Result<Self> {
        let link = match core.link().descriptors() {
            Some([first, second]) => {
                Some([first.try_clone_to_owned()?, second.try_clone_to_owned()?])
            }
            None => None,
        };
        Ok(Self {
            link,
            state: Mutex::new(State {
                core,
                polled_at: Instant::ZERO,
                busy_at: Instant::ZERO,
                watcher: Watcher::None,
                followers: 0,
                waiters: 0,
                calls: 0,
                tasks: Tasks::default(),
                snooze_at: None,
                stopping: false,
            }),
            alarm: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            epoch_nanos: monotonic_nanos(),
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            followers: Condvar::new(),
        })
    }

    /// Takes the lock for a call of the application's, which may change what a sleeper waits for.
    #[inline]
    pub(super) fn enter(&self) -> Guard<'_, B> {
        let mut guard = self.lock();
        guard.note_call();
        guard.ring();
        guard
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, B> {
        // The core is consistent between calls, whatever panicked while holding it.
        Guard { state: self.state.lock().unwrap_or_else(PoisonError::into_inner), shared: self }
    }

    /// Wakes the background thread after `delay`, and not before.
    fn set_alarm(&self, delay: Duration) {
        // A time of zero would switch it off.
        let it_value = Timespec { tv_sec: 0, tv_nsec: delay.subsec_nanos().max(1) as _ };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }

    pub(super) fn wait_for_alarm(&self) {
        // An error only ends the wait early.
        let _expirations = rustix::io::read(&self.alarm, &mut [0; 8]);
    }

    #[inline]
    pub(super) fn now(&self) -> Instant {
        Instant::from_nanos(monotonic_nanos() - self.epoch_nanos)
    }

    /// Sleeps until the link or the bell is readable.
    fn watch(&self, timeout: Option<Duration>) {
        let [first, second] = self.link.as_ref().map_or([&self.bell; 2], <[_; 2]>::each_ref);
        let mut watched = [&self.bell, first, second].map(|fd| PollFd::new(fd, PollFlags::IN));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // An error, such as a signal, only ends the sleep early.
        let _woken = poll(&mut watched, timeout.as_ref());
    }
}

/// Every poll reads this, so it does without `std`'s checked arithmetic.
#[inline]
fn monotonic_nanos() -> u64 {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::Monotonic);
    tv_sec as u64 * 1_000_000_000 + tv_nsec as u64
}

/// A locked endpoint, with every operation of [`Core`].
pub struct Guard<'a, B: Buffer + 'static = crate::Memory> {
    pub(super) state: MutexGuard<'a, State<B>>,
    shared: &'a Shared<B>,
}

impl<B: Buffer + 'static> Guard<'_, B> {
    /// Polls once, with the time from the system's clock. Returns whether anything arrived.
    #[inline]
    pub fn progress(&mut self) -> bool {
        let arrived = self.poll_core();
        self.note_poll();
        arrived
    }

    #[inline]
    pub(super) fn poll_core(&mut self) -> bool {
        let now = self.shared.now();
        let arrived = self.state.core.poll(now);
        self.state.polled_at = now;
        if arrived {
            self.state.busy_at = now;
        }
        arrived
    }

    /// The time of the last [`progress`](Self::progress), on the endpoint's own clock.
    #[inline]
    pub fn now(&self) -> Instant {
        self.state.polled_at
    }

    #[inline]
    pub(super) fn note_call(&mut self) {
        self.state.calls = self.state.calls.wrapping_add(1);
    }

    /// Keeps the background thread away. Other calls do not, since they move nothing. A thread
    /// that woke to look would cost the application several times as much as this timer does.
    #[inline]
    pub(super) fn note_poll(&mut self) {
        if self.state.snooze_at.is_none_or(|at| at <= self.now()) && !self.is_awaited() {
            self.state.snooze_at = Some(self.now() + PATIENCE / 2);
            self.shared.set_alarm(PATIENCE);
        }
    }

    /// Whether an async task is pending.
    #[inline]
    pub(super) fn is_awaited(&self) -> bool {
        !self.state.tasks.is_empty()
    }

    /// Wakes the sleepers, if there are any.
    #[inline]
    pub(super) fn ring(&mut self) {
        if self.state.watcher == Watcher::Asleep {
            self.state.watcher = Watcher::Waking;
            // It fails only if the counter is full, and then the bell is ringing anyway.
            let _rung = rustix::io::write(&self.shared.bell, &1u64.to_ne_bytes());
        }
    }

    /// Lets go of the lock until something arrives, the core needs a poll, another thread makes a
    /// call, or it is `until`. `active_at` is when the caller last had reason to expect traffic.
    pub(super) fn sleep(mut self, until: Instant, active_at: Instant) -> Self {
        let (shared, now) = (self.shared, self.now());
        let until = until.min(self.deadline());
        let mut timeout =
            (until != Instant::NEVER).then(|| Duration::from_nanos(until.nanos_since(now)));
        if self.state.watcher != Watcher::None {
            self.state.followers += 1;
            let slept = shared.followers.wait_timeout(self.state, timeout.unwrap_or(Duration::MAX));
            let mut state = slept.unwrap_or_else(PoisonError::into_inner).0;
            state.followers -= 1;
            return Self { state, shared };
        }
        if shared.link.is_none() {
            let quiet = Duration::from_nanos(now.nanos_since(self.state.busy_at.max(active_at)));
            let nap = (quiet / 8).clamp(MIN_NAP, MAX_NAP);
            timeout = Some(timeout.map_or(nap, |timeout| timeout.min(nap)));
        }

        self.state.watcher = Watcher::Asleep;
        drop(self);
        shared.watch(timeout);
        let mut guard = shared.lock();
        if std::mem::replace(&mut guard.state.watcher, Watcher::None) == Watcher::Waking {
            let _silenced = rustix::io::read(&shared.bell, &mut [0; 8]);
        }
        if guard.state.followers > 0 {
            shared.followers.notify_all();
        }
        guard
    }

    /// [`progress`](Self::progress) by a poll that is not a call, so tasks must be told of it.
    pub(super) fn progress_for_tasks(&mut self) -> bool {
        let deadline = self.deadline();
        let arrived = self.poll_core();
        if arrived || deadline <= self.now() {
            self.state.tasks.stir();
        }
        arrived
    }

    pub(super) fn add_task(&mut self, waker: Waker) -> TaskId {
        if !self.is_awaited() {
            self.summon_background();
        }
        let calls = self.state.calls;
        self.state.tasks.add(waker, calls)
    }

    pub(super) fn remove_task(&mut self, task: TaskId) -> Option<Waker> {
        self.state.tasks.remove(task)
    }

    /// Has the background thread take over at once.
    pub(super) fn summon_background(&mut self) {
        self.state.snooze_at = None;
        self.shared.set_alarm(Duration::ZERO);
    }

    pub(super) fn take_due_tasks(&mut self) -> Option<impl Iterator<Item = Waker> + use<B>> {
        let calls = self.state.calls;
        self.state.tasks.take_due(calls)
    }
}

impl<B: Buffer + 'static> Deref for Guard<'_, B> {
    type Target = Core<B>;

    #[inline]
    fn deref(&self) -> &Core<B> {
        &self.state.core
    }
}

impl<B: Buffer + 'static> DerefMut for Guard<'_, B> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Core<B> {
        &mut self.state.core
    }
}
