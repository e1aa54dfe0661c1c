//! The bytes that a verified run sends and expects.

use muslin_core::element::Scalar;

/// The number of the pattern in a window that is read.
pub const WINDOW: u64 = u64::MAX;

/// Spreads every bit of `number` over the whole word. No two numbers give the same word.
#[inline]
pub const fn scramble(number: u64) -> u64 {
    let word = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    word ^ (word >> 29)
}

/// The words of message `number`. None repeats, so a piece that lands in the wrong place shows.
#[inline]
fn words(number: u64) -> impl Iterator<Item = [u8; 8]> {
    let first = scramble(number);
    (0..).map(move |place| scramble(first.wrapping_add(place)).to_le_bytes())
}

/// Makes `bytes` message `number`.
pub fn fill(number: u64, bytes: &mut [u8]) {
    let (whole, rest) = bytes.as_chunks_mut();
    let mut words = words(number);
    whole.iter_mut().zip(&mut words).for_each(|(to, word)| *to = word);
    rest.iter_mut().zip(words.flatten()).for_each(|(to, byte)| *to = byte);
}

/// The offset of the first byte in which `bytes` differs from message `number`.
pub fn first_difference(number: u64, bytes: &[u8]) -> Option<usize> {
    let (whole, _) = bytes.as_chunks::<8>();
    let good = whole.iter().zip(words(number)).take_while(|(found, word)| *found == word).count();
    let expected = words(number).skip(good).flatten();
    let within = bytes.iter().skip(good * 8).zip(expected).position(|(&found, byte)| found != byte);
    within.map(|offset| good * 8 + offset)
}

/// The counters of an `atomic` run of `size` bytes: the widest integers that fill it.
pub const fn counter(size: usize) -> Scalar {
    match size.trailing_zeros() {
        0 => Scalar::U8,
        1 => Scalar::U16,
        2 => Scalar::U32,
        _ => Scalar::U64,
    }
}

/// Sets every [`counter`] in `bytes` to `value`, wrapped, in this machine's byte order.
#[inline]
pub fn fill_counters(value: u64, bytes: &mut [u8]) {
    let scalar = counter(bytes.len());
    for counter in bytes.chunks_exact_mut(scalar.size()) {
        counter.iter_mut().zip(value.to_le_bytes()).for_each(|(to, byte)| *to = byte);
        scalar.swap_to_little(counter);
    }
}

/// The offset of the first [`counter`] in `bytes` that does not hold `value`, wrapped.
pub fn first_wrong_counter(value: u64, bytes: &[u8]) -> Option<usize> {
    let width = counter(bytes.len()).size();
    let mut word = [0; 8];
    let expected = word.get_mut(..width).unwrap_or_default();
    fill_counters(value, expected);
    bytes.chunks_exact(width).position(|found| found != expected).map(|index| index * width)
}
