//! Finding a place for a message that arrives, and putting its bytes there.

use super::op::{Flags, OpId, Role, Stage};
use super::payload::Payload;
use super::peer::Verdict;
use super::unpack::Outcome;
use super::{Envelope, Operations, PeerId};
use crate::fault::{Checked, Fault, require};
use crate::storage::{Indexed, Storage};
use crate::wire::record::{Body, Message};
use crate::{Buffer, Pool};

impl<S: Storage> Operations<S> {
    /// [`on_message`](Self::on_message), for the rarer messages that are not whole.
    #[inline(never)]
    pub(super) fn on_long_message(
        &mut self,
        peer: PeerId,
        message: Message,
        payload: &[u8],
    ) -> Checked<Outcome> {
        self.on_message(peer, message, payload)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn on_message(
        &mut self,
        peer: PeerId,
        message: Message,
        payload: &[u8],
    ) -> Checked<Outcome> {
        let (len, most_here) = match message.body {
            Body::Whole => (payload.len() as u64, u64::MAX),
            Body::Partial { len } => (len, len),
            Body::Announced { len, .. } => (len, 0),
        };
        require(payload.len() as u64 <= most_here)?;
        let envelope = Envelope { peer, tag: message.tag, data: message.data, len };
        let whole = matches!(message.body, Body::Whole);
        let first = |wanted: usize| payload.get(..wanted).unwrap_or(payload);

        while let Some(id) =
            self.matcher.receive_for(&self.slots, peer, message.tag, message.apart)?
        {
            let receive = self.slots.at_mut(id)?;
            if matches!(receive.role, Role::Receive) {
                self.unlist_receive(id)?;
                let receive = self.slots.at_mut(id)?;
                let buffer = receive.payload.buffer()?;
                let wanted = len.min(buffer.len() as u64);
                buffer.write(0, first(wanted as usize));
                receive.set_envelope(envelope, wanted);
                if whole && !receive.flags.contains(Flags::BOUND) {
                    self.ledger.conclude(&mut self.slots, &mut self.chunks, id)?;
                    return Ok(Outcome::Complete);
                }
                receive.stage = Stage::Landing;
                return self.follow(id, message.body, payload.len());
            }

            if self.ledger.vacant(Pool::Events) == Some(0) {
                return Ok(Outcome::Refused(Verdict::NO_SLOT));
            }
            let Some(share) = receive.carve(id, len) else {
                self.retire(id)?;
                continue;
            };
            receive.payload.buffer()?.write(share.offset, first(share.len));
            let (arrival, op) =
                self.ledger.take(&mut self.slots, Pool::Events, Role::Arrival, Stage::Landing)?;
            share.give_to(op, envelope);
            let outcome = if whole {
                self.ledger.conclude(&mut self.slots, &mut self.chunks, arrival)?;
                Outcome::Complete
            } else {
                self.hold(id)?;
                self.follow(arrival, message.body, payload.len())?
            };
            if share.is_last {
                self.retire(id)?;
            }
            return Ok(outcome);
        }
        self.keep_early(envelope, message, payload)
    }

    #[inline(never)]
    fn keep_early(
        &mut self,
        envelope: Envelope,
        message: Message,
        payload: &[u8],
    ) -> Checked<Outcome> {
        // A stranger may hold no more than it leaves, and none of the last quarter.
        let peer = self.peers.at(envelope.peer.slot)?;
        let trusted = peer.trusted || self.config.key.is_some();
        let reserved = if trusted { 0 } else { peer.mentions as usize + self.config.early / 4 };
        // The application cannot see a message that is apart, and so could never discard a stranger's.
        if self.vacant(Pool::Early) <= reserved || (message.apart && !trusted) {
            return Ok(Outcome::Refused(Verdict::NO_SLOT));
        }
        // Some chunks stay free for injects and fetches.
        let kept = if matches!(message.body, Body::Announced { .. }) { 0 } else { envelope.len };
        if !self
            .chunks
            .has_room(kept, (self.config.chunks / 4).max(2 * self.config.chunks_per_copy()))
        {
            return Ok(Outcome::Refused(Verdict::NO_BYTES));
        }
        let (id, op) =
            self.ledger.take(&mut self.slots, Pool::Early, Role::Arrival, Stage::Early)?;
        op.flags.set(Flags::APART, message.apart);
        op.set_envelope(envelope, envelope.len);
        self.chunks.keep(&mut op.payload, kept as usize, payload)?;
        self.peers.at_mut(envelope.peer.slot)?.mentions += 1;
        self.matcher.add_early(&mut self.slots, id)?;
        self.follow(id, message.body, payload.len())
    }

    /// Sees to the rest of a message, of which the first `arrived` bytes have been dealt with.
    #[inline(never)]
    fn follow(&mut self, id: OpId, body: Body, arrived: usize) -> Checked<Outcome> {
        let Body::Announced { slot, .. } = body else { return self.advance(id, arrived) };
        self.bind(id)?;
        let op = self.slots.at_mut(id)?;
        op.flags.insert(Flags::ANNOUNCE);
        op.counterpart = slot;
        if op.stage != Stage::Early {
            self.proceed(id)?;
        }
        Ok(Outcome::Complete)
    }

    /// Takes the next piece of a message that was sent eagerly.
    pub(super) fn land(&mut self, id: OpId, payload: &[u8]) -> Checked<Outcome> {
        self.store(id, payload)?;
        self.advance(id, payload.len())
    }

    #[inline]
    fn advance(&mut self, id: OpId, arrived: usize) -> Checked<Outcome> {
        let op = self.slots.at_mut(id)?;
        require(arrived as u64 <= op.len - op.done)?;
        op.done += arrived as u64;
        if op.done < op.len {
            self.bind(id)?;
            return Ok(Outcome::Partial(id));
        }
        if op.stage == Stage::Landing { self.finish(id) } else { self.unbind(id) }?;
        Ok(Outcome::Complete)
    }

    /// Copies as much of a message's next bytes as is wanted to their place.
    #[inline]
    pub(super) fn store(&mut self, id: OpId, bytes: &[u8]) -> Checked {
        let op = self.slots.at_mut(id)?;
        let len = op.wanted.saturating_sub(op.done).min(bytes.len() as u64) as usize;
        let (start, bytes) = (op.done as usize, bytes.get(..len).ok_or(Fault::Broken)?);
        match op.payload {
            _ if len == 0 => {}
            Payload::Share { buffer, offset, .. } => {
                self.slots.at_mut(buffer)?.payload.buffer()?.write(offset + start, bytes)
            }
            _ => self.chunks.open(&mut op.payload).write(start, bytes),
        }
        Ok(())
    }
}
