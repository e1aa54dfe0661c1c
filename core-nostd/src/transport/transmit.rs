//! Deciding what each connection sends, and writing it into the link.

use zerocopy::IntoBytes;

use super::connection::{AckOwed, Fate, Packet, Packets, Session, State};
use super::{Interest, Packed, Records, Transport};
use crate::fault::{Checked, Fault, ensure};
use crate::link::{Blocked, Link, MIN_DATAGRAM, Path};
use crate::storage::{Id, Indexed, PeerIndex, Storage};
use crate::wire::datagram::{Greeting, HEADER_LEN, Header, Receipt, kind};
use crate::wire::{VERSION, put};
use crate::{Failure, Instant, Traffic};

/// What a connection may send in one turn: as much as one offloaded UDP send takes.
const TURN_BYTES: usize = 65_000;

/// A packet sent between two polls is timed only if they were this close.
const STAMP_TOLERANCE_NANOS: u64 = 100_000;

/// After this many packets at a reduced size, the agreed size is tried again.
const RETRY_SIZE_EVERY: u32 = 1 << 16;

/// Why a turn ended early.
enum Stop {
    /// There is more to send in the next turn.
    TurnOver,
    Link(Blocked),
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Blocked> for Stop {
    fn from(blocked: Blocked) -> Self {
        Self::Link(blocked)
    }
}

impl Session {
    /// The next packet's header, which settles any acknowledgement that needs no ranges.
    #[inline]
    fn header(&mut self, kind: u8, receipt: Receipt) -> Header {
        let header = Header {
            version: VERSION,
            kind,
            span: 0.into(),
            tag: self.remote_tag.into(),
            number: self.next_number.into(),
            position: self.send_position.into(),
            acknowledged: self.receive_position.into(),
            echo: self.latest_seen.into(),
            receipt,
            ranges: 0,
            ranges_omitted: u8::from(!self.held.is_empty()),
        };
        self.next_number = self.next_number.plus(1);
        if self.held.is_empty() {
            self.settle_ack();
        }
        header
    }

    #[inline]
    fn settle_ack(&mut self) {
        (self.ack, self.unacknowledged) = (AckOwed::None, 0);
    }

    /// Writes the header for `packed`, and notes in `packet` that it is on its way.
    #[inline]
    fn launch<M>(
        &mut self,
        packet: &mut Packet<M>,
        packed: Packed<M>,
        (mut room, receipt): (&mut [u8], Receipt),
        now: Instant,
    ) -> Checked {
        packet.manifest = packed.manifest;
        packet.span = packed.span;
        packet.len = (HEADER_LEN + packed.len) as u16;
        packet.number = self.next_number;
        packet.sent_at = now;
        self.set_fate(packet, Fate::InFlight);
        // Asking at half the window keeps it open while the answer travels.
        let window = self.congestion.window();
        let prompt = packed.prompt
            || packet.resent
            || self.in_flight >= window
            || self.in_flight == window / 2;
        let header = self.header(if prompt { kind::STREAM_PROMPT } else { kind::STREAM }, receipt);
        put(
            &mut room,
            Header { span: packed.span.into(), position: packet.position.into(), ..header },
        )
    }
}

/// Room for a datagram of `len` bytes: for its header, and for the rest.
#[inline]
fn reserve<'a>(
    link: &'a mut impl Link,
    path: &mut Path,
    len: usize,
) -> Result<(&'a mut [u8], &'a mut [u8]), Stop> {
    let room = link.reserve(path)?.get_mut(..len);
    Ok(room.and_then(|room| room.split_at_mut_checked(HEADER_LEN)).ok_or(Fault::Broken)?)
}

#[inline]
fn commit(link: &mut impl Link, traffic: &mut Traffic, len: usize) {
    link.commit(len);
    traffic.datagrams_sent += 1;
    traffic.bytes_sent += len as u64;
}

