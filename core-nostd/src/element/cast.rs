//! The inner loops of conversion: a run of one scalar type, checked against and cast to another.

use super::scalar::with_size;
use super::{ByteOrder, Scalar};
use crate::buffer::copy;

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
#[derive(Clone, Copy)]
pub(super) struct Cast {
    pub from: Scalar,
    pub from_order: ByteOrder,
    pub to: Scalar,
    pub to_order: ByteOrder,
}

/// Whether some value of `from` is not a value of `to`.
pub(super) fn narrows(from: Scalar, to: Scalar) -> bool {
    magnitude_bits(from) > magnitude_bits(to) || (from.sign_bit() != 0 && to.sign_bit() == 0)
}

fn magnitude_bits(scalar: Scalar) -> u32 {
    8 * scalar.size() as u32 - u32::from(scalar.sign_bit() != 0)
}

/// Extends `bits` to 64 with the sign, if `sign_bit` is not 0.
#[inline(always)]
fn extend(bits: u64, sign_bit: u64) -> u64 {
    (bits ^ sign_bit).wrapping_sub(sign_bit)
}

impl Cast {
    /// The index of the first scalar in `source` that does not fit the new type.
    pub fn first_misfit(self, source: &[u8], narrowing: Narrowing) -> Option<usize> {
        if !narrows(self.from, self.to) || self.all_fit(source, narrowing) {
            return None;
        }
        let size = self.from.size();
        source.chunks_exact(size).position(|scalar| !self.all_fit(scalar, narrowing))
    }

    /// Has no early exit, so that it is vectorised.
    fn all_fit(self, source: &[u8], narrowing: Narrowing) -> bool {
        let order = self.from_order;
        if self.from.is_float() {
            let rounds = narrowing == Narrowing::Lossy;
            return 0
                == union::<8>(source, order, |bits| {
                    let wide = f64::from_bits(bits);
                    let narrow = f64::from(wide as f32);
                    let rounded = rounds & narrow.is_finite();
                    u64::from(!((narrow == wide) | wide.is_nan() | rounded))
                });
        }
        // The values that two integer types share are a range whose size is a power of two. Moved
        // to start at 0, a value is outside it exactly when it has a bit set above that power.
        let magnitude = magnitude_bits(self.from).min(magnitude_bits(self.to));
        let sign_bit = self.from.sign_bit();
        let (bias, outside) = match (sign_bit, self.to.sign_bit()) {
            (0, _) | (_, 0) => (0, u64::MAX << magnitude),
            _ => (1 << magnitude, u64::MAX << magnitude << 1),
        };
        let moved = |bits| extend(bits, sign_bit).wrapping_add(bias);
        with_size!(self.from, N => union::<N>(source, order, moved)) & outside == 0
    }

    /// Converts as many scalars as both slices hold. They must fit.
    pub fn convert(self, source: &[u8], out: &mut [u8]) {
        let sign_bit = self.from.sign_bit();
        let extended = |bits| extend(bits, sign_bit);
        match (self.from.size(), self.to.size()) {
            (from, to) if from == to && (from == 1 || self.from_order == self.to_order) => {
                copy(out, source);
            }
            (2, 2) => swap::<2>(source, out),
            (4, 4) => swap::<4>(source, out),
            (8, 8) => swap::<8>(source, out),
            (4, 8) if self.from.is_float() => self.resize::<4, 8>(source, out, |bits| {
                f64::from(f32::from_bits(bits as u32)).to_bits()
            }),
            (8, 4) if self.from.is_float() => self
                .resize::<8, 4>(source, out, |bits| (f64::from_bits(bits) as f32).to_bits().into()),
            (4, 8) => self.resize::<4, 8>(source, out, extended),
            (8, 4) => self.resize::<8, 4>(source, out, |bits| bits),
            // Width changes of 8- and 16-bit integers are too rare to deserve a loop each.
            (from, to) => {
                for (source, out) in source.chunks_exact(from).zip(out.chunks_exact_mut(to)) {
                    let bits =
                        with_size!(self.from, N => union::<N>(source, self.from_order, extended));
                    with_size!(self.to, N => copy(out, &self.to_order.encode::<N>(bits)));
                }
            }
        }
    }

    /// Makes a loop for each pair of byte orders, so that neither is tested within it.
    #[inline(always)]
    fn resize<const FROM: usize, const TO: usize>(
        self,
        source: &[u8],
        out: &mut [u8],
        change: impl Fn(u64) -> u64,
    ) {
        use ByteOrder::{Big, Little};
        match (self.from_order, self.to_order) {
            (Little, Little) => map::<FROM, TO>(source, Little, out, Little, change),
            (Little, Big) => map::<FROM, TO>(source, Little, out, Big, change),
            (Big, Little) => map::<FROM, TO>(source, Big, out, Little, change),
            (Big, Big) => map::<FROM, TO>(source, Big, out, Big, change),
        }
    }
}

#[inline(always)]
fn swap<const N: usize>(source: &[u8], out: &mut [u8]) {
    map::<N, N>(source, ByteOrder::Little, out, ByteOrder::Big, |bits| bits);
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

/// The bitwise OR of what `judge` makes of each scalar.
#[inline(always)]
fn union<const N: usize>(source: &[u8], order: ByteOrder, judge: impl Fn(u64) -> u64) -> u64 {
    let mut all = 0;
    for scalar in source.as_chunks::<N>().0 {
        all |= judge(order.decode(*scalar));
    }
    all
}
