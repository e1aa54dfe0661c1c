//! Frames that wait in a plain buffer.

use zerocopy::IntoBytes;

/// The bytes that a queue adds to each frame, for its length.
pub(super) const OVERHEAD: usize = size_of::<u16>();

/// A first-in, first-out queue of frames, packed into the buffer `B` with two bytes between them.
///
/// Space is reused once the queue is empty, so a reader should take all that it holds.
#[derive(Debug)]
pub struct FrameQueue<B> {
    buffer: B,
    /// Where the oldest frame's length is.
    head: usize,
    /// Where the newest frame ends. Both are 0 when the queue is empty.
    tail: usize,
}

impl<B: AsMut<[u8]>> FrameQueue<B> {
    pub(super) const fn new(buffer: B) -> Self {
        Self { buffer, head: 0, tail: 0 }
    }

    /// Whether no frame waits.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.tail == 0
    }

    /// Takes the oldest frame.
    pub fn pop(&mut self) -> Option<&mut [u8]> {
        let waiting = self.buffer.as_mut().get_mut(self.head..self.tail)?;
        let (len, rest) = waiting.split_first_chunk_mut()?;
        let frame = rest.get_mut(..usize::from(u16::from_ne_bytes(*len)))?;
        self.head += OVERHEAD + frame.len();
        if self.head == self.tail {
            (self.head, self.tail) = (0, 0);
        }
        Some(frame)
    }

    /// Lends the room for a frame of up to `len` bytes.
    pub(super) fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        self.buffer.as_mut().get_mut(self.tail + OVERHEAD..)?.get_mut(..len)
    }

    /// Queues the next `len` bytes of room, if there are that many, and lends them.
    pub(super) fn commit(&mut self, len: usize) -> Option<&mut [u8]> {
        let (prefix, rest) = self.buffer.as_mut().get_mut(self.tail..)?.split_first_chunk_mut()?;
        let frame = rest.get_mut(..len)?;
        *prefix = u16::try_from(len).ok()?.to_ne_bytes();
        self.tail += OVERHEAD + len;
        Some(frame)
    }

    /// Queues a copy of `frame`, if it fits.
    pub(super) fn push(&mut self, frame: &[u8]) -> Option<()> {
        frame.write_to(self.commit(frame.len())?).ok()
    }
}
