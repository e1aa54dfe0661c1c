//! What a datagram starts with.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Serial, VERSION};

/// The second byte of every datagram.
pub(crate) mod kind {
    /// Acknowledgement, and records if there are any.
    pub(crate) const STREAM: u8 = 0;
    /// The same, from a sender that is waiting for the acknowledgement.
    pub(crate) const STREAM_PROMPT: u8 = 1;
    /// The last acknowledgement of a connection.
    pub(crate) const CLOSE: u8 = 2;
    pub(crate) const HELLO: u8 = 8;
    pub(crate) const CHALLENGE: u8 = 9;
    pub(crate) const WELCOME: u8 = 10;
    pub(crate) const REFUSE: u8 = 11;
    pub(crate) const RESET: u8 = 12;
}

/// What the layer above says, in each acknowledgement, of the records acknowledged.
pub(crate) type Receipt = [u8; 6];

/// The header of a datagram on a connection. Ranges or records follow it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    pub(crate) version: u8,
    pub(crate) kind: u8,

    /// See [`stream_tag`].
    pub(crate) tag: U32,
    /// The packet number, which even a retransmission does not repeat.
    pub(crate) number: U32,
    /// How much of the stream the records cover; 0 if there are none.
    pub(crate) span: U16,
    /// Where in the stream the records start.
    pub(crate) position: U32,
    /// All of the other direction's stream before this has been consumed.
    pub(crate) acknowledged: U32,
    /// The latest packet number seen.
    pub(crate) echo: U32,
    pub(crate) receipt: Receipt,
    /// How many [`Range`]s follow.
    pub(crate) ranges: u8,
    /// 1 if packets are held beyond a gap, but records took the place of their ranges.
    pub(crate) ranges_omitted: u8,
}

pub(crate) const HEADER_LEN: usize = size_of::<Header>();
const _: () = assert!(HEADER_LEN == 32);

/// The header up to the packet number, which a keyed connection leaves in the clear.
pub(crate) const CLEAR_LEN: usize = core::mem::offset_of!(Header, span);

/// Packet numbers and positions start this close to their wrap, so that no fault can hide there.
pub(crate) const FIRST_NUMBER: Serial = Serial(u32::MAX - 100);
pub(crate) const FIRST_POSITION: Serial = Serial(u32::MAX - 10_000);

/// The tag in a header, from both ends' names for the connection. With the receiver's alone, a
/// sender's late datagram could pass for one of its next connection.
#[inline]
pub(crate) fn stream_tag(receiver: u32, sender: u32) -> u32 {
    receiver ^ sender.rotate_left(8)
}

/// A part of the stream that is held beyond a gap.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Range {
    pub(crate) start: U32,
    pub(crate) end: U32,
}

/// As many as fit the smallest datagram.
pub(crate) const MAX_RANGES: u8 = 60;

/// A datagram that opens, refuses or disowns a connection. All kinds are one size, so none draws
/// a larger reply. Later bytes are extensions, and are ignored.
///
/// The fields up to `echo` and the `REFUSE` kind are the same in every version.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Greeting {
    pub(crate) version: u8,
    pub(crate) kind: u8,
    /// For `REFUSE`, the code of a [`Failure`](crate::Failure).
    pub(crate) reason: u8,
    /// What the sender can do, as [`Services`](crate::Services).
    pub(crate) services: u8,
    /// The sender's name for the connection.
    pub(crate) tag: U32,
    /// The tag of the datagram that this answers.
    pub(crate) echo: U32,
    /// Drawn when the sender started.
    pub(crate) instance: U32,
    pub(crate) max_datagram: U16,
    /// How many KiB the sender can take between two polls.
    pub(crate) capacity_kib: U16,
    /// Made by `CHALLENGE` and returned by `HELLO`, to prove the return address.
    pub(crate) cookie: U32,
    /// In a `RESET` from an end that has the keys of the connection. Otherwise zeros.
    pub(crate) signature: [u8; 8],
}

const _: () = assert!(size_of::<Greeting>() == HEADER_LEN);

impl Greeting {
    pub(crate) fn new(kind: u8) -> Self {
        Self { version: VERSION, kind, ..Self::default() }
    }
}

pub(crate) type Nonce = [u8; 16];

/// What follows a `HELLO` or `WELCOME` from an endpoint that has a key.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Proof {
    pub(crate) nonce: Nonce,
    pub(crate) mac: [u8; 16],
}

/// As much of a datagram as can be read without its connection.
pub(crate) enum Datagram<'a> {
    Stream { tag: u32, number: Serial },
    Greeting(&'a Greeting, Option<&'a Proof>),
}

impl<'a> Datagram<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, _) = Header::ref_from_prefix(bytes).ok()?;
        match (header.version, header.kind) {
            (VERSION, kind::STREAM..=kind::CLOSE) => {
                Some(Self::Stream { tag: header.tag.get(), number: header.number.into() })
            }
            (VERSION, kind::HELLO..=kind::RESET) | (_, kind::HELLO | kind::REFUSE) => {
                let (greeting, rest) = Greeting::ref_from_prefix(bytes).ok()?;
                Some(Self::Greeting(
                    greeting,
                    Proof::ref_from_prefix(rest).ok().map(|(proof, _)| proof),
                ))
            }
            _ => None,
        }
    }
}

/// A datagram on a connection, in the clear.
pub(crate) struct Stream<'a> {
    pub(crate) header: &'a Header,
    pub(crate) ranges: &'a [Range],
    pub(crate) records: &'a [u8],
}

impl<'a> Stream<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
        let (ranges, records) =
            <[Range]>::ref_from_prefix_with_elems(rest, header.ranges.into()).ok()?;
        let consistent =
            header.ranges <= MAX_RANGES && records.is_empty() == (header.span.get() == 0);
        consistent.then_some(Self { header, ranges, records })
    }
}
