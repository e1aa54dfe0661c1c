//! How every operation ends.

use super::op::{Flags, Op, OpId, Role, Stage, Verb};
use super::payload::Payload;
use super::{Key, Operations, PeerId, Ticket};
use crate::Failure;
use crate::fault::Checked;
use crate::storage::{Indexed, Storage};

/// What a completion is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Kind {
    /// A send.
    Send,
    /// A receive, with the message in its buffer.
    Receive,
    /// A message in a multi-receive buffer, with that buffer's context. See
    /// [`Endpoint::view`](crate::Endpoint::view).
    Message,
    /// A multi-receive buffer, handed back after all of its messages.
    Released,
    /// A write or put.
    Write,
    /// A read, get or describe.
    Read,
    /// An atomic operation that returns nothing.
    Atomic,
    /// An atomic operation that returns the old values.
    Fetch,
    /// A peer's write with data, which has taken effect here.
    RemoteWrite,
    /// A peer's atomic operation with data, likewise.
    RemoteAtomic,
}

/// The end of an operation.
#[derive(Debug)]
pub struct Completion<B> {
    /// What ended.
    pub kind: Kind,
    /// How it ended.
    pub result: Result<(), Failure>,
    /// The context that it was posted with; 0 for what a peer did to a window.
    pub context: u64,
    /// The other end. A receive that never matched has none, unless it named one.
    pub peer: Option<PeerId>,
    /// The bytes sent or stored; for [`Kind::Released`], those used. 0 after a failure other than
    /// truncation.
    pub len: usize,
    /// The bytes of a truncated message that did not fit.
    pub overflow: u64,
    /// Where the bytes start in the multi-receive buffer, or in the window.
    pub offset: usize,
    /// The message's tag.
    pub tag: Option<u64>,
    /// The remote data that the peer sent.
    pub data: Option<u64>,
    /// The operation's buffer, handed back. A multi-receive message or an inject has none.
    pub buffer: Option<B>,
    /// The slot of a message's multi-receive buffer.
    holder: Option<OpId>,
    /// That buffer's order, or a remote write's key. Sharing a field keeps a completion within
    /// 128 bytes, which are moved without a call.
    holder_name: u64,
}

impl<B> Completion<B> {
    /// The window that a [`Kind::RemoteWrite`] or [`Kind::RemoteAtomic`] went to.
    pub fn window(&self) -> Option<Key> {
        matches!(self.kind, Kind::RemoteWrite | Kind::RemoteAtomic).then_some(Key(self.holder_name))
    }
}

impl<S: Storage> Operations<S> {
    /// Ends an operation badly. It is in no queue.
    #[cold]
    pub(super) fn fail(&mut self, id: OpId, why: Failure) -> Checked {
        self.slots.at_mut(id)?.failure = Some(why);
        self.finish(id)
    }

    /// Ends an operation that is in no queue: counts it, and reports or frees it.
    pub(super) fn finish(&mut self, id: OpId) -> Checked {
        self.unbind(id)?;
        let op = self.slots.at_mut(id)?;
        match op.role {
            Role::Send | Role::Access(_) => {
                self.peers.at_mut(op.peer()?.slot)?.exchange.end_transmit(op, &mut self.ledger)?;
            }
            Role::Service(verb) if verb != Verb::Describe => {
                if let Some(window) = self.windows.serving(op) {
                    window.counts.add(verb.returns_data(), op.failure.is_none());
                }
            }
            _ => {}
        }
        let holder =
            if let Payload::Share { buffer, .. } = op.payload { Some(buffer) } else { None };
        self.ledger.conclude(&mut self.slots, &mut self.chunks, id)?;
        holder.map_or(Ok(()), |buffer| self.on_landed(buffer))
    }

    #[inline]
    pub(crate) fn has_completion(&self) -> bool {
        !self.ledger.completed.is_empty()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn next_completion(&mut self) -> Checked<Option<Completion<S::Buffer>>> {
        let Some(id) = self.ledger.completed.pop(&mut self.slots)? else { return Ok(None) };
        self.completion_of(id)
    }

    pub(crate) fn is_finished(&self, ticket: Ticket) -> bool {
        self.redeem(ticket).is_none_or(|op| op.stage == Stage::Complete)
    }

    pub(crate) fn take_completion(
        &mut self,
        ticket: Ticket,
    ) -> Checked<Option<Completion<S::Buffer>>> {
        match self.redeem(ticket) {
            Some(op) if op.is_apart() && op.stage == Stage::Complete => {
                self.completion_of(ticket.slot)
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn detach(&mut self, ticket: Ticket) -> Checked {
        if self.take_completion(ticket)?.is_none() && self.redeem(ticket).is_some_and(Op::is_apart)
        {
            self.slots.at_mut(ticket.slot)?.flags.insert(Flags::SILENT);
        }
        Ok(())
    }

    /// Frees the slot of a complete operation that is in no queue.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn completion_of(&mut self, id: OpId) -> Checked<Option<Completion<S::Buffer>>> {
        let op = self.slots.at_mut(id)?;
        let (kind, len) = match op.role {
            Role::Send => (Kind::Send, op.len),
            Role::Receive => (Kind::Receive, op.wanted),
            Role::Arrival => (Kind::Message, op.wanted),
            Role::MultiBuffer => (Kind::Released, op.done),
            Role::Access(Verb::Write) => (Kind::Write, op.len),
            Role::Access(Verb::Atomic) => (Kind::Atomic, op.len),
            Role::Access(Verb::Read | Verb::Describe) => (Kind::Read, op.wanted),
            Role::Access(Verb::Fetch) => (Kind::Fetch, op.wanted),
            Role::Service(Verb::Atomic) => (Kind::RemoteAtomic, op.len),
            Role::Service(_) => (Kind::RemoteWrite, op.len),
        };
        let (holder, holder_name, offset) = match op.payload {
            Payload::Share { buffer, offset, order } => (Some(buffer), order, offset),
            _ if matches!(op.role, Role::Service(_)) => (None, op.label, op.place as usize),
            _ => (None, 0, 0),
        };
        let (len, overflow) = match op.failure {
            Some(Failure::Truncated) => (len, op.len.saturating_sub(op.wanted)),
            Some(_) if kind != Kind::Released => (0, 0),
            _ => (len, 0),
        };
        Ok(Some(Completion {
            kind,
            result: op.failure.map_or(Ok(()), Err),
            context: op.context,
            peer: op.peer,
            len: len as usize,
            overflow,
            offset,
            tag: op.tag(),
            data: op.data().filter(|_| !op.is_transmit()),
            holder,
            holder_name,
            buffer: self.ledger.release(id, op, &mut self.chunks)?,
        }))
    }

    /// The multi-receive buffer that holds a completion's message, until it is handed back.
    #[inline]
    pub(crate) fn holder(&self, completion: &Completion<S::Buffer>) -> Option<&S::Buffer> {
        let ticket = Ticket { slot: completion.holder?, order: completion.holder_name };
        match &self.redeem(ticket)?.payload {
            Payload::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }
}
