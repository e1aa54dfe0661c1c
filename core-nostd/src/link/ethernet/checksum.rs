//! The Internet checksum (RFC 1071).
//!
//! Words are added in the machine's byte order and the result is stored in the same order, which
//! gives the same bytes on every machine (RFC 1071, section 2B).

use core::ops::Add;

/// A one's complement sum whose carries have not been folded in yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sum(u64);

impl Sum {
    /// The sum of a header or a field, of even length. It unrolls into a few additions.
    #[inline(always)]
    pub fn of_fixed(bytes: &[u8]) -> Self {
        let (words, rest) = bytes.as_chunks();
        let words: u64 = words.iter().map(|word| u64::from(u32::from_ne_bytes(*word))).sum();
        Self(words + rest.first_chunk().map_or(0, |half| u64::from(u16::from_ne_bytes(*half))))
    }

    /// The sum of up to 128 KiB that start at an even offset in their packet.
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        #[cfg(all(feature = "cpu-detection", target_arch = "x86_64"))]
        if bytes.len() >= WIDE_FROM_BYTES {
            return Self(add_with_widest_vectors(bytes));
        }
        Self(add(bytes))
    }

    /// The sum in 16 bits, as a device that finishes the checksum expects it.
    #[cfg_attr(not(target_os = "none"), inline)]
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn folded(self) -> [u8; 2] {
        // Adding a number to its own rotation leaves the end-around sum in the upper half.
        let word = (self.0.wrapping_add(self.0.rotate_left(32)) >> 32) as u32;
        ((word.wrapping_add(word.rotate_left(16)) >> 16) as u16).to_ne_bytes()
    }

    /// The checksum field for what was summed with that field zero.
    #[inline]
    pub fn checksum(self) -> [u8; 2] {
        (!u16::from_ne_bytes(self.folded())).to_ne_bytes()
    }

    /// Whether what was summed, checksum included, is undamaged.
    #[inline]
    pub fn is_valid(self) -> bool {
        self.folded() == [0xff; 2]
    }
}

impl Add for Sum {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

/// Below this length, choosing wider vectors costs more than they save.
#[cfg(all(feature = "cpu-detection", target_arch = "x86_64"))]
const WIDE_FROM_BYTES: usize = 256;

/// [`add`], a cache line at a time. The compiler's own vector loop spends as long on its tail.
#[cfg(all(feature = "cpu-detection", target_arch = "x86_64"))]
#[inline(never)]
fn add_with_widest_vectors(bytes: &[u8]) -> u64 {
    use fearless_simd::{Level, dispatch, prelude::*, u8x64, u32x16};

    let (lines, rest) = bytes.as_chunks::<64>();
    let sum = dispatch!(Level::new(), simd => {
        let (mut whole, mut high) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
        for line in lines {
            let words: u32x16<_> = u8x64::load_array_ref(simd, line).bitcast();
            whole += words;
            high += words >> 16;
        }
        both_halves(whole.reduce_sum(), high.reduce_sum())
    });
    if rest.is_empty() { sum } else { sum + add(rest) }
}

/// Adds up `bytes` as 16-bit words.
///
/// With no carry to chase and no lane to widen, the loop takes three instructions a vector. One copy
/// serves every caller, which spares flash on small machines and registers on large ones.
#[inline(never)]
fn add(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let (mut whole, mut high) = (0u32, 0u32);
    for word in words {
        let word = u32::from_ne_bytes(*word);
        whole = whole.wrapping_add(word);
        high = high.wrapping_add(word >> 16);
    }
    let (half, odd) = rest.as_chunks();
    let half = half.first().map_or(0, |half| u16::from_ne_bytes(*half));
    let odd = odd.first().map_or(0, |byte| u16::from_ne_bytes([*byte, 0]));
    both_halves(whole, high) + u64::from(half) + u64::from(odd)
}

/// The low halves of some words need no sum of their own: they are what the wrapped sum of the
/// `whole` words holds beyond that of their `high` halves.
#[inline(always)]
fn both_halves(whole: u32, high: u32) -> u64 {
    whole.wrapping_sub(high << 16).wrapping_add(high).into()
}