fn send_greeting(
    link: &mut impl Link,
    traffic: &mut Traffic,
    path: &mut Path,
    greeting: &Greeting,
) -> Result<(), Stop> {
    let (room, _) = reserve(link, path, HEADER_LEN)?;
    greeting.write_to(room).map_err(|_| Fault::Broken)?;
    commit(link, traffic, HEADER_LEN);
    Ok(())
}

impl<S: Storage, R: Records> Transport<S, R> {
    /// Gives each ready connection one turn. With `hold_acks`, an acknowledgement that could ride
    /// on an answer waits for the next poll.
    #[inline]
    pub(super) fn transmit(&mut self, link: &mut impl Link, hold_acks: bool) {
        self.blocked = false;
        let woken = self.collect_woken();
        self.count(woken);
        if !self.ready.is_empty() || !self.greetings.is_empty() {
            self.send_greetings(link);
            let served = self.serve_ready(link, hold_acks);
            self.count(served);
            self.blocked |= !link.flush();
        }
    }

    /// Sends what was just posted without waiting for a poll, if the connection is idle.
    #[inline]
    pub(crate) fn send_if_idle(&mut self, link: &mut impl Link, peer: PeerIndex) {
        let Some(connection) = self.connections.get_mut(peer.index()) else { return };
        if connection.state == State::Open && connection.session.sent.is_empty() {
            connection.session.unstamped = true;
            // The peer stays woken, so the next poll sees to the timers and to any obstacle.
            if let Err(Stop::Fault(fault)) = self.send_new(link, peer) {
                self.contain(peer, Err(fault));
            }
            link.flush();
        }
    }

    #[inline]
    fn collect_woken(&mut self) -> Checked {
        while let Some(peer) = self.records.next_woken()? {
            self.wake(peer)?;
        }
        Ok(())
    }

    pub(super) fn send_greetings(&mut self, link: &mut impl Link) {
        while let Some((path, greeting)) = self.greetings.front_mut() {
            if let Err(Stop::Link(Blocked::Busy)) =
                send_greeting(link, &mut self.traffic, path, greeting)
            {
                self.blocked = true;
                return;
            }
            self.greetings.pop_front();
        }
    }

    fn serve_ready(&mut self, link: &mut impl Link, hold_acks: bool) -> Checked {
        let last = self.ready.tail();
        let mut unfinished = false;
        while let Some(peer) = self.ready.pop(&mut self.connections)? {
            self.connections.at_mut(peer)?.in_ready_queue = false;
            let stop = self.serve(link, peer, hold_acks).err();
            let session = &self.connections.at(peer)?.session;
            self.timers.arm(peer, session.retry_at)?;
            match stop {
                None => {}
                Some(Stop::TurnOver) => {
                    unfinished = true;
                    self.wake(peer)?;
                }
                Some(Stop::Link(Blocked::Busy)) => {
                    self.blocked = true;
                    self.wake(peer)?;
                }
                // An answer to ARP is usually moments away. After a timeout, the timer retries.
                Some(Stop::Link(Blocked::Resolving)) if session.timeouts == 0 => {
                    self.blocked = true;
                    self.wake(peer)?;
                }
                Some(Stop::Link(Blocked::Resolving)) => {}
                Some(Stop::Link(Blocked::Unreachable)) => {
                    self.disconnect(peer, Failure::Unreachable)?
                }
                Some(Stop::Fault(fault)) => self.contain(peer, Err(fault)),
            }
            if Some(peer) == last {
                break;
            }
        }
        self.blocked &= !unfinished;
        Ok(())
    }

