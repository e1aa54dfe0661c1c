//! Posting receives, and giving them the messages that came early.

use super::op::{Flags, OpId, Role, Stage};
use super::payload::Payload;
use super::{Claim, Envelope, Operations, Options, Selector, Ticket};
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{Indexed, Storage};
use crate::{Buffer, Error, Pool, Refused};

impl<S: Storage> Operations<S> {
    #[inline]
    pub(crate) fn post_receive(
        &mut self,
        selector: Selector,
        buffer: S::Buffer,
        options: Options,
    ) -> Result<Ticket, Refused<S::Buffer>> {
        let ticket = self.take_receive(Role::Receive, selector, buffer, options)?;
        let placed = self.matcher.early_for(&self.slots, &selector).and_then(|early| match early {
            Some(early) => {
                self.unlist_early(early).and_then(|()| self.hand_over(early, ticket.slot))
            }
            None => self.list_receive(ticket.slot),
        });
        placed.map(|()| ticket).map_err(Refused::from_fault)
    }

    /// Gives a receive its slot, if it passes the checks.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn take_receive(
        &mut self,
        role: Role,
        selector: Selector,
        buffer: S::Buffer,
        options: Options,
    ) -> Result<Ticket, Refused<S::Buffer>> {
        let writable = buffer.is_writable().then_some(()).ok_or(Error::ReadOnly);
        let single = (role == Role::Receive || !selector.apart)
            .then_some(())
            .ok_or(Error::Unsupported("a multi-receive buffer cannot be apart"));
        if let Err(error) = self.check_post(Pool::Receives, selector.peer).and(writable).and(single)
        {
            return Err(Refused { error, buffer: Some(buffer) });
        }
        let taken = self.ledger.take(&mut self.slots, Pool::Receives, role, Stage::Posted);
        let (slot, op) = taken.map_err(Refused::from_fault)?;
        (op.peer, op.place, op.context) = (selector.peer, selector.ignore, options.context);
        op.flags = options.flags & Flags::QUIET;
        op.flags.set(Flags::APART, selector.apart);
        op.set_tag(selector.tag);
        op.payload.fill(Payload::Buffer(buffer));
        Ok(Ticket { slot, order: op.order })
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn list_receive(&mut self, id: OpId) -> Checked {
        if let Some(peer) = self.slots.at(id)?.peer {
            self.peers.at_mut(peer.slot)?.mentions += 1;
            if self.slots.at(id)?.is_apart() {
                self.bind(id)?;
                self.wake(peer.slot)?;
            }
        }
        // A refused message may be just what this receive is for.
        self.ledger.room_changed = true;
        self.matcher.add_receive(&mut self.slots, id)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn unlist_receive(&mut self, id: OpId) -> Checked {
        if let Some(peer) = self.slots.at(id)?.peer {
            decrement(&mut self.peers.at_mut(peer.slot)?.mentions)?;
        }
        self.matcher.remove_receive(&mut self.slots, id)
    }

    pub(super) fn unlist_early(&mut self, id: OpId) -> Checked {
        let op = self.slots.at_mut(id)?;
        op.stage = Stage::Claimed;
        let sender = op.peer()?;
        if self.knows(sender) {
            decrement(&mut self.peers.at_mut(sender.slot)?.mentions)?;
        }
        self.matcher.remove_early(&mut self.slots, id)
    }

    pub(crate) fn peek(&self, selector: Selector) -> Checked<Option<Envelope>> {
        self.matcher
            .early_for(&self.slots, &selector)?
            .map(|id| self.slots.at(id)?.envelope())
            .transpose()
    }

    pub(crate) fn claim(&mut self, selector: Selector) -> Checked<Option<Claim>> {
        let Some(slot) = self.matcher.early_for(&self.slots, &selector)? else { return Ok(None) };
        self.unlist_early(slot)?;
        let op = self.slots.at(slot)?;
        Ok(Some(Claim { envelope: op.envelope()?, ticket: Ticket { slot, order: op.order } }))
    }

    fn claimed(&self, claim: Claim) -> Result<OpId, Error> {
        let current = self.redeem(claim.ticket).is_some_and(|op| op.stage == Stage::Claimed);
        current.then_some(claim.ticket.slot).ok_or(Error::StaleClaim)
    }

    pub(crate) fn receive_claimed(
        &mut self,
        claim: Claim,
        buffer: S::Buffer,
        options: Options,
    ) -> Result<Ticket, Refused<S::Buffer>> {
        let early = match self.claimed(claim) {
            Ok(early) => early,
            Err(error) => return Err(Refused { error, buffer: Some(buffer) }),
        };
        let ticket = self.take_receive(Role::Receive, Selector::UNTAGGED, buffer, options)?;
        self.hand_over(early, ticket.slot).map(|()| ticket).map_err(Refused::from_fault)
    }

    pub(crate) fn discard(&mut self, claim: Claim) -> Result<(), Error> {
        let id = self.claimed(claim)?;
        let op = self.slots.at_mut(id)?;
        op.flags.insert(Flags::SILENT);
        op.wanted = 0;
        self.chunks.release(op.payload.take())?;
        Ok(self.proceed(id)?)
    }

    /// Moves an early message, whole or not, into a receive.
    fn hand_over(&mut self, early: OpId, receive: OpId) -> Checked {
        let [early_op, op] = self
            .slots
            .get_disjoint_mut([early.index(), receive.index()])
            .map_err(|_| Fault::Broken)?;
        let buffer = op.payload.buffer()?;
        let wanted = early_op.len.min(buffer.len() as u64);
        self.chunks.copy_out(&early_op.payload, early_op.done.min(wanted) as usize, buffer, 0)?;

        let envelope = early_op.envelope()?;
        op.set_envelope(envelope, wanted);
        op.flags |= early_op.flags & (Flags::ANNOUNCE | Flags::BOUND);
        (op.done, op.counterpart, op.failure) =
            (early_op.done, early_op.counterpart, early_op.failure.or(op.failure));
        if early_op.flags.contains(Flags::BOUND) {
            let landing =
                &mut self.peers.at_mut(envelope.peer.slot)?.exchange.inbound.messages.landing;
            if *landing == Some(early) {
                *landing = Some(receive);
            }
        }
        self.free_slot(early)?;
        self.proceed(receive)
    }

    /// Gets the rest of a message that now has a place, or ends it if nothing more will come.
    pub(super) fn proceed(&mut self, id: OpId) -> Checked {
        let op = self.slots.at_mut(id)?;
        if !op.flags.contains(Flags::BOUND) {
            return self.finish(id);
        }
        if !op.flags.contains(Flags::ANNOUNCE) {
            op.stage = Stage::Landing;
            return Ok(());
        }
        op.stage = Stage::Pulling;
        let peer = op.peer()?.slot;
        self.peers.at_mut(peer)?.exchange.urgent.push(&mut self.slots, id)?;
        self.wake(peer).map(drop)
    }
}
