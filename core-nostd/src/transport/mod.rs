//! Connections that deliver records exactly once and in order, or end.
//!
//! Each direction of a connection is a stream that is never stored: a packet covers a span of it,
//! and is made again from its manifest if it is lost. The transport does not know what a record
//! means; [`Records`] is all that it sees of the layer above.

mod congestion;
mod connection;
mod directory;
mod handshake;
mod keyring;
mod lifetime;
mod meter;
mod outlet;
mod receive;
mod records;
mod recovery;
mod reorder;
mod rtt;
mod timers;
mod train;
mod transmit;

pub(crate) use connection::{Connection, Packet, State};
pub(crate) use directory::Applicant;
pub(crate) use keyring::Keys;
pub(crate) use records::{Interest, Packed, Records};
pub(crate) use timers::{MAX_STEP_NANOS, TimerSlot};

use self::connection::Packets;
use self::keyring::Keyring;
use self::meter::Meter;
use self::reorder::Reorder;
use self::rtt::BurstTime;
use self::timers::Timers;
use crate::fault::{Checked, Fault};
use crate::link::{Link, MAX_DATAGRAM, MIN_DATAGRAM, Path};
use crate::secret::Secret;
use crate::storage::{Buckets, Head, Indexed, PeerIndex, Peers, Queue, Slab, Storage};
use crate::time::nanos;
use crate::wire::datagram::{Greeting, HEADER_LEN};
use crate::{Config, Failure, Instant, Traffic};

/// How soon to try again when the link has no room.
const BLOCKED_NANOS: u64 = 50_000;

/// The transport's share of an endpoint's tables.
pub(crate) struct TransportTables<S: Storage, M: 'static> {
    pub(crate) connections: S::Table<Connection>,
    pub(crate) addresses: S::Table<Head<Peers>>,
    pub(crate) timers: S::Table<TimerSlot>,
    pub(crate) packets: S::Table<Packet<M>>,
    pub(crate) reorder: S::Table<u8>,
    pub(crate) keys: S::Table<Keys>,
    pub(crate) traffic: S::Table<Traffic>,
}

#[cfg_attr(target_os = "none", repr(C))]
pub(crate) struct Transport<S: Storage, R: Records> {
    /// The last pass over `ready` ended for lack of room in the link.
    blocked: bool,
    capacity_kib: u16,
    instance: u32,
    connections: S::Table<Connection>,

    /// The time of the poll under way or of the last one, and of the one before it.
    now: Instant,
    before: Instant,
    bursts: BurstTime,

    addresses: Buckets<S, Head<Peers>>,
    /// Datagrams come in runs from one peer, so this spares most of them the look-up.
    last_sender: Option<PeerIndex>,
    /// No slot below this is vacant.
    lowest_vacant: usize,
    /// Where the searches for a slot to reclaim, and for a notice, go on.
    sweep: usize,
    notice_cursor: usize,
    /// How many connections are neither vacant nor idle, and how many have a notice.
    live: usize,
    notices: usize,

    /// Connections that may have something to send, served in turn.
    ready: Queue<Peers>,
    timers: Timers<S>,
    packets: Slab<S, Packets, Packet<R::Manifest>>,
    reorder: Reorder<S>,

    keyring: Keyring<S>,
    secret: Secret,
    max_datagram: usize,
    peer_timeout_nanos: u64,
    idle_timeout_nanos: u64,
    /// When an orderly close that has begun gives up.
    close_by: Option<Instant>,
    /// How long it may take, until the next poll says from when.
    linger_nanos: Option<u64>,

    /// The layer above.
    pub(crate) records: R,
    pub(crate) meter: Meter<S>,
    /// Answers that belong to no connection. One that finds no room is asked for again.
    greetings: heapless::Deque<(Path, Greeting), 16>,
}

