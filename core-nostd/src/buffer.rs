//! Memory that moves in with an operation and comes back with its completion.

use crate::prefetch_after;

/// The memory of an operation or a window.
///
/// The endpoint owns a buffer while it is in flight and reaches it only through these calls, so
/// safe code cannot touch or free it meanwhile. Anything that lends a byte slice is a buffer:
/// `&mut [u8]`, an array, a `Vec<u8>`. Memory that others may change, such as a C caller's or a
/// shared mapping, implements the trait itself and lends no slice.
///
/// The endpoint stays within [`len`](Buffer::len). Bytes past it are left alone, without a panic.
pub trait Buffer {
    /// Its size in bytes.
    fn len(&self) -> usize;

    /// Whether it holds no bytes.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it can receive. One that cannot is refused wherever it would be written.
    fn is_writable(&self) -> bool {
        true
    }

    /// The address of its first byte, if it is all in one piece. Alignment is judged by it.
    fn address(&self) -> Option<usize>;

    /// Fills `out` from the bytes at `offset`.
    fn read(&self, offset: usize, out: &mut [u8]);

    /// Stores `bytes` at `offset`.
    fn write(&mut self, offset: usize, bytes: &[u8]);

    /// All of it, if it is in one piece and nobody else can change it.
    fn bytes(&self) -> Option<&[u8]> {
        None
    }

    /// All of it, if it is writable, in one piece, and nobody else can reach it.
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }

    /// The aligned word of `N` bytes (1, 2, 4 or 8) at `offset`. Shared memory reads it with one
    /// CPU atomic.
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        let mut word = [0; N];
        self.read(offset, &mut word);
        word
    }

    /// Replaces the aligned word of `N` bytes (1, 2, 4 or 8) at `offset` with what `change` makes
    /// of it, and returns what it was. Shared memory does this with a CPU atomic, and may call
    /// `change` more than once.
    fn update<const N: usize>(
        &mut self,
        offset: usize,
        mut change: impl FnMut([u8; N]) -> [u8; N],
    ) -> [u8; N] {
        let old = self.load(offset);
        self.write(offset, &change(old));
        old
    }
}

impl<T: AsRef<[u8]> + AsMut<[u8]>> Buffer for T {
    #[inline]
    fn len(&self) -> usize {
        self.as_ref().len()
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        Some(self.as_ref().as_ptr().addr())
    }

    #[inline]
    fn read(&self, offset: usize, out: &mut [u8]) {
        read_slice(self.as_ref(), offset, out);
    }

    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(room) = self.as_mut().get_mut(offset..) {
            prefetch_after(room.as_ptr(), bytes.len(), room.len());
            copy(room, bytes);
        }
    }

    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        Some(self.as_ref())
    }

    #[inline]
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(self.as_mut())
    }
}

/// Bytes that can be sent but not received into, such as constants in flash.
#[derive(Clone, Copy, Debug)]
pub struct ReadOnly<T>(pub T);

impl<T: AsRef<[u8]>> Buffer for ReadOnly<T> {
    fn len(&self) -> usize {
        self.0.as_ref().len()
    }

    fn is_writable(&self) -> bool {
        false
    }

    fn address(&self) -> Option<usize> {
        Some(self.0.as_ref().as_ptr().addr())
    }

    #[inline]
    fn read(&self, offset: usize, out: &mut [u8]) {
        read_slice(self.0.as_ref(), offset, out);
    }

    fn write(&mut self, _: usize, _: &[u8]) {}

    fn bytes(&self) -> Option<&[u8]> {
        Some(self.0.as_ref())
    }
}

#[inline]
fn read_slice(all: &[u8], offset: usize, out: &mut [u8]) {
    if let Some(bytes) = all.get(offset..) {
        prefetch_after(bytes.as_ptr(), out.len(), bytes.len());
        copy(out, bytes);
    }
}

