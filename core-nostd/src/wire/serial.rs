//! Numbers that wrap.

use zerocopy::little_endian::U32;

/// A packet number or stream position, modulo 2^32. It has no `Ord`: order on a circle is not
/// transitive. Comparisons hold because a window keeps live numbers under 2^31 apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Serial(pub(crate) u32);

impl Serial {
    #[inline]
    pub(crate) fn precedes(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() < 0
    }

    /// How far it is past `earlier`.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    #[inline]
    pub(crate) fn plus(self, count: u16) -> Self {
        Self(self.0.wrapping_add(count.into()))
    }
}

impl From<U32> for Serial {
    #[inline]
    fn from(field: U32) -> Self {
        Self(field.get())
    }
}

impl From<Serial> for U32 {
    #[inline]
    fn from(serial: Serial) -> Self {
        serial.0.into()
    }
}
