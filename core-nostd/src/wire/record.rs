//! The records that datagrams carry: a prefix, the fields that its flags call for, and a payload.

use bitflags::bitflags;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{field, put};
use crate::fault::{Checked, Fault, require};

mod kind {
    /// The rest of the datagram is zeros.
    pub(super) const PADDING: u8 = 0;
    pub(super) const SIGNAL: u8 = 1;
    pub(super) const MESSAGE: u8 = 2;
    pub(super) const ACCESS: u8 = 3;
    pub(super) const MORE: u8 = 4;
    pub(super) const PULL: u8 = 5;
    pub(super) const DATA: u8 = 6;
}

mod flag {
    pub(super) const DATA: u8 = 1;
    pub(super) const TAGGED: u8 = 2;
    pub(super) const PARTIAL: u8 = 4;
    pub(super) const ANNOUNCED: u8 = 8;
    pub(super) const APART: u8 = 16;
    pub(super) const FAILED: u8 = 1;
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Prefix {
    kind: u8,
    flags: u8,
    payload_len: U16,
}

/// The two ordered sequences of a connection. Each can be refused while the other flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_os = "none", repr(u32))]
pub(crate) enum Lane {
    Messages = 0,
    Accesses = 1,
}

bitflags! {
    /// What one end tells the other about a refused lane.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Signals: u8 {
        /// What follows starts again from the refused record.
        const RESUME_MESSAGES = 1;
        const RESUME_ACCESSES = 2;
        /// There may be room now.
        const INVITE_MESSAGES = 4;
        const INVITE_ACCESSES = 8;
    }
}

impl Lane {
    pub(crate) const BOTH: [Self; 2] = [Self::Messages, Self::Accesses];

    pub(crate) fn resume(self) -> Signals {
        Signals::from_bits_retain(Signals::RESUME_MESSAGES.bits() << self as u8)
    }

    pub(crate) fn invite(self) -> Signals {
        Signals::from_bits_retain(Signals::INVITE_MESSAGES.bits() << self as u8)
    }
}

/// A record without its payload.
pub(crate) trait Head: Sized {
    const KIND: u8;

    fn take_fields(flags: u8, bytes: &mut &[u8]) -> Checked<Self>;

    fn flags(&self) -> u8;

    /// The length of what [`put_fields`](Head::put_fields) writes.
    fn fields_len(&self) -> usize {
        0
    }

    fn put_fields(&self, _room: &mut &mut [u8]) -> Checked {
        Ok(())
    }

    #[inline]
    fn len(&self) -> usize {
        size_of::<Prefix>() + self.fields_len()
    }

    /// Writes the head, and returns the place for its payload. The caller has measured `room`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn put<'a>(&self, room: &mut &'a mut [u8], payload_len: usize) -> Checked<&'a mut [u8]> {
        let mut record = room.split_off_mut(..self.len() + payload_len).ok_or(Fault::Broken)?;
        let payload_len = U16::new(payload_len as u16);
        put(&mut record, Prefix { kind: Self::KIND, flags: self.flags(), payload_len })?;
        self.put_fields(&mut record)?;
        Ok(record)
    }
}

#[inline]
fn flag_if(present: bool, flag: u8) -> u8 {
    if present { flag } else { 0 }
}

#[inline]
fn put_some(room: &mut &mut [u8], field: Option<u64>) -> Checked {
    field.map_or(Ok(()), |field| put(room, U64::new(field)))
}

#[inline]
fn take_if(present: bool, bytes: &mut &[u8]) -> Checked<Option<u64>> {
    present.then(|| field(bytes).map(U64::get)).transpose()
}

impl Head for Signals {
    const KIND: u8 = kind::SIGNAL;

    #[inline]
    fn take_fields(flags: u8, _: &mut &[u8]) -> Checked<Self> {
        Self::from_bits(flags).ok_or(Fault::Violation)
    }

    fn flags(&self) -> u8 {
        self.bits()
    }
}

/// The start of a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message {
    pub(crate) tag: Option<u64>,
    pub(crate) data: Option<u64>,
    pub(crate) body: Body,
    /// Only a receive that is apart takes it.
    pub(crate) apart: bool,
}

/// How a message's bytes travel.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Body {
    /// All in this record.
    Whole,
    /// In this record and the [`More`] records after it.
    Partial { len: u64 },
    /// In [`Data`] records, once the receiver sends a [`Pull`] for the sender's slot.
    Announced { len: u64, slot: u32 },
}

impl Head for Message {
    const KIND: u8 = kind::MESSAGE;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn take_fields(flags: u8, bytes: &mut &[u8]) -> Checked<Self> {
        let tag = take_if(flags & flag::TAGGED != 0, bytes)?;
        let data = take_if(flags & flag::DATA != 0, bytes)?;
        let body = match flags & !(flag::TAGGED | flag::DATA | flag::APART) {
            0 => Body::Whole,
            flag::PARTIAL => Body::Partial { len: field::<U64>(bytes)?.get() },
            flag::ANNOUNCED => Body::Announced {
                len: field::<U64>(bytes)?.get(),
                slot: field::<U32>(bytes)?.get(),
            },
            _ => return Err(Fault::Violation),
        };
        Ok(Self { tag, data, body, apart: flags & flag::APART != 0 })
    }

    #[inline]
    fn flags(&self) -> u8 {
        let body = match self.body {
            Body::Whole => 0,
            Body::Partial { .. } => flag::PARTIAL,
            Body::Announced { .. } => flag::ANNOUNCED,
        };
        body | flag_if(self.apart, flag::APART)
            | flag_if(self.tag.is_some(), flag::TAGGED)
            | flag_if(self.data.is_some(), flag::DATA)
    }

