//! What a client and the server say to each other.
//!
//! A client sends each [`Request`] with [`REQUEST_TAG`], and awaits its [`Reply`] at
//! [`REPLY_TAG`]. A visit is one or more runs and a `Leave`. A run is a `Start` and then rounds of
//! operations, numbered from 0 through the whole run, each round ending in a `Confirm`.
//!
//! In a verified run, message or write `n` holds [pattern](crate::pattern) `n`, and has `n` as its
//! remote data. A request, and a verified write, is answered with the number of earlier answers, in
//! 8 little-endian bytes.

use core::fmt;

use muslin_core::{Key, PeerId, Selector};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// The tag of requests. This and the next two tags are the benchmark's.
pub const REQUEST_TAG: u64 = u64::from_be_bytes(*b"musperf\0");
/// The tag of replies.
pub const REPLY_TAG: u64 = REQUEST_TAG + 1;
/// The tag of a run's messages, unless the server asks for none.
pub const DATA_TAG: u64 = REQUEST_TAG + 2;

/// The length of a request or reply. Every endpoint can inject this much.
pub const CONTROL_BYTES: usize = 32;
/// The length of an answer.
pub const ANSWER_BYTES: usize = 8;

const VERSION: u8 = 1;

/// Takes a run's messages from `peer`.
#[inline]
pub const fn data_from(peer: PeerId, tag: Option<u64>) -> Selector {
    match tag {
        Some(tag) => Selector::tag(tag).from(peer),
        None => Selector::UNTAGGED.from(peer),
    }
}

/// What a run measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(u8)]
pub enum Test {
    /// Ping-pong.
    Latency,
    /// One-way messages.
    Stream,
    /// Many requests outstanding into multi-receive buffers, each answered with 8 bytes.
    Request,
    /// RMA writes.
    Write,
    /// RMA reads.
    Read,
    /// Fetch-adds, one at a time.
    Atomic,
}

impl Test {
    /// Every test, in the order of their codes.
    pub const ALL: [Self; 6] =
        [Self::Latency, Self::Stream, Self::Request, Self::Write, Self::Read, Self::Atomic];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Stream => "stream",
            Self::Request => "request",
            Self::Write => "write",
            Self::Read => "read",
            Self::Atomic => "atomic",
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Plan {
    /// What it measures.
    pub test: Test,
    /// The bytes in each operation.
    pub size: u64,
    /// Whether both ends check every byte.
    pub verify: bool,
}

/// What a client asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Ends the last run, if any, and begins this one.
    Start(Plan),
    /// Asks for a reply once the server has seen this many of the run's operations.
    Confirm(u64),
    /// Ends the visit.
    Leave,
}

/// How to take part in a run that the server has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The tag of its messages, both ways.
    pub tag: Option<u64>,
    /// Its window, if its test has one.
    pub key: Key,
    /// Verified write `n` goes to place `n % places` of the window, once the write that was there
    /// has been answered.
    pub places: u64,
}

/// What the server says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The run can begin.
    Ready(Terms),
    /// It has seen this many operations, and found nothing wrong.
    Confirmed(u64),
    /// The run cannot begin, or cannot go on. This can come unasked.
    Refused(Refusal),
    /// The visit is over, and the client may close.
    Farewell,
}

/// Why the server will not begin a run, or go on with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "each message is the documentation")]
pub enum Refusal {
    #[error("it is busy with another client")]
    Busy,
    #[error("it did not understand; the two ends may be different versions of muslin")]
    NotUnderstood,
    #[error("it was built or configured without what this test needs")]
    Unsupported,
    #[error("it serves this test only up to {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("it has no memory or table space for this run")]
    NoRoom,
    #[error("verification failed: byte {offset} of operation {number} is wrong")]
    WrongByte { number: u64, offset: u64 },
    #[error("verification failed: operation {number} has the wrong length")]
    WrongLength { number: u64 },
    #[error("verification failed: an operation was lost or came twice")]
    Miscounted,
    #[error("verification failed: the final sum at byte {offset} is wrong")]
    WrongSum { offset: u64 },
}

impl Refusal {
    fn to_words(self) -> [u64; 3] {
        match self {
            Self::Busy => [0, 0, 0],
            Self::NotUnderstood => [1, 0, 0],
            Self::Unsupported => [2, 0, 0],
            Self::TooLarge { limit } => [3, limit, 0],
            Self::NoRoom => [4, 0, 0],
            Self::WrongByte { number, offset } => [5, number, offset],
            Self::WrongLength { number } => [6, number, 0],
            Self::Miscounted => [7, 0, 0],
            Self::WrongSum { offset } => [8, offset, 0],
        }
    }

    fn from_words(words: [u64; 3]) -> Option<Self> {
        Some(match words {
            [0, ..] => Self::Busy,
            [1, ..] => Self::NotUnderstood,
            [2, ..] => Self::Unsupported,
            [3, limit, _] => Self::TooLarge { limit },
            [4, ..] => Self::NoRoom,
            [5, number, offset] => Self::WrongByte { number, offset },
            [6, number, _] => Self::WrongLength { number },
            [7, ..] => Self::Miscounted,
            [8, offset, _] => Self::WrongSum { offset },
            _ => return None,
        })
    }
}

/// A request or reply on the wire.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Control {
    version: u8,
    kind: u8,
    reserved: [u8; 6],
    words: [U64; 3],
}

fn encode(kind: u8, words: [u64; 3]) -> [u8; CONTROL_BYTES] {
    transmute!(Control { version: VERSION, kind, reserved: [0; 6], words: words.map(U64::new) })
}

fn decode(bytes: &[u8]) -> Option<(u8, [u64; 3])> {
    let control = Control::read_from_bytes(bytes).ok()?;
    (control.version == VERSION).then(|| (control.kind, control.words.map(U64::get)))
}

impl Request {
    /// Its form on the wire.
    pub fn encode(self) -> [u8; CONTROL_BYTES] {
        match self {
            Self::Start(Plan { test, size, verify }) => {
                encode(0, [test as u64, size, verify.into()])
            }
            Self::Confirm(count) => encode(1, [count, 0, 0]),
            Self::Leave => encode(2, [0; 3]),
        }
    }

    /// The request in `bytes`, if they are one.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        match decode(bytes)? {
            (0, [code, size, verify]) => {
                let test = Test::ALL.into_iter().find(|&test| test as u64 == code)?;
                Some(Self::Start(Plan { test, size, verify: verify != 0 }))
            }
            (1, [count, ..]) => Some(Self::Confirm(count)),
            (2, _) => Some(Self::Leave),
            _ => None,
        }
    }
}

impl Reply {
    /// Its form on the wire.
    pub fn encode(self) -> [u8; CONTROL_BYTES] {
        match self {
            Self::Ready(Terms { tag, key, places }) => encode(0, [tag.unwrap_or(0), key.0, places]),
            Self::Confirmed(count) => encode(1, [count, 0, 0]),
            Self::Refused(why) => encode(2, why.to_words()),
            Self::Farewell => encode(3, [0; 3]),
        }
    }

    /// The reply in `bytes`, if they are one.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        match decode(bytes)? {
            (0, [tag, key, places @ 1..=u64::MAX]) => {
                Some(Self::Ready(Terms { tag: (tag != 0).then_some(tag), key: Key(key), places }))
            }
            (1, [count, ..]) => Some(Self::Confirmed(count)),
            (2, words) => Refusal::from_words(words).map(Self::Refused),
            (3, _) => Some(Self::Farewell),
            _ => None,
        }
    }
}
