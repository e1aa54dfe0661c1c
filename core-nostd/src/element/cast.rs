//! The inner loops of conversion: a run of one scalar type, checked against and cast to another.

use core::num::NonZeroUsize;

use super::scalar::with_size;
use super::{ByteOrder, Scalar};
use crate::buffer::copy;
use crate::simd::{HAS_VECTORS, vectorised};

/// What to do about a field that is `f64` on one side and `f32` on the other.
///
/// Such a pair narrows in one direction, so it has to be asked for. Integers need no such choice:
/// each one either keeps its value or is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Narrowing {
    /// Refuse the pair of layouts.
    #[default]
    Refuse,
    /// Accept it, and treat an `f64` that would be rounded as a value that does not fit. This
    /// suits a program that only widens, or that reads back what it wrote.
    Exact,
    /// Round to the nearest `f32`. A finite number that would become infinite does not fit.
    Lossy,
}

/// A change of type and byte order. The types are both integers or both floats.
///
/// Its loops run to the end of the shorter slice.
#[derive(Clone, Copy)]
pub(super) struct Cast {
    pub from: Scalar,
    pub from_order: ByteOrder,
    pub to: Scalar,
    pub to_order: ByteOrder,
    /// Bytes between scalars in the source and in the output, unless they are adjacent in both.
    pub strides: Option<(NonZeroUsize, NonZeroUsize)>,
}

/// The bits of the smallest `f64` that rounds to an infinite `f32`: half a step above `f32::MAX`.
const F32_OVERFLOW: u64 = (f32::MAX as f64).to_bits() + (1 << 28);

/// Whether some value of `from` is not a value of `to`.
pub(super) fn narrows(from: Scalar, to: Scalar) -> bool {
    magnitude_bits(from) > magnitude_bits(to) || (from.sign_bit() != 0 && to.sign_bit() == 0)
}

fn magnitude_bits(scalar: Scalar) -> u32 {
    8 * scalar.size() as u32 - u32::from(scalar.sign_bit() != 0)
}

impl Cast {
    /// Whether every scalar in `source` fits the new type.
    pub fn all_fit(&self, source: &[u8], narrowing: Narrowing) -> bool {
        if !narrows(self.from, self.to) {
            return true;
        }
        if self.from.is_float() && narrowing == Narrowing::Lossy {
            // Both differences are negative only from the first overflow to the last finite number.
            let overflows = |bits: u64| {
                let magnitude = bits & u64::MAX >> 1;
                (F32_OVERFLOW - 1).wrapping_sub(magnitude)
                    & magnitude.wrapping_sub(f64::INFINITY.to_bits())
            };
            return self.union::<8>(source, overflows) >> 63 == 0;
        }
        if self.from.is_float() {
            let changes = |wide: f64| (f64::from(wide as f32) != wide) & !wide.is_nan();
            return self.union::<8>(source, |bits| changes(f64::from_bits(bits)).into()) == 0;
        }
        // The values that two integer types share are a range whose size is a power of two. Moved
        // to start at 0, a value is outside it exactly when it has a bit set above that power.
        let magnitude = magnitude_bits(self.from).min(magnitude_bits(self.to));
        let (bias, outside) = match (self.from.sign_bit(), self.to.sign_bit()) {
            (0, _) | (_, 0) => (0, u64::MAX << magnitude),
            _ => (1 << magnitude, u64::MAX << magnitude << 1),
        };
        let moved = move |bits: u64| bits.wrapping_add(bias);
        // A negative number's carry out of its own width is not part of it.
        let width = u64::MAX >> (64 - 8 * self.from.size());
        with_size!(self.from, N => self.union::<N>(source, moved)) & outside & width == 0
    }

    /// The bitwise OR of what `judge` makes of each scalar. Having no early exit, it vectorises.
    fn union<const N: usize>(&self, source: &[u8], judge: impl Fn(u64) -> u64 + Copy) -> u64 {
        let order = self.from_order;
        if self.strides.is_some() || !HAS_VECTORS {
            let stride = self.strides.map_or(N, |(stride, _)| stride.get());
            let scalars = source.chunks(stride.max(1)).filter_map(<[u8]>::first_chunk::<N>);
            return scalars.fold(0, |all, scalar| all | judge(order.decode(*scalar)));
        }
        vectorised(
            #[inline(always)]
            move || {
                let mut all = 0;
                for scalar in source.as_chunks::<N>().0 {
                    all |= judge(order.decode(*scalar));
                }
                all
            },
        )
    }

