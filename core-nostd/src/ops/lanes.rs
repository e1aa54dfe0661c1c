//! The sending end of the lanes: what may go next, and what to do with the receiver's verdict.
//!
//! A receiver that refuses an operation drops the rest of its lane as well, and says so in every
//! acknowledgement. Once all of them are accounted for, and it has been invited if room was
//! lacking, the sender resumes the lane from the refused one.

use super::ledger::Ledger;
use super::op::{Flags, Op, OpId, Role, Stage};
use super::peer::{Exchange, Lanes, MAX_ALLOWANCE, Outbound, Standing, Verdict};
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
    #[cfg_attr(not(target_os = "none"), inline(always))]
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
            let in_turn = !(self.awaits_reads(op) || (fenced && behind_message));
            if self.may_send(Lane::Accesses, op, in_turn) {
                return Ok(Some((Lane::Accesses, id)));
            }
        }
        Ok(None)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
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

    #[inline]
    fn awaits_reads<S: Storage>(&self, access: &Op<S>) -> bool {
        self.reads >= if access.is_plain_read() { u16::MAX } else { 1 }
    }

    /// Whether `lane` alone has anything to send, and nothing has been refused. Its transmits then
    /// go in a run, for as long as [`may_follow`](Self::may_follow) allows.
    #[inline]
    pub(super) fn is_uncontested(&self, lane: Lane) -> bool {
        let Lanes { messages, accesses } = &self.outbound;
        let other = if lane == Lane::Messages { accesses } else { messages };
        other.queue.is_empty() && messages.is_open() && accesses.is_open()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn may_follow<S: Storage>(&mut self, lane: Lane, op: &mut Op<S>) -> bool {
        let in_turn = lane == Lane::Messages || !self.awaits_reads(op);
        self.may_send(lane, op, in_turn)
    }

    /// Notes that a piece of a transmit has been sent.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn start<S: Storage>(&mut self, lane: Lane, op: &mut Op<S>) -> Checked {
        if !op.flags.contains(Flags::STARTED) {
            self.lift_fence(op)?;
            op.flags.insert(Flags::STARTED);
            self.outbound.of(lane).in_flight += 1;
            self.started += 1;
            self.reads += u16::from(lane == Lane::Accesses && op.is_plain_read());
        }
        Ok(())
    }

    /// Stops counting a transmit that has ended.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn end_transmit<S: Storage>(
        &mut self,
        op: &mut Op<S>,
        ledger: &mut Ledger,
    ) -> Checked {
        decrement(&mut self.transmits)?;
        decrement(&mut ledger.transmits)?;
        self.withdraw(op)
    }

    /// Stops counting a transmit as started.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn withdraw<S: Storage>(&mut self, op: &mut Op<S>) -> Checked {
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
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn on_delivered(
        &mut self,
        peer: PeerIndex,
        manifest: Manifest,
        receipt: Receipt,
    ) -> Checked {
        let (mut cursor, mut left) = (manifest.first, manifest.count);
        while left > 0 {
            if let Some(id) = self.accept_run(peer, &mut cursor, &mut left, receipt)? {
                self.on_other_delivered(peer, id, receipt)?;
            }
        }
        if let Some(id) = manifest.unfinished.filter(|_| Standing::any_closed(receipt)) {
            // Learning of a refusal from an early piece saves sending the rest.
            let op = self.slots.at(id)?;
            if op.stage == Stage::Offered {
                self.peers
                    .at_mut(peer)?
                    .exchange
                    .outbound
                    .of(op.role.lane())
                    .hear(Standing::read(receipt, op.role.lane()).verdict);
            }
        }
        Ok(())
    }

    /// Moves the transmits from `cursor` on to their next stage, while they were accepted. Returns
    /// the operation at which that stopped, which it has stepped over.
    #[inline(never)]
    fn accept_run(
        &mut self,
        peer: PeerIndex,
        cursor: &mut Option<OpId>,
        left: &mut u16,
        receipt: Receipt,
    ) -> Checked<Option<OpId>> {
        let (slots, exchange) = (&mut *self.slots, &mut self.peers.at_mut(peer)?.exchange);
        let any_closed = Standing::any_closed(receipt);
        while *left > 0 {
            let id = cursor.ok_or(Fault::Broken)?;
            let op = slots.at_mut(id)?;
            (*cursor, *left, op.done) = (op.links.next, *left - 1, 0);
            let outbound = exchange.outbound.of(op.role.lane());
            let refuses =
                |standing: Standing| !standing.is_open() && standing.accepted == outbound.accepted;
            if op.stage != Stage::Offered
                || (any_closed && refuses(Standing::read(receipt, op.role.lane())))
            {
                return Ok(Some(id));
            }
            decrement(&mut outbound.in_flight)?;
            outbound.accepted = outbound.accepted.wrapping_add(1);
            if outbound.allowance < MAX_ALLOWANCE {
                outbound.allowance += 1;
            }
            match op.role {
                Role::Access(verb) if verb.returns_data() => op.stage = Stage::AwaitingData,
                _ if op.flags.contains(Flags::ANNOUNCE) => op.stage = Stage::AwaitingPull,
                _ => {
                    exchange.end_transmit(op, &mut self.ledger)?;
                    self.ledger.conclude(slots, &mut self.chunks, id)?;
                }
            }
        }
        Ok(None)
    }

    fn on_other_delivered(&mut self, peer: PeerIndex, id: OpId, receipt: Receipt) -> Checked {
        let op = self.slots.at_mut(id)?;
        match op.stage {
            Stage::Offered => {
                let verdict = Standing::read(receipt, op.role.lane()).verdict;
                return self.on_refused(peer, id, verdict);
            }
            Stage::Pulling if op.wanted > 0 => op.stage = Stage::AwaitingData,
            Stage::Pulling | Stage::Streaming => self.finish(id)?,
            _ => return Err(Fault::Broken),
        }
        Ok(())
    }

    #[cold]
    fn on_refused(&mut self, peer: PeerIndex, id: OpId, verdict: Verdict) -> Checked {
        let op = self.slots.at_mut(id)?;
        let lane = op.role.lane();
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
