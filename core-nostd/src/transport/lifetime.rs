//! Timeouts, and the ways in which a connection ends.

use super::connection::{AckOwed, Fate, Session, State};
use super::directory::advance;
use super::timers::Due;
use super::train::HAS_TRAINS;
use super::{Interest, Records, Transport};
use crate::fault::{Checked, Fault, decrement, ensure};
use crate::link::Link;
use crate::storage::{Id, Indexed, PeerIndex, Storage};
use crate::wire::datagram::{Greeting, kind};
use crate::{Failure, Instant};

/// A peer that never answers a `CLOSE` has most likely gone itself.
const CLOSE_ATTEMPTS: u8 = 6;

/// After this much silence the way to the peer is in doubt.
const DOUBT_NANOS: u64 = 100_000_000;

impl Session {
    /// While connecting: the peer may have opened its end and used it, so the handshake must go on
    /// even if nothing here needs it any more.
    pub(super) fn has_cookie(&self) -> bool {
        self.sending_tag != 0
    }

    /// The wait for an answer, doubled for each of `timeouts`.
    #[inline]
    pub(super) fn patience_nanos(&self, timeouts: u8, peer_timeout_nanos: u64) -> u64 {
        // Connecting needs three round trips to get through, ARP's included, so it gets more tries.
        let tries = if self.rtt.smoothed_nanos().is_some() { 32 } else { 64 };
        (self.rtt.timeout_nanos() << timeouts.min(24)).min(peer_timeout_nanos / tries)
    }

    /// How long the peer has left us unanswered. Adding up the waits, rather than reading the
    /// clock, means that a pause of our own or a jump in time cannot make it look dead.
    fn silence_nanos(&self, peer_timeout_nanos: u64) -> u64 {
        (0..self.timeouts).map(|timeouts| self.patience_nanos(timeouts, peer_timeout_nanos)).sum()
    }

    /// Sets `retry_at`: soon if an answer is awaited, else for a check that the peer still lives.
    #[inline]
    pub(super) fn restart_timer(&mut self, now: Instant, peer_timeout_nanos: u64) {
        let awaited = !self.sent.is_empty() || self.timeouts > 0 || self.probe_owed;
        let wait = if awaited {
            self.patience_nanos(self.timeouts, peer_timeout_nanos)
        } else {
            peer_timeout_nanos / 8
        };
        self.retry_at = Some(Due::after(now, wait));
    }
}

