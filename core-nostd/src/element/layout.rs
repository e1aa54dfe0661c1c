//! Where the scalars of an array's elements lie in memory.

use core::fmt;
use core::num::{NonZeroU16, NonZeroU32, NonZeroUsize};

use super::{AtomicOp, ByteOrder, Field, Scalar};
use crate::Buffer;

/// The most fields in a record.
pub const MAX_FIELDS: usize = 16;

/// The most bytes in a packed element, so that one always fits a datagram.
pub const MAX_PACKED: usize = 256;

/// Why a record is not a valid layout. Fields are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum LayoutError {
    /// There are no fields, or more than [`MAX_FIELDS`].
    #[error("{count} fields: {}", self.rule())]
    FieldCount { count: usize },
    /// The stride is 0, or does not fit 32 bits.
    #[error("a stride of {stride} bytes: {}", self.rule())]
    Stride { stride: usize },
    /// An array has length 0.
    #[error("field {index} ({field}) is empty: {}", self.rule())]
    Empty { index: usize, field: Field },
    /// A field reaches into the next element.
    #[error("field {index} ({field}) ends past the stride of {stride} bytes")]
    PastStride { index: usize, field: Field, stride: usize },
    /// Two fields share a byte.
    #[error("field {index} ({field}) overlaps field {earlier}")]
    Overlap { index: usize, field: Field, earlier: usize },
    /// The fields up to this one hold more than [`MAX_PACKED`] bytes.
    #[error("field {index} ({field}) makes the record too large: {}", self.rule())]
    TooLarge { index: usize, field: Field },
}

impl LayoutError {
    /// The rule that was broken, for errors at compile time, which cannot format numbers.
    pub const fn rule(&self) -> &'static str {
        match self {
            Self::FieldCount { .. } => "a record has 1 to 16 fields",
            Self::Stride { .. } => "a stride is at least 1 byte and less than 4 GiB",
            Self::Empty { .. } => "a field holds at least one scalar",
            Self::PastStride { .. } => "every field ends within the stride",
            Self::Overlap { .. } => "fields do not overlap",
            Self::TooLarge { .. } => "a record's fields hold at most 256 bytes in all",
        }
    }
}

/// A [`Field`] that has been checked, and so fits less space.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot {
    offset: u32,
    len: u16,
    scalar: Scalar,
}

impl Slot {
    const UNUSED: Self = Self { offset: 0, len: 0, scalar: Scalar::U8 };

    #[inline]
    const fn field(&self) -> Field {
        Field::array(self.scalar, self.offset as usize, self.len as usize)
    }
}

/// The fields, stride and byte order of an array's elements. Every `Layout` is valid.
#[derive(Clone, PartialEq, Eq)]
pub struct Layout {
    /// The first `count` are in use; they are disjoint and end within `span`.
    slots: [Slot; MAX_FIELDS],
    count: u8,
    order: ByteOrder,
    dense: bool,
    packed_size: NonZeroU16,
    stride: NonZeroU32,
    /// Bytes from an element's start to the end of its furthest field; at most `stride`.
    span: u32,
    fingerprint: u32,
}

impl Layout {
    /// A dense array of one scalar, in this machine's byte order.
    pub const fn of(scalar: Scalar) -> Self {
        let mut slots = [Slot::UNUSED; MAX_FIELDS];
        let [first, ..] = &mut slots;
        *first = Slot { offset: 0, len: 1, scalar };
        let above_one = scalar.size() as u8 - 1;
        Self {
            slots,
            count: 1,
            order: ByteOrder::NATIVE,
            dense: true,
            packed_size: NonZeroU16::MIN.saturating_add(above_one as u16),
            stride: NonZeroU32::MIN.saturating_add(above_one as u32),
            span: scalar.size() as u32,
            fingerprint: 0,
        }
        .with_order(ByteOrder::NATIVE)
    }

    /// Records that start `stride` bytes apart, in this machine's byte order.
    ///
    /// Two machines' fields correspond by their places in `fields`, whatever their offsets. One
    /// field and a large stride make a column of a matrix. For a Rust struct, see
    /// [`layout!`](crate::layout).
    pub const fn record(mut fields: &[Field], stride: usize) -> Result<Self, LayoutError> {
        let count = fields.len();
        if count == 0 || count > MAX_FIELDS {
            return Err(LayoutError::FieldCount { count });
        }
        let mut layout = Self::of(Scalar::U8);
        layout.stride = match NonZeroU32::new(stride as u32) {
            Some(narrow) if narrow.get() as usize == stride => narrow,
            _ => return Err(LayoutError::Stride { stride }),
        };
        layout.count = 0;
        let mut packed = 0;
        while let [field, rest @ ..] = fields {
            if let Err(error) = layout.push(*field, packed) {
                return Err(error);
            }
            (packed, fields) = (packed + field.size(), rest);
        }
        layout.dense &= packed == stride;
        layout.packed_size = NonZeroU16::MIN.saturating_add(packed as u16 - 1);
        Ok(layout.with_order(ByteOrder::NATIVE))
    }

    /// Checks and adds a field, after others that hold `packed` bytes.
    const fn push(&mut self, field: Field, packed: usize) -> Result<(), LayoutError> {
        let (index, stride) = (self.field_count(), self.stride());
        if field.len == 0 {
            return Err(LayoutError::Empty { index, field });
        }
        if field.size() > MAX_PACKED - packed {
            return Err(LayoutError::TooLarge { index, field });
        }
        let end = match field.offset.checked_add(field.size()) {
            Some(end) if end <= stride => end,
            _ => return Err(LayoutError::PastStride { index, field, stride }),
        };
        let (mut earlier, mut slots) = (0, self.slots.as_mut_slice());
        while let [slot, rest @ ..] = slots {
            if earlier == index {
                let (offset, len) = (field.offset as u32, field.len as u16);
                *slot = Slot { offset, len, scalar: field.scalar };
                break;
            }
            let other = slot.field();
            if other.offset < end && field.offset < other.offset + other.size() {
                return Err(LayoutError::Overlap { index, field, earlier });
            }
            (earlier, slots) = (earlier + 1, rest);
        }
        self.count += 1;
        self.dense &= field.offset == packed;
        if end as u32 > self.span {
            self.span = end as u32;
        }
        Ok(())
    }

