//! Ending operations early: by cancellation, or because their connection ended.

use super::op::{Flags, OpId, Role, Stage};
use super::{Operations, PeerId, Ticket};
use crate::Failure;
use crate::fault::Checked;
use crate::storage::{Id, Indexed, PeerIndex, Storage};

impl<S: Storage> Operations<S> {
    /// The earliest operation with `context` that can still be cancelled. Walks the table.
    pub(crate) fn find(&self, context: u64) -> Option<Ticket> {
        let cancellable = self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, op)| op.context == context && !op.is_apart() && op.can_be_cancelled());
        cancellable
            .map(|(index, op)| Ticket { slot: Id::new(index), order: op.order })
            .min_by_key(|ticket| ticket.order)
    }

    pub(crate) fn cancel(&mut self, ticket: Ticket) -> Checked<bool> {
        let Some(op) = self.redeem(ticket).filter(|op| op.can_be_cancelled()) else {
            return Ok(false);
        };
        if !op.is_transmit() {
            return self.cancel_receive(ticket.slot).map(|()| true);
        }
        let (peer, lane) = (op.peer()?.slot, op.role.lane());
        let exchange = &mut self.peers.at_mut(peer)?.exchange;
        let outbound = exchange.outbound.of(lane);
        // Only the head tells the two rings apart, and only the head needs to.
        let ring = if outbound.returned.head() == Some(ticket.slot) {
            &mut outbound.returned
        } else {
            &mut outbound.queue
        };
        ring.remove(&mut self.slots, ticket.slot)?;
        // The receiver may have room for the next one, though it had none for this.
        outbound.invited = true;
        exchange.try_resume(&mut self.slots, lane)?;
        self.wake(peer)?;
        self.fail(ticket.slot, Failure::Cancelled).map(|()| true)
    }

    fn cancel_receive(&mut self, id: OpId) -> Checked {
        let op = self.slots.at_mut(id)?;
        op.failure = Some(Failure::Cancelled);
        if op.role == Role::MultiBuffer {
            return self.retire(id);
        }
        self.unlist_receive(id)?;
        self.finish(id)
    }

    /// Cancels the receives that name `peer`, or all of them.
    pub(crate) fn cancel_receives(&mut self, peer: Option<PeerId>) -> Checked {
        if let Some(peer) = peer
            && self.peers.at(peer.slot)?.mentions == 0
        {
            return Ok(());
        }
        for id in (0..self.slots.len()).map(Id::new) {
            let op = self.slots.at(id)?;
            if op.stage == Stage::Posted && (peer.is_none() || op.peer == peer) {
                self.cancel_receive(id)?;
            }
        }
        Ok(())
    }

    /// Ends everything that needed the peer's connection. Whole early messages and posted
    /// receives do not, and stay.
    pub(super) fn fail_all_with(&mut self, peer: PeerIndex, why: Failure) -> Checked {
        let mut outcome = Ok(());
        for id in (0..self.slots.len()).map(Id::new) {
            let exchange = &self.peers.at(peer)?.exchange;
            if exchange.transmits == 0 && exchange.awaited == 0 {
                break;
            }
            let op = self.slots.at(id)?;
            let depends = op.is_transmit() || op.flags.contains(Flags::BOUND);
            if depends
                && !matches!(op.stage, Stage::Vacant | Stage::Complete)
                && op.peer.is_some_and(|own| own.slot == peer)
            {
                outcome = outcome.and(self.abandon(id, why));
            }
        }
        let peer = self.peers.at_mut(peer)?;
        (peer.exchange, peer.watched) = Default::default();
        outcome
    }

    fn abandon(&mut self, id: OpId, why: Failure) -> Checked {
        let op = self.slots.at_mut(id)?;
        match op.stage {
            // The failure waits for the receive that the claim will get.
            Stage::Claimed => {
                op.failure = Some(why);
                self.unbind(id)
            }
            // Nobody here knows of it, and its sender has an error.
            Stage::Early => {
                op.flags.insert(Flags::SILENT);
                self.unlist_early(id)?;
                self.finish(id)
            }
            Stage::Posted => self.unlist_receive(id).and_then(|()| self.fail(id, why)),
            _ => self.fail(id, why),
        }
    }
}
