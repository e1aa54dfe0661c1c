//! Posting what goes to a peer.

use super::op::{Flags, Op, Role, Stage};
use super::payload::Payload;
use super::{Operations, Options, PeerId, Source, Ticket};
use crate::fault::Checked;
use crate::storage::{Indexed, Storage};
use crate::{Buffer, Error, Pool, Refused};

/// An accepted transmit.
pub(crate) struct Queued {
    pub(crate) ticket: Ticket,
    /// It is its peer's first since the last poll.
    pub(crate) first: bool,
}

impl<S: Storage> Operations<S> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn post_send(
        &mut self,
        peer: PeerId,
        tag: Option<u64>,
        source: Source<'_, S::Buffer>,
        options: Options,
    ) -> Result<Queued, Refused<S::Buffer>> {
        let len = match self.check_transmit(peer, &source) {
            Ok(len) => len,
            Err(error) => return Err(Refused { error, buffer: source.into_buffer() }),
        };
        let announce = len > self.config.max_eager;
        let queued = self.queue_transmit(peer, Role::Send, source, options, |op| {
            op.set_tag(tag);
            op.len = len as u64;
            if announce {
                op.flags.insert(Flags::ANNOUNCE);
            }
        });
        queued.map_err(Refused::from_fault)
    }

    /// Returns the source's length.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn check_transmit(
        &self,
        peer: PeerId,
        source: &Source<'_, S::Buffer>,
    ) -> Result<usize, Error> {
        self.check_post(Pool::Transmits, Some(peer))?;
        match source {
            Source::Buffer(buffer) => Ok(buffer.len()),
            Source::Inject(bytes) if bytes.len() > self.config.max_copy => {
                Err(Error::TooLongToInject { len: bytes.len(), limit: self.config.max_copy })
            }
            Source::Inject(bytes)
                if !self.chunks.has_room(bytes.len() as u64, self.config.chunks_per_copy()) =>
            {
                Err(self.config.full(Pool::Chunks))
            }
            Source::Inject(bytes) => Ok(bytes.len()),
        }
    }

    /// Queues a transmit that has passed its checks. `describe` fills in what its role needs.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn queue_transmit(
        &mut self,
        peer: PeerId,
        role: Role,
        source: Source<'_, S::Buffer>,
        options: Options,
        describe: impl FnOnce(&mut Op<S>),
    ) -> Checked<Queued> {
        let (id, op) = self.ledger.take(&mut self.slots, Pool::Transmits, role, Stage::Offered)?;
        (op.peer, op.context, op.data, op.flags) =
            (Some(peer), options.context, options.data, options.flags);
        match source {
            Source::Buffer(buffer) => op.payload.fill(Payload::Buffer(buffer)),
            Source::Inject(bytes) => self.chunks.keep(&mut op.payload, bytes.len(), bytes)?,
        }
        describe(op);

        let exchange = &mut self.peers.at_mut(peer.slot)?.exchange;
        if role == Role::Send {
            exchange.fences += u32::from(op.flags.contains(Flags::FENCE));
        } else if exchange.fences > 0 {
            op.flags.insert(Flags::BEHIND_FENCE);
        }
        exchange.transmits += 1;
        self.ledger.transmits += 1;
        let ticket = Ticket { slot: id, order: op.order };
        exchange.outbound.of(role.lane()).queue.push(&mut self.slots, id)?;
        Ok(Queued { ticket, first: self.wake(peer.slot)? })
    }
}
