//! Deciding what each connection sends.

use super::connection::{AckOwed, Fate, Packet, Packets, Session, State};
use super::outlet::{Draft, Stop, commit};
use super::rtt::BurstTime;
use super::train::{HAS_TRAINS, Train};
use super::{Interest, Records, Transport};
use crate::Failure;
use crate::fault::{Checked, Fault, ensure};
use crate::link::{Blocked, Link, MIN_DATAGRAM};
use crate::storage::{Id, Indexed, PeerIndex, Storage};
use crate::wire::Serial;
use crate::wire::datagram::{Greeting, Header, Range, kind};

/// What a connection may send in one turn: as much as one offloaded UDP send takes.
const TURN_BYTES: usize = 65_000;

/// A packet sent between two polls is timed only if they were this close.
const STAMP_TOLERANCE_NANOS: u64 = 100_000;

/// After this many packets at a reduced size, the agreed size is tried again.
const RETRY_SIZE_EVERY: u32 = 1 << 16;

// A train is part of one turn, so its count and its span fit their fields.
const _: () =
    assert!(TURN_BYTES / MIN_DATAGRAM <= u8::MAX as usize && TURN_BYTES <= u16::MAX as usize);

impl Session {
    /// How many packets can go before one needs any of the checks of [`Transport::send_new`].
    #[inline]
    fn room_for_followers(&self, vacant_slots: usize) -> usize {
        let unprompted = self.next_prompt(self.in_flight).saturating_sub(self.in_flight + 1);
        let in_reach = self.congestion.reach().saturating_sub(self.unconsumed);
        let slots = vacant_slots.saturating_sub(self.unconsumed.into()).div_ceil(2);
        usize::from(unprompted.min(in_reach)).min(slots).min(self.packets_before_retry())
    }

