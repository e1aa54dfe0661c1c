//! An operation's slot, which serves it from posting to completion.

use bitflags::bitflags;

use super::payload::Payload;
use super::{Envelope, PeerId, Selector};
use crate::element::{AtomicOp, Conversion, Scalar};
use crate::fault::{Checked, Fault};
use crate::storage::{Id, Linked, Storage};
use crate::wire::record::Lane;
use crate::{Failure, Pool};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ops {}
pub(crate) type OpId = Id<Ops>;

/// What is done to a window. The values are those on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Write = 0,
    Read = 1,
    Describe = 2,
    Atomic = 3,
    Fetch = 4,
}

impl Verb {
    #[inline]
    pub(super) fn from_code(code: u8) -> Option<Self> {
        [Self::Write, Self::Read, Self::Describe, Self::Atomic, Self::Fetch]
            .get(usize::from(code))
            .copied()
    }

    #[inline]
    pub(super) fn returns_data(self) -> bool {
        matches!(self, Self::Read | Self::Describe | Self::Fetch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Send,
    /// Ours, to a peer's window.
    Access(Verb),
    Receive,
    MultiBuffer,
    /// A peer's message that is early, or in a multi-receive buffer.
    Arrival,
    /// A peer's, to our window.
    Service(Verb),
}

impl Role {
    /// The lane of a transmit.
    #[inline]
    pub(super) fn lane(self) -> Lane {
        if matches!(self, Self::Send) { Lane::Messages } else { Lane::Accesses }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Vacant,
    /// A transmit in its lane: queued, on its way, or returned by a refusal.
    Offered,
    /// An announced send, until its pull.
    AwaitingPull,
    /// Sending `Data`.
    Streaming,
    /// A receive or multi-receive buffer that can be matched.
    Posted,
    /// A multi-receive buffer that takes no more, until its last message has landed.
    Retired,
    /// An early message that can be matched.
    Early,
    /// An early message that only its claim can receive.
    Claimed,
    /// Taking `More` records from a lane.
    Landing,
    /// Sending a `Pull`.
    Pulling,
    AwaitingData,
    /// In the completion queue.
    Complete,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Flags: u16 {
        const TAGGED = 1;
        const HAS_DATA = 1 << 1;
        /// No completion on success.
        const QUIET = 1 << 2;
        /// No completion at all.
        const SILENT = 1 << 3;
        const MORE = 1 << 4;
        const FENCE = 1 << 5;
        /// Posted while a fenced message was waiting.
        const BEHIND_FENCE = 1 << 6;
        /// The message's bytes wait for a pull.
        const ANNOUNCE = 1 << 7;
        /// Some of the transmit has been sent and not refused, or some of the multi-receive buffer used.
        const STARTED = 1 << 8;
        /// Refused part-way, so an empty piece ends it.
        const CUT_SHORT = 1 << 9;
        /// Counted in its peer's `awaited`: it cannot end without that peer.
        const BOUND = 1 << 10;
        /// A library's: matched only by its like, not counted, and taken by its ticket.
        const APART = 1 << 15;
    }
}

/// What the bytes of an access mean.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// The bytes of one element on the wire; at least 1.
    pub(super) element: u16,
    /// The elements are the window's own. Otherwise they are `scalar`s, or bytes.
    pub(super) typed: bool,
    pub(super) scalar: Option<Scalar>,
    pub(super) atomic: Option<AtomicOp>,
}

impl Shape {
    pub(super) const BYTES: Self = Self { element: 1, typed: false, scalar: None, atomic: None };

    /// How many values travel to the target for each element.
    #[inline]
    pub(super) fn operands(self, verb: Verb) -> usize {
        self.atomic.map_or(usize::from(verb == Verb::Write), AtomicOp::operands)
    }

    /// A request is cut only at multiples of this.
    #[inline]
    pub(super) fn granule(self) -> usize {
        usize::from(self.element) * self.atomic.map_or(1, |op| op.operands().max(1))
    }
}

/// Firmware has few early messages to search, and would rather have the memory.
pub(super) const LISTS_BY_SENDER: bool = cfg!(not(target_os = "none"));

/// A place in a circular list.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Neighbours {
    pub(super) next: Option<OpId>,
    pub(super) previous: Option<OpId>,
}

#[cfg_attr(target_os = "none", repr(C))]
pub(crate) struct Op<S: Storage> {
    pub(super) role: Role,
    pub(super) stage: Stage,
    pub(super) pool: Pool,
    pub(super) failure: Option<Failure>,
    pub(super) flags: Flags,
    pub(super) shape: Shape,
    /// The peer's slot for the same operation. In a multi-receive buffer, the messages landing.
    pub(super) counterpart: u32,
    /// Its place in a queue, a manifest or a hash bucket.
    pub(super) links: Neighbours,
    /// An early message's place in the order of arrival.
    pub(super) arrival: Neighbours,
    /// Its place among its sender's with the same tag, where those are listed.
    pub(super) sender: [Neighbours; LISTS_BY_SENDER as usize],
    pub(super) peer: Option<PeerId>,
    pub(super) conversion: Option<S::Shared<Conversion>>,
    pub(super) context: u64,
    /// Rises with every slot taken, and so also tells a slot's users apart.
    pub(super) order: u64,
    /// A message's tag, or a window's key.
    pub(super) label: u64,
    /// A receive's ignored bits, an access's displacement, or a service's offset in bytes.
    pub(super) place: u64,
    /// Remote data. In a multi-receive buffer, the alignment.
    pub(super) data: u64,
    /// An access's elements. In a multi-receive buffer, the least free space worth keeping.
    pub(super) count: u64,
    /// The bytes of the message, of the access's request, or of the multi-receive buffer.
    pub(super) len: u64,
    /// The bytes that are wanted: what fits the receive, or what the reply carries. In a
    /// multi-receive buffer, where the next message starts.
    pub(super) wanted: u64,
    /// Bytes received, or used in a multi-receive buffer. For a sender, where its next piece
    /// starts; that stays at its last piece, which may have to be written again.
    pub(super) done: u64,
    pub(super) payload: Payload<S::Buffer>,
}

impl<S: Storage> Default for Op<S> {
    #[inline]
    fn default() -> Self {
        Self {
            links: Neighbours::default(),
            arrival: Neighbours::default(),
            sender: Default::default(),
            role: Role::Send,
            stage: Stage::Vacant,
            pool: Pool::Transmits,
            flags: Flags::empty(),
            failure: None,
            shape: Shape::BYTES,
            counterpart: 0,
            peer: None,
            context: 0,
            order: 0,
            label: 0,
            place: 0,
            data: 0,
            count: 0,
            len: 0,
            wanted: 0,
            done: 0,
            payload: Payload::None,
            conversion: None,
        }
    }
}

impl<S: Storage> Op<S> {
    #[inline]
    pub(super) fn peer(&self) -> Checked<PeerId> {
        self.peer.ok_or(Fault::Broken)
    }

