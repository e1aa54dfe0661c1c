//! Where an operation's bytes are: in the application's buffer, or in a copy that we keep.

use super::op::OpId;
use crate::buffer::copy;
use crate::config::{CHUNK_BYTES, INLINE_BYTES};
use crate::fault::{Checked, Fault};
use crate::storage::{FreeList, Id, Indexed, Linked, Storage, Table};
use crate::{Buffer, prefetch_after};

// A tag of a whole word keeps every variant aligned, and is quicker to move than a byte.
#[cfg_attr(not(target_os = "none"), repr(usize))]
pub(super) enum Payload<B> {
    None,
    Buffer(B),
    Inline([u8; INLINE_BYTES]),
    Chain(Chain),
    /// A part of a multi-receive buffer, which was posted as operation number `order`.
    Share {
        buffer: OpId,
        offset: usize,
        order: u64,
    },
}

/// Chunks that are written in order. Each is taken when the writer reaches it, so that its memory
/// is visited once.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    first: ChunkId,
    last: ChunkId,
    /// How many chunks it has, and how many have been promised to it in all.
    taken: usize,
    promised: usize,
}

impl<B> Payload<B> {
    #[inline]
    pub(super) fn take(&mut self) -> Self {
        core::mem::replace(self, Self::None)
    }

    /// Replaces a payload that is [`None`](Self::None), which spares the code to drop another.
    #[inline]
    pub(super) fn fill(&mut self, payload: Self) {
        core::mem::forget(core::mem::replace(self, payload));
    }