    #[inline]
    fn packets_before_retry(&self) -> usize {
        (Serial(RETRY_SIZE_EVERY / 2).since(self.next_number) % RETRY_SIZE_EVERY) as usize
    }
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
            if !self.greetings.is_empty() {
                self.send_greetings(link);
            }
            let served = self.serve_ready(link, hold_acks);
            self.count(served);
            self.blocked |= !link.flush();
        }
    }

    /// Sends what was just posted without waiting for a poll, unless the connection has
    /// `most_packets` on their way already.
    #[inline(never)]
    pub(crate) fn send_at_once(
        &mut self,
        link: &mut impl Link,
        peer: PeerIndex,
        most_packets: u16,
    ) {
        let Some(connection) = self.connections.get_mut(peer.index()) else { return };
        if connection.state == State::Open && connection.session.unconsumed < most_packets {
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
        if session.max_datagram == 0 {
            session.size_datagrams(link, &connection.path);
        }
        let mut needs_timer =
            session.retry_at.is_none() && self.records.interest(peer)? >= Interest::Awaited;
        if core::mem::take(&mut session.unstamped) {
            let timed = self.now.nanos_since(self.before) <= STAMP_TOLERANCE_NANOS;
            let mut cursor = session.sent.head();
            while let Some(id) = cursor {
                let packet = self.packets.at_mut(id)?;
                if core::mem::take(&mut packet.unstamped) {
                    (packet.first_sent_at, packet.sent_at, packet.timed) =
                        (self.now, self.now, timed);
                    // The timer is for the oldest packet, and later ones must not put it off.
                    needs_timer |= cursor == session.sent.head();
                }
                cursor = packet.next;
            }
        }
        if needs_timer {
            session.restart_timer(self.now, self.peer_timeout_nanos);
        }

        let in_flight = session.in_flight;
        if session.lost > 0 {
            self.resend_lost(link, peer)?;
        }
        let sent = self.send_new(link, peer);
        let session = &self.connections.at(peer)?.session;
        self.bursts.is_running |= session.in_flight >= in_flight + BurstTime::PACKETS;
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
            (State::Connecting, false)
                if self.close_by.is_some() || !connection.session.has_cookie() =>
            {
                self.disconnect(peer, Failure::Cancelled)
            }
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
                let (cookie, mut path) = (session.sending_tag.into(), connection.path);
                if session.timeouts > 0 {
                    // The link may find that it has no route, and will then say so.
                    link.max_datagram_to(&path.address);
                }
                self.send_greeting(link, &mut path, Greeting { cookie, ..hello }, Some(peer))?;
                let connection = self.connections.at_mut(peer)?;
                (connection.path, connection.session.probe_owed) = (path, false);
                Ok(())
            }
            _ => self.send_bare(link, peer, kind::CLOSE),
        }
    }

    /// Sends a datagram without records.
    fn send_bare(&mut self, link: &mut impl Link, peer: PeerIndex, kind: u8) -> Result<(), Stop> {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        let mut draft = Draft::reserve(link, &mut connection.path, MIN_DATAGRAM, &self.keyring)?;
        let ranges = self.reorder.report(&session.held, &mut draft.body()?)?;
        let header = Header {
            ranges,
            ranges_omitted: 0,
            ..session.header(kind, self.records.receipt(peer)?)
        };
        let len = draft.finish(
            header,
            usize::from(ranges) * size_of::<Range>(),
            &mut self.keyring,
            peer,
        )?;
        session.settle_ack();
        session.probe_owed = false;
        commit(link, &mut self.meter, peer, len);
        Ok(())
    }

    #[inline]
    fn send_new(&mut self, link: &mut impl Link, peer: PeerIndex) -> Result<(), Stop> {
        let (mut turn_bytes, mut unfinished) = (0, None);
        loop {
            let connection = self.connections.at_mut(peer)?;
            let session = &mut connection.session;
            if session.in_flight >= session.congestion.window()
                || session.unconsumed >= session.congestion.reach()
                || !self.records.has_output(peer)
            {
                return Ok(());
            }
            // A connection takes no more than it leaves, so a dead peer cannot starve the rest;
            // and the last slot is kept for cutting a lost packet in two.
            if self.packets.vacant() <= usize::from(session.unconsumed).max(1) {
                return if session.sent.is_empty() { Err(Blocked::Busy.into()) } else { Ok(()) };
            }
            if session.packets_before_retry() == 0 {
                session.size_datagrams(link, &connection.path);
            }
            let len = self.keyring.full_len(session.max_datagram.into());
            turn_bytes += len;
            if turn_bytes > TURN_BYTES {
                return Err(Stop::TurnOver);
            }
            let mut draft = Draft::reserve(link, &mut connection.path, len, &self.keyring)?;
            let (body, receipt) = (draft.body()?, self.records.receipt(peer)?);
            let (id, packet) = self.packets.take()?;
            *packet = Packet {
                position: session.send_position,
                timed: true,
                unstamped: session.unstamped,
                first_sent_at: self.now,
                ..Packet::default()
            };
            let middles = match unfinished.filter(|_| HAS_TRAINS) {
                Some(transfer) => self.records.middles(peer, transfer, body.len())?,
                None => 0,
            };
            let packed = match unfinished.filter(|_| middles > 0) {
                Some(transfer) => self.records.pack_middle(transfer, &mut packet.manifest, body),
                None => self.records.pack(peer, &mut packet.manifest, body),
            };
            let packed = match packed {
                Ok(packed) if packed.span > 0 => packed,
                nothing => return Ok(self.packets.release(id).and(nothing.map(drop))?),
            };
            unfinished = packed.unfinished;
            let header = session.launch(packet, &packed, receipt, self.now);
            packet.len = draft.finish(header, packed.len, &mut self.keyring, peer)? as u16;
            session.send_position = packet.end();
            commit(link, &mut self.meter, peer, packet.len.into());

            let first = session.sent.is_empty();
            session.sent.push(&mut self.packets, id)?;
            session.unconsumed += 1;
            if first && !session.unstamped {
                session.restart_timer(self.now, self.peer_timeout_nanos);
            }
            if let Some(transfer) = unfinished.filter(|_| middles > 1) {
                let most = session.room_for_followers(self.packets.vacant());
                let count = (middles - 1).min(most.min((TURN_BYTES - turn_bytes) / len) as u64);
                if count > 0 {
                    let train = Train { id, header, len, transfer };
                    turn_bytes +=
                        len * usize::from(self.send_followers(link, peer, train, count as u16)?);
                }
            }
        }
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
    #[inline(never)] // Or its frame would be under every new packet too.
    fn resend(
        &mut self,
        link: &mut impl Link,
        peer: PeerIndex,
        id: Id<Packets>,
    ) -> Result<(), Stop> {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        // A piece that is cut with the last slot could not be cut again, so it must fit any path.
        let is_last_cut =
            self.packets.at(id)?.len > session.max_datagram && self.packets.vacant() == 1;
        let len = if is_last_cut { MIN_DATAGRAM } else { session.max_datagram.into() };
        let mut draft = Draft::reserve(link, &mut connection.path, len, &self.keyring)?;
        let packet = self.packets.at_mut(id)?;
        ensure(packet.followers() == 0)?;
        packet.resent = true;
        let manifest = core::mem::take(&mut packet.manifest);
        let mut rest = Packet { fate: Fate::Settled, manifest, ..*packet };
        let packed =
            self.records.repack(&mut rest.manifest, &mut packet.manifest, draft.body()?)?;
        ensure((1..=rest.span).contains(&packed.span))?;
        let header = session.launch(packet, &packed, self.records.receipt(peer)?, self.now);
        packet.len = draft.finish(header, packed.len, &mut self.keyring, peer)? as u16;
        session.resend_allowed = false;
        commit(link, &mut self.meter, peer, packet.len.into());
        self.meter.count(peer, |traffic| traffic.retransmissions += 1);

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
