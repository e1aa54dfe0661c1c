//! Batches of work for one peer, and the checks on how they end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use muslin_hosted::element::{AtomicOp, Scalar};
use muslin_hosted::{Completion, Core, Key, Memory, Target};

use crate::message::{Header, MAX_BODY, any_len, noise};

/// The key of every node's window.
pub const WINDOW: Key = Key(1);

/// Each peer's own part of a window: a counter, and room to write.
pub const REGION_BYTES: usize = 8 + MAX_BODY;

/// A batch that has not ended by then has hung.
const HUNG: Duration = Duration::from_secs(30);

/// What an operation must bring back.
enum Expected {
    Nothing,
    Bytes(Vec<u8>),
    /// The counter, after this many of the era's additions.
    Count(u64),
}

pub struct Outflow {
    region: Target,
    /// The next message's.
    header: Header,
    /// The batch by context, without what has ended.
    batch: Vec<Option<Expected>>,
    posted_at: Instant,
    has_failure: bool,
    is_disconnected: bool,
    additions: u64,
    /// What the counter held when the era began.
    first_count: Option<u64>,
    /// Batches of which every operation succeeded.
    pub batches: u64,
    pub succeeded: u64,
    pub failed: u64,
}

impl Outflow {
    pub fn new(life: u64, region: Target) -> Self {
        Self {
            region,
            header: Header { life, ..Header::default() },
            batch: Vec::new(),
            posted_at: Instant::now(),
            has_failure: false,
            is_disconnected: false,
            additions: 0,
            first_count: None,
            batches: 0,
            succeeded: 0,
            failed: 0,
        }
    }

    pub fn note_disconnection(&mut self) {
        self.is_disconnected = true;
    }

    /// Posts a batch, unless the last one is still under way.
    pub fn take_turn(&mut self, core: &mut Core, rng: &mut Rng) -> Result<()> {
        let left = self.batch.iter().flatten().count();
        if left > 0 {
            let peer = core.peer(self.region.peer)?;
            ensure!(self.posted_at.elapsed() < HUNG, "{left} operations hang: {peer:?}");
            return Ok(());
        }
        if self.is_disconnected || self.has_failure {
            let Header { life, era, confirmed: confirmed_before, .. } = self.header;
            self.header = Header { life, era: era + 1, confirmed_before, ..Header::default() };
            (self.is_disconnected, self.has_failure) = (false, false);
            (self.additions, self.first_count) = (0, None);
        }
        self.batch.clear();
        self.posted_at = Instant::now();
        (0..rng.usize(1..=16)).try_for_each(|_| self.post(core, rng))
    }

    fn post(&mut self, core: &mut Core, rng: &mut Rng) -> Result<()> {
        let (context, len) = (self.batch.len() as u64, any_len(rng));
        let expected = match rng.u8(..4) {
            0 => {
                core.fetch(self.region, AtomicOp::Sum, Scalar::U64, vec![1u64], context)?;
                self.additions += 1;
                Expected::Count(self.additions - 1)
            }
            1 => {
                let place = self.region.at(self.region.displacement + 8);
                let bytes = noise(rng, len);
                core.write(place, bytes.clone(), context)?;
                self.batch.push(Some(Expected::Nothing));
                core.read(place, vec![0u8; len], context + 1)?;
                Expected::Bytes(bytes)
            }
            _ => {
                self.header.body_len = len as u64;
                core.send(self.region.peer, self.header.message(), context)?;
                self.header.number += 1;
                Expected::Nothing
            }
        };
        self.batch.push(Some(expected));
        Ok(())
    }

    pub fn complete(&mut self, done: Completion<Memory>) -> Result<()> {
        let expected = self.batch.get_mut(done.context as usize).and_then(Option::take);
        let expected = expected.with_context(|| format!("an operation ended twice: {done:?}"))?;
        let bytes = done.buffer.context("an operation kept its buffer")?.to_vec();
        match (done.result, expected) {
            (Err(why), _) => ensure!(why.is_disconnection(), "a {:?} failed: {why}", done.kind),
            (Ok(()), Expected::Nothing) => {}
            (Ok(()), Expected::Bytes(written)) => {
                ensure!(bytes == written, "a read differs from the write before it");
            }
            (Ok(()), Expected::Count(additions)) => {
                let first = u64::from_ne_bytes(bytes[..].try_into()?).wrapping_sub(additions);
                let is_exact = *self.first_count.get_or_insert(first) == first;
                ensure!(is_exact, "a fetch-add was lost, doubled or out of order");
            }
        }
        self.has_failure |= done.result.is_err();
        *if done.result.is_ok() { &mut self.succeeded } else { &mut self.failed } += 1;
        if !self.has_failure && self.batch.iter().all(Option::is_none) {
            self.header.confirmed = self.header.number;
            self.batches += 1;
        }
        Ok(())
    }
}
