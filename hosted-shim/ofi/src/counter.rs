//! Counters, which are sums of what the cores count anyway, and so cost an operation nothing.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use muslin_hosted::{Count, Key};

use crate::abi::*;
use crate::bell::Bell;
use crate::boundary::{Handle, Header, Object, Out, close, contain, entries, held, required};
use crate::domain::Domain;
use crate::error::{Errno, Result, ensure, known_flags};
use crate::port::{Locked, Port, Topic, relax};
use crate::wait::{Waitable, control};

static FID_OPS: FidOps = table!(FidOps { close: close::<Counter>, control: control::<Counter> });
static OPS: CounterOps = table!(CounterOps { read, readerr, add, set, wait, adderr, seterr });

/// The events that a counter can be bound to.
pub const EVENTS: u64 = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

#[repr(C)]
pub struct Counter {
    header: Header<CounterFid>,
    pub domain: Arc<Domain>,
    tally: Mutex<Tally>,
    bell: Arc<Bell>,
}

#[derive(Default)]
struct Tally {
    terms: Vec<Term>,
    reading: Reading,
}

#[derive(Default)]
struct Reading {
    value: Count,
    /// The value as the application last learnt it, or was told to by `fi_trywait`.
    seen: Count,
    /// The errors that a wait or `fi_cntr_readerr` has reported.
    reported: u64,
    /// The errors that `fi_cntr_seterr` has taken away, which still end the waits under way.
    cleared: u64,
}

impl Reading {
    fn report_errors(&mut self) -> u64 {
        (self.seen.failed, self.reported) = (self.value.failed, self.value.failed);
        self.reported
    }
}

/// Some events of one endpoint, or of one of its windows.
struct Term {
    port: Arc<Port>,
    share: Share,
}

struct Share {
    events: u64,
    window: Option<Key>,
    /// How many of them are in the counter's value.
    counted: Count,
}

// SAFETY: it is `repr(C)`, and `open` starts its header with `Self::fid`.
unsafe impl Object for Counter {
    const CLASS: usize = FI_CLASS_CNTR;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

impl Share {
    /// Adds to `value` what has ended since the last time.
    fn collect(&mut self, port: &Locked<'_>, value: &mut Count) {
        let all = port.core.counters();
        let Ok(remote) = self.window.map_or(Ok(all.remote), |key| port.core.window_counts(key))
        else {
            return;
        };
        let counts = [
            (FI_SEND, all.sends),
            (FI_RECV, all.receives),
            (FI_WRITE, all.writes),
            (FI_READ, all.reads),
            (FI_REMOTE_WRITE, remote.writes),
            (FI_REMOTE_READ, remote.reads),
        ];
        let mut now = Count::default();
        for (_, count) in counts.iter().filter(|(event, _)| self.events & event != 0) {
            now = Count { done: now.done + count.done, failed: now.failed + count.failed };
        }
        value.done = value.done.wrapping_add(now.done - self.counted.done);
        value.failed = value.failed.wrapping_add(now.failed - self.counted.failed);
        self.counted = now;
    }
}

impl Counter {
    /// Counts `events` of a port, or of one window in it, from now on.
    pub fn attach(&self, port: &Arc<Port>, events: u64, window: Option<Key>) {
        let mut share = Share { events, window, counted: Count::default() };
        if window.is_some() {
            port.with(|port| share.collect(port, &mut Count::default()));
        }
        held(self.tally.lock()).terms.push(Term { port: Arc::clone(port), share });
        self.wake();
    }

    /// Stops that, and keeps what was counted.
    pub fn detach(&self, port: &Arc<Port>, window: Option<Key>) {
        let Tally { terms, reading } = &mut *held(self.tally.lock());
        for mut term in terms
            .extract_if(.., |term| Arc::ptr_eq(&term.port, port) && term.share.window == window)
        {
            port.with(|port| term.share.collect(port, &mut reading.value));
        }
        self.bell.ring();
    }

