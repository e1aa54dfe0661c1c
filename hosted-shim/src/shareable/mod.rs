//! Memory that the same user's processes on this host can map.

mod backing;
mod mapping;
mod racy;

use std::ops::{Bound, RangeBounds};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io};

use muslin_core::{Buffer, prefetch_after};

use self::mapping::Mapping;
pub(crate) use self::mapping::{Locator, Neighbourhood};
pub use self::racy::Atomic;

/// Why shareable memory could not be had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message is the documentation")]
pub enum AllocateError {
    #[error("cannot back {len} bytes of shared memory: {limit} leaves room for {room}")]
    NoRoom { len: u64, room: u64, limit: &'static str },
    #[error("cannot allocate shared memory: {0}")]
    System(#[from] io::Error),
}

/// A range of memory that other processes may map, and change at any moment.
///
/// So it lends no slice. It is reached by copies, by [`atomic`](Self::atomic) words, or through
/// [`as_ptr`](Self::as_ptr). A copy that races with a store gets some mix of old and new bytes,
/// except that an aligned 1, 2, 4 or 8 bytes are never torn.
///
/// Clones and [`slice`](Self::slice)s refer to the same bytes, and keep them mapped.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use muslin_hosted::SharedMemory;
///
/// let memory = SharedMemory::allocate(4096)?;
/// memory.copy_in(8, &41_u64.to_ne_bytes());
/// let word = memory.atomic::<AtomicU64>(8).unwrap();
/// assert_eq!(word.fetch_add(1, Ordering::AcqRel), 41);
/// # Ok::<(), muslin_hosted::AllocateError>(())
/// ```
#[derive(Clone)]
pub struct SharedMemory {
    /// `len` bytes from here lie inside `mapping`, or are promised by `from_raw_parts`.
    start: NonNull<u8>,
    len: usize,
    mapping: Option<Arc<Mapping>>,
}

// SAFETY: the bytes belong to no thread, and every access to them allows for concurrent ones.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// No memory at all.
    pub const EMPTY: Self =
        Self { start: NonNull::<u64>::dangling().cast(), len: 0, mapping: None };

    /// `len` zero bytes that start on a page. Every page is backed before this returns, so no store
    /// can fail. The memory has no name, and goes when the last process that maps it does.
    pub fn allocate(len: usize) -> Result<Self, AllocateError> {
        if len == 0 { Ok(Self::EMPTY) } else { Mapping::create(len).map(Self::whole) }
    }

    /// Memory from elsewhere that other threads may change, such as a C caller's. Other processes
    /// cannot map it.
    ///
    /// # Safety
    /// The bytes stay valid while this or a clone lives, writable if any is written through, and no
    /// reference to them assumes meanwhile that they are still.
    pub const unsafe fn from_raw_parts(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, mapping: None }
    }

    /// The `len` bytes at `address`, if they lie in shareable memory that this process maps.
    pub fn containing(address: usize, len: usize) -> Option<Self> {
        let whole = Self::whole(Mapping::at_or_below(address)?);
        let offset = address - whole.as_ptr().addr();
        whole.slice(offset..offset.checked_add(len)?)
    }

