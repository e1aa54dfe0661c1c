//! The receiving end of the lanes: handing each record to its operation, or refusing it.

use super::op::{Op, OpId, Role, Stage};
use super::peer::{Peer, Verdict};
use super::{Operations, PeerId};
use crate::Failure;
use crate::fault::{Checked, Fault, decrement, require};
use crate::storage::{Id, Indexed, PeerIndex, Storage};
use crate::wire::record::{self, Body, Data, Lane, Message, More, Pull, Record, Signals};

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
    #[inline(never)]
    pub(super) fn unpack(&mut self, peer: PeerIndex, mut records: &[u8]) -> Checked {
        let sender = self.peers.at(peer)?.id(peer);
        while let Some(record) = Record::peek(records)? {
            match record {
                Record::Message => self.unpack_messages(sender, &mut records)?,
                Record::Access => {
                    let (access, payload) = record::take(&mut records)?;
                    if self.starts_in(peer, Lane::Accesses)? {
                        let outcome = self.on_access(sender, &access, payload)?;
                        self.settle(peer, Lane::Accesses, outcome)?;
                    }
                }
                Record::More => self.on_more(peer, record::take(&mut records)?)?,
                Record::Data => self.on_data(peer, record::take(&mut records)?)?,
                Record::Pull => self.on_pull(peer, record::take(&mut records)?.0)?,
                Record::Signal => self.on_signals(peer, record::take(&mut records)?.0)?,
            }
        }
        if self.peers.at(peer)?.exchange.has_output() {
            self.wake(peer)?;
        }
        Ok(())
    }

    /// Takes a run of messages, up to one that is not accepted whole.
    #[inline(never)]
    fn unpack_messages(&mut self, sender: PeerId, records: &mut &[u8]) -> Checked {
        let peer = sender.slot;
        if self.starts_in(peer, Lane::Messages)?
            && !self.peers.at(peer)?.exchange.inbound.accesses.standing.is_open()
        {
            self.refuse(peer, Lane::Messages, Verdict::OVERTOOK)?;
        }
        if !self.starts_in(peer, Lane::Messages)? {
            return record::take::<Message>(records).map(drop);
        }
        let (mut rest, mut accepted) = (*records, 0u16);
        let last = loop {
            let (message, payload) = record::take::<Message>(&mut rest)?;
            let outcome = match message.body {
                Body::Whole => self.on_message(sender, message, payload)?,
                _ => self.on_long_message(sender, message, payload)?,
            };
            if !matches!(outcome, Outcome::Complete) || !Record::is_message(rest) {
                break outcome;
            }
            accepted += 1;
        };
        *records = rest;
        let standing = &mut self.peers.at_mut(peer)?.exchange.inbound.messages.standing;
        standing.accepted = standing.accepted.wrapping_add(accepted);
        self.settle(peer, Lane::Messages, last)
    }

    /// Whether an operation that starts in `lane` is to be looked at, rather than dropped.
    #[inline]
    fn starts_in(&mut self, peer: PeerIndex, lane: Lane) -> Checked<bool> {
        let inbound = self.peers.at_mut(peer)?.exchange.inbound.of(lane);
        require(inbound.landing.is_none())?;
        Ok(inbound.standing.is_open())
    }

    #[inline]
    fn on_more(&mut self, peer: PeerIndex, (More(lane), payload): (More, &[u8])) -> Checked {
        let inbound = self.peers.at_mut(peer)?.exchange.inbound.of(lane);
        let outcome = match (inbound.landing.take(), lane) {
            (Some(id), Lane::Messages) => self.land(id, payload)?,
            (Some(id), Lane::Accesses) => self.serve(id, payload)?,
            (None, _) => return require(!inbound.standing.is_open()),
        };
        self.settle(peer, lane, outcome)
    }

    #[inline]
    fn settle(&mut self, peer: PeerIndex, lane: Lane, outcome: Outcome) -> Checked {
        let inbound = self.peers.at_mut(peer)?.exchange.inbound.of(lane);
        match outcome {
            Outcome::Complete => {
                inbound.standing.accepted = inbound.standing.accepted.wrapping_add(1)
            }
            Outcome::Partial(id) => inbound.landing = Some(id),
            Outcome::Refused(verdict) => self.refuse(peer, lane, verdict)?,
        }
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, peer: PeerIndex, lane: Lane, verdict: Verdict) -> Checked {
        let Peer { exchange, refused, .. } = self.peers.at_mut(peer)?;
        exchange.inbound.of(lane).standing.verdict = verdict;
        if verdict == Verdict::NO_SLOT {
            self.ledger.counters.refusals += 1;
            if !core::mem::replace(refused, true) {
                self.refused_count += 1;
                self.refused.push(&mut self.peers, peer)?;
            }
        }
        Ok(())
    }

    /// Lets refused peers try again, in the order in which they were refused.
    #[inline]
    pub(crate) fn invite(&mut self) -> Checked {
        if core::mem::take(&mut self.ledger.room_changed) {
            self.invitations_owed = self.refused_count;
        }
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
    fn on_data(&mut self, peer: PeerIndex, (data, payload): (Data, &[u8])) -> Checked {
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
