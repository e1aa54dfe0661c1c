//! Where the server's buffers come from.

use muslin_core::MAX_ALIGNMENT;

use crate::protocol::CONTROL_BYTES;

/// Lends the server buffers of type `B`, which must lend their bytes as a slice.
pub trait Supply<B> {
    /// The largest size that a client may ask for. The server takes buffers of up to
    /// [`MAX_ALIGNMENT`] bytes more.
    fn max_size(&self) -> usize;

    /// A buffer of exactly `len` bytes at an address that is a multiple of 8, if there is one. The
    /// server keeps one of [`CONTROL_BYTES`], and can do any run with one more.
    fn take(&mut self, len: usize) -> Option<B>;

    /// Takes a buffer back.
    fn give(&mut self, buffer: B);
}

/// Static memory, of which a prefix is in use. A bare slice that was shortened could not grow again.
#[derive(Debug)]
pub struct Block {
    memory: &'static mut [u8],
    len: usize,
}

impl Block {
    /// Uses the first `len` bytes, or all of them if there are fewer.
    pub fn set_len(&mut self, len: usize) {
        self.len = len.min(self.memory.len());
    }
}

impl From<&'static mut [u8]> for Block {
    fn from(memory: &'static mut [u8]) -> Self {
        Self { len: memory.len(), memory }
    }
}

impl AsRef<[u8]> for Block {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.memory.get(..self.len).unwrap_or_default()
    }
}

impl AsMut<[u8]> for Block {
    #[inline]
    fn as_mut(&mut self) -> &mut [u8] {
        self.memory.get_mut(..self.len).unwrap_or_default()
    }
}

/// A [`Supply`] in static memory: a block for requests, and two that take turns in a run.
#[derive(Debug)]
pub struct Shelf {
    blocks: [Option<Block>; 3],
    max_size: usize,
}

const WORD: usize = size_of::<u64>();

impl Shelf {
    /// The memory needed to serve every test at up to `max_size` bytes.
    pub const fn bytes_for(max_size: usize) -> usize {
        WORD + CONTROL_BYTES + 2 * (max_size.next_multiple_of(WORD) + MAX_ALIGNMENT)
    }

    /// Divides `memory` into blocks.
    pub fn new(mut memory: &'static mut [u8]) -> Self {
        let large = memory.len().saturating_sub(WORD + CONTROL_BYTES) / 2 / WORD * WORD;
        let padding = memory.as_ptr().addr().wrapping_neg() % WORD;
        let _padding = memory.split_off_mut(..padding);
        let blocks =
            [CONTROL_BYTES, large, large].map(|len| memory.split_off_mut(..len).map(Block::from));
        Self { blocks, max_size: large.saturating_sub(MAX_ALIGNMENT) }
    }
}

impl Supply<Block> for Shelf {
    fn max_size(&self) -> usize {
        self.max_size
    }

    fn take(&mut self, len: usize) -> Option<Block> {
        let room = |place: &Option<Block>| place.as_ref().map(|block| block.memory.len());
        let fitting = self.blocks.iter_mut().filter(|place| room(place) >= Some(len));
        let mut block = fitting.min_by_key(|place| room(place))?.take()?;
        block.set_len(len);
        Some(block)
    }

    fn give(&mut self, block: Block) {
        if let Some(place) = self.blocks.iter_mut().find(|place| place.is_none()) {
            *place = Some(block);
        }
    }
}
