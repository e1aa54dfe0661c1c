//! What a window tells a peer about itself, and its form on the wire.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{ByteOrder, Field, Layout, LayoutError, MAX_FIELDS, Scalar};

/// A window as its peers see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Its size in bytes.
    pub size: u64,
    /// The bytes in one step of displacement. Never 0.
    pub unit: u32,
    /// Its elements, or `None` for plain bytes.
    pub layout: Option<Layout>,
    /// The byte order of its numbers, for operations that name their own scalar.
    pub order: ByteOrder,
    /// Whether peers may read it.
    pub readable: bool,
    /// Whether peers may write it.
    pub writable: bool,
}

/// Why a peer's description of its window is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum DescriptionError {
    /// It is not [`Description::ENCODED_LEN`] bytes long.
    #[error("a window's description has {len} bytes instead of {}", Description::ENCODED_LEN)]
    Length { len: usize },
    /// It has a flag that this version does not define.
    #[error("a window's description has unknown flags in {flags:#04x}")]
    UnknownFlags { flags: u8 },
    /// Its displacement unit is 0.
    #[error("a window's displacement unit is 0")]
    ZeroUnit,
    /// A field's type is not a [`Scalar`].
    #[error("field {index} of a window's layout has the unknown type {code}")]
    UnknownScalar { index: usize, code: u8 },
    /// Its fields do not make a [`Layout`].
    #[error("a window's layout is invalid: {0}")]
    Layout(#[from] LayoutError),
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Flags: u8 {
        const READABLE = 1;
        const WRITABLE = 1 << 1;
        const BIG_ENDIAN = 1 << 2;
        const BIG_ENDIAN_LAYOUT = 1 << 3;
    }
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Encoded {
    size: U64,
    unit: U32,
    /// 0, as is `count`, for a window with no layout.
    stride: U32,
    flags: u8,
    count: u8,
    fields: [EncodedField; MAX_FIELDS],
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct EncodedField {
    offset: U32,
    len: U16,
    scalar: u8,
}

impl Description {
    /// Its size on the wire.
    pub const ENCODED_LEN: usize = size_of::<Encoded>();

    /// Its form on the wire, which is the same on every machine.
    pub fn encode(&self) -> [u8; Self::ENCODED_LEN] {
        let mut flags = Flags::empty();
        flags.set(Flags::READABLE, self.readable);
        flags.set(Flags::WRITABLE, self.writable);
        flags.set(Flags::BIG_ENDIAN, self.order == ByteOrder::Big);

        let mut encoded = Encoded::new_zeroed();
        if let Some(layout) = &self.layout {
            flags.set(Flags::BIG_ENDIAN_LAYOUT, layout.order() == ByteOrder::Big);
            // A layout's limits keep each of these casts exact.
            encoded.stride.set(layout.stride() as u32);
            encoded.count = layout.field_count() as u8;
            for (encoded, field) in encoded.fields.iter_mut().zip(layout.fields()) {
                encoded.offset.set(field.offset as u32);
                encoded.len.set(field.len as u16);
                encoded.scalar = field.scalar.code();
            }
        }
        encoded.size.set(self.size);
        encoded.unit.set(self.unit);
        encoded.flags = flags.bits();
        zerocopy::transmute!(encoded)
    }

    /// Reads a peer's description, holding its layout to the same rules as a local one.
    pub fn parse(bytes: &[u8]) -> Result<Self, DescriptionError> {
        let encoded = Encoded::ref_from_bytes(bytes)
            .map_err(|_| DescriptionError::Length { len: bytes.len() })?;
        let flags = Flags::from_bits(encoded.flags)
            .ok_or(DescriptionError::UnknownFlags { flags: encoded.flags })?;
        if encoded.unit == 0 {
            return Err(DescriptionError::ZeroUnit);
        }
        let order = |big| if flags.contains(big) { ByteOrder::Big } else { ByteOrder::Little };
        let layout = match (encoded.count, encoded.stride.get()) {
            (0, 0) => None,
            _ => Some(encoded.layout()?.with_order(order(Flags::BIG_ENDIAN_LAYOUT))),
        };
        Ok(Self {
            size: encoded.size.get(),
            unit: encoded.unit.get(),
            layout,
            order: order(Flags::BIG_ENDIAN),
            readable: flags.contains(Flags::READABLE),
            writable: flags.contains(Flags::WRITABLE),
        })
    }
}

impl Encoded {
    fn layout(&self) -> Result<Layout, DescriptionError> {
        let count = self.count.into();
        let mut fields = [Field::new(Scalar::U8, 0); MAX_FIELDS];
        let fields = fields.get_mut(..count).ok_or(LayoutError::FieldCount { count })?;
        for (index, (field, encoded)) in fields.iter_mut().zip(&self.fields).enumerate() {
            let scalar = Scalar::from_code(encoded.scalar)
                .ok_or(DescriptionError::UnknownScalar { index, code: encoded.scalar })?;
            *field = Field::array(scalar, encoded.offset.get() as usize, encoded.len.get().into());
        }
        Ok(Layout::record(fields, self.stride.get() as usize)?)
    }
}
