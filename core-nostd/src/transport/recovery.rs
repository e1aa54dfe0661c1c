//! Reading acknowledgements: what arrived, what was lost, and what that says of the path.

use super::connection::{Fate, Packet, Session, State};
use super::timers::Due;
use super::{Records, Transport};
use crate::Instant;
use crate::fault::{Checked, Fault, require};
use crate::link::MIN_DATAGRAM;
use crate::storage::{Indexed, PeerIndex, Storage};
use crate::wire::Serial;
use crate::wire::datagram::{Header, Range};

/// The sizes to fall back to: Ethernet's, a tunnel's, IPv6's least and IPv4's least.
const DATAGRAM_STEPS: [u16; 4] = [1472, 1372, 1232, MIN_DATAGRAM as u16];

/// So many losses in a row of the oldest packet are no accident. Fewer do happen under incast,
/// where a full queue also lets small datagrams through and drops large ones.
const LARGE_LOSS_LIMIT: u8 = 32;

/// What one acknowledgement newly covered.
struct Arrived {
    now: Instant,
    echo: Serial,
    packets: u16,
    /// The shortest of their round trips: the others include a wait for the acknowledgement.
    round_trip_nanos: u64,
}

impl Arrived {
    #[inline]
    fn add<M>(&mut self, session: &mut Session, packet: &mut Packet<M>) {
        if packet.fate == Fate::Settled {
            return;
        }
        session.set_fate(packet, Fate::Settled);
        self.packets += 1 + packet.followers();
        if packet.timed {
            // An echo from before the last copy means that an earlier copy is what arrived.
            let sent_at = if self.echo.precedes(packet.number) {
                packet.first_sent_at
            } else {
                packet.sent_at
            };
            self.round_trip_nanos = self.round_trip_nanos.min(self.now.nanos_since(sent_at));
        }
    }
}

impl Session {
    /// The oldest packet, of `len` bytes, was lost although the peer hears us. Returns whether
    /// datagrams are smaller from now on.
    pub(super) fn on_oldest_lost(&mut self, len: u16) -> bool {
        let smaller = DATAGRAM_STEPS.into_iter().find(|&step| step < len);
        let Some(smaller) = smaller.filter(|_| len <= self.max_datagram) else { return false };
        self.large_losses = (self.large_losses + 1) % LARGE_LOSS_LIMIT;
        if self.large_losses == 0 {
            self.max_datagram = smaller;
        }
        self.large_losses == 0
    }
}

impl<S: Storage, R: Records> Transport<S, R> {
    #[inline]
    pub(super) fn on_acknowledgement(
        &mut self,
        peer: PeerIndex,
        header: &Header,
        ranges: &[Range],
    ) -> Checked {
        let session = &self.connections.at(peer)?.session;
        let (acknowledged, echo) = (Serial::from(header.acknowledged), Serial::from(header.echo));
        let oldest = session.sent.head().map(|oldest| self.packets.at(oldest)).transpose()?;
        let covers_oldest = oldest.is_some_and(|oldest| !acknowledged.precedes(oldest.end()));
        if covers_oldest || session.echoed.precedes(echo) || !ranges.is_empty() {
            require(
                echo.precedes(session.next_number) && !session.send_position.precedes(acknowledged),
            )?;
            self.on_news(peer, header, ranges)?;
        }
        Ok(())
    }

    fn on_news(&mut self, peer: PeerIndex, header: &Header, ranges: &[Range]) -> Checked {
        let connection = self.connections.at_mut(peer)?;
        let session = &mut connection.session;
        let (acknowledged, echo) = (Serial::from(header.acknowledged), Serial::from(header.echo));
        let in_flight = session.in_flight;
        let mut arrived = Arrived { now: self.now, echo, packets: 0, round_trip_nanos: u64::MAX };

        while let Some(oldest) = session.sent.head() {
            let packet = self.packets.at(oldest)?;
            if acknowledged.precedes(packet.end()) {
                break;
            }
            let count = packet.datagrams_before(acknowledged);
            session.uncouple::<S, R>(&mut self.packets, oldest, count)?;
            let packet = self.packets.at_mut(oldest)?;
            arrived.add(session, packet);
            session.large_losses = 0;
            let manifest = packet.manifest;
            session.sent.pop(&mut self.packets)?;
            session.unconsumed = session.unconsumed.checked_sub(count).ok_or(Fault::Broken)?;
            self.packets.retire(oldest)?;
            self.records.delivered(peer, manifest, header.receipt)?;
        }

        // What was sent before the echoed packet, and is neither consumed nor held, is suspect.
        let (mut cursor, mut ranges, mut suspects) = (session.sent.head(), ranges, false);
        while let Some(id) = cursor {
            let packet = self.packets.at(id)?;
            while ranges.first().is_some_and(|range| Serial::from(range.end).precedes(packet.end()))
            {
                ranges.split_off_first();
            }
            let unseen = echo.precedes(packet.number);
            if ranges.is_empty() && (header.ranges_omitted != 0 || (unseen && !packet.resent)) {
                break;
            }
            session.uncouple::<S, R>(&mut self.packets, id, 1)?;
            let packet = self.packets.at_mut(id)?;
            if ranges.first().is_some_and(|range| !packet.position.precedes(range.start.into())) {
                arrived.add(session, packet);
            } else if packet.fate == Fate::InFlight && !unseen {
                session.set_fate(packet, Fate::Suspect);
                suspects = true;
            }
            cursor = packet.next;
        }

        if arrived.round_trip_nanos != u64::MAX {
            session.rtt.sample(arrived.round_trip_nanos);
        }
        let queued = session.rtt.shows_queue(self.bursts);
        session.congestion.on_acknowledged(arrived.packets, in_flight, echo, queued);
        // Only an echo of something new shows that the peer hears us; a replay cannot fake it.
        let heard = session.echoed.precedes(echo);
        if heard {
            session.echoed = echo;
        }
        if connection.state == State::Closing {
            return Ok(());
        }
        if heard {
            (session.timeouts, session.rumour) = (0, None);
        }
        session.has_suspects &= !session.sent.is_empty();
        if suspects && !session.has_suspects {
            session.has_suspects = true;
            session.retry_at = Some(Due::after(self.now, session.rtt.reordering_nanos()));
        } else if !session.has_suspects && (heard || arrived.packets > 0) {
            session.restart_timer(self.now, self.peer_timeout_nanos);
        }
        self.timers.arm(peer, session.retry_at)?;
        if session.lost > 0 || self.close_by.is_some() || self.records.has_output(peer) {
            self.wake(peer)?;
        }
        Ok(())
    }

    /// The suspects have had their time.
    pub(super) fn declare_losses(&mut self, peer: PeerIndex) -> Checked {
        let session = &mut self.connections.at_mut(peer)?.session;
        let mut cursor = session.sent.head();
        while let Some(id) = cursor {
            let packet = self.packets.at_mut(id)?;
            if packet.fate == Fate::Suspect {
                session.set_fate(packet, Fate::Lost);
                let queued = session.rtt.shows_queue(self.bursts);
                session.congestion.on_lost(packet.number, session.next_number, queued);
                // A cut window must not hold back the packet that everything else waits for.
                session.resend_allowed = true;
                if cursor == session.sent.head() {
                    let reductions = u64::from(session.on_oldest_lost(packet.len));
                    self.meter.count(peer, |traffic| traffic.mtu_reductions += reductions);
                }
            }
            cursor = packet.next;
        }
        session.has_suspects = false;
        session.restart_timer(self.now, self.peer_timeout_nanos);
        Ok(())
    }
}
