//! The sending end of the lanes: what may go next, and what to do with the receiver's verdict.
//!
//! A receiver that refuses an operation drops the rest of its lane as well, and says so in every
//! acknowledgement. Once all of them are accounted for, and it has been invited if room was
//! lacking, the sender resumes the lane from the refused one.

use super::op::{Flags, Op, OpId, Role, Stage};
use super::peer::{Exchange, MAX_ALLOWANCE, Outbound, Standing, Verdict};
use super::{Manifest, Operations};
use crate::config::INLINE_BYTES;
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{Indexed, PeerIndex, Storage};
use crate::wire::datagram::Receipt;
use crate::wire::record::Lane;

impl Outbound {
    /// Learns what the receiver says of the lane.
    fn hear(&mut self, verdict: Verdict) {
        if self.is_open() && verdict != Verdict::ACCEPTED {
            (self.verdict, self.invited) = (verdict, false);
            if verdict == Verdict::NO_SLOT {
                self.allowance = self.in_flight.div_ceil(2).max(1);
            }
        }
    }
}

impl Exchange {
    /// The transmit that may be sent now: the one posted first, unless it has to wait.
    #[inline]
    pub(super) fn next_offer<S: Storage>(
        &mut self,
        slots: &mut [Op<S>],
    ) -> Checked<Option<(Lane, OpId)>> {
        let (message, access) =
            (self.outbound.messages.queue.head(), self.outbound.accesses.queue.head());
        let message_first = match (message, access) {
            (Some(message), Some(access)) => slots.at(message)?.order < slots.at(access)?.order,
            _ => message.is_some(),
        };
        // A message never overtakes an access; an access overtakes a message that is held up.
        if let Some(id) = message {
            let in_turn = message_first && self.outbound.accesses.is_open();
            if self.may_send(Lane::Messages, slots.at_mut(id)?, in_turn) {
                return Ok(Some((Lane::Messages, id)));
            }
        }
        if let Some(id) = access {
            let op = slots.at_mut(id)?;
            let fenced = op.flags.contains(Flags::FENCE)
                || (op.flags.contains(Flags::BEHIND_FENCE) && self.fences > 0);
            let behind_message = message_first || !self.outbound.messages.returned.is_empty();
            let in_turn = !(fenced && behind_message)
                && self.reads < if op.is_plain_read() { u16::MAX } else { 1 };
            if self.may_send(Lane::Accesses, op, in_turn) {
                return Ok(Some((Lane::Accesses, id)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn may_send<S: Storage>(&mut self, lane: Lane, op: &mut Op<S>, in_turn: bool) -> bool {
        let lane = self.outbound.of(lane);
        if op.flags.contains(Flags::STARTED) {
            op.flags.set(Flags::CUT_SHORT, !lane.is_open());
            return true;
        }
        in_turn
            && lane.is_open()
            && lane.in_flight < lane.allowance
            && (!op.flags.contains(Flags::FENCE) || self.started == 0)
    }

    /// Notes that a piece of a transmit has been sent.
    #[inline]
    pub(super) fn start<S: Storage>(&mut self, op: &mut Op<S>) -> Checked {
        if !op.flags.contains(Flags::STARTED) {
            self.lift_fence(op)?;
            op.flags.insert(Flags::STARTED);
            self.outbound.of(op.lane()).in_flight += 1;
            self.started += 1;
            self.reads += u16::from(op.is_plain_read());
        }
        Ok(())
    }

    /// Stops counting a transmit that has ended or been refused.
    #[inline]
    pub(super) fn withdraw<S: Storage>(&mut self, op: &mut Op<S>) -> Checked {
        if !op.flags.contains(Flags::STARTED) {
            return self.lift_fence(op);
        }
        op.flags.remove(Flags::STARTED | Flags::CUT_SHORT);
        if op.is_plain_read() {
            decrement(&mut self.reads)?;
        }
        decrement(&mut self.started)
    }

    #[inline]
    fn lift_fence<S: Storage>(&mut self, op: &mut Op<S>) -> Checked {
        if op.flags.contains(Flags::FENCE) {
            op.flags.remove(Flags::FENCE);
            if op.role == Role::Send {
                decrement(&mut self.fences)?;
            }
        }
        Ok(())
    }

    /// Opens a closed lane again if it is time to.
    pub(super) fn try_resume<S: Storage>(&mut self, slots: &mut [Op<S>], lane: Lane) -> Checked {
        let outbound = self.outbound.of(lane);
        if !outbound.is_open()
            && outbound.in_flight == 0
            && (outbound.verdict != Verdict::NO_SLOT || outbound.invited)
        {
            outbound.verdict = Verdict::ACCEPTED;
            outbound.queue.prepend(slots, &mut outbound.returned)?;
            self.signals.insert(lane.resume());
        }
        Ok(())
    }
}

impl<S: Storage> Operations<S> {
    #[inline]
    pub(super) fn on_delivered(
        &mut self,
        peer: PeerIndex,
        manifest: Manifest,
        receipt: Receipt,
    ) -> Checked {
        let mut cursor = manifest.first;
        for _ in 0..manifest.count {
            let id = cursor.ok_or(Fault::Broken)?;
            let op = self.slots.at_mut(id)?;
            cursor = op.links.next;
            op.done = 0;
            let next_stage = match op.stage {
                Stage::Offered => {
                    let standing = Standing::read(receipt, op.lane());
                    let outbound = self.peers.at_mut(peer)?.exchange.outbound.of(op.lane());
                    if !standing.is_open() && standing.accepted == outbound.accepted {
                        self.on_refused(peer, id, standing.verdict)?;
                        continue;
                    }
                    decrement(&mut outbound.in_flight)?;
                    outbound.accepted = outbound.accepted.wrapping_add(1);
                    outbound.allowance = (outbound.allowance + 1).min(MAX_ALLOWANCE);
                    match op.role {
                        Role::Access(verb) if verb.returns_data() => Some(Stage::AwaitingData),
                        _ => op.flags.contains(Flags::ANNOUNCE).then_some(Stage::AwaitingPull),
                    }
                }
                Stage::Pulling => (op.wanted > 0).then_some(Stage::AwaitingData),
                Stage::Streaming => None,
                _ => return Err(Fault::Broken),
            };
            match next_stage {
                Some(stage) => op.stage = stage,
                None => self.finish(id)?,
            }
        }
        if let Some(id) = manifest.unfinished {
            // Learning of a refusal from an early piece saves sending the rest.
            let op = self.slots.at(id)?;
            if op.stage == Stage::Offered {
                self.peers
                    .at_mut(peer)?
                    .exchange
                    .outbound
                    .of(op.lane())
                    .hear(Standing::read(receipt, op.lane()).verdict);
            }
        }
        Ok(())
    }

    #[cold]
    fn on_refused(&mut self, peer: PeerIndex, id: OpId, verdict: Verdict) -> Checked {
        let op = self.slots.at_mut(id)?;
        let lane = op.lane();
        let exchange = &mut self.peers.at_mut(peer)?.exchange;
        exchange.withdraw(op)?;
        let outbound = exchange.outbound.of(lane);
        outbound.hear(verdict);
        decrement(&mut outbound.in_flight)?;
        if let Some(why) = outbound.verdict.failure()? {
            // The failure is this one's alone: those behind it were merely in the way.
            outbound.verdict = Verdict::OVERTOOK;
            self.fail(id, why)?;
        } else {
            if verdict == Verdict::NO_BYTES && op.role == Role::Send && op.len > INLINE_BYTES as u64
            {
                op.flags.insert(Flags::ANNOUNCE);
            }
            outbound.returned.push(&mut self.slots, id)?;
        }
        self.peers.at_mut(peer)?.exchange.try_resume(&mut self.slots, lane)
    }
}
