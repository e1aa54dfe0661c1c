//! The record of a run: what was asked of each endpoint, and what it answered.

use fastrand::Rng;
use muslin_core::element::AtomicOp;
use muslin_core::{Failure, Key, Kind, Ticket};

/// Counts everything that happens on any host, and so orders it.
pub(super) type Tick = u64;

/// An operation's place in [`History::ops`]. It is also its context, and any remote data.
pub(super) type OpId = usize;

/// What a buffer for results holds beforehand.
pub(super) const UNTOUCHED: u8 = 0xee;

/// The bytes that operation `id` sends.
pub(super) fn payload(id: OpId, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(id as u64).fill(&mut bytes);
    bytes
}

#[derive(Default)]
pub(super) struct History {
    pub ops: Vec<Op>,
    /// These four are in the order posted or opened.
    pub sends: Vec<Send>,
    pub takers: Vec<Taker>,
    pub accesses: Vec<Access>,
    pub windows: Vec<Window>,
    pub remote_writes: Vec<RemoteWrite>,
}

/// What all accepted operations have in common.
#[derive(Debug)]
pub(super) struct Op {
    pub host: usize,
    /// Where a transmit goes.
    pub peer: Option<usize>,
    /// The kind of completion that ends it.
    pub kind: Kind,
    pub posted: Tick,
    pub ticket: Ticket,
    /// The address and length of each part of its buffer.
    pub parts: Option<Vec<(usize, usize)>>,
    pub manner: Manner,
    pub taker: Option<usize>,
    pub was_cancelled: bool,
    pub fate: Fate,
    /// When its completion was taken.
    pub ended: Option<Tick>,
    /// The buffer of a read, fetch or multi-receive, as it came back.
    pub returned: Vec<u8>,
}

/// The options of a transmit.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Manner {
    pub has_data: bool,
    pub is_quiet: bool,
    pub is_fenced: bool,
    pub awaits_match: bool,
    pub expects_more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Open,
    Succeeded,
    Failed(Failure),
    /// Its host died first.
    Orphaned,
}

impl Fate {
    /// Whether a transmit may or may not have taken effect.
    pub fn is_in_doubt(self) -> bool {
        self == Self::Orphaned || matches!(self, Self::Failed(why) if why.is_disconnection())
    }
}

#[derive(Debug)]
pub(super) struct Send {
    pub op: OpId,
    pub tag: Option<u64>,
    pub len: usize,
}

/// The model's own form of a selector.
#[derive(Clone, Copy, Debug)]
pub(super) struct Filter {
    pub from: Option<usize>,
    pub tag: Option<u64>,
    pub ignore: u64,
}

impl Filter {
    pub fn accepts(&self, from: usize, tag: Option<u64>) -> bool {
        let significant = |tag: Option<u64>| tag.map(|tag| tag | self.ignore);
        self.from.is_none_or(|only| only == from) && significant(self.tag) == significant(tag)
    }
}

/// Anything that looks for messages: a receive, a multi-receive buffer, a claim or a peek.
#[derive(Debug)]
pub(super) struct Taker {
    pub host: usize,
    pub filter: Filter,
    pub form: Form,
    /// When it was ready for a message's bytes.
    pub ready: Tick,
    pub takings: Vec<Taking>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Form {
    Peek,
    Single,
    Multi(MultiBuffer),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct MultiBuffer {
    pub op: OpId,
    pub address: usize,
    pub alignment: usize,
    pub min_free: usize,
}

/// A message as its receiver saw it.
#[derive(Debug)]
pub(super) struct Taking {
    pub from: usize,
    pub tag: Option<u64>,
    pub data: Option<u64>,
    /// Its whole length, unless its connection ended before that was reported.
    pub len: Option<u64>,
    pub stored: Vec<u8>,
    pub offset: usize,
    /// The receiver's ledger, and the sender's stamp in it when the message was first seen.
    pub stamp: (usize, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A shared counter, and then a stamp for each host, all of 8 bytes. It is never closed.
    Ledger,
    /// A region for each host, so that the order within one is that of a single initiator.
    Bytes,
    /// The same, of big-endian `i32`s, which initiators see as `i64`s.
    Typed,
}

#[derive(Debug)]
pub(super) struct Window {
    pub host: usize,
    pub key: Key,
    pub purpose: Purpose,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_public: bool,
    pub initial: Vec<u8>,
    /// When it was closed or its host died, and what it held then.
    pub closed: Option<(Tick, Vec<u8>)>,
}

/// Every access is modelled as an atomic operation on a vector: a write is one on bytes.
#[derive(Debug)]
pub(super) struct Access {
    pub op: OpId,
    pub window: usize,
    /// In bytes.
    pub offset: usize,
    pub count: usize,
    /// The bytes of an element in the window, and in the initiator's buffer.
    pub width: usize,
    pub local_width: usize,
    pub effect: AtomicOp,
    /// The initiator's buffer, as posted.
    pub operands: Vec<u8>,
    /// Why the target must turn it down.
    pub objection: Option<Failure>,
}

/// A target's completion for a write with data.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RemoteWrite {
    pub op: OpId,
    pub from: usize,
    pub key: Option<Key>,
    pub offset: usize,
    pub len: usize,
}
