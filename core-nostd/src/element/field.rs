//! The fields of a record, declared by hand or taken from a Rust struct.

use core::fmt;

use super::{Number, Scalar};

/// A scalar, or an array of them, at an offset within a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Field {
    /// Its type.
    pub scalar: Scalar,
    /// Bytes from the start of the record.
    pub offset: usize,
    /// How many scalars it holds: 1 unless it is an array.
    pub len: usize,
}

impl Field {
    /// One scalar at `offset`.
    pub const fn new(scalar: Scalar, offset: usize) -> Self {
        Self::array(scalar, offset, 1)
    }

    /// `len` adjacent scalars at `offset`.
    pub const fn array(scalar: Scalar, offset: usize, len: usize) -> Self {
        Self { scalar, offset, len }
    }

    /// The field at `offset`, of the type that `_select` returns. [`layout!`](crate::layout) uses
    /// this to learn a field's type from its name.
    #[doc(hidden)]
    pub const fn selected<R, T: FieldType>(offset: usize, _select: fn(R) -> T) -> Self {
        Self::array(T::Number::SCALAR, offset, T::LEN)
    }

    /// Its size in bytes.
    #[inline]
    pub const fn size(&self) -> usize {
        self.len.saturating_mul(self.scalar.size())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { scalar, offset, len: 1 } => write!(f, "{scalar} at offset {offset}"),
            Self { scalar, offset, len } => write!(f, "[{scalar}; {len}] at offset {offset}"),
        }
    }
}

/// A Rust type that can be a field: a number, or an array of any depth of them.
pub trait FieldType {
    /// The number that it is made of.
    type Number: Number;
    /// How many numbers it holds.
    const LEN: usize;
}

impl<T: Number> FieldType for T {
    type Number = T;
    const LEN: usize = 1;
}

impl<T: FieldType, const N: usize> FieldType for [T; N] {
    type Number = T::Number;
    const LEN: usize = N * T::LEN;
}

/// The [`Layout`](crate::element::Layout) of an array of structs, checked at compile time.
///
/// List the fields in the order in which the other machine lists its own. Fields left out are
/// treated as padding, and never touched. A nested struct's fields are named by their paths.
///
/// ```
/// use muslin_core::{element::Layout, layout};
///
/// #[repr(C)]
/// struct Sample {
///     channel: u8,
///     time: core::ffi::c_long,
///     position: [f32; 3],
/// }
///
/// static SAMPLES: Layout = layout!(Sample { channel, time, position });
/// assert_eq!(SAMPLES.stride(), size_of::<Sample>());
/// ```
#[macro_export]
macro_rules! layout {
    ($record:ty { $($($name:tt).+),+ $(,)? }) => {
        const {
            let fields = [$($crate::element::Field::selected(
                ::core::mem::offset_of!($record, $($name).+),
                |record: $record| record.$($name).+,
            )),+];
            match $crate::element::Layout::record(&fields, ::core::mem::size_of::<$record>()) {
                ::core::result::Result::Ok(layout) => layout,
                ::core::result::Result::Err(error) => ::core::panic!("{}", error.rule()),
            }
        }
    };
}