/// Copies as much as both slices hold, and returns how much that was.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) -> usize {
    let len = to.len().min(from.len());
    if let (Some(to), Some(from)) = (to.get_mut(..len), from.get(..len)) {
        // Two overlapping words beat a call to memcpy, and the message rate is set by such sizes.
        if let (8..=16, Some(head), Some(tail)) = (len, from.first_chunk(), from.last_chunk()) {
            to.first_chunk_mut::<8>().into_iter().for_each(|to| *to = *head);
            to.last_chunk_mut::<8>().into_iter().for_each(|to| *to = *tail);
        } else {
            // `copy_from_slice` would link a panic into firmware that is built for size.
            let _same_length = zerocopy::IntoBytes::write_to(from, to);
        }
    }
    len
}

/// The most parts in a [`Vector`].
pub const MAX_PARTS: usize = 4;

/// Up to [`MAX_PARTS`] buffers that act as one, for gathering sends and scattering receives.
///
/// ```
/// use muslin_core::{Buffer, Vector};
///
/// let mut both = Vector::from([[0u8; 4], [0; 4]]);
/// both.write(0, b"headbody");
/// assert!(both.into_parts().eq([*b"head", *b"body"]));
/// ```
#[derive(Debug)]
pub struct Vector<B>(heapless::Vec<B, MAX_PARTS>);

impl<B> Vector<B> {
    /// A vector with no parts yet.
    pub const fn new() -> Self {
        Self(heapless::Vec::new())
    }

    /// Adds a part, or hands it back if there are [`MAX_PARTS`] already.
    pub fn push(&mut self, part: B) -> Result<(), B> {
        self.0.push(part)
    }

    /// The parts, in order.
    pub fn parts(&self) -> &[B] {
        &self.0
    }

    /// Takes the parts back.
    pub fn into_parts(self) -> impl Iterator<Item = B> {
        self.0.into_iter()
    }
}

impl<B> Default for Vector<B> {
    fn default() -> Self {
        Self::new()
    }
}

impl<B, const N: usize> From<[B; N]> for Vector<B> {
    fn from(parts: [B; N]) -> Self {
        Self(heapless::Vec::from_array(parts))
    }
}

impl<B: Buffer> Buffer for Vector<B> {
    fn len(&self) -> usize {
        self.0.iter().fold(0, |sum, part| sum.saturating_add(part.len()))
    }

    fn is_writable(&self) -> bool {
        self.0.iter().all(B::is_writable)
    }

    fn address(&self) -> Option<usize> {
        match self.0.as_slice() {
            [only] => only.address(),
            _ => None,
        }
    }

    fn read(&self, mut offset: usize, mut out: &mut [u8]) {
        for part in &self.0 {
            let here = part.len().saturating_sub(offset).min(out.len());
            if let Some(piece) = out.split_off_mut(..here).filter(|_| here > 0) {
                part.read(offset, piece);
            }
            offset = offset.saturating_sub(part.len());
        }
    }

    fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        for part in &mut self.0 {
            let here = part.len().saturating_sub(offset).min(bytes.len());
            if let Some(piece) = bytes.split_off(..here).filter(|_| here > 0) {
                part.write(offset, piece);
            }
            offset = offset.saturating_sub(part.len());
        }
    }

    fn bytes(&self) -> Option<&[u8]> {
        match self.0.as_slice() {
            [only] => only.bytes(),
            _ => None,
        }
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self.0.as_mut_slice() {
            [only] => only.bytes_mut(),
            _ => None,
        }
    }

    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        if let [only] = self.0.as_slice() {
            return only.load(offset);
        }
        let mut word = [0; N];
        self.read(offset, &mut word);
        word
    }

    fn update<const N: usize>(
        &mut self,
        offset: usize,
        mut change: impl FnMut([u8; N]) -> [u8; N],
    ) -> [u8; N] {
        if let [only] = self.0.as_mut_slice() {
            return only.update(offset, change);
        }
        let old = self.load(offset);
        self.write(offset, &change(old));
        old
    }
}
