//! The application's memory, as buffers for the core.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::{ptr, slice};

use muslin_core::MAX_PARTS;
use muslin_hosted::{Buffer, SharedMemory, Vector};

use crate::abi::{Array, Ioc, Iovec};
use crate::boundary::required;
use crate::error::{Errno, Result, ensure};

/// Bytes that C has lent. It lends no slice in turn, since other threads may be using a window.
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

    /// Its bytes, to be copied within the call that passed them.
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: they are valid by `new`, and C leaves a transmit's bytes alone during the call.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    /// Where `offset` is, and how many of `len` bytes from there are inside.
    #[inline]
    fn clip(&self, offset: usize, len: usize) -> (*mut u8, usize) {
        (self.start.wrapping_add(offset), len.min(self.len.saturating_sub(offset)))
    }

    /// The word at `offset`, if it is inside and aligned.
    #[inline]
    fn word<const N: usize>(&self, offset: usize) -> Option<*mut u8> {
        let (at, len) = self.clip(offset, N);
        (len == N && at.addr().is_multiple_of(N)).then_some(at)
    }
}

/// Evaluates `$body` with `$atomic` as the CPU atomic of `$n` bytes at `$at`.
macro_rules! with_atomic {
    ($n:ident, $at:ident, $atomic:ident: $int:ident => $body:expr) => {
        with_atomic!($n, $at, $atomic: $int => $body; 1 AtomicU8 u8, 2 AtomicU16 u16, 4 AtomicU32 u32, _ AtomicU64 u64)
    };
    ($n:ident, $at:ident, $atomic:ident: $int:ident => $body:expr; $($size:tt $type:ident $of:ident),+) => {
        match $n {
            $($size => {
                type $int = $of;
                // SAFETY: `word` found it inside the span and aligned to its size.
                let $atomic = unsafe { $type::from_ptr($at.cast()) };
                $body
            })+
        }
    };
}

/// The same bytes, where the compiler cannot see that the lengths are equal.
#[inline]
fn same<const M: usize, const N: usize>(bytes: [u8; M]) -> [u8; N] {
    std::array::from_fn(|index| bytes[index])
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
        let (from, len) = self.clip(offset, out.len());
        // SAFETY: `clip` keeps to the span, and `out` is not C's memory.
        unsafe { ptr::copy_nonoverlapping(from, out.as_mut_ptr(), len) };
    }

    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let (to, len) = self.clip(offset, bytes.len());
        // SAFETY: `clip` keeps to the span, and `bytes` is not C's memory.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to, len) };
    }

    #[inline]
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        let Some(at) = self.word::<N>(offset) else {
            let mut word = [0; N];
            self.read(offset, &mut word);
            return word;
        };
        with_atomic!(N, at, atomic: Int => same(Int::to_ne_bytes(atomic.load(SeqCst))))
    }

    #[inline]
    fn update<const N: usize>(
        &mut self,
        offset: usize,
        mut change: impl FnMut([u8; N]) -> [u8; N],
    ) -> [u8; N] {
        let Some(at) = self.word::<N>(offset) else {
            let old = self.load(offset);
            self.write(offset, &change(old));
            return old;
        };
        with_atomic!(N, at, atomic: Int => {
            let change = |old: Int| Int::from_ne_bytes(same(change(same(old.to_ne_bytes()))));
            same(atomic.update(SeqCst, SeqCst, change).to_ne_bytes())
        })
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
    (iov $iov:expr, $count:expr) => {
        // SAFETY: libfabric's data calls lend their memory until the operation ends.
        unsafe { $crate::memory::Spans::of_bytes(&$iov, $count) }?
    };
}
pub(crate) use lent;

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

/// The buffer of every operation and window.
#[derive(Debug)]
pub enum Memory {
    Span(Span),
    Scatter(Box<Scatter>),
    /// The provider's own, for the extensions.
    Owned(Box<muslin_hosted::Memory>),
}

impl From<Vec<u8>> for Memory {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Owned(Box::new(bytes.into()))
    }
}

impl From<SharedMemory> for Memory {
    fn from(shared: SharedMemory) -> Self {
        Self::Owned(Box::new(shared.into()))
    }
}

impl Memory {
    #[inline]
    pub fn is_quiet(&self) -> bool {
        matches!(self, Self::Scatter(scatter) if scatter.quiet)
    }
}

impl Buffer for Memory {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len,
            Self::Owned(owned) => owned.len(),
            Self::Scatter(scatter) => scatter.parts.len().max(scatter.copied.len()),
        }
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        match self {
            Self::Span(span) => span.address(),
            Self::Owned(owned) => owned.address(),
            Self::Scatter(scatter) => scatter.parts.address(),
        }
    }

    #[inline]
    fn read(&self, offset: usize, out: &mut [u8]) {
        match self {
            Self::Span(span) => span.read(offset, out),
            Self::Owned(owned) => owned.read(offset, out),
            Self::Scatter(scatter) if scatter.copied.is_empty() => scatter.parts.read(offset, out),
            Self::Scatter(scatter) => Buffer::read(&scatter.copied, offset, out),
        }
    }

    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        match self {
            Self::Span(span) => span.write(offset, bytes),
            Self::Owned(owned) => owned.write(offset, bytes),
            Self::Scatter(scatter) => scatter.parts.write(offset, bytes),
        }
    }

    #[inline]
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        match self {
            Self::Span(span) => span.load(offset),
            Self::Owned(owned) => owned.load(offset),
            Self::Scatter(_) => {
                let mut word = [0; N];
                self.read(offset, &mut word);
                word
            }
        }
    }

    #[inline]
    fn update<const N: usize>(
        &mut self,
        offset: usize,
        change: impl FnMut([u8; N]) -> [u8; N],
    ) -> [u8; N] {
        match self {
            Self::Span(span) => span.update(offset, change),
            Self::Owned(owned) => owned.update(offset, change),
            Self::Scatter(scatter) => scatter.parts.update(offset, change),
        }
    }
}
