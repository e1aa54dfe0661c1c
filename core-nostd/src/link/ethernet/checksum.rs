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
        let (words, rest) = bytes.as_chunks();
        let last = match *rest {
            [a] => [a, 0, 0, 0],
            [a, b] => [a, b, 0, 0],
            [a, b, c] => [a, b, c, 0],
            _ => [0; 4],
        };
        Self(u64::from(add_halves(words)) + u64::from(u32::from_ne_bytes(last)))
    }

    /// The sum in 16 bits, as a device that finishes the checksum expects it.
    #[inline]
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

/// Adds up the 16-bit halves of `words`.
///
/// With no carry to chase and no lane to widen, this takes three instructions a vector. The low
/// halves need no sum of their own: they are what the whole words hold beyond the high halves.
#[inline]
fn add_halves(words: &[[u8; 4]]) -> u32 {
    let (mut whole, mut high) = (0u32, 0u32);
    for word in words {
        let word = u32::from_ne_bytes(*word);
        whole = whole.wrapping_add(word);
        high = high.wrapping_add(word >> 16);
    }
    whole.wrapping_sub(high << 16).wrapping_add(high)
}
