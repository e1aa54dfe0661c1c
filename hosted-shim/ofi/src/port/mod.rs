//! An enabled endpoint, as queues, counters, address vectors and regions share it.
//!
//! Whatever the data path needs beside the core is kept under the core's own lock, completion
//! entries included, so that posting takes one lock and queues of different endpoints share none.

mod entries;
mod sentry;

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::process;
use std::time::Duration;

use muslin_core::Instant;
use muslin_hosted::threads::{SPIN_NANOS, give_way};
use muslin_hosted::{
    Address, Claim, Core, Endpoint, Error, Guard, PeerId, Refused, Report, Ticket,
};

pub use self::entries::{Entries, Entry, Problem, Side};
use self::sentry::Sentry;
pub use self::sentry::Topic;
use crate::abi::{Context, FI_ADDR_NOTAVAIL};
use crate::error::{Errno, Result};
use crate::host;
use crate::memory::{Memory, Scatter, Span};

/// How long closing waits for transmits, injected ones above all, to be acknowledged.
const LINGER: Duration = Duration::from_secs(2);

/// One call in this many polls even if it has no need to, so that a long run of posts is on its
/// way before it ends.
const CALLS_PER_POLL: u32 = 1024;

pub struct Port {
    endpoint: Endpoint<Memory>,
    /// Guarded by the lock of `endpoint`.
    state: UnsafeCell<State>,
    /// The capabilities that it was opened with.
    pub caps: u64,
    process: u32,
}

// SAFETY: `state` is reached only under the endpoint's lock.
unsafe impl Sync for Port {}

#[derive(Default)]
pub struct State {
    /// By `fi_addr_t`.
    peers: Vec<Option<PeerId>>,
    /// The reverse, by `PeerId::index`.
    sources: Vec<Option<(PeerId, u64)>>,
    pub entries: Entries,
    /// Messages that `FI_PEEK | FI_CLAIM` has set aside.
    pub claims: HashMap<Context, Claim>,
    #[expect(clippy::vec_box, reason = "the boxes move into operations")]
    spare: Vec<Box<Scatter>>,
    calls_since_poll: u32,
    /// When polls began to be in vain.
    idle_since: Option<Instant>,
    sentry: Sentry,
}

/// A port under its lock.
pub struct Locked<'a> {
    pub core: Guard<'a, Memory>,
    pub state: &'a mut State,
}

impl Port {
    pub fn new(endpoint: Endpoint<Memory>, caps: u64, entries: Entries) -> Self {
        let state = UnsafeCell::new(State { entries, ..State::default() });
        Self { endpoint, state, caps, process: process::id() }
    }

    /// The endpoint, for operations that its queues do not see.
    pub fn endpoint(&self) -> &Endpoint<Memory> {
        &self.endpoint
    }

    /// Runs `body` under the lock. That also wakes whoever waits on the port.
    #[inline(always)]
    pub fn with<T>(&self, body: impl FnOnce(&mut Locked<'_>) -> T) -> T {
        let core = self.endpoint.lock();
        // SAFETY: the lock is held until `body`, which cannot keep the reference, has returned.
        body(&mut Locked { core, state: unsafe { &mut *self.state.get() } })
    }

    /// Makes progress until `done`, which runs under the lock, or until the time is up.
    pub fn wait_until(
        &self,
        timeout: Duration,
        mut done: impl FnMut(&Core<Memory>, &mut State) -> bool,
    ) {
        let _timed_out = self.endpoint.wait_until(timeout, |core| {
            // SAFETY: `wait_until` holds the lock while it runs this.
            let state = unsafe { &mut *self.state.get() };
            state.drain(core);
            done(core, state).then_some(())
        });
    }

    /// Ends every connection in order. Afterwards nothing touches the application's memory.
    pub fn close(&self) {
        // A forked child has none of the threads, and the connections are its parent's.
        if self.process != process::id() {
            return;
        }
        self.dismiss_sentry();
        if host::shows_info() {
            let (address, report, atomics) = self.with(|port| {
                (port.core.address(), Report::of(&port.core), port.state.entries.atomics_posted)
            });
            // libfabric cuts a long message short, so each line is one.
            for line in format!("{report}\nprovider:    atomics={atomics}").lines() {
                host::info(format_args!("closing {address}; {line}"));
            }
        }
        self.endpoint.close(LINGER);
    }
}

impl State {
    /// The peer that an `fi_addr_t` stands for.
    #[inline]
    pub fn peer(&self, address: u64) -> Result<PeerId> {
        let peer = self.peers.get(address as usize).copied().flatten();
        peer.ok_or_else(|| {
            Errno::INVAL.because(format_args!("fi_addr {address} is not in the address vector"))
        })
    }