impl<S: Storage, R: Records> Transport<S, R> {
    #[cfg_attr(target_os = "none", inline(never))]
    pub(super) fn expire(&mut self, link: &mut impl Link) -> Checked {
        while let Some(peer) = self.timers.pop(self.now)? {
            let outcome = self.on_timer(link, peer);
            self.contain(peer, outcome);
            self.timers.arm(peer, self.connections.at(peer)?.session.retry_at)?;
        }
        if let Some(linger) = self.linger_nanos.take() {
            self.close_by = Some(self.now.plus_nanos(linger));
        }
        if self.live > 0 && self.close_by.is_some_and(|by| by <= self.now) {
            for peer in (0..self.connections.len()).map(Id::new) {
                self.end(peer, Failure::Cancelled)?;
                self.send_greetings(link);
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, link: &mut impl Link, peer: PeerIndex) -> Checked {
        let session = &mut self.connections.at_mut(peer)?.session;
        let ack_due = session.ack == AckOwed::Lazily;
        if ack_due {
            session.ack = AckOwed::Promptly;
        }
        if !session.retry_at.is_some_and(|due| due.is_reached(self.now)) {
            return if ack_due { self.wake(peer) } else { Ok(()) };
        }
        if session.has_suspects {
            self.declare_losses(peer)?;
        } else {
            self.on_silence(link, peer)?;
        }
        self.wake(peer)
    }

    fn on_silence(&mut self, link: &mut impl Link, peer: PeerIndex) -> Checked {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        let quiet = session.sent.is_empty() && session.held.is_empty() && session.rumour.is_none();
        let is_promised = connection.state == State::Connecting && session.has_cookie();
        if connection.state != State::Closing
            && !is_promised
            && quiet
            && self.records.interest(peer)? < Interest::Awaited
        {
            if connection.state != State::Open {
                return self.disconnect(peer, Failure::Cancelled);
            }
            (session.retry_at, session.timeouts) = (None, 0);
            return Ok(());
        }

        session.timeouts = session.timeouts.saturating_add(1);
        let silence_nanos = session.silence_nanos(self.peer_timeout_nanos);
        if let Some(why) = session.rumour {
            // A refused handshake is given up early. A connection gets all of its time.
            let share = if connection.state == State::Connecting { 8 } else { 1 };
            if silence_nanos >= self.peer_timeout_nanos / share {
                return self.end(peer, why);
            }
        }
        match connection.state {
            State::Closing if session.timeouts >= CLOSE_ATTEMPTS => {
                return self.disconnect(peer, Failure::Cancelled);
            }
            _ if silence_nanos < self.peer_timeout_nanos => {}
            State::Connecting => return self.disconnect(peer, Failure::NoAnswer),
            _ => return self.end(peer, Failure::PeerLost),
        }
        if silence_nanos > DOUBT_NANOS {
            link.doubt(&mut connection.path);
        }

        // The answer to the oldest packet shows the fate of all the others. If large packets
        // never arrive, a bare probe still draws that answer.
        session.probe_owed = session.sent.is_empty() || session.timeouts > 1;
        if let Some(oldest) = session.sent.head() {
            session.uncouple::<S, R>(&mut self.packets, oldest, 1)?;
            let oldest = self.packets.at_mut(oldest)?;
            // Until a long round trip is measured, each copy is replaced before it can be missed.
            if session.timeouts == 1 && oldest.resent {
                let reductions = u64::from(session.on_oldest_lost(oldest.len));
                self.meter.count(peer, |traffic| traffic.mtu_reductions += reductions);
            }
            session.set_fate(oldest, Fate::Lost);
            session.resend_allowed = true;
        }
        session.restart_timer(self.now, self.peer_timeout_nanos);
        self.meter.count(peer, |traffic| traffic.timeouts += 1);
        Ok(())
    }

    /// Ends the connection from our side, and tells the peer if that is cheap.
    pub(super) fn end(&mut self, peer: PeerIndex, why: Failure) -> Checked {
        let connection = self.connections.at(peer)?;
        if matches!(connection.state, State::Open | State::Closing) {
            let (path, tag) = (connection.path, connection.receiving_tag());
            let reason = match why {
                Failure::Cancelled => Failure::PeerClosed,
                _ => Failure::ConnectionReset,
            };
            let instance = self.instance.into();
            let (reason, echo) = (reason.code(), tag.into());
            let mut reset = Greeting { instance, reason, echo, ..Greeting::new(kind::RESET) };
            self.keyring.sign_reset(peer, &mut reset)?;
            self.answer(&path, tag, reset);
        }
        self.disconnect(peer, why)
    }

    /// Drops the connection's state, and fails whatever depended on it.
    pub(super) fn disconnect(&mut self, peer: PeerIndex, why: Failure) -> Checked {
        let connection = self.connections.at_mut(peer)?;
        match connection.state {
            State::Vacant => return Ok(()),
            // Operations may have been posted since the last poll.
            State::Idle if why == Failure::Cancelled => {
                return self.records.disconnected(peer, why);
            }
            State::Idle => return Ok(()),
            State::Closing => {}
            State::Connecting | State::Open => {
                if why != Failure::Cancelled && connection.notice.replace(why).is_none() {
                    self.notices += 1;
                }
            }
        }
        #[cfg(feature = "log")]
        match (connection.path.address, connection.state, why) {
            (address, State::Closing, _) | (address, _, Failure::Cancelled) => {
                log::info!("closed the connection to {address}");
            }
            (address, State::Connecting, _) => log::info!("cannot connect to {address}: {why}"),
            (address, ..) => log::info!("the connection to {address} ended: {why}"),
        }
        connection.state = State::Idle;
        connection.path.hop = Default::default();
        let mut session = core::mem::take(&mut connection.session);
        decrement(&mut self.live)?;
        self.records.disconnected(peer, why)?;
        while let Some(packet) = session.sent.pop(&mut self.packets)? {
            self.packets.retire(packet)?;
        }
        self.reorder.clear(&mut session.held)?;
        // A slot that was set aside and forgotten would otherwise go unnoticed.
        ensure(!HAS_TRAINS || self.live > 0 || self.packets.is_unused())
    }

    /// Begins to close every connection, each once its operations have finished.
    pub(crate) fn close(&mut self, linger_nanos: u64) -> Checked {
        // The last poll may be long past, so the time is counted from the next.
        self.close_by = Some(Instant::NEVER);
        self.linger_nanos = Some(linger_nanos);
        (0..self.connections.len()).try_for_each(|peer| self.wake(Id::new(peer)))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.close_by.is_some() && self.live == 0 && self.ready.is_empty()
    }

    /// A peer whose connection ended, and why. Walks the table only if there is one.
    pub(crate) fn next_notice(&mut self) -> Checked<Option<(PeerIndex, Failure)>> {
        if self.notices == 0 {
            return Ok(None);
        }
        for _ in 0..self.connections.len() {
            let peer = advance(&mut self.notice_cursor, self.connections.len());
            if let Some(why) = self.take_notice(peer)? {
                return Ok(Some((peer, why)));
            }
        }
        Err(Fault::Broken)
    }

    pub(super) fn take_notice(&mut self, peer: PeerIndex) -> Checked<Option<Failure>> {
        let notice = self.connections.at_mut(peer)?.notice.take();
        if notice.is_some() {
            decrement(&mut self.notices)?;
        }
        Ok(notice)
    }
}
