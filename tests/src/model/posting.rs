//! What all posts share: buffers, options, and the record of an accepted operation.

use muslin_core::{Buffer, Error, Kind, Level, Options, Pool, Refused, Source, Ticket, Vector};
use muslin_hosted::Memory;

use super::World;
use super::history::{Fate, Manner, Op, OpId};
use super::plan::pick;
use crate::cluster::Endpoint;

pub(super) type Posted = Result<Ticket, Refused<Memory>>;

/// The address and length of each part of a buffer, by which it is known again.
pub(super) fn identify(memory: Memory) -> (Memory, Vec<(usize, usize)>) {
    let place = |part: &Memory| (part.address().expect("a part is in one piece"), part.len());
    match memory.into_vector() {
        Ok(vector) => {
            let parts = vector.parts().iter().map(place).collect();
            (vector.into(), parts)
        }
        Err(whole) => {
            let parts = vec![place(&whole)];
            (whole, parts)
        }
    }
}

/// A post that is about to be made.
pub(super) struct Request {
    pub host: usize,
    pub peer: Option<usize>,
    pub kind: Kind,
    pub manner: Manner,
}

impl World {
    /// A length up to `most`: often tiny, sometimes close to a datagram's.
    pub(super) fn any_len(&mut self, most: usize) -> usize {
        let range =
            pick(&mut self.rng, &[(0, 1), (0, 40), (0, 300), (1380, 1460), (0, most), (0, most)]);
        self.rng.usize(range.0..=range.1).min(most)
    }

    /// `bytes` as a buffer, sometimes of several parts.
    pub(super) fn any_buffer(&mut self, mut bytes: Vec<u8>) -> Memory {
        if self.rng.u8(..5) > 0 {
            return bytes.into();
        }
        let mut vector = Vector::new();
        for _ in 0..self.rng.usize(..muslin_core::MAX_PARTS) {
            let rest = bytes.split_off(self.rng.usize(..=bytes.len()));
            vector.push(Memory::from(std::mem::replace(&mut bytes, rest))).expect("it has room");
        }
        vector.push(bytes.into()).expect("it has room");
        vector.into()
    }

    pub(super) fn any_manner(&mut self) -> Manner {
        Manner {
            has_data: self.rng.u8(..3) == 0,
            is_quiet: self.rng.u8(..5) == 0,
            is_fenced: self.rng.u8(..16) == 0,
            awaits_match: self.rng.u8(..8) == 0,
            expects_more: self.rng.u8(..4) == 0,
        }
    }

    /// Posts a transmit of `bytes`, injecting them now and then if that is allowed.
    pub(super) fn transmit(
        &mut self,
        request: Request,
        bytes: &[u8],
        post: impl FnOnce(&mut Endpoint, Source<'_, Memory>, Options) -> Posted,
    ) -> Option<OpId> {
        let injects = !matches!(request.kind, Kind::Read | Kind::Fetch)
            && bytes.len() <= self.cluster[request.host].config().max_copy
            && self.rng.u8(..3) == 0;
        let buffer = (!injects).then(|| self.any_buffer(bytes.to_vec()));
        self.post(request, buffer, |endpoint, buffer, options| {
            post(endpoint, buffer.map_or(Source::Inject(bytes), Source::Buffer), options)
        })
    }

    /// Makes a post and records it. A refusal must be for want of room, and give the buffer back.
    pub(super) fn post(
        &mut self,
        Request { host, peer, kind, manner }: Request,
        buffer: Option<Memory>,
        post: impl FnOnce(&mut Endpoint, Option<Memory>, Options) -> Posted,
    ) -> Option<OpId> {
        let id = self.history.ops.len();
        let (buffer, parts) = buffer.map(identify).unzip();
        let ticket = match post(&mut self.cluster[host], buffer, manner.options(id)) {
            Ok(ticket) => ticket,
            Err(Refused { error: Error::Full { pool, .. }, buffer }) => {
                assert!(pool == Pool::Chunks || self.cluster[host].vacant(pool) == 0);
                assert_eq!(buffer.map(|buffer| identify(buffer).1), parts, "a refusal's buffer");
                return None;
            }
            Err(refused) => panic!("host {host} refused a {kind:?}: {refused}"),
        };
        self.trace(format_args!("host {host} posts {id}, a {kind:?} to {peer:?}: {manner:?}"));
        let posted = self.next_tick();
        self.history.ops.push(Op {
            host,
            peer,
            kind,
            posted,
            ticket,
            parts,
            manner,
            taker: None,
            was_cancelled: false,
            fate: Fate::Open,
            ended: None,
            returned: Vec::new(),
        });
        if !manner.is_quiet {
            self.lives[host].open.push(id);
        }
        Some(id)
    }

    /// Cancels an open operation, or a recent one that may have ended.
    pub(super) fn cancel_any(&mut self, host: usize) {
        let Self { lives, history, rng, .. } = self;
        let life = &lives[host];
        let is_own =
            |&id: &OpId| history.ops[id].host == host && history.ops[id].posted > life.began;
        let recent = (0..history.ops.len()).rev().take(8).filter(is_own);
        let candidates: Vec<_> = life.open.iter().copied().chain(recent).collect();
        if let Some(id) = rng.choice(candidates) {
            self.cancel(id);
        }
    }

    pub(super) fn cancel(&mut self, id: OpId) {
        let op = &mut self.history.ops[id];
        if self.cluster[op.host].cancel(op.ticket) {
            assert!(op.fate == Fate::Open && !op.was_cancelled, "cancelled once over: {op:?}");
            op.was_cancelled = true;
            if op.manner.is_quiet {
                self.lives[op.host].open.push(id);
            }
            self.trace(format_args!("{id} is cancelled"));
        }
    }
}

impl Manner {
    fn options(self, id: OpId) -> Options {
        let mut options = Options::new(id as u64);
        if self.has_data {
            options = options.data(id as u64);
        }
        if self.is_quiet {
            options = options.quiet();
        }
        if self.is_fenced {
            options = options.fence();
        }
        if self.expects_more {
            options = options.more();
        }
        options.level(if self.awaits_match { Level::Matched } else { Level::Delivered })
    }
}
