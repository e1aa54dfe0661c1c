//! The application's memory, as buffers for the core.

use std::ptr::{self, NonNull};
use std::slice;

use muslin_core::{MAX_PARTS, ReadOnly, prefetch_after};
use muslin_hosted::{Buffer, SharedMemory, Vector};

use crate::abi::{Array, Ioc, Iovec};
use crate::boundary::required;
use crate::error::{Errno, Result, ensure};

/// Bytes that C has lent. It lends no slice in turn, since other operations may have the same.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: *mut u8,
    len: usize,
}

// SAFETY: C lends the bytes to the provider, whichever thread makes progress.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    const EMPTY: Self = Self { start: ptr::dangling_mut(), len: 0 };

    /// # Safety
    /// Unless `start` is null, the bytes stay valid until the operation or registration that is
    /// given them ends. They are writable if it stores into them.
    #[inline]
    pub unsafe fn new(start: *mut u8, len: usize) -> Result<Self> {
        if start.is_null() {
            return ensure(len == 0, Errno::INVAL).map(|()| Self::EMPTY);
        }
        ensure(len <= isize::MAX as usize, Errno::MSGSIZE).map(|()| Self { start, len })
    }

    /// Its bytes, for one copy.
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: they are valid by `new`, and C leaves a transmit's bytes alone until it ends.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    /// As a window's memory, which the application's threads load, store and update meanwhile.
    pub fn into_window(self) -> Memory {
        let start = NonNull::new(self.start).unwrap_or(NonNull::dangling());
        // Shareable memory stays mapped for the window, even if the application closes it first.
        let shareable = SharedMemory::containing(start.addr().get(), self.len);
        // SAFETY: by `new`, the bytes are C's, and valid until the window is closed.
        shareable.unwrap_or(unsafe { SharedMemory::from_raw_parts(start, self.len) }).into()
    }
}

impl Buffer for Span {
    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        Some(self.start.expose_provenance())
    }

    #[inline]
    fn read(&self, offset: usize, out: &mut [u8]) {
        ReadOnly(self.as_slice()).read(offset, out);
    }

    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let Some(room) = self.len.checked_sub(offset) else { return };
        prefetch_after(self.start.wrapping_add(offset), bytes.len(), room);
        // SAFETY: these bytes are within the span, so valid by `new`, and C leaves them alone until
        // they are reported. It may be reading others: earlier messages in a multi-receive buffer.
        unsafe { slice::from_raw_parts_mut(self.start.add(offset), room.min(bytes.len())) }
            .write(0, bytes);
    }
}

/// The parts of an `iovec` or `fi_ioc` array, less the empty ones.
#[derive(Clone, Copy)]
pub struct Spans {
    parts: [Span; MAX_PARTS],
    count: usize,
    len: usize,
}

impl Spans {
    pub const NONE: Self = Self { parts: [Span::EMPTY; MAX_PARTS], count: 0, len: 0 };

    /// # Safety
    /// `array` has `count` elements, each as [`Span::new`] requires.
    #[inline]
    pub unsafe fn of_bytes(array: &Array<Iovec>, count: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::collect(array, count, |part| Span::new(part.iov_base, part.iov_len)) }
    }

    /// # Safety
    /// Likewise, where each counts elements of `size` bytes.
    pub unsafe fn of_elements(array: &Array<Ioc>, count: usize, size: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            Self::collect(array, count, |part| {
                Span::new(part.addr, part.count.saturating_mul(size))
            })
        }
    }

    #[inline]
    unsafe fn collect<T>(
        array: &Array<T>,
        count: usize,
        span: impl Fn(&T) -> Result<Span>,
    ) -> Result<Self> {
        ensure(count <= MAX_PARTS, Errno::INVAL)?;
        let mut spans = Self::NONE;
        // SAFETY: the promise of this function's callers.
        for part in required(unsafe { array.get(count) })? {
            let part = span(part)?;
            spans.parts[spans.count] = part;
            spans.count += usize::from(part.len > 0);
            spans.len = spans.len.saturating_add(part.len);
        }
        ensure(spans.len <= isize::MAX as usize, Errno::MSGSIZE).map(|()| spans)
    }
}

/// The memory that a data call names.
macro_rules! lent {
    ($start:expr, $len:expr) => {
        // SAFETY: libfabric's data calls lend their memory until the operation ends.
        unsafe { $crate::memory::Span::new($start, $len) }?
    };
}

