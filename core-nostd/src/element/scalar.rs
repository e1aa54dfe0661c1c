//! The fixed-width numbers that elements are made of, and their byte orders.

use core::fmt;

/// The order of a number's bytes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum ByteOrder {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl ByteOrder {
    /// This machine's order.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// The bits of a number of up to 8 bytes, extended with zeros.
    #[inline(always)]
    pub(super) fn decode<const N: usize>(self, bytes: [u8; N]) -> u64 {
        let mut wide = [0; 8];
        let low = match Self::NATIVE {
            Self::Little => wide.first_chunk_mut(),
            Self::Big => wide.last_chunk_mut(),
        };
        low.into_iter().for_each(|low| *low = bytes);
        self.arrange::<N>(u64::from_ne_bytes(wide))
    }

    /// The low `N` bytes of `bits`.
    #[inline(always)]
    pub(super) fn encode<const N: usize>(self, bits: u64) -> [u8; N] {
        let (wide, mut bytes) = (self.arrange::<N>(bits).to_ne_bytes(), [0; N]);
        let low = match Self::NATIVE {
            Self::Little => wide.first_chunk(),
            Self::Big => wide.last_chunk(),
        };
        low.into_iter().for_each(|low| bytes = *low);
        bytes
    }

    /// Swaps at the number's own width, which the compiler turns into one vector shuffle.
    #[inline(always)]
    fn arrange<const N: usize>(self, bits: u64) -> u64 {
        const { assert!(matches!(N, 1 | 2 | 4 | 8)) };
        match N {
            _ if self == Self::NATIVE => bits,
            1 => bits,
            2 => (bits as u16).swap_bytes().into(),
            4 => (bits as u32).swap_bytes().into(),
            _ => bits.swap_bytes(),
        }
    }
}

impl fmt::Display for ByteOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Little => "little-endian",
            Self::Big => "big-endian",
        })
    }
}

/// Evaluates `$body` with the constant `$n` set to the size of `$scalar`.
macro_rules! with_size {
    ($scalar:expr, $n:ident => $body:expr) => {
        with_size!($scalar, $n => $body; 1: I8 | U8, 2: I16 | U16, 4: I32 | U32 | F32, 8: I64 | U64 | F64)
    };
    ($scalar:expr, $n:ident => $body:expr; $($size:literal: $($name:ident)|+),+) => {
        match $scalar {
            $($(Scalar::$name)|+ => {
                const $n: usize = $size;
                $body
            })+
        }
    };
}
pub(super) use with_size;

/// A Rust number type. C's types, such as `c_long`, are aliases of these.
pub trait Number: Copy {
    /// The scalar that it is on this machine.
    const SCALAR: Scalar;
}

macro_rules! scalars {
    ($($name:ident($number:ident) = $code:literal,)+) => {
        /// A number of fixed width: a two's complement integer or an IEEE 754 float.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[repr(u8)]
        pub enum Scalar {
            $(#[doc = concat!("An [`", stringify!($number), "`].")] $name = $code,)+
        }

        impl Scalar {
            /// Every scalar, in the order of their codes.
            pub const ALL: [Self; 10] = [$(Self::$name),+];

            /// The scalar with this number on the wire, if there is one.
            pub const fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)+
                    _ => None,
                }
            }

            /// Its name in Rust.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($number),)+
                }
            }
        }

        $(impl Number for $number {
            const SCALAR: Scalar = Scalar::$name;
        })+
    };
}

scalars! {
    I8(i8) = 0,
    U8(u8) = 1,
    I16(i16) = 2,
    U16(u16) = 3,
    I32(i32) = 4,
    U32(u32) = 5,
    I64(i64) = 6,
    U64(u64) = 7,
    F32(f32) = 8,
    F64(f64) = 9,
}

const _: () = assert!(matches!(usize::BITS, 32 | 64));

impl Number for isize {
    const SCALAR: Scalar = if Self::BITS == 64 { Scalar::I64 } else { Scalar::I32 };
}

impl Number for usize {
    const SCALAR: Scalar = if Self::BITS == 64 { Scalar::U64 } else { Scalar::U32 };
}

impl Scalar {
    /// The scalar that `T` is on this machine.
    pub const fn of<T: Number>() -> Self {
        T::SCALAR
    }

    /// Its size in bytes, which is also its natural alignment.
    #[inline]
    pub const fn size(self) -> usize {
        with_size!(self, N => N)
    }

    /// Its number on the wire.
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// Whether it is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Turns a native array into a little-endian one, or back, in place.
    #[inline]
    pub fn swap_to_little(self, bytes: &mut [u8]) {
        if ByteOrder::NATIVE == ByteOrder::Big {
            with_size!(self, N => bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|n| n.reverse()));
        }
    }

    /// The sign bit of a signed integer, and 0 for anything else.
    #[inline]
    pub(super) const fn sign_bit(self) -> u64 {
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => 1 << (8 * self.size() - 1),
            _ => 0,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
