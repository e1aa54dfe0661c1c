//! Loads and stores on memory that others change at the same time.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{self, fence};

/// An atomic integer of the standard library.
pub trait Atomic: sealed::Sealed + Sync {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! atomics {
    ($($name:ident),+) => {$(
        impl sealed::Sealed for atomic::$name {}
        impl Atomic for atomic::$name {}
    )+};
}

atomics!(AtomicU8, AtomicI8, AtomicU16, AtomicI16, AtomicU32, AtomicI32, AtomicUsize, AtomicIsize);
#[cfg(target_has_atomic = "64")]
atomics!(AtomicU64, AtomicI64);

/// If the `$len` bytes at `$place` are an aligned word, returns `$body` from the function, with
/// `$word` the atomic there and `$int` its integer type. The bytes must be as [`store`] requires.
macro_rules! return_if_word {
    ($place:ident, $len:expr, |$word:ident: $int:ident| $body:expr) => {
        #[cfg(target_has_atomic = "64")]
        return_if_word!(@ AtomicU64, u64, $place, $len, $word, $int, $body);
        return_if_word!(@ AtomicU32, u32, $place, $len, $word, $int, $body);
        return_if_word!(@ AtomicU16, u16, $place, $len, $word, $int, $body);
        return_if_word!(@ AtomicU8, u8, $place, $len, $word, $int, $body);
    };
    (@ $atomic:ident, $type:ty, $place:ident, $len:expr, $word:ident, $int:ident, $body:expr) => {
        if $len == size_of::<$type>() && $place.cast::<atomic::$atomic>().is_aligned() {
            type $int = $type;
            // SAFETY: the word is aligned, and the function's caller vouches for its bytes.
            let $word = unsafe { $place.cast::<atomic::$atomic>().as_ref() };
            return $body;
        }
    };
}

/// The C library's `memmove`, where the compiler cannot see that it is.
///
/// The compiler takes a copy that it recognises to be free of races, and may drop it or read its
/// source again later. Of an unknown foreign function it assumes nothing, and what that does to
/// the machine is a relaxed atomic load and store of each byte.
#[inline]
fn opaque_copy() -> unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void {
    static COPY: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void =
        nix::libc::memmove;
    // SAFETY: a static is valid and aligned.
    unsafe { (&raw const COPY).read_volatile() }
}

/// `bytes`, which are `N` long, as an array.
#[inline]
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes[index])
}

/// Copies `bytes` to `to`, after every earlier store. A word is stored exactly once, which
/// `memmove` does not promise, so that it can release a lock.
///
/// # Safety
/// As many bytes at `to` are mapped and writable, and no reference to them assumes they are still.
#[inline]
pub(super) unsafe fn store(to: NonNull<u8>, bytes: &[u8]) {
    return_if_word!(to, bytes.len(), |word: Int| word
        .store(Int::from_ne_bytes(array(bytes)), Release));
    fence(Release);
    // SAFETY: both ranges are valid for that length.
    unsafe { opaque_copy()(to.as_ptr().cast(), bytes.as_ptr().cast(), bytes.len()) };
}

/// Fills `out` from `from`, before any later load.
///
/// # Safety
/// As for [`store`].
#[inline]
pub(super) unsafe fn load(from: NonNull<u8>, out: &mut [u8]) {
    return_if_word!(from, out.len(), |word: Int| out
        .copy_from_slice(&Int::to_ne_bytes(word.load(Acquire))));
    // SAFETY: both ranges are valid for that length.
    unsafe { opaque_copy()(out.as_mut_ptr().cast(), from.as_ptr().cast(), out.len()) };
    fence(Acquire);
}

/// Replaces the `N` bytes at `place` with what `change` makes of them, and returns what they were.
/// It is atomic if they are an aligned word of a size for which the machine has atomics.
///
/// # Safety
/// As for [`store`].
#[inline]
pub(super) unsafe fn update<const N: usize>(
    place: NonNull<u8>,
    mut change: impl FnMut([u8; N]) -> [u8; N],
) -> [u8; N] {
    return_if_word!(place, N, |word: Int| {
        let next = |old: Int| Int::from_ne_bytes(array(&change(array(&old.to_ne_bytes()))));
        array(&word.update(SeqCst, SeqCst, next).to_ne_bytes())
    });
    let mut old = [0; N];
    // SAFETY: the caller vouches for the bytes.
    unsafe { load(place, &mut old) };
    // SAFETY: likewise.
    unsafe { store(place, &change(old)) };
    old
}
