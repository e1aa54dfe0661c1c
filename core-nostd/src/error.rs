//! Why a call is refused, and why an accepted operation fails.

use core::fmt;

use crate::element::{AtomicOp, DoesNotFit, Scalar};
use crate::{Address, Key, Pool};

/// Why a call was refused. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is the documentation")]
#[cfg_attr(target_os = "none", repr(u32))]
pub enum Error {
    #[error("all {capacity} slots for {pool} are in use; {}", pool.remedy())]
    Full { pool: Pool, capacity: usize },
    #[error("the peer is not in the address table; it was removed, or its slot was reclaimed")]
    UnknownPeer,
    #[error("{0} cannot be a peer's address; it needs one host and a port")]
    BadAddress(Address),
    #[error("alignment {0} is not a power of two from 1 to 4096")]
    BadAlignment(usize),
    #[error("{len} bytes are too many to inject; the limit is {limit}, so send a buffer")]
    TooLongToInject { len: usize, limit: usize },
    #[error("{len} bytes are too many to fetch in one atomic operation; the limit is {limit}")]
    TooLongToFetch { len: usize, limit: usize },
    #[error("the buffer has only {len} bytes; it needs at least {needed}")]
    BufferTooSmall { len: usize, needed: usize },
    #[error("the operation stores its result in the buffer, which is read-only or injected")]
    ReadOnly,
    #[error("a multi-receive buffer must be in one piece")]
    NotContiguous,
    #[error("{len} bytes are not a whole number of {element}-byte elements")]
    PartialElement { len: usize, element: usize },
    #[error("the atomic operation {op} does not apply to {scalar}")]
    InvalidAtomic { op: AtomicOp, scalar: Scalar },
    #[error(transparent)]
    DoesNotFit(#[from] DoesNotFit),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("a window with key {0} is already open")]
    KeyInUse(Key),
    #[error("no window with key {0} is open")]
    NoSuchWindow(Key),
    #[error("the claim was used already, or is another endpoint's")]
    StaleClaim,
    #[error("the completion has no message in a multi-receive buffer that is still posted")]
    NoView,
    #[error("the {len} bytes at {address:#x} do not have the size and alignment of the type")]
    WrongShape { len: usize, address: usize },
    #[error("the endpoint is closing")]
    Closing,
    #[error("bad configuration: {0}")]
    BadConfig(&'static str),
    #[error("there is no memory for the tables that the configuration asks for")]
    OutOfMemory,
    #[error("an internal invariant was broken; this is a fault in muslin")]
    Internal,
}

/// A refused call, with the buffer that it was given.
pub struct Refused<B> {
    /// The cause.
    pub error: Error,
    /// The buffer, untouched, unless the call had none.
    pub buffer: Option<B>,
}

impl<B> Refused<B> {
    pub(crate) fn from_fault(fault: crate::fault::Fault) -> Self {
        Self { error: fault.into(), buffer: None }
    }
}

impl<B> fmt::Debug for Refused<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<B> fmt::Display for Refused<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> core::error::Error for Refused<B> {}

impl<B> From<Refused<B>> for Error {
    fn from(refused: Refused<B>) -> Self {
        refused.error
    }
}

macro_rules! failures {
    ($($code:literal $name:ident $message:literal,)+) => {
        /// Why an accepted operation, or a connection, ended badly.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Failure {
            $(#[doc = $message] #[error($message)] $name = $code,)+
        }

        impl Failure {
            pub(crate) const fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)+
                    _ => None,
                }
            }
        }
    };
}

// The codes travel on the wire, beside a lane's verdicts, which are below 16.
failures! {
    16 Truncated "the message is longer than the buffer",
    17 Cancelled "the operation was cancelled",
    18 DoesNotFit "a value that was read does not fit its local type",
    19 Internal "an internal invariant was broken; this is a fault in muslin",

    32 NoAnswer "the peer never answered; check its address, and that it is running",
    33 Unreachable "the link has no route to the peer's address",
    34 PeerLost "the peer stopped answering",
    35 PeerRestarted "the peer restarted",
    36 PeerClosed "the peer closed its endpoint, or removed this one",
    37 ConnectionReset "the peer gave up on the connection",
    38 PeerFull "the peer's address table is full",
    39 Version "the peer speaks another version of the protocol",
    40 Protocol "the peer broke the protocol",
    41 KeyNeeded "the peer requires a key, and this endpoint has none",
    42 KeyUnexpected "this endpoint has a key, and the peer has none",
    43 WrongKey "the peer has a different key",

    48 BadKey "the peer has no open window with that key",
    49 NotTrusted "the peer has not added this endpoint, and the window is not open to all",
    50 NoRight "the window does not allow that access",
    51 OutOfRange "the access reaches outside the window",
    52 Misaligned "the displacement is not aligned to the element",
    53 WrongLayout "the window's layout is not the one that the conversion was made for",
    54 Unsupported "the peer does not support that operation on that type",
    55 TooLong "the fetch is longer than the peer's limit",
}

impl Failure {
    pub(crate) const fn code(self) -> u8 {
        self as u8
    }

    /// Whether the connection ended. An operation that ends so may have taken effect.
    pub const fn is_disconnection(self) -> bool {
        matches!(self as u8, 32..48)
    }
}

impl From<crate::fault::Fault> for Error {
    fn from(_: crate::fault::Fault) -> Self {
        Self::Internal
    }
}