impl<S: Storage, R: Records> Transport<S, R> {
    pub(crate) fn new(
        records: R,
        tables: TransportTables<S, R::Manifest>,
        link: &impl Link,
        config: &Config,
        mut secret: Secret,
    ) -> Self {
        let max_datagram = link.max_datagram().clamp(MIN_DATAGRAM, MAX_DATAGRAM);
        Self {
            records,
            meter: Meter::new(tables.traffic),
            now: Instant::ZERO,
            before: Instant::ZERO,
            bursts: BurstTime::default(),
            connections: tables.connections,
            addresses: Buckets::new(tables.addresses, secret.draw()),
            last_sender: None,
            lowest_vacant: 0,
            sweep: 0,
            notice_cursor: 0,
            live: 0,
            notices: 0,
            ready: Queue::default(),
            blocked: false,
            timers: Timers::new(tables.timers),
            packets: Slab::new(tables.packets),
            reorder: Reorder::new(tables.reorder, max_datagram - HEADER_LEN),
            greetings: heapless::Deque::new(),
            keyring: Keyring::new(config.key, tables.keys),
            instance: secret.draw() as u32,
            secret,
            max_datagram,
            capacity_kib: u16::try_from(link.receive_capacity() / 1024).unwrap_or(u16::MAX),
            peer_timeout_nanos: nanos(config.peer_timeout),
            idle_timeout_nanos: nanos(config.idle_timeout),
            close_by: None,
            linger_nanos: None,
        }
    }

    /// Moves everything. `now` never goes back. Returns whether the link brought anything.
    #[inline]
    pub(crate) fn poll(&mut self, link: &mut impl Link, now: Instant) -> bool {
        self.before = core::mem::replace(&mut self.now, now);
        if self.bursts.is_running {
            self.bursts.stop(now.nanos_since(self.before));
        }
        // What the application posted goes first: it must not wait for a burst of arrivals.
        self.transmit(link, false);
        let arrivals = link.receive(now, |path, bytes| self.on_datagram(path, bytes));
        if self.timers.any_reached(now) || self.close_by.is_some() {
            let expired = self.expire(link);
            self.count(expired);
        }
        self.transmit(link, self.records.may_answer());
        self.blocked |= !link.flush();
        arrivals > 0
    }

    /// When the next poll is needed if nothing arrives and nothing is posted.
    pub(crate) fn deadline(&self) -> Instant {
        if self.blocked {
            self.now.plus_nanos(BLOCKED_NANOS).min(self.timers.earliest(self.now))
        } else if !self.ready.is_empty() || !self.greetings.is_empty() || self.bursts.is_running {
            self.now
        } else {
            self.timers
                .earliest(self.now)
                .min(self.close_by.filter(|_| self.live > 0).unwrap_or(Instant::NEVER))
        }
    }

    pub(crate) fn connection(&self, peer: PeerIndex) -> Checked<&Connection> {
        self.connections.at(peer)
    }

    /// Every slot that stands for a peer.
    pub(crate) fn peers(&self) -> impl Iterator<Item = PeerIndex> {
        let slots = self.connections.iter().enumerate();
        slots.filter(|(_, c)| c.state != State::Vacant).map(|(index, _)| PeerIndex::new(index))
    }

    /// Has the connection served at the next chance.
    #[inline]
    fn wake(&mut self, peer: PeerIndex) -> Checked {
        if !core::mem::replace(&mut self.connections.at_mut(peer)?.in_ready_queue, true) {
            self.ready.push(&mut self.connections, peer)?;
        }
        Ok(())
    }

    /// Ends the connection on which something went wrong.
    #[inline]
    fn contain(&mut self, peer: PeerIndex, outcome: Checked) {
        if let Err(fault) = outcome {
            self.count(outcome);
            let why = match fault {
                Fault::Broken => Failure::Internal,
                Fault::Violation => Failure::Protocol,
            };
            let ended = self.end(peer, why);
            self.count(ended);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn count(&mut self, outcome: Checked) {
        match outcome {
            Ok(()) => {}
            Err(Fault::Broken) => self.meter.total.broken_invariants += 1,
            Err(Fault::Violation) => self.meter.total.violations += 1,
        }
    }
}

impl Connection {
    pub(crate) fn round_trip_nanos(&self) -> Option<u64> {
        self.session.rtt.smoothed_nanos()
    }

    pub(crate) fn max_datagram(&self) -> usize {
        self.session.max_datagram.into()
    }

    pub(crate) fn window(&self) -> usize {
        self.session.congestion.window().into()
    }

    pub(crate) fn packets(&self) -> usize {
        self.session.unconsumed.into()
    }

    pub(crate) fn remote_services(&self) -> u8 {
        self.session.remote_services
    }
}
