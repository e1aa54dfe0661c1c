//! The receiving end of the lanes: handing each record to its operation, or refusing it.

use super::Operations;
use super::op::{Op, OpId, Role, Stage};
use super::peer::{Peer, Verdict};
use crate::Failure;
use crate::fault::{Checked, Fault, decrement, require};
use crate::storage::{Id, Indexed, PeerIndex, Storage};
use crate::wire::record::{Data, Lane, More, Pull, Record, Signals};

/// Bounds the work of one poll when many peers wait for room.
const INVITATIONS_PER_POLL: usize = 16;

/// What became of a record in a lane.
pub(super) enum Outcome {
    /// Its operation has arrived whole.
    Complete,
    /// `More` records will continue this operation.
    Partial(OpId),
    Refused(Verdict),
}

impl Outcome {
    pub(super) fn failed(why: Failure) -> Self {
        Self::Refused(Verdict::failed(why))
    }
}

impl<S: Storage> Operations<S> {
    #[inline]
    pub(super) fn unpack(&mut self, peer: PeerIndex, mut records: &[u8]) -> Checked {
        let sender = self.peers.at(peer)?.id(peer);
        while let Some((record, payload)) = Record::take(&mut records)? {
            let lane = match record {
                Record::Message(_) => Lane::Messages,
                Record::Access(_) => Lane::Accesses,
                Record::More(More(lane)) => lane,
                Record::Data(data) => {
                    self.on_data(peer, data, payload)?;
                    continue;
                }
                Record::Pull(pull) => {
                    self.on_pull(peer, pull)?;
                    continue;
                }
                Record::Signal(signals) => {
                    self.on_signals(peer, signals)?;
                    continue;
                }
            };
            let inbound = &mut self.peers.at_mut(peer)?.exchange.inbound;
            if !inbound.of(lane).standing.is_open() {
                continue;
            }
            let outcome = match (record, inbound.of(lane).landing.take()) {
                (Record::Message(_), None) if !inbound.accesses.standing.is_open() => {
                    Outcome::Refused(Verdict::OVERTOOK)
                }
                (Record::Message(message), None) => self.on_message(sender, message, payload)?,
                (Record::Access(access), None) => self.on_access(sender, &access, payload)?,
                (Record::More(More(Lane::Messages)), Some(id)) => self.land(id, payload)?,
                (Record::More(More(Lane::Accesses)), Some(id)) => self.serve(id, payload)?,
                _ => return Err(Fault::Violation),
            };
            let inbound = self.peers.at_mut(peer)?.exchange.inbound.of(lane);
            match outcome {
                Outcome::Complete => {
                    inbound.standing.accepted = inbound.standing.accepted.wrapping_add(1)
                }
                Outcome::Partial(id) => inbound.landing = Some(id),
                Outcome::Refused(verdict) => self.refuse(peer, lane, verdict)?,
            }
        }
        if self.peers.at(peer)?.exchange.has_output() {
            self.wake(peer)?;
        }
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, peer: PeerIndex, lane: Lane, verdict: Verdict) -> Checked {
        let Peer { exchange, refused, .. } = self.peers.at_mut(peer)?;
        exchange.inbound.of(lane).standing.verdict = verdict;
        if verdict == Verdict::NO_SLOT {
            self.counters.refusals += 1;
            if !core::mem::replace(refused, true) {
                self.refused_count += 1;
                self.refused.push(&mut self.peers, peer)?;
            }
        }
        Ok(())
    }

    /// Something that was refused might be accepted now.
    #[inline]
    pub(super) fn room_changed(&mut self) {
        self.invitations_owed = self.refused_count;
    }

    /// Lets refused peers try again, in the order in which they were refused.
    #[inline]
    pub(crate) fn invite(&mut self) -> Checked {
        for _ in 0..self.invitations_owed.min(INVITATIONS_PER_POLL) {
            let index = self.refused.pop(&mut self.peers)?.ok_or(Fault::Broken)?;
            decrement(&mut self.invitations_owed)?;
            decrement(&mut self.refused_count)?;
            let peer = self.peers.at_mut(index)?;
            peer.refused = false;
            for lane in Lane::BOTH {
                if peer.exchange.inbound.of(lane).standing.verdict == Verdict::NO_SLOT {
                    peer.exchange.signals.insert(lane.invite());
                }
            }
            self.wake(index)?;
        }
        Ok(())
    }

    #[cold]
    fn on_signals(&mut self, peer: PeerIndex, signals: Signals) -> Checked {
        let exchange = &mut self.peers.at_mut(peer)?.exchange;
        for lane in Lane::BOTH {
            if signals.contains(lane.resume()) {
                exchange.inbound.of(lane).standing.verdict = Verdict::ACCEPTED;
            }
            if signals.contains(lane.invite()) {
                exchange.outbound.of(lane).invited = true;
                exchange.try_resume(&mut self.slots, lane)?;
            }
        }
        Ok(())
    }

    /// The operation that a peer names, if it is that peer's and waits at `stage`.
    #[inline]
    fn named(&mut self, peer: PeerIndex, slot: u32, stage: Stage) -> Checked<(OpId, &mut Op<S>)> {
        let id = Id::from_wire(slot);
        let op = self.slots.get_mut(id.index()).ok_or(Fault::Violation)?;
        require(op.stage == stage && op.peer.is_some_and(|own| own.slot == peer))?;
        Ok((id, op))
    }

    fn on_pull(&mut self, peer: PeerIndex, pull: Pull) -> Checked {
        let (id, op) = self.named(peer, pull.send_slot.get(), Stage::AwaitingPull)?;
        require(pull.len.get() <= op.len)?;
        (op.stage, op.wanted, op.counterpart) =
            (Stage::Streaming, pull.len.get(), pull.receive_slot.get());
        if op.wanted == 0 {
            return self.finish(id);
        }
        self.peers.at_mut(peer)?.exchange.bulk.push(&mut self.slots, id)
    }

    #[inline]
    fn on_data(&mut self, peer: PeerIndex, data: Data, payload: &[u8]) -> Checked {
        let (id, op) = self.named(peer, data.slot, Stage::AwaitingData)?;
        let whole_elements =
            op.shape.element == 1 || payload.len().is_multiple_of(op.shape.element.into());
        require(payload.len() as u64 <= op.wanted - op.done && whole_elements)?;
        match op.role {
            _ if data.failed => op.failure = Some(Failure::BadKey),
            Role::Access(_) => op.store_reply(payload)?,
            _ => self.store(id, payload)?,
        }
        let op = self.slots.at_mut(id)?;
        op.done += payload.len() as u64;
        if op.done == op.wanted { self.finish(id) } else { Ok(()) }
    }
}