/// The same for an array of `iovec`.
macro_rules! lent_parts {
    ($iov:expr, $count:expr) => {
        // SAFETY: libfabric's data calls lend their memory until the operation ends.
        unsafe { $crate::memory::Spans::of_bytes(&$iov, $count) }?
    };
}
pub(crate) use {lent, lent_parts};

/// The memory that a call names: one span, or several. The first is by far the commoner, so each
/// call is compiled for its own.
pub trait Parts: Copy {
    fn parts(&self) -> &[Span];

    fn total(&self) -> usize;

    /// The one span that holds all of it, if there is one.
    fn single(&self) -> Option<Span>;
}

impl Parts for Span {
    #[inline]
    fn parts(&self) -> &[Span] {
        slice::from_ref(self)
    }

    #[inline]
    fn total(&self) -> usize {
        self.len
    }

    #[inline]
    fn single(&self) -> Option<Span> {
        Some(*self)
    }
}

impl Parts for Spans {
    #[inline]
    fn parts(&self) -> &[Span] {
        &self.parts[..self.count]
    }

    #[inline]
    fn total(&self) -> usize {
        self.len
    }

    #[inline]
    fn single(&self) -> Option<Span> {
        (self.count <= 1).then_some(self.parts[0])
    }
}

/// What an operation needs beyond one span. These are reused, so nothing is allocated for it.
#[derive(Debug, Default)]
pub struct Scatter {
    parts: Vector<Span>,
    /// If there are any, these are sent instead of `parts`, which then only take the result.
    copied: Vec<u8>,
    /// Its success is not reported. The core would drop a quiet buffer, so it is not told.
    pub quiet: bool,
}

impl Scatter {
    /// Makes it send a copy of `copied`, if that is anything, and otherwise use `parts`.
    pub fn fill(&mut self, parts: &[Span], copied: &[&[Span]], quiet: bool) {
        self.quiet = quiet;
        self.parts = Vector::new();
        for &part in parts {
            self.parts.push(part).expect("`Spans` holds no more parts than a `Vector`");
        }
        self.copied.clear();
        for part in copied.iter().copied().flatten() {
            self.copied.extend_from_slice(part.as_slice());
        }
    }
}

impl Buffer for Scatter {
    fn len(&self) -> usize {
        self.parts.len().max(self.copied.len())
    }

    fn address(&self) -> Option<usize> {
        self.parts.address()
    }

    fn read(&self, offset: usize, out: &mut [u8]) {
        if self.copied.is_empty() {
            self.parts.read(offset, out)
        } else {
            self.copied.read(offset, out)
        }
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.parts.write(offset, bytes);
    }
}

/// The buffer of every operation and window.
#[derive(Debug)]
pub enum Memory {
    Span(Span),
    Scatter(Box<Scatter>),
    Window(Box<SharedMemory>),
    /// The provider's own, for what the extensions ask of peers.
    Note(Box<[u8]>),
}

impl From<Vec<u8>> for Memory {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Note(bytes.into())
    }
}

impl From<SharedMemory> for Memory {
    fn from(shared: SharedMemory) -> Self {
        Self::Window(Box::new(shared))
    }
}

impl Memory {
    #[inline]
    pub fn is_quiet(&self) -> bool {
        matches!(self, Self::Scatter(scatter) if scatter.quiet)
    }
}

/// Evaluates `$call` with `$buffer` bound to the buffer inside.
macro_rules! inside {
    ($memory:expr, $buffer:ident => $call:expr) => {
        match $memory {
            Memory::Span($buffer) => $call,
            Memory::Scatter($buffer) => $call,
            Memory::Window($buffer) => $call,
            Memory::Note($buffer) => $call,
        }
    };
}

impl Buffer for Memory {
    #[inline]
    fn len(&self) -> usize {
        inside!(self, buffer => buffer.len())
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        inside!(self, buffer => buffer.address())
    }

    #[inline]
    fn read(&self, offset: usize, out: &mut [u8]) {
        inside!(self, buffer => buffer.read(offset, out))
    }

    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        inside!(self, buffer => buffer.write(offset, bytes))
    }

    #[inline]
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        inside!(self, buffer => buffer.load(offset))
    }

    #[inline]
    fn update<const N: usize>(
        &mut self,
        offset: usize,
        change: impl FnMut([u8; N]) -> [u8; N],
    ) -> [u8; N] {
        inside!(self, buffer => buffer.update(offset, change))
    }
}