    /// The same fields in another byte order.
    #[must_use]
    pub const fn with_order(mut self, order: ByteOrder) -> Self {
        let mut hash = mix(mix(0x811c_9dc5, order as u32), self.stride.get());
        let mut slots = self.slots.as_slice();
        while let [slot @ Slot { len: 1.., .. }, rest @ ..] = slots {
            hash = mix(mix(hash, slot.offset), (slot.len as u32) << 8 | slot.scalar.code() as u32);
            slots = rest;
        }
        self.order = order;
        self.fingerprint = if hash == 0 { 1 } else { hash };
        self
    }

    /// The byte order of every scalar.
    pub const fn order(&self) -> ByteOrder {
        self.order
    }

    /// Bytes from the start of one element to the start of the next.
    pub const fn stride(&self) -> usize {
        self.stride.get() as usize
    }

    #[inline]
    pub(super) const fn nonzero_stride(&self) -> NonZeroUsize {
        NonZeroUsize::MIN.saturating_add(self.stride() - 1)
    }

    /// The size of an element without its padding, as it is on the wire.
    #[inline]
    pub const fn packed_size(&self) -> NonZeroUsize {
        NonZeroUsize::MIN.saturating_add(self.packed_size.get() as usize - 1)
    }

    /// Whether elements are in memory just as they are packed.
    pub const fn is_dense(&self) -> bool {
        self.dense
    }

    /// A hash of the fields, stride and byte order. It is the same on every machine, and never 0.
    pub const fn fingerprint(&self) -> u32 {
        self.fingerprint
    }

    /// The fields, in packed order.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = Field> + Clone {
        self.slots().iter().map(Slot::field)
    }

    /// How many fields there are.
    pub const fn field_count(&self) -> usize {
        self.count as usize
    }

    #[inline]
    fn slots(&self) -> &[Slot] {
        self.slots.get(..self.field_count()).unwrap_or_default()
    }

    /// The bytes of memory that `count` elements reach over, or `None` if that overflows. The last
    /// element needs no trailing padding.
    #[inline]
    pub fn extent(&self, count: u64) -> Option<u64> {
        match count.checked_sub(1) {
            None => Some(0),
            Some(last) => last.checked_mul(self.stride.get().into())?.checked_add(self.span.into()),
        }
    }

    /// How many elements `len` bytes hold, with or without the last one's trailing padding, or
    /// `None` if they end within an element.
    #[inline]
    pub fn count_in(&self, len: usize) -> Option<usize> {
        let stride = self.nonzero_stride();
        match len % stride {
            0 => Some(len / stride),
            rest => (rest >= self.span as usize).then(|| len / stride + 1),
        }
    }

    /// Whether every scalar of every element is naturally aligned, in an array at `address`.
    pub fn is_aligned_at(&self, address: usize) -> bool {
        self.fields().all(|field| {
            (address.wrapping_add(field.offset) | self.stride()) & (field.scalar.size() - 1) == 0
        })
    }

    /// The type of its one field, if its elements are a plain array of that.
    pub(crate) fn sole_scalar(&self) -> Option<Scalar> {
        let only = self.fields().next().filter(|_| self.dense && self.field_count() == 1);
        only.map(|field| field.scalar)
    }

    /// Whether `op` is defined for every field.
    pub fn supports(&self, op: AtomicOp) -> bool {
        self.fields().all(|field| op.supports(field.scalar))
    }

    /// Fills `out` with whole packed elements from `memory`, starting with the one at byte
    /// `offset`. They keep this layout's byte order.
    #[inline]
    pub fn gather(&self, memory: &impl Buffer, mut offset: usize, out: &mut [u8]) {
        if self.dense {
            return memory.read(offset, out);
        }
        for mut element in out.chunks_exact_mut(self.packed_size().get()) {
            for field in self.fields() {
                if let Some(bytes) = element.split_off_mut(..field.size()) {
                    memory.read(offset.saturating_add(field.offset), bytes);
                }
            }
            offset = offset.saturating_add(self.stride());
        }
    }

    /// The reverse of [`gather`](Self::gather). Padding and the gaps of a stride are not touched.
    #[inline]
    pub fn scatter(&self, memory: &mut impl Buffer, mut offset: usize, packed: &[u8]) {
        if self.dense {
            return memory.write(offset, packed);
        }
        for mut element in packed.chunks_exact(self.packed_size().get()) {
            for field in self.fields() {
                if let Some(bytes) = element.split_off(..field.size()) {
                    memory.write(offset.saturating_add(field.offset), bytes);
                }
            }
            offset = offset.saturating_add(self.stride());
        }
    }
}

/// Adds a word to an FNV-1a hash, least significant byte first.
const fn mix(mut hash: u32, word: u32) -> u32 {
    let mut shift = 0;
    while shift < u32::BITS {
        hash = (hash ^ (word >> shift & 0xff)).wrapping_mul(0x0100_0193);
        shift += 8;
    }
    hash
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({self})")
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields().try_for_each(|field| write!(f, "{field}, "))?;
        write!(f, "stride {}, {}", self.stride, self.order)
    }
}
