//! Typed elements: how a window lays them out, how unlike machines convert them, and atomics.
//!
//! On the wire, elements are *packed*: the window's scalar types, in field order, with no padding.
//! The initiator converts between its own [`Layout`] and the packed form during its one copy, with
//! a [`Conversion`]. The target only scatters and gathers, or applies an [`AtomicOp`].
//!
//! ```
//! use muslin_core::element::{ByteOrder, Conversion, Layout, Narrowing, Scalar};
//!
//! // A C `long` is 8 bytes here, and 4 on a big-endian appliance.
//! let remote = Layout::of(Scalar::I32).with_order(ByteOrder::Big);
//! let longs = Conversion::new(Layout::of(Scalar::I64), remote, Narrowing::Refuse)?;
//!
//! let (value, mut packed) = ((-2_i64).to_ne_bytes(), [0; 4]);
//! longs.check(&value, 1)?;
//! longs.pack(&value, 0, ByteOrder::Big, &mut packed);
//! assert_eq!(packed, [0xff, 0xff, 0xff, 0xfe]);
//!
//! assert!(longs.check(&i64::MAX.to_ne_bytes(), 1).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod cast;
mod conversion;
mod description;
mod field;
mod layout;
mod pass;
mod scalar;

pub use atomic::AtomicOp;
pub use cast::Narrowing;
pub use conversion::{Conversion, ConversionError, DoesNotFit};
pub use description::{Description, DescriptionError};
pub use field::{Field, FieldType};
pub use layout::{Layout, LayoutError, MAX_FIELDS, MAX_PACKED};
pub use scalar::{ByteOrder, Number, Scalar};
