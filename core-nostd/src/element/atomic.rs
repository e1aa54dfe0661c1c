//! Atomic operations, and what each does to a window's memory.

use core::cmp::Ordering::{self, Equal, Greater, Less};
use core::fmt;

use super::scalar::with_size;
use super::{ByteOrder, Layout, Scalar};
use crate::Buffer;
use crate::buffer::copy;
use crate::simd::{HAS_VECTORS, vectorised};

/// Fewer bytes than this do not repay a vector loop.
const VECTOR_BYTES: usize = 64;

/// Combines each of some targets with its operand.
type Reduction = fn(&mut [u8], &[u8]);

macro_rules! atomic_ops {
    ($($(#[$doc:meta])+ $op:ident($name:literal) = $code:literal,)+) => {
        /// What an atomic does to each `target` scalar, with the meanings of `fi_atomic(3)`.
        ///
        /// Integers wrap. Floats compare by value, as in C: the two zeros are equal, and a NaN is
        /// unequal to everything. Logical operations take any non-zero value as true, and store 0
        /// or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[repr(u8)]
        pub enum AtomicOp {
            $($(#[$doc])+ $op = $code,)+
        }

        impl AtomicOp {
            /// Every operation, in the order of their codes.
            pub const ALL: [Self; 19] = [$(Self::$op),+];

            /// The operation with this number on the wire, if there is one.
            pub const fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$op),)+
                    _ => None,
                }
            }

            /// Its name, in lower case.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$op => $name,)+
                }
            }
        }
    };
}

atomic_ops! {
    /// Stores the operand if `operand < target`.
    Min("min") = 0,
    /// Stores the operand if `operand > target`.
    Max("max") = 1,
    /// Stores `target + operand`.
    Sum("sum") = 2,
    /// Stores `target * operand`.
    Product("product") = 3,
    /// Stores `target || operand`.
    LogicalOr("logical-or") = 4,
    /// Stores `target && operand`.
    LogicalAnd("logical-and") = 5,
    /// Stores `target | operand`.
    BitOr("bit-or") = 6,
    /// Stores `target & operand`.
    BitAnd("bit-and") = 7,
    /// Stores whether exactly one of the target and the operand is true.
    LogicalXor("logical-xor") = 8,
    /// Stores `target ^ operand`.
    BitXor("bit-xor") = 9,
    /// Stores nothing.
    Read("read") = 10,
    /// Stores the operand.
    Write("write") = 11,
    /// Stores the operand if `compare == target`.
    CompareSwap("compare-swap") = 12,
    /// Stores the operand if `compare != target`.
    CompareSwapNe("compare-swap-ne") = 13,
    /// Stores the operand if `compare <= target`.
    CompareSwapLe("compare-swap-le") = 14,
    /// Stores the operand if `compare < target`.
    CompareSwapLt("compare-swap-lt") = 15,
    /// Stores the operand if `compare >= target`.
    CompareSwapGe("compare-swap-ge") = 16,
    /// Stores the operand if `compare > target`.
    CompareSwapGt("compare-swap-gt") = 17,
    /// Stores those bits of the operand that are set in `compare`.
    MaskedSwap("masked-swap") = 18,
}

impl AtomicOp {
    /// Its number on the wire.
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// How many values it takes for each target: none, an operand, or an operand and a compare.
    pub const fn operands(self) -> usize {
        match self {
            Self::Read => 0,
            _ if self.code() >= Self::CompareSwap.code() => 2,
            _ => 1,
        }
    }

    /// Whether it exists only in the form that returns the old value.
    pub const fn must_fetch(self) -> bool {
        self.operands() != 1
    }

    /// Whether it is defined for `scalar`. Only the operations on bits exclude floats.
    pub const fn supports(self, scalar: Scalar) -> bool {
        !(scalar.is_float()
            && matches!(self, Self::BitOr | Self::BitAnd | Self::BitXor | Self::MaskedSwap))
    }

    /// Applies it to the one element at byte `offset`. Each scalar is atomic by itself.
    ///
    /// `operand`, `compare` and `old` are each one packed little-endian element, or empty if
    /// unused. The caller has checked [`Layout::supports`] and [`Layout::is_aligned_at`].
    pub fn apply(
        self,
        layout: &Layout,
        memory: &mut impl Buffer,
        offset: usize,
        mut operand: &[u8],
        mut compare: &[u8],
        mut old: &mut [u8],
    ) {
        for field in layout.fields() {
            self.apply_scalars(
                field.scalar,
                layout.order(),
                memory,
                offset.saturating_add(field.offset),
                operand.split_off(..field.size()).unwrap_or_default(),
                compare.split_off(..field.size()).unwrap_or_default(),
                old.split_off_mut(..field.size()).unwrap_or_default(),
            );
        }
    }

