//! The memory of one point, in cache or out of it.

use std::collections::VecDeque;
use std::hint::black_box;
use std::iter;
use std::sync::Arc;

use muslin_hosted::{Memory, Vector};

use super::plan::{BATCH, Point, Test};

/// Safe Rust cannot lend one buffer to two receives, as C does. Warm ones share about this much.
pub const WARM_BYTES: usize = 256 << 10;

const PIECES: usize = 4;

/// Memory whose use pushes everything else out of the caches.
#[derive(Default)]
pub struct Ballast(Vec<u8>);

impl Ballast {
    pub fn evict(&mut self, bytes: usize) {
        self.0.resize(bytes.max(self.0.len()), 1);
        self.0[..bytes].iter_mut().step_by(64).for_each(|byte| *byte ^= 1);
        black_box(&mut self.0);
    }
}

/// How many places for its operations a point goes round, if that is `warm` while they are in cache.
pub fn slots(point: Point, warm: usize) -> usize {
    warm.max(point.cold_bytes / point.size.max(1) + 1).min(point.operations())
}

/// Idle buffers. The one that was used last is used again last.
pub type Pool = VecDeque<Memory>;

/// At least `fewest` buffers of their own, each with room for `messages` operations of `len` bytes.
pub fn own(test: Test, point: Point, len: usize, messages: usize, fewest: usize) -> Pool {
    let fewest = messages * fewest;
    let warm = (WARM_BYTES / len.max(1)).min(BATCH).max(fewest);
    let lengths = lengths(test, len * messages);
    let buffer = || join(lengths.iter().map(|&len| vec![1_u8; len]));
    iter::repeat_with(buffer).take(slots(point, warm).div_ceil(messages)).collect()
}

/// A batch of buffers that all lend the same bytes.
pub fn shared(test: Test, len: usize) -> Pool {
    let pieces = lengths(test, len).into_iter().map(|len| iter::repeat_n(1, len).collect());
    let pieces: Vec<Arc<[u8]>> = pieces.collect();
    iter::repeat_with(|| join(pieces.iter().cloned())).take(BATCH).collect()
}

fn lengths(test: Test, len: usize) -> Vec<usize> {
    let count = if test == Test::Vector { PIECES } else { 1 };
    (0..count).map(|piece| len * (piece + 1) / count - len * piece / count).collect()
}

fn join(pieces: impl Iterator<Item: Into<Memory>>) -> Memory {
    match <[Memory; PIECES]>::try_from(Vec::from_iter(pieces.map(Into::into))) {
        Ok(pieces) => Vector::from(pieces).into(),
        Err(mut whole) => whole.remove(0),
    }
}