    #[inline]
    pub(super) fn tag(&self) -> Option<u64> {
        self.flags.contains(Flags::TAGGED).then_some(self.label)
    }

    #[inline]
    pub(super) fn set_tag(&mut self, tag: Option<u64>) {
        self.flags.set(Flags::TAGGED, tag.is_some());
        self.label = tag.unwrap_or(0);
    }

    #[inline]
    pub(super) fn data(&self) -> Option<u64> {
        self.flags.contains(Flags::HAS_DATA).then_some(self.data)
    }

    #[inline]
    pub(super) fn set_data(&mut self, data: Option<u64>) {
        self.flags.set(Flags::HAS_DATA, data.is_some());
        self.data = data.unwrap_or(0);
    }

    #[inline]
    pub(super) fn selector(&self) -> Selector {
        Selector { peer: self.peer, tag: self.tag(), ignore: self.place, apart: self.is_apart() }
    }

    #[inline]
    pub(super) fn is_apart(&self) -> bool {
        self.flags.contains(Flags::APART)
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    #[cfg_attr(target_os = "none", inline(always))]
    pub(super) fn envelope(&self) -> Checked<Envelope> {
        Ok(Envelope { peer: self.peer()?, tag: self.tag(), data: self.data(), len: self.len })
    }

    /// Makes this the slot of a message, of which `wanted` bytes have a place.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn set_envelope(&mut self, envelope: Envelope, wanted: u64) {
        (self.peer, self.len, self.wanted) = (Some(envelope.peer), envelope.len, wanted);
        self.set_tag(envelope.tag);
        self.set_data(envelope.data);
        if wanted < envelope.len {
            self.failure = Some(Failure::Truncated);
        }
    }

    #[inline]
    pub(super) fn is_transmit(&self) -> bool {
        matches!(self.role, Role::Send | Role::Access(_))
    }

    /// Its reply is made from the window when it is sent, so later changes must wait for it.
    #[inline]
    pub(super) fn is_plain_read(&self) -> bool {
        matches!(self.role, Role::Access(Verb::Read))
    }

    pub(super) fn can_be_cancelled(&self) -> bool {
        self.stage == Stage::Posted
            || (self.stage == Stage::Offered && !self.flags.contains(Flags::STARTED))
    }

    /// Where the payload of what it is sending now ends.
    #[inline]
    pub(super) fn end(&self) -> u64 {
        match self.stage {
            Stage::Offered if self.flags.contains(Flags::CUT_SHORT) => self.done,
            Stage::Offered if !self.flags.contains(Flags::ANNOUNCE) => self.len,
            Stage::Streaming => self.wanted,
            _ => 0,
        }
    }
}

impl<S: Storage> Linked<Ops> for Op<S> {
    #[inline]
    fn link(&mut self) -> &mut Option<OpId> {
        &mut self.links.next
    }
}
