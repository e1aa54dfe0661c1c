//! The buffer type of a hosted endpoint.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use muslin_core::{Buffer, ReadOnly, Vector};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::SharedMemory;

/// A type of which a `Vec` can be a buffer: any bytes are a valid value, and none is padding.
pub trait Element: FromBytes + IntoBytes + Immutable + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Send + Sync + 'static> Element for T {}

/// A `Vec` of some [`Element`].
trait Elements: Any + Send + Sync {
    fn as_bytes(&self) -> &[u8];
    fn as_mut_bytes(&mut self) -> &mut [u8];
}

impl<T: Element> Elements for Vec<T> {
    fn as_bytes(&self) -> &[u8] {
        self.as_slice().as_bytes()
    }

    fn as_mut_bytes(&mut self) -> &mut [u8] {
        self.as_mut_slice().as_mut_bytes()
    }
}

/// Memory that an operation or a window owns.
///
/// It is made, without a copy, from a `Vec` of bytes or of any [`Element`]; from [`SharedMemory`];
/// from a [`Vector`] of parts; or, for sending only, from a `&'static str`, a `&'static [u8]` or an
/// `Arc<[u8]>`. All of a `Vec`'s length is used, and none of its spare capacity.
pub struct Memory(Kind);

// A tag of its own is quicker to read than one hidden in a `Vec`, and a whole word quicker to move.
#[repr(usize)]
enum Kind {
    Bytes(Vec<u8>),
    Elements(Box<dyn Elements>),
    Static(ReadOnly<&'static [u8]>),
    Counted(ReadOnly<Arc<[u8]>>),
    Parts(Box<Vector<Memory>>),
    Shared(Box<SharedMemory>),
}

/// Evaluates `$call` with `$buffer` bound to the buffer inside. `$view` is how to see elements.
macro_rules! with_buffer {
    ($kind:expr, $elements:ident => $view:expr, $buffer:ident => $call:expr) => {
        match $kind {
            Kind::Bytes($buffer) => $call,
            kind => out_of_line(move || match kind {
                Kind::Bytes($buffer) => $call,
                Kind::Elements($elements) => {
                    let $buffer = $view;
                    $call
                }
                Kind::Static($buffer) => $call,
                Kind::Counted($buffer) => $call,
                Kind::Parts($buffer) => $call,
                Kind::Shared($buffer) => $call,
            }),
        }
    };
    (& $memory:ident, $buffer:ident => $call:expr) => {
        with_buffer!(&$memory.0, elements => &ReadOnly(elements.as_bytes()), $buffer => $call)
    };
    (&mut $memory:ident, $buffer:ident => $call:expr) => {
        with_buffer!(&mut $memory.0, elements => &mut elements.as_mut_bytes(), $buffer => $call)
    };
}

/// Keeps the rarer kinds from making every call too large to inline.
#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

impl Memory {
    /// Takes back the `Vec<T>` that it was made from, or hands itself back if it was not.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>, Self> {
        match self.0 {
            Kind::Bytes(bytes) => same_type(bytes).map_err(|bytes| Self(Kind::Bytes(bytes))),
            Kind::Elements(elements)
                if (&*elements as &dyn Any).type_id() == TypeId::of::<Vec<T>>() =>
            {
                Ok((elements as Box<dyn Any>)
                    .downcast()
                    .map(|elements| *elements)
                    .expect("its type was just checked"))
            }
            other => Err(Self(other)),
        }
    }

    /// Takes back the [`Vector`] that it was made from, or hands itself back if it was not.
    pub fn into_vector(self) -> Result<Vector<Self>, Self> {
        match self.0 {
            Kind::Parts(parts) => Ok(*parts),
            other => Err(Self(other)),
        }
    }

    /// Takes back the [`SharedMemory`] that it was made from, or hands itself back if it was not.
    pub fn into_shared(self) -> Result<SharedMemory, Self> {
        match self.0 {
            Kind::Shared(memory) => Ok(*memory),
            other => Err(Self(other)),
        }
    }

    /// A copy of its bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len()];
        self.read(0, &mut bytes);
        bytes
    }
}

/// `value` as a `U`, if that is what it is.
#[inline]
fn same_type<T: 'static, U: 'static>(value: T) -> Result<U, T> {
    let mut value = Some(value);
    let taken = (&mut value as &mut dyn Any).downcast_mut::<Option<U>>().and_then(Option::take);
    match (taken, value) {
        (Some(same), _) => Ok(same),
        (None, Some(other)) => Err(other),
        (None, None) => unreachable!("the value was taken only if it had the type"),
    }
}

impl<T: Element> From<Vec<T>> for Memory {
    #[inline]
    fn from(elements: Vec<T>) -> Self {
        Self(
            same_type(elements)
                .map_or_else(|elements| Kind::Elements(Box::new(elements)), Kind::Bytes),
        )
    }
}

impl From<String> for Memory {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&'static [u8]> for Memory {
    #[inline]
    fn from(bytes: &'static [u8]) -> Self {
        Self(Kind::Static(ReadOnly(bytes)))
    }
}

impl<const N: usize> From<&'static [u8; N]> for Memory {
    fn from(bytes: &'static [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl From<&'static str> for Memory {
    fn from(text: &'static str) -> Self {
        text.as_bytes().into()
    }
}

impl From<Arc<[u8]>> for Memory {
    #[inline]
    fn from(bytes: Arc<[u8]>) -> Self {
        Self(Kind::Counted(ReadOnly(bytes)))
    }
}

impl From<Vector<Self>> for Memory {
    fn from(parts: Vector<Self>) -> Self {
        Self(Kind::Parts(Box::new(parts)))
    }
}

impl From<SharedMemory> for Memory {
    fn from(memory: SharedMemory) -> Self {
        Self(Kind::Shared(Box::new(memory)))
    }
}

impl Buffer for Memory {
    #[inline]
    fn len(&self) -> usize {
        with_buffer!(&self, buffer => buffer.len())
    }

    #[inline]
    fn is_writable(&self) -> bool {
        matches!(self.0, Kind::Elements(_)) || with_buffer!(&self, buffer => buffer.is_writable())
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        with_buffer!(&self, buffer => buffer.address())
    }

    #[inline]
    fn read(&self, offset: usize, out: &mut [u8]) {
        with_buffer!(&self, buffer => buffer.read(offset, out));
    }

    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        with_buffer!(&mut self, buffer => buffer.write(offset, bytes));
    }

    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Kind::Bytes(bytes) => Some(bytes),
            Kind::Elements(elements) => Some(elements.as_bytes()),
            Kind::Static(bytes) => bytes.bytes(),
            Kind::Counted(bytes) => bytes.bytes(),
            Kind::Parts(parts) => parts.bytes(),
            Kind::Shared(_) => None,
        }
    }

    #[inline]
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Kind::Bytes(bytes) => Some(bytes),
            Kind::Elements(elements) => Some(elements.as_mut_bytes()),
            Kind::Static(_) | Kind::Counted(_) | Kind::Shared(_) => None,
            Kind::Parts(parts) => parts.bytes_mut(),
        }
    }

    #[inline]
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        with_buffer!(&self, buffer => buffer.load(offset))
    }

    #[inline]
    fn update<const N: usize>(
        &mut self,
        offset: usize,
        change: impl FnMut([u8; N]) -> [u8; N],
    ) -> [u8; N] {
        with_buffer!(&mut self, buffer => buffer.update(offset, change))
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes)", self.len())
    }
}
