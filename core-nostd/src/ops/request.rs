//! How an application says what it wants.

use core::fmt;

use super::op::{Flags, OpId};
use crate::element::{AtomicOp, Scalar};
use crate::storage::PeerIndex;

/// A peer in an endpoint's address table. It goes stale when the peer leaves the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerId {
    pub(crate) slot: PeerIndex,
    pub(crate) generation: u32,
}

impl PeerId {
    /// Its place in the table, below [`Config::peers`](crate::Config::peers). A new peer gets the
    /// lowest that is free.
    #[inline]
    pub fn index(self) -> usize {
        self.slot.index()
    }
}

impl core::hash::Hash for PeerId {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        (self.index(), self.generation).hash(state);
    }
}

/// An accepted operation, by which it can be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(crate) slot: OpId,
    pub(crate) order: u64,
}

/// The name of a window, which a peer needs to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Key(pub u64);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A place in a peer's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Whose window.
    pub peer: PeerId,
    /// Which of them.
    pub key: Key,
    /// How far into it, in the window's own displacement unit.
    pub displacement: u64,
}

impl Target {
    /// The start of a window.
    pub const fn new(peer: PeerId, key: Key) -> Self {
        Self { peer, key, displacement: 0 }
    }

    /// The same window, `displacement` units from its start.
    pub const fn at(self, displacement: u64) -> Self {
        Self { displacement, ..self }
    }
}

/// Where a transmit's bytes come from.
#[derive(Debug)]
pub enum Source<'a, B> {
    /// A buffer that moves in, and comes back with the completion.
    Buffer(B),
    /// Bytes that are copied before the call returns, up to
    /// [`Config::max_copy`](crate::Config::max_copy).
    Inject(&'a [u8]),
}

impl<B> Source<'_, B> {
    pub(crate) fn into_buffer(self) -> Option<B> {
        match self {
            Self::Buffer(buffer) => Some(buffer),
            Self::Inject(_) => None,
        }
    }
}

/// What to do to a window. `C` refers to a [`Conversion`](crate::element::Conversion).
///
/// The buffer's length gives the count. A fetch replaces the operands in its buffer with the old
/// values. For the compare and masked swaps the buffer holds all the new values and then all the
/// values to compare, or the masks. Each scalar is updated atomically, not the vector as a whole.
#[derive(Clone, Debug)]
pub enum Access<C> {
    /// Writes bytes.
    Write,
    /// Reads bytes.
    Read,
    /// Reads the window's encoded [`Description`](crate::element::Description).
    Describe,
    /// Updates scalars, given in this machine's byte order.
    Atomic(AtomicOp, Scalar),
    /// The same, and returns their old values.
    Fetch(AtomicOp, Scalar),
    /// Writes elements, converting them to the window's layout.
    Put(C),
    /// Reads elements, converting them to the local layout.
    Get(C),
    /// Updates every scalar of some elements, converting the operands.
    Accumulate(AtomicOp, C),
    /// The same, and returns their old values.
    GetAccumulate(AtomicOp, C),
}

/// When a send completes. RMA and atomics always complete once they have taken effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    /// The peer has the whole message, in a receive's buffer or among its early messages. This
    /// also meets the weaker levels of other fabrics: buffer reusable, and transmitted.
    #[default]
    Delivered,
    /// A receive has matched the message, and has all of it.
    Matched,
}

/// What any operation can be given besides its buffer. A bare `u64` is the context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub(super) context: u64,
    pub(super) data: u64,
    pub(super) flags: Flags,
}

impl Options {
    /// `context` comes back in the completion.
    #[inline]
    pub const fn new(context: u64) -> Self {
        Self { context, data: 0, flags: Flags::empty() }
    }

    /// Sends `data` to the peer's completion. It gives a write or plain atomic one at the target.
    #[inline]
    pub const fn data(self, data: u64) -> Self {
        Self { data, ..self.with(Flags::HAS_DATA) }
    }