    /// Makes progress, and then gives `look` the reading.
    fn current<T>(&self, look: impl FnOnce(&mut Reading) -> T) -> T {
        let mut tally = held(self.tally.lock());
        let Tally { terms, reading } = &mut *tally;
        let mut idle = !terms.is_empty();
        for Term { port, share } in terms {
            port.with(|port| {
                idle &= port.poll();
                share.collect(port, &mut reading.value);
            });
        }
        idle &= reading.value == reading.seen;
        let found = look(reading);
        drop(tally);
        relax(idle);
        found
    }

    fn change(&self, change: impl FnOnce(&mut Reading)) -> Result {
        self.current(change);
        self.wake();
        Ok(())
    }
}

impl Waitable for Counter {
    fn bell(&self) -> &Arc<Bell> {
        &self.bell
    }

    fn each_port(&self, mut visit: impl FnMut(&Arc<Port>, Topic)) {
        held(self.tally.lock()).terms.iter().for_each(|term| visit(&term.port, Topic::Counts));
    }

    fn is_ready(&self) -> bool {
        self.current(|Reading { value, seen, .. }| std::mem::replace(seen, *value) != *value)
    }
}

entries! {
    pub fn open(
        domain: Handle<Domain>,
        attr: Option<&CounterAttr>,
        out: Out<Handle<Counter>>,
        context: Context,
    ) {
        let (attr, out) = (required(attr)?, required(out)?);
        known_flags(attr.flags, 0)?;
        ensure(attr.events == FI_CNTR_EVENTS_COMP, Errno::NOSYS)?;
        let counter = Counter {
            header: CounterFid { fid: Counter::fid(context), ops: &OPS }.into(),
            domain: domain.share(),
            tally: Mutex::default(),
            bell: Arc::new(Bell::new(attr.wait_obj)?),
        };
        counter.publish(out);
        Ok(())
    }

    fn add(counter: Handle<Counter>, amount: u64) {
        counter.change(|Reading { value, .. }| value.done = value.done.wrapping_add(amount))
    }

    fn adderr(counter: Handle<Counter>, amount: u64) {
        counter.change(|Reading { value, .. }| value.failed = value.failed.wrapping_add(amount))
    }

    fn set(counter: Handle<Counter>, to: u64) {
        counter.change(|Reading { value, .. }| value.done = to)
    }

    fn seterr(counter: Handle<Counter>, to: u64) {
        counter.change(|Reading { value, seen, reported, cleared }| {
            *cleared = cleared.wrapping_add(value.failed.saturating_sub(to));
            *reported = to.min(*reported);
            value.failed = to;
            seen.failed = seen.failed.min(to);
        })
    }

    // Progress is automatic, so a failure may come just before the wait that it should end. Any
    // that the application had not been told of when the wait began ends it, whoever is told since.
    fn wait(counter: Handle<Counter>, threshold: u64, timeout: c_int) {
        let mut known = None;
        let mut reached = |now: &mut Reading| {
            now.seen.done = now.value.done;
            if now.value.done >= threshold {
                return Ok(());
            }
            let known = *known.get_or_insert(now.reported.wrapping_add(now.cleared));
            let failed = now.report_errors().wrapping_add(now.cleared) != known;
            Err(if failed { Errno::AVAIL } else { Errno::AGAIN })
        };
        let waited = counter.block(timeout, || counter.current(&mut reached));
        waited.map_err(|errno| if errno == Errno::AGAIN { Errno::TIMEDOUT } else { errno })
    }
}

extern "C" fn read(counter: Handle<Counter>) -> u64 {
    contain(0, || {
        counter.current(|Reading { value, seen, .. }| {
            seen.done = value.done;
            value.done
        })
    })
}

extern "C" fn readerr(counter: Handle<Counter>) -> u64 {
    contain(0, || counter.current(Reading::report_errors))
}