    /// Applies it to the adjacent scalars from byte `offset` on, which are in byte order `order`.
    ///
    /// `operands`, `compares` and `old` each hold as many little-endian scalars, or none if unused.
    #[expect(clippy::too_many_arguments, reason = "a type, a place and three arrays")]
    #[inline]
    pub fn apply_scalars(
        self,
        scalar: Scalar,
        order: ByteOrder,
        memory: &mut impl Buffer,
        offset: usize,
        operands: &[u8],
        compares: &[u8],
        old: &mut [u8],
    ) {
        let len = operands.len().max(old.len());
        if HAS_VECTORS
            && operands.len() >= VECTOR_BYTES
            && order == ByteOrder::Little
            && let Some(reduce) = self.vector_loop(scalar)
            && let Some(targets) = memory.bytes_mut().and_then(|all| all.get_mut(offset..))
        {
            copy(old, targets);
            return reduce(targets, operands);
        }
        with_size!(scalar, N => for start in (0..len / N).map(|index| index * N) {
            let bits = |of: &[u8]| {
                let bytes = of.get(start..).and_then(<[u8]>::first_chunk::<N>);
                bytes.map_or(0, |bytes| ByteOrder::Little.decode(*bytes))
            };
            let (operand, compare, place) = (bits(operands), bits(compares), offset.saturating_add(start));
            let was = match self {
                Self::Read => memory.load::<N>(place),
                _ => memory.update::<N>(place, |target| {
                    order.encode(self.combine(scalar, order.decode(target), operand, compare))
                }),
            };
            if let Some(old) = old.get_mut(start..).and_then(<[u8]>::first_chunk_mut::<N>) {
                *old = ByteOrder::Little.encode(order.decode(was));
            }
        })
    }

    /// For the usual reductions, a loop over little-endian memory that nobody else can reach.
    fn vector_loop(self, scalar: Scalar) -> Option<Reduction> {
        macro_rules! loops {
            ($($op:ident)+; $scalars:tt) => {
                match self {
                    $(Self::$op => loops!($op $scalars),)+
                    _ => None,
                }
            };
            ($op:ident [$($scalar:ident)+]) => {
                match scalar {
                    $(Scalar::$scalar => Some(|targets, operands| {
                        const N: usize = Scalar::$scalar.size();
                        vectorised(
                            #[inline(always)]
                            || Self::$op.reduce::<N>(Scalar::$scalar, targets, operands),
                        )
                    }),)+
                    _ => None,
                }
            };
        }
        loops!(Sum Min Max; [I32 U32 I64 U64 F32 F64])
    }

    #[inline(always)]
    fn reduce<const N: usize>(self, scalar: Scalar, targets: &mut [u8], operands: &[u8]) {
        let order = ByteOrder::Little;
        for (target, operand) in
            targets.as_chunks_mut::<N>().0.iter_mut().zip(operands.as_chunks::<N>().0)
        {
            *target = order.encode(self.combine(
                scalar,
                order.decode(*target),
                order.decode(*operand),
                0,
            ));
        }
    }

    /// The target's new bits, from bits extended with zeros. Those above its width are dropped.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn combine(self, scalar: Scalar, target: u64, operand: u64, compare: u64) -> u64 {
        let swap_if = |condition| if condition { operand } else { target };
        let against_target = |bits| ordering(scalar, bits, target);
        let is_true = |bits| ordering(scalar, bits, 0) != Some(Equal);
        let truth = |holds: bool| match scalar {
            _ if !holds => 0,
            Scalar::F32 | Scalar::F64 => float_bits(scalar, 1.0),
            _ => 1,
        };
        match self {
            Self::Sum if scalar.is_float() => {
                float_bits(scalar, float(scalar, target) + float(scalar, operand))
            }
            Self::Product if scalar.is_float() => {
                float_bits(scalar, float(scalar, target) * float(scalar, operand))
            }
            Self::Sum => target.wrapping_add(operand),
            Self::Product => target.wrapping_mul(operand),
            Self::Min => swap_if(against_target(operand) == Some(Less)),
            Self::Max => swap_if(against_target(operand) == Some(Greater)),
            Self::LogicalOr => truth(is_true(target) | is_true(operand)),
            Self::LogicalAnd => truth(is_true(target) & is_true(operand)),
            Self::LogicalXor => truth(is_true(target) ^ is_true(operand)),
            Self::BitOr => target | operand,
            Self::BitAnd => target & operand,
            Self::BitXor => target ^ operand,
            Self::Read => target,
            Self::Write => operand,
            Self::CompareSwap => swap_if(against_target(compare) == Some(Equal)),
            Self::CompareSwapNe => swap_if(against_target(compare) != Some(Equal)),
            Self::CompareSwapLe => swap_if(against_target(compare).is_some_and(Ordering::is_le)),
            Self::CompareSwapLt => swap_if(against_target(compare) == Some(Less)),
            Self::CompareSwapGe => swap_if(against_target(compare).is_some_and(Ordering::is_ge)),
            Self::CompareSwapGt => swap_if(against_target(compare) == Some(Greater)),
            Self::MaskedSwap => operand & compare | target & !compare,
        }
    }
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn ordering(scalar: Scalar, a: u64, b: u64) -> Option<Ordering> {
    if scalar.is_float() {
        return float(scalar, a).partial_cmp(&float(scalar, b));
    }
    // With its sign bit flipped, a two's complement number sorts as an unsigned one.
    Some((a ^ scalar.sign_bit()).cmp(&(b ^ scalar.sign_bit())))
}

/// An `f64` has over twice the digits of an `f32`, so a sum or product that is rounded to one and
/// then the other is the same as if it had been computed in `f32`.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn float(scalar: Scalar, bits: u64) -> f64 {
    if scalar == Scalar::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn float_bits(scalar: Scalar, value: f64) -> u64 {
    if scalar == Scalar::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

impl fmt::Display for AtomicOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
