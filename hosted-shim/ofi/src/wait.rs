//! Blocking on a queue or a counter, whatever number of endpoints feed it.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::abi::{FI_GETWAIT, FI_GETWAITOBJ, FI_WAIT_FD, FI_WAIT_UNSPEC};
use crate::bell::Bell;
use crate::boundary::{Handle, entries};
use crate::error::{Errno, Result, ensure};
use crate::port::{Port, Topic};

/// How long a wait on several endpoints polls them itself before it leaves that to their sentries.
const SPIN: Duration = Duration::from_micros(200);

/// A port that feeds a queue or a counter, and its news when it was last looked at.
struct Feed {
    port: Arc<Port>,
    topic: Topic,
    seen: u64,
}

impl Feed {
    fn new(port: &Arc<Port>, topic: Topic) -> Self {
        let seen = port.with(|port| port.state.news(&port.core, topic));
        Self { port: Arc::clone(port), topic, seen }
    }

    fn watch(self, bell: &Arc<Bell>) -> Result {
        Ok(self.port.watch(bell, self.topic, self.seen)?)
    }
}

/// A queue or a counter.
pub trait Waitable {
    fn bell(&self) -> &Arc<Bell>;

    /// Calls `visit` with each port that feeds it.
    fn each_port(&self, visit: impl FnMut(&Arc<Port>, Topic));

    /// Whether there is something that the application has not seen.
    fn is_ready(&self) -> bool;

    /// Makes waiters look again, after a change that no port knows of.
    fn wake(&self) {
        self.bell().ring();
        self.each_port(|port, _| port.with(|_| ()));
    }

    /// Repeats `attempt` until it is not `-FI_EAGAIN`, for `timeout` ms or, if negative, for ever.
    fn block<T>(&self, timeout: c_int, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(Errno::AGAIN) if timeout != 0 => {}
            outcome => return outcome,
        }
        let timeout = u64::try_from(timeout).map_or(Duration::MAX, Duration::from_millis);
        let (start, bell) = (Instant::now(), self.bell());
        loop {
            // Whatever happens after this is news, and whatever happened before, `attempt` sees.
            let rings = bell.rings();
            let (mut first, mut others) = (None::<Feed>, Vec::new());
            self.each_port(|port, topic| match &first {
                None => first = Some(Feed::new(port, topic)),
                Some(first) if Arc::ptr_eq(&first.port, port) => {}
                Some(_) => others.push(Feed::new(port, topic)),
            });
            let left = match (attempt(), timeout.checked_sub(start.elapsed())) {
                (Err(Errno::AGAIN), Some(left)) => left,
                (outcome, _) => return outcome,
            };
            match first {
                Some(Feed { port, topic, seen }) if others.is_empty() => {
                    port.wait_until(left, |core, state| {
                        state.news(core, topic) != seen || bell.rings() != rings
                    });
                }
                Some(_) if start.elapsed() < SPIN => {}
                first => {
                    first.into_iter().chain(others).try_for_each(|feed| feed.watch(bell))?;
                    bell.wait(rings, left);
                }
            }
        }
    }

    /// `fi_trywait`: unless it is ready, its descriptor becomes readable when it is.
    fn try_wait(&self) -> Result {
        let bell = self.bell();
        ensure(bell.descriptor().is_some(), Errno::INVAL)?;
        bell.silence();
        let mut feeds = Vec::new();
        self.each_port(|port, topic| feeds.push(Feed::new(port, topic)));
        ensure(!self.is_ready(), Errno::AGAIN)?;
        feeds.into_iter().try_for_each(|feed| feed.watch(bell))
    }
}

entries! {
    /// `fi_control` of a queue or a counter.
    pub fn control<T: Waitable>(object: Handle<T>, command: c_int, argument: *mut c_void) {
        let descriptor = object.bell().descriptor();
        let value = match command {
            FI_GETWAIT => descriptor.ok_or(Errno::NODATA)?,
            FI_GETWAITOBJ => descriptor.map_or(FI_WAIT_UNSPEC, |_| FI_WAIT_FD) as c_int,
            _ => return Err(Errno::NOSYS),
        };
        ensure(!argument.is_null(), Errno::INVAL)?;
        // SAFETY: both commands take a pointer to something the size of an `int`.
        unsafe { argument.cast::<c_int>().write(value) };
        Ok(())
    }
}
