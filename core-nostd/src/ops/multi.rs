//! Multi-receive: carving aligned places for many messages out of one buffer.

use super::op::{Op, OpId, Role, Stage};
use super::payload::Payload;
use super::{Envelope, Operations, Options, Selector, Ticket};
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{Indexed, Storage};
use crate::{Buffer, Error, Refused};

/// A message's place in a multi-receive buffer.
pub(super) struct Share {
    buffer: Ticket,
    context: u64,
    offset: usize,
    len: usize,
}

impl Share {
    /// `op` holds no payload.
    #[inline]
    pub(super) fn give_to<S: Storage>(&self, op: &mut Op<S>, envelope: Envelope) {
        op.context = self.context;
        op.payload.fill(Payload::Share {
            buffer: self.buffer.slot,
            offset: self.offset,
            order: self.buffer.order,
        });
        op.set_envelope(envelope, self.len as u64);
    }
}

/// The first offset from `offset` on whose address is aligned.
#[inline]
fn align(base: usize, offset: usize, alignment: usize) -> usize {
    offset + (base.wrapping_add(offset).wrapping_neg() & alignment.wrapping_sub(1))
}

impl<S: Storage> Operations<S> {
    pub(crate) fn post_multi(
        &mut self,
        selector: Selector,
        buffer: S::Buffer,
        min_free: usize,
        context: u64,
    ) -> Result<Ticket, Refused<S::Buffer>> {
        // A buffer that holds its bytes itself has no final address yet, so it is judged in its slot.
        let ticket =
            self.take_receive(Role::MultiBuffer, selector, buffer, Options::new(context))?;
        match self.start_multi(ticket.slot, selector, min_free) {
            Ok(()) => Ok(ticket),
            Err(Error::Internal) => Err(Refused::from_fault(Fault::Broken)),
            Err(error) => Err(Refused {
                error,
                buffer: self.free_slot(ticket.slot).map_err(Refused::from_fault)?,
            }),
        }
    }

    fn start_multi(&mut self, id: OpId, selector: Selector, min_free: usize) -> Result<(), Error> {
        let op = self.slots.at_mut(id)?;
        let buffer = op.payload.buffer()?;
        let needed =
            align(buffer.address().ok_or(Error::NotContiguous)?, 0, self.config.alignment) + 1;
        if buffer.len() < needed {
            return Err(Error::BufferTooSmall { len: buffer.len(), needed });
        }
        (op.data, op.count) = (self.config.alignment as u64, min_free.max(1) as u64);
        self.list_receive(id)?;

        while self.slots.at(id)?.stage == Stage::Posted
            && let Some(early) = self.matcher.early_for(&self.slots, &selector)?
            && let Some(share) = self.carve(id, self.slots.at(early)?.len)?
        {
            self.unlist_early(early)?;
            let [op, holder] = self
                .slots
                .get_disjoint_mut([early.index(), id.index()])
                .map_err(|_| Fault::Broken)?;
            let (kept, arrived) = (op.payload.take(), op.done.min(share.len as u64) as usize);
            self.chunks.copy_out(&kept, arrived, holder.payload.buffer()?, share.offset)?;
            self.chunks.release(kept)?;
            share.give_to(op, op.envelope()?);
            self.proceed(early)?;
        }
        Ok(())
    }

    /// Takes the next place in a buffer for a message of `len` bytes. If the message would do
    /// better in an empty buffer, retires this one instead.
    #[inline]
    pub(super) fn carve(&mut self, id: OpId, len: u64) -> Checked<Option<Share>> {
        let op = self.slots.at_mut(id)?;
        let (alignment, min_free) = (op.data as usize, op.count as usize);
        let buffer = op.payload.buffer()?;
        let (base, capacity) = (buffer.address().ok_or(Fault::Broken)?, buffer.len());
        let offset = align(base, op.done as usize, alignment);
        let free = capacity.checked_sub(offset).ok_or(Fault::Broken)?;
        if len > free as u64 && offset > align(base, 0, alignment) {
            self.retire(id)?;
            return Ok(None);
        }
        let len = len.min(free as u64) as usize;
        op.done = (offset + len) as u64;
        op.counterpart += 1;
        let share = Share {
            buffer: Ticket { slot: id, order: op.order },
            context: op.context,
            offset,
            len,
        };
        if capacity.saturating_sub(align(base, offset + len, alignment)) < min_free {
            self.retire(id)?;
        }
        Ok(Some(share))
    }

    /// Stops a buffer from taking messages. It is released once those that it took have landed.
    pub(super) fn retire(&mut self, id: OpId) -> Checked {
        self.unlist_receive(id)?;
        self.slots.at_mut(id)?.stage = Stage::Retired;
        self.release_if_done(id)
    }

    /// One of the buffer's messages has completed.
    #[inline]
    pub(super) fn on_landed(&mut self, id: OpId) -> Checked {
        decrement(&mut self.slots.at_mut(id)?.counterpart)?;
        self.release_if_done(id)
    }

    #[inline]
    fn release_if_done(&mut self, id: OpId) -> Checked {
        let op = self.slots.at_mut(id)?;
        if op.stage == Stage::Retired && op.counterpart == 0 {
            op.stage = Stage::Complete;
            self.completed.push(&mut self.slots, id)?;
        }
        Ok(())
    }
}