    fn serve(
        &mut self,
        link: &mut impl Link,
        peer: PeerIndex,
        hold_acks: bool,
    ) -> Result<(), Stop> {
        if self.connections.at(peer)?.state != State::Open || self.close_by.is_some() {
            self.advance_state(peer)?;
        }
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        match connection.state {
            State::Open => {}
            State::Vacant | State::Idle => return Ok(()),
            State::Connecting | State::Closing => return self.send_control(link, peer),
        }
        if core::mem::take(&mut session.unstamped) {
            let timed = self.now.nanos_since(self.before) <= STAMP_TOLERANCE_NANOS;
            let mut cursor = session.sent.head();
            while let Some(id) = cursor {
                let packet = self.packets.at_mut(id)?;
                (packet.first_sent_at, packet.sent_at, packet.timed) = (self.now, self.now, timed);
                cursor = packet.next;
            }
            session.restart_timer(self.now, self.peer_timeout_nanos);
        } else if session.retry_at.is_none() && self.records.interest(peer)? >= Interest::Awaited {
            session.restart_timer(self.now, self.peer_timeout_nanos);
        }

        if session.lost > 0 {
            self.resend_lost(link, peer)?;
        }
        let sent = self.send_new(link, peer);
        let session = &self.connections.at(peer)?.session;
        match session.ack {
            _ if session.probe_owed => self.send_bare(link, peer, kind::STREAM_PROMPT)?,
            AckOwed::None | AckOwed::Lazily => {}
            AckOwed::Promptly if hold_acks => return sent.and(Err(Stop::TurnOver)),
            AckOwed::Promptly | AckOwed::Now => self.send_bare(link, peer, kind::STREAM)?,
        }
        sent
    }

