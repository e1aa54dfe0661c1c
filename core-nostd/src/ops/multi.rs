//! Multi-receive: carving aligned places for many messages out of one buffer.

use super::op::{Flags, Op, OpId, Role, Stage};
use super::payload::Payload;
use super::{Envelope, Operations, Options, Selector, Ticket};
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{Indexed, Storage};
use crate::{Buffer, Error, Refused};

/// A message's place in a multi-receive buffer.
pub(super) struct Share {
    buffer: Ticket,
    context: u64,
    pub(super) offset: usize,
    pub(super) len: usize,
    /// The buffer must be retired once this message is in hand.
    pub(super) is_last: bool,
}

impl Share {
    /// `op` holds no payload.
    #[cfg_attr(not(target_os = "none"), inline(always))]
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

impl<S: Storage> Op<S> {
    /// Takes the next place in this multi-receive buffer for a message of `len` bytes, unless the
    /// message would do better in an empty buffer.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn carve(&mut self, id: OpId, len: u64) -> Option<Share> {
        let Self { len: capacity, wanted: offset, data: alignment, count: min_free, .. } = *self;
        let free = capacity - offset;
        if len > free && self.flags.contains(Flags::STARTED) {
            return None;
        }
        let len = len.min(free);
        self.flags |= if len > 0 { Flags::STARTED } else { Flags::empty() };
        self.done = offset + len;
        self.wanted = self.done + (len.wrapping_neg() & (alignment - 1));
        Some(Share {
            buffer: Ticket { slot: id, order: self.order },
            context: self.context,
            offset: offset as usize,
            len: len as usize,
            is_last: capacity.saturating_sub(self.wanted) < min_free,
        })
    }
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
        let (buffer, alignment) = (op.payload.buffer()?, self.config.alignment);
        let padding =
            buffer.address().ok_or(Error::NotContiguous)?.wrapping_neg() & (alignment - 1);
        if buffer.len() <= padding {
            return Err(Error::BufferTooSmall { len: buffer.len(), needed: padding + 1 });
        }
        (op.len, op.wanted) = (buffer.len() as u64, padding as u64);
        (op.data, op.count) = (alignment as u64, min_free.max(1) as u64);
        self.list_receive(id)?;

        while let Some(early) = self.matcher.early_for(&self.slots, &selector)? {
            let [op, holder] = self
                .slots
                .get_disjoint_mut([early.index(), id.index()])
                .map_err(|_| Fault::Broken)?;
            let Some(share) = holder.carve(id, op.len) else { return Ok(self.retire(id)?) };
            let (kept, arrived) = (op.payload.take(), op.done.min(share.len as u64) as usize);
            self.chunks.copy_out(&kept, arrived, holder.payload.buffer()?, share.offset)?;
            self.chunks.release(kept)?;
            share.give_to(op, op.envelope()?);
            self.unlist_early(early)?;
            self.hold(id)?;
            self.proceed(early)?;
            if share.is_last {
                return Ok(self.retire(id)?);
            }
        }
        Ok(())
    }

    /// Stops a buffer from taking messages. It is released once those that it took have landed.
    pub(super) fn retire(&mut self, id: OpId) -> Checked {
        self.unlist_receive(id)?;
        self.slots.at_mut(id)?.stage = Stage::Retired;
        self.release_if_done(id)
    }

    /// Keeps a buffer from being released until [`on_landed`](Self::on_landed).
    pub(super) fn hold(&mut self, id: OpId) -> Checked {
        self.slots.at_mut(id)?.counterpart += 1;
        Ok(())
    }

    /// A message that held the buffer has completed.
    pub(super) fn on_landed(&mut self, id: OpId) -> Checked {
        decrement(&mut self.slots.at_mut(id)?.counterpart)?;
        self.release_if_done(id)
    }

    fn release_if_done(&mut self, id: OpId) -> Checked {
        let op = self.slots.at(id)?;
        if op.stage != Stage::Retired || op.counterpart != 0 {
            return Ok(());
        }
        // Not `finish`, which leads here: firmware bounds its stack by having no recursion.
        self.unbind(id)?;
        self.ledger.conclude(&mut self.slots, &mut self.chunks, id)
    }
}