    /// The reverse.
    #[inline]
    pub fn source(&self, peer: PeerId) -> u64 {
        match self.sources.get(peer.index()) {
            Some(&Some((known, address))) if known == peer => address,
            _ => FI_ADDR_NOTAVAIL,
        }
    }

    /// A buffer from the pool, filled as [`Scatter::fill`] says.
    pub fn scatter(&mut self, parts: &[Span], copied: &[&[Span]], quiet: bool) -> Memory {
        let mut scatter = self.spare.pop().unwrap_or_default();
        scatter.fill(parts, copied, quiet);
        Memory::Scatter(scatter)
    }

    #[inline]
    fn recycle(&mut self, memory: Option<Memory>) {
        if let Some(Memory::Scatter(scatter)) = memory {
            self.spare.push(scatter);
        }
    }
}

impl Locked<'_> {
    /// Polls once, and takes what has completed. Returns whether the caller should [`relax`].
    #[inline]
    pub fn poll(&mut self) -> bool {
        self.state.calls_since_poll = 0;
        let busy = self.core.progress() || self.core.has_completion();
        self.drain();
        if busy {
            self.state.idle_since = None;
            return false;
        }
        let now = self.core.now();
        now.nanos_since(*self.state.idle_since.get_or_insert(now)) > SPIN_NANOS
    }

    /// Turns the core's completions into entries, which frees their slots.
    #[inline]
    pub fn drain(&mut self) {
        self.state.drain(&mut self.core);
    }

    /// Notes a call that got on without a poll.
    #[inline]
    pub fn note_work(&mut self) {
        self.state.idle_since = None;
        self.note_call();
    }

    /// Notes any call that made no poll.
    #[inline]
    pub fn note_call(&mut self) {
        self.state.calls_since_poll += 1;
        if self.state.calls_since_poll >= CALLS_PER_POLL {
            self.catch_up();
        }
    }

    /// [`poll`](Self::poll), off the fast path.
    #[cold]
    pub fn catch_up(&mut self) -> bool {
        self.poll()
    }

    /// Translates the core's answer to a post.
    #[inline]
    pub fn posted(&mut self, answer: std::result::Result<Ticket, Refused<Memory>>) -> Result {
        match answer {
            Ok(_) => {
                self.note_work();
                Ok(())
            }
            Err(Refused { error, buffer }) => {
                self.state.recycle(buffer);
                Err(error.into())
            }
        }
    }

    /// Makes `index` stand for the peer at `address`.
    pub fn add_peer(&mut self, index: usize, address: Address) -> std::result::Result<(), Error> {
        let peer = self.core.add_peer(address)?;
        *grown_to(&mut self.state.peers, index) = Some(peer);
        *grown_to(&mut self.state.sources, peer.index()) = Some((peer, index as u64));
        Ok(())
    }

    /// Makes a stranger of a peer. Its connection carries on, since it may still send to us.
    pub fn remove_peer(&mut self, index: usize) {
        if let Some(peer) = self.state.peers.get_mut(index).and_then(Option::take) {
            self.state.sources[peer.index()] = None;
            self.core.set_trusted(peer, false).unwrap_or_else(host::warn);
        }
    }
}

/// Lets others have the core: MPI programs spin on their queues, often with more ranks than cores.
#[inline]
pub fn relax(idle: bool) {
    if idle {
        give_way();
    }
}

fn grown_to<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if table.len() <= index {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
