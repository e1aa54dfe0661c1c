//! How calls, objects and results cross between C and Rust.

use std::cell::UnsafeCell;
use std::ffi::c_char;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::sync::{Arc, LockResult, PoisonError};

use crate::abi::{Context, Fid, FidOps};
use crate::error::{Errno, Result};

/// Declares functions that C calls. Each body gives a [`Result`], which C gets as a count or a
/// negative error. That is an `isize` even where C declares an `int`, which reads its low half.
macro_rules! entries {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident $(<$generic:ident: $bound:path>)?
        ($($argument:tt: $type:ty),* $(,)?) $body:block)+) => {
        $(
            $(#[$meta])*
            $vis unsafe extern "C" fn $name $(<$generic: $bound>)? (
                $($argument: $type),*
            ) -> isize {
                $crate::boundary::answer(move || $body)
            }
        )+
    };
}
pub(crate) use entries;

/// What a call that succeeds returns to C.
pub trait Success {
    fn code(self) -> isize;
}

impl Success for () {
    #[inline]
    fn code(self) -> isize {
        0
    }
}

impl Success for usize {
    #[inline]
    fn code(self) -> isize {
        self as isize
    }
}

/// Runs the body of an entry.
#[inline(always)]
pub fn answer<T: Success>(body: impl FnOnce() -> Result<T>) -> isize {
    contain(Err(Errno::OTHER), body).map_or_else(|errno| -errno.0 as isize, T::code)
}

/// Keeps a panic, which has been printed by then, from unwinding into C.
#[inline(always)]
pub fn contain<T>(after_panic: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(after_panic)
}

/// A lock that a contained panic has poisoned still guards sound data.
#[inline]
pub fn held<T>(lock: LockResult<T>) -> T {
    lock.unwrap_or_else(PoisonError::into_inner)
}

/// Where C wants a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// A pointer argument that must not be null.
#[inline]
pub fn required<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or(Errno::INVAL)
}

/// The start of an object, which belongs to C once the object is published.
#[repr(transparent)]
pub struct Header<H>(UnsafeCell<H>);

// SAFETY: Rust never reaches into a header through a shared reference.
unsafe impl<H> Sync for Header<H> {}

impl<H> From<H> for Header<H> {
    fn from(header: H) -> Self {
        Self(UnsafeCell::new(header))
    }
}

/// Something that C holds by a `struct fid`. Whatever depends on it holds an `Arc` of it, and it
/// cannot be closed meanwhile.
///
/// # Safety
/// The type is `repr(C)`, and starts with a [`Header`] that starts with [`Object::fid`].
pub unsafe trait Object: Sized {
    const CLASS: usize;

    /// Its table, whose address tells our objects from another provider's.
    fn ops() -> &'static FidOps;

    /// Undoes what others know of it, just before it is dropped.
    fn retire(&self) {}

    fn fid(context: Context) -> Fid {
        Fid { fclass: Self::CLASS, context, ops: Self::ops() }
    }

    /// Hands it to C.
    fn publish(self, out: &mut MaybeUninit<Handle<Self>>) -> Handle<Self> {
        // SAFETY: an `Arc` is never null.
        *out.write(Handle(unsafe {
            NonNull::new_unchecked(Arc::into_raw(Arc::new(self)).cast_mut())
        }))
    }
}

/// C's pointer to an open object, valid for the call that it is passed to.
#[repr(transparent)]
pub struct Handle<T>(NonNull<T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Deref for Handle<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: C passes only objects that it has not closed.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Object> Handle<T> {
    /// C's own reference, which must not be dropped before it closes the object.
    fn reference(self) -> ManuallyDrop<Arc<T>> {
        // SAFETY: the pointer came from `Arc::into_raw` in `publish`, and is still counted.
        ManuallyDrop::new(unsafe { Arc::from_raw(self.0.as_ptr()) })
    }

    /// A reference that keeps the object open.
    pub fn share(self) -> Arc<T> {
        Arc::clone(&self.reference())
    }

    /// Takes the object back from C, unless something depends on it.
    pub fn reclaim(self) -> Result<T> {
        Arc::try_unwrap(ManuallyDrop::into_inner(self.reference())).map_err(|reference| {
            std::mem::forget(reference);
            Errno::BUSY
        })
    }

    /// The pointer, as events name it.
    pub fn address(self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}

impl Handle<Fid> {
    /// The object, if it is ours and a `T`.
    pub fn downcast<T: Object>(self) -> Option<Handle<T>> {
        ptr::eq(self.ops, T::ops()).then(|| Handle(self.0.cast()))
    }
}

/// What C says is a `T`, in a call that did not come through that object's own table. It may be
/// null, another provider's, or a hook's wrapper.
#[repr(transparent)]
pub struct Alleged<T>(Option<Handle<Fid>>, PhantomData<T>);

impl<T: Object> Alleged<T> {
    #[inline]
    pub fn check(self) -> Result<Handle<T>> {
        self.0.and_then(Handle::downcast).ok_or_else(|| {
            Errno::INVAL.because("a handle is null, of another kind, or not muslin's (FI_HOOK?)")
        })
    }
}

entries! {
    /// `fi_close`.
    pub fn close<T: Object>(object: Handle<T>) {
        object.reclaim().map(|object| object.retire())
    }
}

/// Copies as much of `bytes` as fits in C's buffer, and returns how much that was.
///
/// # Safety
/// `out` is null, or has room for `room` bytes.
pub unsafe fn copy_out(bytes: &[u8], out: *mut u8, room: usize) -> usize {
    let len = if out.is_null() { 0 } else { bytes.len().min(room) };
    // SAFETY: `len` is within both, and `bytes` is ours, so they do not overlap.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), out, len) };
    len
}

/// The same for a string, which is terminated even if it is cut short.
///
/// # Safety
/// As for [`copy_out`].
pub unsafe fn copy_text(text: &[u8], out: *mut c_char, room: usize) {
    if !out.is_null() && room > 0 {
        // SAFETY: the text takes at most `room - 1` bytes, which leaves one for the terminator.
        unsafe { out.add(copy_out(text, out.cast(), room - 1)).write(0) };
    }
}