    /// Converts the scalars in `source`, which must fit.
    pub fn convert(&self, source: &[u8], out: &mut [u8]) {
        let (float, sign_bit) = (self.from.is_float(), self.from.sign_bit());
        let extend = move |bits: u64| (bits ^ sign_bit).wrapping_sub(sign_bit);
        let widen = |bits| f64::from(f32::from_bits(bits as u32)).to_bits();
        let narrow = |bits| (f64::from_bits(bits) as f32).to_bits().into();
        let (adjacent, swaps) = (self.strides.is_none(), self.from_order != self.to_order);
        match (self.from.size(), self.to.size()) {
            (4, 8) if float => self.resize::<4, 8>(source, out, widen),
            (8, 4) if float => self.resize::<8, 4>(source, out, narrow),
            (4, 8) => self.resize::<4, 8>(source, out, extend),
            (8, 4) => self.resize::<8, 4>(source, out, extend),
            (2, 2) if HAS_VECTORS && adjacent && swaps => swap::<2>(source, out),
            (4, 4) if HAS_VECTORS && adjacent && swaps => swap::<4>(source, out),
            (8, 8) if HAS_VECTORS && adjacent && swaps => swap::<8>(source, out),
            (from, to) if adjacent && from == to && (from == 1 || !swaps) => _ = copy(out, source),
            // Width changes of 8- and 16-bit integers are too rare to deserve vector loops.
            _ => with_size!(self.from, FROM => with_size!(self.to, TO => {
                self.one_by_one::<FROM, TO>(source, out, extend)
            })),
        }
    }

    /// Has a vector loop for each pair of byte orders, so that neither is tested within it.
    fn resize<const FROM: usize, const TO: usize>(
        &self,
        source: &[u8],
        out: &mut [u8],
        change: impl Fn(u64) -> u64 + Copy,
    ) {
        use ByteOrder::{Big, Little};
        if self.strides.is_some() || !HAS_VECTORS {
            return self.one_by_one::<FROM, TO>(source, out, change);
        }
        vectorised(
            #[inline(always)]
            move || match (self.from_order, self.to_order) {
                (Little, Little) => map::<FROM, TO>(source, Little, out, Little, change),
                (Little, Big) => map::<FROM, TO>(source, Little, out, Big, change),
                (Big, Little) => map::<FROM, TO>(source, Big, out, Little, change),
                (Big, Big) => map::<FROM, TO>(source, Big, out, Big, change),
            },
        );
    }

    fn one_by_one<const FROM: usize, const TO: usize>(
        &self,
        mut source: &[u8],
        mut out: &mut [u8],
        change: impl Fn(u64) -> u64,
    ) {
        let (from, to) = self.strides.map_or((FROM, TO), |(from, to)| (from.get(), to.get()));
        while let (Some(old), Some(new)) =
            (source.first_chunk::<FROM>(), out.first_chunk_mut::<TO>())
        {
            *new = self.to_order.encode(change(self.from_order.decode(*old)));
            let (Some(more), Some(room)) = (source.get(from..), out.get_mut(to..)) else { return };
            (source, out) = (more, room);
        }
    }
}

fn swap<const N: usize>(source: &[u8], out: &mut [u8]) {
    vectorised(
        #[inline(always)]
        move || map::<N, N>(source, ByteOrder::Little, out, ByteOrder::Big, |bits| bits),
    );
}

#[inline(always)]
fn map<const FROM: usize, const TO: usize>(
    source: &[u8],
    from_order: ByteOrder,
    out: &mut [u8],
    to_order: ByteOrder,
    change: impl Fn(u64) -> u64,
) {
    for (source, out) in source.as_chunks::<FROM>().0.iter().zip(out.as_chunks_mut::<TO>().0) {
        *out = to_order.encode(change(from_order.decode(*source)));
    }
}
