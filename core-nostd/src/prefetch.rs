//! Fetching a long buffer's next pieces into the cache while one piece is copied.

use crate::CHUNK_BYTES;
use crate::link::MAX_DATAGRAM;

/// How far ahead to fetch: a few datagrams' worth covers a miss all the way to memory.
const AHEAD: usize = 4096;
const LINE: usize = 64;
const BLOCK: usize = 8 * LINE;

/// For a [`Buffer`](crate::Buffer) that is about to copy `piece` bytes at `start`, where it has
/// `left` bytes in all. It is only a hint, and touches no memory. On bare metal it does nothing.
///
/// A transfer reaches its buffer a datagram at a time, with other work in between, which the
/// processor does not recognise as a stream. Out of cache, this makes it half as fast again.
#[inline(always)]
pub fn prefetch_after(start: *const u8, piece: usize, left: usize) {
    if cfg!(not(target_os = "none")) && (CHUNK_BYTES..=MAX_DATAGRAM).contains(&piece) {
        let blocks = piece.div_ceil(BLOCK).min(left.saturating_sub(AHEAD) / BLOCK);
        for block in (0..blocks).map(|block| start.wrapping_add(AHEAD + block * BLOCK)) {
            for line in 0..BLOCK / LINE {
                branches::prefetch_read_data::<u8, 0>(block.wrapping_add(line * LINE));
            }
        }
    }
}