    /// A part of it, unless `range` reaches outside.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Option<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.checked_add(1)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        let len = end.checked_sub(start)?;
        Some(Self { start: self.place(start, len)?, len, mapping: self.mapping.clone() })
    }

    /// Its size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its first byte, for loads and stores while `self` or a clone lives.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Stores `bytes` at `offset`.
    ///
    /// # Panics
    /// If they reach outside.
    #[inline]
    #[track_caller]
    pub fn copy_in(&self, offset: usize, bytes: &[u8]) {
        let Some(to) = self.place(offset, bytes.len()) else { self.outside(offset, bytes.len()) };
        // SAFETY: `place` checked the range, which `self` keeps mapped and nobody borrows as bytes.
        unsafe { racy::store(to, bytes) }
    }

    /// Fills `out` from the bytes at `offset`.
    ///
    /// # Panics
    /// If they reach outside.
    #[inline]
    #[track_caller]
    pub fn copy_out(&self, offset: usize, out: &mut [u8]) {
        let Some(from) = self.place(offset, out.len()) else { self.outside(offset, out.len()) };
        // SAFETY: as in `copy_in`.
        unsafe { racy::load(from, out) }
    }

    /// A copy of its bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.copy_out(0, &mut bytes);
        bytes
    }

    /// The word at `offset`, unless it is misaligned or reaches outside. Operations on it are
    /// coherent with a window's atomics of the same size, from any member.
    #[inline]
    pub fn atomic<A: Atomic>(&self, offset: usize) -> Option<&A> {
        let word = self.place(offset, size_of::<A>())?.cast::<A>();
        // SAFETY: the word is in range and aligned, and stays mapped while `self` is borrowed. Any
        // bits are a valid `A`, which allows for changes by others.
        if word.is_aligned() { Some(unsafe { word.as_ref() }) } else { None }
    }

    /// How another process finds these bytes: their mapping, and their offset in it.
    pub(crate) fn locate(&self) -> Option<(Locator, u64)> {
        let mapping = self.mapping.as_ref()?;
        Some((mapping.locator(), (self.as_ptr().addr() - mapping.base().addr().get()) as u64))
    }

    /// Maps all that `locator` names. With `pass_on`, others can later get it from this process.
    pub(crate) fn open(locator: &Locator, pass_on: bool) -> io::Result<Self> {
        Mapping::open(locator, pass_on).map(Self::whole)
    }

    fn whole(mapping: Arc<Mapping>) -> Self {
        Self { start: mapping.base(), len: mapping.len(), mapping: Some(mapping) }
    }

    #[inline]
    fn place(&self, offset: usize, len: usize) -> Option<NonNull<u8>> {
        // SAFETY: `offset` is at most `self.len`, so the result is in the mapping or at its end.
        (len <= self.len.checked_sub(offset)?).then(|| unsafe { self.start.add(offset) })
    }

    #[cold]
    #[track_caller]
    fn outside(&self, offset: usize, len: usize) -> ! {
        panic!("{len} bytes at offset {offset} reach outside {} bytes of shared memory", self.len)
    }
}

/// A shared reference can write too, since the bytes are never anyone's alone.
macro_rules! buffers {
    ($($type:ty),+) => {$(
        impl Buffer for $type {
            #[inline]
            fn len(&self) -> usize {
                self.len
            }

            #[inline]
            fn address(&self) -> Option<usize> {
                Some(self.as_ptr().addr())
            }

            #[inline]
            fn read(&self, offset: usize, out: &mut [u8]) {
                if let Some(room) = self.len.checked_sub(offset) {
                    let len = room.min(out.len());
                    prefetch_after(self.as_ptr().wrapping_add(offset), len, room);
                    self.copy_out(offset, &mut out[..len]);
                }
            }

            #[inline]
            fn write(&mut self, offset: usize, bytes: &[u8]) {
                if let Some(room) = self.len.checked_sub(offset) {
                    prefetch_after(self.as_ptr().wrapping_add(offset), bytes.len(), room);
                    self.copy_in(offset, &bytes[..room.min(bytes.len())]);
                }
            }

            #[inline]
            fn update<const N: usize>(
                &mut self,
                offset: usize,
                change: impl FnMut([u8; N]) -> [u8; N],
            ) -> [u8; N] {
                // SAFETY: as in `copy_in`.
                self.place(offset, N).map_or([0; N], |word| unsafe { racy::update(word, change) })
            }
        }
    )+};
}

// The default `load` is a `read` of a word, which is one CPU atomic here.
buffers!(SharedMemory, &SharedMemory);

impl Default for SharedMemory {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl fmt::Debug for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedMemory({} bytes at {:p})", self.len, self.start)
    }
}