    /// Holds this transmit, and later ones to its peer, until the earlier ones have completed.
    #[inline]
    pub const fn fence(self) -> Self {
        self.with(Flags::FENCE)
    }

    /// Sets when a send completes.
    #[inline]
    pub const fn level(self, level: Level) -> Self {
        match level {
            Level::Delivered => Self { flags: self.flags.difference(Flags::ANNOUNCE), ..self },
            Level::Matched => self.with(Flags::ANNOUNCE),
        }
    }

    /// Reports only failure. On success the operation is counted, and its buffer dropped.
    #[inline]
    pub const fn quiet(self) -> Self {
        self.with(Flags::QUIET)
    }

    /// More transmits follow at once, so this one waits for the next poll to share a datagram.
    #[inline]
    pub const fn more(self) -> Self {
        self.with(Flags::MORE)
    }

    /// Keeps a transmit apart from the application's, for a library that shares its endpoint. It is
    /// not counted, and its completion is not queued, but waits for
    /// [`take_completion`](crate::Endpoint::take_completion). Only [`Selector::apart`] matches such
    /// a send.
    #[inline]
    pub const fn apart(self) -> Self {
        self.with(Flags::APART)
    }

    #[inline]
    pub(crate) const fn expects_more(&self) -> bool {
        self.flags.contains(Flags::MORE)
    }

    #[inline]
    const fn with(self, flags: Flags) -> Self {
        Self { flags: self.flags.union(flags), ..self }
    }
}

impl From<u64> for Options {
    #[inline]
    fn from(context: u64) -> Self {
        Self::new(context)
    }
}

/// Which messages a receive takes. Tagged and untagged messages never match each other's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    pub(super) peer: Option<PeerId>,
    pub(super) tag: Option<u64>,
    pub(super) ignore: u64,
    pub(super) apart: bool,
}

impl Selector {
    /// Any untagged message.
    pub const UNTAGGED: Self = Self { peer: None, tag: None, ignore: 0, apart: false };

    /// Any tagged message.
    pub const ANY_TAG: Self = Self::tag(0).ignoring(u64::MAX);

    /// Messages with this tag.
    #[inline]
    pub const fn tag(tag: u64) -> Self {
        Self { tag: Some(tag), ..Self::UNTAGGED }
    }

    /// Messages with this tag that `peer` sent [`apart`](Options::apart), which no other selector
    /// takes. The receive is apart as well, and fails if the connection to `peer` ends.
    pub const fn apart(peer: PeerId, tag: u64) -> Self {
        Self { apart: true, ..Self::tag(tag).from(peer) }
    }

    /// The tag's bits that are set in `mask` may be anything.
    #[inline]
    pub const fn ignoring(self, mask: u64) -> Self {
        Self { ignore: mask, ..self }
    }

    /// Only from `peer`.
    #[inline]
    pub const fn from(self, peer: PeerId) -> Self {
        Self { peer: Some(peer), ..self }
    }

    #[inline]
    pub(super) fn accepts(&self, peer: Option<PeerId>, tag: Option<u64>, apart: bool) -> bool {
        let tag_matches = match (self.tag, tag) {
            (Some(wanted), Some(tag)) => (wanted ^ tag) & !self.ignore == 0,
            (wanted, tag) => wanted == tag,
        };
        tag_matches && self.apart == apart && (self.peer.is_none() || self.peer == peer)
    }
}

/// What is known of a message before it is received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// Who sent it.
    pub peer: PeerId,
    /// Its tag, if it has one.
    pub tag: Option<u64>,
    /// Its remote data, if it has any.
    pub data: Option<u64>,
    /// Its length in bytes.
    pub len: u64,
}

/// An early message that only the holder can receive or discard. It keeps its slot until then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a claimed message stays until it is received or discarded"]
pub struct Claim {
    /// The message.
    pub envelope: Envelope,
    pub(super) ticket: Ticket,
}