    #[inline]
    pub(super) fn buffer(&mut self) -> Checked<&mut B> {
        match self {
            Self::Buffer(buffer) => Ok(buffer),
            _ => Err(Fault::Broken),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ChunkKind {}
type ChunkId = Id<ChunkKind>;

pub(crate) struct Chunk {
    next: Option<ChunkId>,
    bytes: [u8; CHUNK_BYTES],
}

impl Default for Chunk {
    fn default() -> Self {
        Self { next: None, bytes: [0; CHUNK_BYTES] }
    }
}

impl Linked<ChunkKind> for Chunk {
    fn link(&mut self) -> &mut Option<ChunkId> {
        &mut self.next
    }
}

pub(super) struct Chunks<S: Storage> {
    table: S::Table<Chunk>,
    free: FreeList<ChunkKind>,
    /// Those that no chain has been promised.
    vacant: usize,
}

impl<S: Storage> Chunks<S> {
    pub(super) fn new(table: S::Table<Chunk>) -> Self {
        Self { vacant: table.capacity(), table, free: FreeList::default() }
    }

    pub(super) fn vacant(&self) -> usize {
        self.vacant
    }

    /// Whether `len` bytes can be kept and still leave `spare` chunks.
    #[inline]
    pub(super) fn has_room(&self, len: u64, spare: usize) -> bool {
        len <= INLINE_BYTES as u64
            || len <= self.vacant().saturating_sub(spare) as u64 * CHUNK_BYTES as u64
    }

    /// Makes an empty `payload` a place for `len` bytes, for which there is room, that start with
    /// `first_bytes`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn keep(
        &mut self,
        payload: &mut Payload<S::Buffer>,
        len: usize,
        first_bytes: &[u8],
    ) -> Checked {
        if len <= INLINE_BYTES {
            payload.fill(Payload::Inline([0; INLINE_BYTES]));
        } else {
            payload.fill(Payload::Chain(self.start_chain(len.div_ceil(CHUNK_BYTES))?));
        }
        self.open(payload).write(0, first_bytes);
        Ok(())
    }

    #[inline(never)]
    fn start_chain(&mut self, promised: usize) -> Checked<Chain> {
        self.vacant = self.vacant.checked_sub(promised).ok_or(Fault::Broken)?;
        let (first, _) = self.free.take(&mut self.table)?;
        Ok(Chain { first, last: first, taken: 1, promised })
    }

    /// Frees what `payload` holds of ours, and returns what it holds of the application's.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn release(&mut self, payload: Payload<S::Buffer>) -> Checked<Option<S::Buffer>> {
        match payload {
            Payload::Buffer(buffer) => Ok(Some(buffer)),
            Payload::Chain(chain) => self.release_chain(chain).map(|()| None),
            _ => Ok(None),
        }
    }

    #[inline(never)]
    fn release_chain(&mut self, chain: Chain) -> Checked {
        self.vacant += chain.promised;
        self.free.release(chain.first, self.table.at_mut(chain.last)?);
        Ok(())
    }

    /// Writes the first `len` bytes of a copy that we keep to `offset` in `buffer`.
    pub(super) fn copy_out(
        &self,
        kept: &Payload<S::Buffer>,
        len: usize,
        buffer: &mut S::Buffer,
        offset: usize,
    ) -> Checked {
        match kept {
            Payload::Inline(bytes) => buffer.write(offset, bytes.get(..len).ok_or(Fault::Broken)?),
            Payload::Chain(Chain { first, .. }) => {
                for (start, bytes) in (0..len).step_by(CHUNK_BYTES).zip(self.walk(*first)) {
                    prefetch_after(bytes.as_ptr(), CHUNK_BYTES, len - start);
                    buffer.write(offset + start, bytes.get(..len - start).unwrap_or(bytes));
                }
            }
            _ => return Err(Fault::Broken),
        }
        Ok(())
    }

    fn walk(&self, first: ChunkId) -> impl Iterator<Item = &[u8]> {
        let chunk = |id: ChunkId| self.table.get(id.index());
        core::iter::successors(chunk(first), move |before| chunk(before.next?))
            .map(|chunk| chunk.bytes.as_slice())
    }

    #[inline(never)]
    fn read_chain(&self, first: ChunkId, offset: usize, mut out: &mut [u8]) {
        let mut within = offset % CHUNK_BYTES;
        for bytes in self.walk(first).skip(offset / CHUNK_BYTES) {
            let copied = copy(out, bytes.get(within..).unwrap_or(&[]));
            out = out.get_mut(copied..).unwrap_or_default();
            if out.is_empty() {
                break;
            }
            within = 0;
        }
    }

    /// `offset` is where the last write ended: messages and fetched values come in order. A promised
    /// chunk is always free, and like any [`Buffer`], a chain leaves alone what lies past its end.
    #[inline(never)]
    fn write_chain(&mut self, chain: &mut Chain, offset: usize, mut bytes: &[u8]) {
        let within = offset.wrapping_sub((chain.taken - 1) * CHUNK_BYTES);
        let last = self.table.get_mut(chain.last.index());
        let Some(room) = last.and_then(|chunk| chunk.bytes.get_mut(within..)) else { return };
        bytes = bytes.get(copy(room, bytes)..).unwrap_or_default();
        while !bytes.is_empty()
            && chain.taken < chain.promised
            && let Ok((id, chunk)) = self.free.take(&mut self.table)
        {
            // The chunks of a long chain are mostly adjacent, since it is freed in one piece.
            prefetch_after(
                chunk.bytes.as_ptr(),
                CHUNK_BYTES,
                (chain.promised - chain.taken) * CHUNK_BYTES,
            );
            let copied = match bytes.first_chunk() {
                // A copy of a known length needs no call.
                Some(whole) if cfg!(not(target_os = "none")) => {
                    chunk.bytes = *whole;
                    CHUNK_BYTES
                }
                _ => copy(&mut chunk.bytes, bytes),
            };
            bytes = bytes.get(copied..).unwrap_or_default();
            if let Some(last) = self.table.get_mut(chain.last.index()) {
                last.next = Some(id);
            }
            (chain.last, chain.taken) = (id, chain.taken + 1);
        }
    }

    /// Any payload of its own as a [`Buffer`].
    #[inline]
    pub(super) fn open<'a>(&'a mut self, payload: &'a mut Payload<S::Buffer>) -> Memory<'a, S> {
        Memory { payload, chunks: self }
    }
}

pub(super) struct Memory<'a, S: Storage> {
    payload: &'a mut Payload<S::Buffer>,
    chunks: &'a mut Chunks<S>,
}

impl<S: Storage> Buffer for Memory<'_, S> {
    fn len(&self) -> usize {
        match &*self.payload {
            Payload::Buffer(buffer) => buffer.len(),
            Payload::Inline(_) => INLINE_BYTES,
            Payload::Chain(chain) => chain.promised * CHUNK_BYTES,
            Payload::None | Payload::Share { .. } => 0,
        }
    }

    fn address(&self) -> Option<usize> {
        None
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn read(&self, offset: usize, out: &mut [u8]) {
        match &*self.payload {
            Payload::Buffer(buffer) => buffer.read(offset, out),
            Payload::Inline(bytes) => bytes.read(offset, out),
            Payload::Chain(chain) => self.chunks.read_chain(chain.first, offset, out),
            Payload::None | Payload::Share { .. } => {}
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        match self.payload {
            Payload::Buffer(buffer) => buffer.write(offset, bytes),
            Payload::Inline(room) => room.write(offset, bytes),
            Payload::Chain(chain) => self.chunks.write_chain(chain, offset, bytes),
            Payload::None | Payload::Share { .. } => {}
        }
    }

    fn bytes(&self) -> Option<&[u8]> {
        match &*self.payload {
            Payload::Buffer(buffer) => buffer.bytes(),
            Payload::Inline(bytes) => Some(bytes),
            _ => None,
        }
    }
}
