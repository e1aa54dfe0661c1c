//! From an arriving datagram to records in order.

use super::connection::{AckOwed, State};
use super::rtt::ACK_DELAY_NANOS;
use super::timers::Due;
use super::{Records, Transport};
use crate::Failure;
use crate::fault::Checked;
use crate::link::Path;
use crate::storage::{Indexed, PeerIndex, Storage};
use crate::wire::Serial;
use crate::wire::datagram::{Datagram, Stream, kind};

/// Packets that may go unacknowledged when nobody asks.
const ACK_EVERY: u8 = 128;

impl<S: Storage, R: Records> Transport<S, R> {
    #[inline]
    pub(super) fn on_datagram(&mut self, path: &Path, bytes: &mut [u8]) {
        let len = bytes.len();
        self.meter.total.add_received(len);
        match Datagram::parse(bytes) {
            Some(Datagram::Stream { tag, number }) => {
                if let Some(peer) = self.addressee(path, tag) {
                    self.meter.attribute(peer, |traffic| traffic.add_received(len));
                    let outcome = self.on_stream(peer, path, number, bytes);
                    self.contain(peer, outcome);
                }
            }
            Some(Datagram::Greeting(greeting, proof)) => {
                let outcome = self.on_greeting(path, greeting, proof);
                self.count(outcome);
            }
            None => self.meter.total.dropped_malformed += 1,
        }
    }

    /// The connection that a datagram is for, if it is made.
    #[inline]
    fn addressee(&mut self, path: &Path, tag: u32) -> Option<PeerIndex> {
        let is_sender = |peer: PeerIndex| {
            self.connections
                .get(peer.index())
                .is_some_and(|last| last.state == State::Open && last.path.address == path.address)
        };
        if !self.last_sender.is_some_and(is_sender) {
            self.last_sender = self.find(&path.address);
        }
        let peer = self.last_sender;
        let connection = peer.and_then(|peer| self.connections.get(peer.index()));
        match connection.map(|c| (c.state, c.receiving_tag() == tag)) {
            Some((State::Open | State::Closing, true)) => return peer,
            // Either the `WELCOME` is late, or our `HELLO` is about to replace that connection.
            Some((State::Connecting, _)) => {}
            _ => self.disown(path, tag),
        }
        self.meter.total.dropped_stray += 1;
        None
    }

    #[inline]
    fn on_stream(
        &mut self,
        peer: PeerIndex,
        path: &Path,
        number: Serial,
        bytes: &mut [u8],
    ) -> Checked {
        let Some(bytes) = self.keyring.open(peer, number, bytes)? else {
            self.meter.count(peer, |traffic| traffic.dropped_unauthentic += 1);
            return Ok(());
        };
        let Some(Stream { header, ranges, records }) = Stream::parse(bytes) else {
            self.meter.count(peer, |traffic| traffic.dropped_malformed += 1);
            return Ok(());
        };
        self.on_acknowledgement(peer, header, ranges)?;
        if header.kind == kind::CLOSE {
            self.disown(path, header.tag.get());
            return self.disconnect(peer, Failure::PeerClosed);
        }
        let connection = self.connections.at_mut(peer)?;
        if connection.state == State::Closing {
            return Ok(());
        }
        let session = &mut connection.session;
        if session.latest_seen.precedes(number) {
            session.latest_seen = number;
            connection.path.hop = path.hop;
            connection.heard_at = self.now.ticks();
        }

        let prompt = header.kind == kind::STREAM_PROMPT;
        let start = Serial::from(header.position);
        let end = start.plus(header.span.get());
        let owed = if records.is_empty() {
            if !prompt {
                return Ok(());
            }
            AckOwed::Now
        } else if start == session.receive_position {
            session.receive_position = end;
            session.unacknowledged = session.unacknowledged.saturating_add(1);
            let fills_gap = !session.held.is_empty();
            self.records.consume(peer, records)?;
            while !session.held.is_empty()
                && let Some((end, records)) =
                    self.reorder.take_at(&mut session.held, session.receive_position)?
            {
                session.receive_position = end;
                self.records.consume(peer, records)?;
            }
            match (fills_gap || session.unacknowledged >= ACK_EVERY, prompt) {
                (true, _) => AckOwed::Now,
                (false, true) => AckOwed::Promptly,
                (false, false) => AckOwed::Lazily,
            }
        } else {
            if start.precedes(session.receive_position) {
                self.meter.count(peer, |traffic| traffic.dropped_duplicate += 1);
            } else if !self.reorder.hold(&mut session.held, (start, end), records)? {
                self.meter.count(peer, |traffic| traffic.dropped_for_room += 1);
            }
            AckOwed::Now
        };

        if owed <= session.ack {
            return Ok(());
        }
        session.ack = owed;
        if session.retry_at.is_none() {
            session.restart_timer(self.now, self.peer_timeout_nanos);
        }
        if owed == AckOwed::Lazily {
            self.timers.arm(peer, Some(Due::after(self.now, ACK_DELAY_NANOS)))
        } else {
            self.wake(peer)
        }
    }
}
