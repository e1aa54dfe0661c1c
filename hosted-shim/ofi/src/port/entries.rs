//! The core's completions as libfabric's entries, in queues that grow.

use std::collections::VecDeque;

use muslin_hosted::{Address, Buffer, Completion, Core, Envelope, Failure, Kind};

use super::State;
use crate::abi::*;
use crate::error::Errno;
use crate::memory::Memory;

/// One of an endpoint's two bindings to a completion queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Transmit,
    Receive,
}

/// A completion, in the widest format.
#[derive(Clone, Copy)]
pub struct Entry {
    pub fields: CqEntry,
    pub source: u64,
    /// Whether it has a [`Problem`] in its queue.
    failed: bool,
}

/// What an error entry has beyond the fields of any other.
#[derive(Clone, Copy)]
pub struct Problem {
    pub errno: Errno,
    pub failure: Option<Failure>,
    pub overflow: usize,
    /// The sender, for `FI_SOURCE_ERR`.
    pub stranger: Option<Address>,
}

impl From<Errno> for Problem {
    fn from(errno: Errno) -> Self {
        Self { errno, failure: None, overflow: 0, stranger: None }
    }
}

/// The entries that wait for one completion queue.
#[derive(Default)]
pub struct Queue {
    entries: VecDeque<Entry>,
    problems: VecDeque<Problem>,
    /// How many it has ever been given.
    pub(super) pushed: u64,
}

impl Queue {
    /// Takes the oldest entry, unless it is an error.
    #[inline]
    pub fn pop(&mut self) -> Option<Entry> {
        self.entries.pop_front_if(|entry| !entry.failed)
    }

    /// Takes the oldest entry, if it is an error.
    pub fn pop_error(&mut self) -> Option<(Entry, Problem)> {
        Some((self.entries.pop_front_if(|entry| entry.failed)?, self.problems.pop_front()?))
    }

