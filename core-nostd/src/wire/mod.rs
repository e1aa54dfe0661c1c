//! The bytes on the wire, as `docs/protocol.md` describes them. Every field is little-endian.

pub(crate) mod datagram;
pub(crate) mod record;
mod serial;

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) use serial::Serial;

use crate::fault::{Checked, Fault};

/// The version of the wire protocol.
pub const VERSION: u8 = 1;

/// Takes a `T` off the front of `bytes`.
#[inline]
fn field<T: FromBytes>(bytes: &mut &[u8]) -> Checked<T> {
    let (value, rest) = T::read_from_prefix(bytes).map_err(|_| Fault::Violation)?;
    *bytes = rest;
    Ok(value)
}

/// Writes `value` at the front of `room`, which the caller has measured, and moves past it.
#[inline]
pub(crate) fn put<T: IntoBytes + Immutable>(room: &mut &mut [u8], value: T) -> Checked {
    let field = room.split_off_mut(..size_of::<T>()).ok_or(Fault::Broken)?;
    value.write_to(field).map_err(|_| Fault::Broken)
}