    #[inline]
    fn fields_len(&self) -> usize {
        let body = match self.body {
            Body::Whole => 0,
            Body::Partial { .. } => 8,
            Body::Announced { .. } => 12,
        };
        body + 8 * (usize::from(self.tag.is_some()) + usize::from(self.data.is_some()))
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn put_fields(&self, room: &mut &mut [u8]) -> Checked {
        put_some(room, self.tag)?;
        put_some(room, self.data)?;
        match self.body {
            Body::Whole => Ok(()),
            Body::Partial { len } => put(room, U64::new(len)),
            Body::Announced { len, slot } => {
                put(room, U64::new(len))?;
                put(room, U32::new(slot))
            }
        }
    }
}

/// The start of an RMA or atomic operation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub(crate) fields: AccessFields,
    pub(crate) data: Option<u64>,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct AccessFields {
    pub(crate) verb: u8,
    /// For atomics, the code of the operation.
    pub(crate) atomic: u8,
    /// For atomics without a layout, the code of the scalar.
    pub(crate) scalar: u8,
    pub(crate) reserved: u8,
    /// The initiator's slot, for the reply.
    pub(crate) slot: U32,
    /// The fingerprint of the window's layout as the initiator knows it; 0 for untyped access.
    pub(crate) layout: U32,
    pub(crate) key: U64,
    pub(crate) displacement: U64,
    /// Elements, or bytes for an untyped read or write.
    pub(crate) count: U64,
}

impl Head for Access {
    const KIND: u8 = kind::ACCESS;

    #[inline]
    fn take_fields(flags: u8, bytes: &mut &[u8]) -> Checked<Self> {
        require(flags & !flag::DATA == 0)?;
        Ok(Self { fields: field(bytes)?, data: take_if(flags != 0, bytes)? })
    }

    #[inline]
    fn flags(&self) -> u8 {
        flag_if(self.data.is_some(), flag::DATA)
    }

    #[inline]
    fn fields_len(&self) -> usize {
        size_of::<AccessFields>() + 8 * usize::from(self.data.is_some())
    }

    #[inline]
    fn put_fields(&self, room: &mut &mut [u8]) -> Checked {
        put(room, self.fields)?;
        put_some(room, self.data)
    }
}

/// The next piece of the message or access under way in a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct More(pub(crate) Lane);

impl Head for More {
    const KIND: u8 = kind::MORE;

    #[inline]
    fn take_fields(flags: u8, _: &mut &[u8]) -> Checked<Self> {
        Lane::BOTH.get(usize::from(flags)).copied().map(Self).ok_or(Fault::Violation)
    }

    fn flags(&self) -> u8 {
        self.0 as u8
    }
}

/// Asks for the first `len` bytes of an announced message.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Pull {
    pub(crate) send_slot: U32,
    pub(crate) receive_slot: U32,
    pub(crate) len: U64,
}

impl Head for Pull {
    const KIND: u8 = kind::PULL;

    #[inline]
    fn take_fields(flags: u8, bytes: &mut &[u8]) -> Checked<Self> {
        require(flags == 0)?;
        field(bytes)
    }

    fn flags(&self) -> u8 {
        0
    }

    fn fields_len(&self) -> usize {
        size_of::<Self>()
    }

    fn put_fields(&self, room: &mut &mut [u8]) -> Checked {
        put(room, *self)
    }
}

/// The next piece of what a pull, read or fetch asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Data {
    /// The slot that asked.
    pub(crate) slot: u32,
    /// The window was closed meanwhile, and the payload is filler.
    pub(crate) failed: bool,
}

impl Head for Data {
    const KIND: u8 = kind::DATA;

    #[inline]
    fn take_fields(flags: u8, bytes: &mut &[u8]) -> Checked<Self> {
        require(flags & !flag::FAILED == 0)?;
        Ok(Self { slot: field::<U32>(bytes)?.get(), failed: flags != 0 })
    }

    fn flags(&self) -> u8 {
        flag_if(self.failed, flag::FAILED)
    }

    fn fields_len(&self) -> usize {
        4
    }

    fn put_fields(&self, room: &mut &mut [u8]) -> Checked {
        put(room, U32::new(self.slot))
    }
}

/// The kinds of record.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Record {
    Signal,
    Message,
    Access,
    More,
    Pull,
    Data,
}

impl Record {
    /// The kind of the next record in `bytes`, if there is one.
    #[inline]
    pub(crate) fn peek(bytes: &[u8]) -> Checked<Option<Self>> {
        Ok(Some(match bytes.first() {
            None | Some(&kind::PADDING) => return Ok(None),
            Some(&kind::SIGNAL) => Self::Signal,
            Some(&kind::MESSAGE) => Self::Message,
            Some(&kind::ACCESS) => Self::Access,
            Some(&kind::MORE) => Self::More,
            Some(&kind::PULL) => Self::Pull,
            Some(&kind::DATA) => Self::Data,
            Some(_) => return Err(Fault::Violation),
        }))
    }

    #[inline]
    pub(crate) fn is_message(bytes: &[u8]) -> bool {
        bytes.first() == Some(&kind::MESSAGE)
    }
}

/// Takes a record of the kind `H`, and its payload, off the front of `bytes`.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn take<'a, H: Head>(bytes: &mut &'a [u8]) -> Checked<(H, &'a [u8])> {
    let Prefix { flags, payload_len, .. } = field(bytes)?;
    let head = H::take_fields(flags, bytes)?;
    let payload = bytes.split_off(..payload_len.get().into()).ok_or(Fault::Violation)?;
    require(payload.is_empty() || !matches!(H::KIND, kind::PULL | kind::SIGNAL))?;
    Ok((head, payload))
}