    /// Starts to connect or to close, if it is time to.
    #[cold]
    fn advance_state(&mut self, peer: PeerIndex) -> Checked {
        let connection = self.connections.at_mut(peer)?;
        if connection.state == State::Vacant {
            return Ok(());
        }
        let needed = if self.close_by.is_some() { Interest::Owed } else { Interest::Awaited };
        match (connection.state, self.records.interest(peer)? >= needed) {
            (State::Idle, true) => self.connect(peer),
            (State::Connecting, false) => self.disconnect(peer, Failure::Cancelled),
            (State::Open, false)
                if connection.session.sent.is_empty() && !self.records.has_output(peer) =>
            {
                connection.state = State::Closing;
                let session = &mut connection.session;
                (session.probe_owed, session.timeouts, session.retry_at) = (true, 0, None);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Sends a `HELLO` or a `CLOSE`, if one is due.
    #[cold]
    fn send_control(&mut self, link: &mut impl Link, peer: PeerIndex) -> Result<(), Stop> {
        let hello = self.introduction(kind::HELLO, self.connections.at(peer)?.local_tag);
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        if session.retry_at.is_none() {
            session.restart_timer(self.now, self.peer_timeout_nanos);
        }
        match connection.state {
            _ if !session.probe_owed => Ok(()),
            State::Connecting => {
                let cookie = session.remote_tag.into();
                send_greeting(
                    link,
                    &mut self.traffic,
                    &mut connection.path,
                    &Greeting { cookie, ..hello },
                )?;
                session.probe_owed = false;
                Ok(())
            }
            _ => self.send_bare(link, peer, kind::CLOSE),
        }
    }

    /// Sends a datagram without records.
    fn send_bare(&mut self, link: &mut impl Link, peer: PeerIndex, kind: u8) -> Result<(), Stop> {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        let (mut head, mut room) = reserve(link, &mut connection.path, MIN_DATAGRAM)?;
        let (ranges, omitted) = self.reorder.report(&session.held, &mut room)?;
        let len = MIN_DATAGRAM - room.len();
        let header = session.header(kind, self.records.receipt(peer)?);
        put(&mut head, Header { ranges, ranges_omitted: omitted.into(), ..header })?;
        session.settle_ack();
        session.probe_owed = false;
        commit(link, &mut self.traffic, len);
        Ok(())
    }

    #[inline]
    fn send_new(&mut self, link: &mut impl Link, peer: PeerIndex) -> Result<(), Stop> {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        let mut turn_bytes = 0;
        while session.in_flight < session.congestion.window()
            && session.unconsumed < session.congestion.reach()
            && self.records.has_output(peer)
        {
            // A connection takes no more than it leaves, so a dead peer cannot starve the rest;
            // and the last slot is kept for cutting a lost packet in two.
            if self.packets.vacant() <= usize::from(session.unconsumed).max(1) {
                return if session.sent.is_empty() { Err(Blocked::Busy.into()) } else { Ok(()) };
            }
            if session.max_datagram == 0
                || session.next_number.0 % RETRY_SIZE_EVERY == RETRY_SIZE_EVERY / 2
            {
                let path_limit = link.max_datagram_to(&connection.path.address).max(MIN_DATAGRAM);
                session.max_datagram = path_limit.min(session.agreed_datagram.into()) as u16;
            }
            turn_bytes += usize::from(session.max_datagram);
            if turn_bytes > TURN_BYTES {
                return Err(Stop::TurnOver);
            }
            let (head, room) = reserve(link, &mut connection.path, session.max_datagram.into())?;
            let packed = self.records.pack(peer, room)?;
            if packed.span == 0 {
                break;
            }
            let (id, packet) = self.packets.take()?;
            *packet = Packet {
                position: session.send_position,
                timed: true,
                first_sent_at: self.now,
                ..Packet::default()
            };
            session.launch(packet, packed, (head, self.records.receipt(peer)?), self.now)?;
            session.send_position = packet.end();
            commit(link, &mut self.traffic, HEADER_LEN + packed.len);

            let first = session.sent.is_empty();
            session.sent.push(&mut self.packets, id)?;
            session.unconsumed += 1;
            if first && !session.unstamped {
                session.restart_timer(self.now, self.peer_timeout_nanos);
            }
        }
        Ok(())
    }

    #[cold]
    fn resend_lost(&mut self, link: &mut impl Link, peer: PeerIndex) -> Result<(), Stop> {
        let mut cursor = self.connections.at(peer)?.session.sent.head();
        while let Some(id) = cursor {
            let session = &self.connections.at(peer)?.session;
            let allowed = session.resend_allowed || session.in_flight < session.congestion.window();
            if session.lost == 0 || !allowed {
                break;
            }
            let packet = self.packets.at(id)?;
            if packet.fate == Fate::Lost {
                // Cutting takes a slot. The oldest packet may have the last: it frees the others.
                let kept = usize::from(session.sent.head() != cursor);
                if packet.len > session.max_datagram && self.packets.vacant() <= kept {
                    break;
                }
                self.resend(link, peer, id)?;
            }
            cursor = self.packets.at(id)?.next;
        }
        Ok(())
    }

    /// Sends a packet again. What no longer fits becomes a lost packet of its own, behind it.
    fn resend(
        &mut self,
        link: &mut impl Link,
        peer: PeerIndex,
        id: Id<Packets>,
    ) -> Result<(), Stop> {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        let (head, room) = reserve(link, &mut connection.path, session.max_datagram.into())?;
        let packet = self.packets.at_mut(id)?;
        packet.resent = true;
        let mut rest = Packet { fate: Fate::Settled, ..*packet };
        let packed = self.records.repack(&mut rest.manifest, room)?;
        ensure((1..=rest.span).contains(&packed.span))?;
        session.launch(packet, packed, (head, self.records.receipt(peer)?), self.now)?;
        session.resend_allowed = false;
        commit(link, &mut self.traffic, HEADER_LEN + packed.len);
        self.traffic.retransmissions += 1;

        if packed.span < rest.span {
            // Its length is not known until it is written, so it counts as too long.
            (rest.position, rest.span, rest.len) =
                (packet.end(), rest.span - packed.span, u16::MAX);
            session.set_fate(&mut rest, Fate::Lost);
            let (rest_id, slot) = self.packets.take()?;
            *slot = rest;
            session.sent.insert(&mut self.packets, Some(id), rest_id)?;
            session.unconsumed = session.unconsumed.checked_add(1).ok_or(Fault::Broken)?;
        }
        Ok(())
    }
}