    /// Whether the oldest entry is an error.
    #[inline]
    pub fn has_error(&self) -> bool {
        self.entries.front().is_some_and(|entry| entry.failed)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

/// An endpoint's entries.
#[derive(Default)]
pub struct Entries {
    queues: [Queue; 2],
    /// Which queue each side's entries join. They share one if they share a completion queue.
    routes: [Option<Side>; 2],
    strangers_are_errors: bool,
    /// The core counts atomics among writes and reads.
    pub atomics_posted: u64,
}

impl Entries {
    pub fn new(routes: [Option<Side>; 2], strangers_are_errors: bool) -> Self {
        Self { routes, strangers_are_errors, ..Self::default() }
    }

    #[inline]
    pub fn queue(&mut self, side: Side) -> &mut Queue {
        &mut self.queues[side as usize]
    }

    #[inline]
    fn routed(&mut self, side: Side) -> Option<&mut Queue> {
        Some(self.queue(self.routes[side as usize]?))
    }

    #[inline(always)]
    fn push(&mut self, side: Side, fields: CqEntry, source: u64) {
        if let Some(queue) = self.routed(side) {
            queue.entries.push_back(Entry { fields, source, failed: false });
            queue.pushed += 1;
        }
    }

    #[cold]
    fn push_error(&mut self, side: Side, fields: CqEntry, source: u64, problem: Problem) {
        if let Some(queue) = self.routed(side) {
            queue.entries.push_back(Entry { fields, source, failed: true });
            queue.problems.push_back(problem);
            queue.pushed += 1;
        }
    }

    /// Marks the end of a multi-receive buffer on its last message, if that is still unread.
    fn release_with_last(&mut self, context: Context, buffer: &Memory) -> bool {
        let last = self.routed(Side::Receive).and_then(|queue| queue.entries.back_mut());
        let Some(Entry { fields, failed: false, .. }) = last else { return false };
        let inside = fields.buf.wrapping_sub(buffer.address().unwrap_or(0)) < buffer.len();
        let is_last = inside
            && fields.op_context == context
            && fields.flags & (FI_RECV | FI_MULTI_RECV) == FI_RECV;
        if is_last {
            fields.flags |= FI_MULTI_RECV;
        }
        is_last
    }
}

#[inline]
fn describe(
    context: Context,
    flags: u64,
    len: usize,
    tag: Option<u64>,
    data: Option<u64>,
) -> CqEntry {
    CqEntry {
        op_context: context,
        flags: flags | data.map_or(0, |_| FI_REMOTE_CQ_DATA),
        len,
        buf: 0,
        data: data.unwrap_or(0),
        tag: tag.unwrap_or(0),
    }
}

impl State {
    #[inline]
    pub(super) fn drain(&mut self, core: &mut Core<Memory>) {
        while core.has_completion()
            && let Some(completion) = core.next_completion()
        {
            self.report(core, &completion);
            self.recycle(completion.buffer);
        }
    }

    /// Reports what a peek found, or that it found nothing.
    pub fn report_peek(&mut self, context: Context, tag: Option<u64>, found: Option<Envelope>) {
        let flags = FI_RECV | tag.map_or(FI_MSG, |_| FI_TAGGED);
        match found {
            Some(Envelope { peer, tag, data, len }) => {
                let fields = describe(context, flags, len as usize, tag, data);
                self.entries.push(Side::Receive, fields, self.source(peer));
            }
            None => {
                let fields = describe(context, flags, 0, tag, None);
                self.entries.push_error(
                    Side::Receive,
                    fields,
                    FI_ADDR_NOTAVAIL,
                    Errno::NOMSG.into(),
                );
            }
        }
    }

    #[inline]
    fn report(&mut self, core: &Core<Memory>, completion: &Completion<Memory>) {
        let &Completion { kind, result, len, tag, data, .. } = completion;
        let context = completion.context as Context;
        let family = tag.map_or(FI_MSG, |_| FI_TAGGED);
        let (side, flags) = match kind {
            Kind::Send => (Side::Transmit, family | FI_SEND),
            Kind::Write => (Side::Transmit, FI_RMA | FI_WRITE),
            Kind::Read => (Side::Transmit, FI_RMA | FI_READ),
            Kind::Atomic => (Side::Transmit, FI_ATOMIC | FI_WRITE),
            Kind::Fetch => (Side::Transmit, FI_ATOMIC | FI_READ),
            Kind::Receive | Kind::Message => (Side::Receive, family | FI_RECV),
            Kind::Released if result.is_ok() => (Side::Receive, FI_MULTI_RECV),
            Kind::Released => (Side::Receive, family | FI_RECV | FI_MULTI_RECV),
            Kind::RemoteWrite => (Side::Receive, FI_RMA | FI_REMOTE_WRITE),
            Kind::RemoteAtomic => (Side::Receive, FI_ATOMIC | FI_REMOTE_WRITE),
        };
        let mut fields = describe(context, flags, len, tag, data);
        let mut quiet = completion.buffer.as_ref().is_some_and(Memory::is_quiet);
        match (kind, &completion.buffer) {
            (Kind::Message, _) => {
                let buffer = core.multi_buffer(completion);
                fields.buf =
                    buffer.and_then(Buffer::address).map_or(0, |start| start + completion.offset);
                quiet = buffer.is_some_and(Memory::is_quiet);
            }
            (Kind::Receive, Some(buffer)) => fields.buf = buffer.address().unwrap_or(0),
            (Kind::Released, Some(buffer)) => {
                fields.len = 0;
                quiet = result.is_ok() && self.entries.release_with_last(context, buffer);
            }
            _ => {}
        }

        let sender = completion.peer.filter(|_| side == Side::Receive && kind != Kind::Released);
        let source = sender.map_or(FI_ADDR_NOTAVAIL, |peer| self.source(peer));
        if let Err(failure) = result {
            let overflow = completion.overflow as usize;
            let problem =
                Problem { failure: Some(failure), overflow, ..Errno::from(failure).into() };
            self.entries.push_error(side, fields, source, problem);
        } else if self.entries.strangers_are_errors
            && source == FI_ADDR_NOTAVAIL
            && let Some(peer) = sender
        {
            let stranger = core.peer(peer).ok().map(|peer| peer.address);
            let problem = Problem { stranger, ..Errno::ADDRNOTAVAIL.into() };
            self.entries.push_error(side, fields, source, problem);
        } else if !quiet {
            self.entries.push(side, fields, source);
        }
    }
}
