//! The endpoint: what an application holds and calls.

mod messages;
mod pace;
mod peers;
mod rma;
mod tables;

use core::time::Duration;

pub use peers::{PeerEvent, PeerInfo, PeerState};
pub use tables::{BYTES_PER_PEER, StaticTables, Tables};

use self::pace::Pace;
use crate::fault::{Checked, Fault};
use crate::link::Link;
use crate::ops::{Operations, Queued};
use crate::secret::Secret;
use crate::storage::Storage;
use crate::transport::{MAX_STEP_NANOS, Transport};
use crate::{
    Address, Capabilities, Completion, Config, Counters, Error, Instant, Options, PeerId, Pool,
    Refused, Seed, Ticket, Traffic,
};

/// The answer to a post: a ticket for the accepted operation, or the buffer back.
pub type Posted<S> = Result<Ticket, Refused<<S as Storage>::Buffer>>;

/// One end of the fabric, on link `L`, with its state in storage `S`.
///
/// Nothing happens between calls: [`poll`](Self::poll) moves everything, and
/// [`deadline`](Self::deadline) says how long the caller may sleep. Each accepted operation ends
/// in exactly one [`Completion`], which hands its buffer back.
pub struct Endpoint<L, S: Storage> {
    link: L,
    transport: Transport<S, Operations<S>>,
    /// The caller's time at the last poll, and our own, which never goes back with it.
    polled_at: Instant,
    now: Instant,
    pace: Pace,
}

impl<L: Link, S: Storage> Endpoint<L, S> {
    /// Makes an endpoint in `tables`, which must have been made for `config`.
    pub fn new(link: L, config: &Config, tables: Tables<S>, seed: Seed) -> Result<Self, Error> {
        config.check()?;
        if !tables.are_sized_for(config) {
            return Err(Error::BadConfig("the tables were made for another configuration"));
        }
        let mut secret = Secret::new(seed);
        let operations = Operations::new(tables.operations, config, secret.derive());
        let transport = Transport::new(operations, tables.transport, &link, config, secret);
        Ok(Self {
            link,
            transport,
            polled_at: Instant::ZERO,
            now: Instant::ZERO,
            pace: Pace::default(),
        })
    }

    /// Sends what is waiting, takes one burst of arrivals, and runs the timers. Returns whether
    /// anything arrived, in which case more may be waiting.
    #[inline]
    pub fn poll(&mut self, now: Instant) -> bool {
        let elapsed_nanos = now.nanos_since(self.polled_at).min(MAX_STEP_NANOS);
        self.pace.on_poll(elapsed_nanos);
        self.now = self.now.plus_nanos(elapsed_nanos);
        self.polled_at = now;
        let invited = self.transport.records.invite();
        self.transport.count(invited);
        self.transport.poll(&mut self.link, self.now)
    }

    /// When to poll again if nothing arrives and nothing is posted; [`Instant::NEVER`] if idle.
    #[inline]
    pub fn deadline(&self) -> Instant {
        match self.transport.deadline() {
            _ if self.transport.records.needs_poll() => self.polled_at,
            Instant::NEVER => Instant::NEVER,
            deadline => self.polled_at.plus_nanos(deadline.nanos_since(self.now)),
        }
    }

    /// Takes the oldest completion, which frees its operation's slot.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn next_completion(&mut self) -> Option<Completion<S::Buffer>> {
        let completion = self.transport.records.next_completion();
        self.counted(completion).ok().flatten()
    }

    /// Whether a completion is waiting.
    #[inline]
    pub fn has_completion(&self) -> bool {
        self.transport.records.has_completion()
    }

    /// Whether an operation has ended.
    pub fn is_finished(&self, ticket: Ticket) -> bool {
        self.transport.records.is_finished(ticket)
    }

    /// Takes the completion of an operation that is [`apart`](Options::apart), if it has ended.
    pub fn take_completion(&mut self, ticket: Ticket) -> Option<Completion<S::Buffer>> {
        let completion = self.transport.records.take_completion(ticket);
        self.counted(completion).ok().flatten()
    }

    /// Lets an operation that is [`apart`](Options::apart) end unseen, and drop its buffer.
    pub fn detach(&mut self, ticket: Ticket) {
        let detached = self.transport.records.detach(ticket);
        self.transport.count(detached);
    }

    /// Cancels a receive that has not matched, a multi-receive buffer, or a transmit that has not
    /// started or was refused; it then completes with [`Cancelled`](crate::Failure::Cancelled).
    /// Returns false for any other operation, which ends as it would have.
    pub fn cancel(&mut self, ticket: Ticket) -> bool {
        let cancelled = self.transport.records.cancel(ticket);
        self.counted(cancelled) == Ok(true)
    }

    /// The earliest operation with `context` that can be cancelled. It searches all of them.
    pub fn find(&self, context: u64) -> Option<Ticket> {
        self.transport.records.find(context)
    }

    /// Begins an orderly close: refuses new operations, cancels receives, and closes each
    /// connection once its transmits have finished. Those that take longer than `linger` are
    /// cancelled. Keep polling until [`is_closed`](Self::is_closed), then take the completions.
    pub fn close(&mut self, linger: Duration) {
        self.transport.records.closing = true;
        let cancelled = self.transport.records.cancel_receives(None);
        let closing = self.transport.close(crate::time::nanos(linger));
        self.transport.count(cancelled.and(closing));
    }

    /// Whether a close has finished.
    pub fn is_closed(&self) -> bool {
        self.transport.is_closed()
    }

    /// The address at which peers reach this endpoint.
    pub fn address(&self) -> Address {
        self.link.local_address()
    }

    /// Its configuration.
    pub fn config(&self) -> &Config {
        &self.transport.records.config
    }

    /// What it can do.
    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.config())
    }

    /// How many slots of `pool` are free.
    #[inline]
    pub fn vacant(&self, pool: Pool) -> usize {
        match pool {
            Pool::Peers => self.transport.vacant_peers(),
            _ => self.transport.records.vacant(pool),
        }
    }

    /// How many operations have ended, and how.
    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.transport.records.ledger.counters
    }

    /// What it has sent, received and dropped.
    pub fn traffic(&self) -> &Traffic {
        &self.transport.meter.total
    }

    /// Its link.
    pub fn link(&self) -> &L {
        &self.link
    }

    /// Its link, for whatever else shares the device.
    pub fn link_mut(&mut self) -> &mut L {
        &mut self.link
    }

    /// Counts a broken invariant on its way to becoming an error.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn counted<T>(&mut self, outcome: Checked<T>) -> Result<T, Error> {
        outcome.map_err(|fault| {
            self.transport.count(Err(fault));
            Error::Internal
        })
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn counted_refusal<T>(
        &mut self,
        outcome: Result<T, Refused<S::Buffer>>,
    ) -> Result<T, Refused<S::Buffer>> {
        if matches!(outcome, Err(Refused { error: Error::Internal, .. })) {
            self.transport.count(Err(Fault::Broken));
        }
        outcome
    }

    /// Sends a transmit at once, or leaves it to the next poll, which packs.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn launch(
        &mut self,
        peer: PeerId,
        options: Options,
        queued: Result<Queued, Refused<S::Buffer>>,
    ) -> Posted<S> {
        let queued = self.counted_refusal(queued)?;
        let most_packets = self.pace.on_transmit(queued.first);
        if most_packets > 0 && !options.expects_more() {
            self.transport.send_at_once(&mut self.link, peer.slot, most_packets);
        }
        Ok(queued.ticket)
    }
}
