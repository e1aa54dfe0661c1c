//! muslin's errors as libfabric's numbers.

use std::ffi::{CStr, c_int};
use std::io;

use muslin_hosted::{Error, Failure, Pool, RemoteWindowError, group};

use crate::{abi, host};

/// A positive `FI_E*` number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub type Result<T = ()> = std::result::Result<T, Errno>;

impl Errno {
    pub const ADDRINUSE: Self = Self(libc::EADDRINUSE);
    pub const ADDRNOTAVAIL: Self = Self(libc::EADDRNOTAVAIL);
    pub const AGAIN: Self = Self(libc::EAGAIN);
    pub const AVAIL: Self = Self(abi::FI_EAVAIL);
    pub const BADFLAGS: Self = Self(abi::FI_EBADFLAGS);
    pub const BUSY: Self = Self(libc::EBUSY);
    pub const DOMAIN: Self = Self(abi::FI_EDOMAIN);
    pub const INVAL: Self = Self(libc::EINVAL);
    pub const MSGSIZE: Self = Self(libc::EMSGSIZE);
    pub const NOAV: Self = Self(abi::FI_ENOAV);
    pub const NOCQ: Self = Self(abi::FI_ENOCQ);
    pub const NODATA: Self = Self(libc::ENODATA);
    pub const NODEV: Self = Self(libc::ENODEV);
    pub const NOEQ: Self = Self(abi::FI_ENOEQ);
    pub const NOKEY: Self = Self(abi::FI_ENOKEY);
    pub const NOMEM: Self = Self(libc::ENOMEM);
    pub const NOMSG: Self = Self(libc::ENOMSG);
    pub const NOPROTOOPT: Self = Self(libc::ENOPROTOOPT);
    pub const NOSPC: Self = Self(libc::ENOSPC);
    pub const NOSYS: Self = Self(libc::ENOSYS);
    pub const OPBADSTATE: Self = Self(abi::FI_EOPBADSTATE);
    pub const OPNOTSUPP: Self = Self(libc::EOPNOTSUPP);
    pub const OTHER: Self = Self(abi::FI_EOTHER);
    pub const TIMEDOUT: Self = Self(libc::ETIMEDOUT);
    pub const TOOSMALL: Self = Self(abi::FI_ETOOSMALL);

    /// The same, after logging the cause that a number cannot carry.
    #[cold]
    #[track_caller]
    pub fn because(self, cause: impl std::fmt::Display) -> Self {
        host::warn(cause);
        self
    }

    /// Its text, for the `strerror` of a queue.
    pub fn text(self) -> &'static CStr {
        match self.0 {
            libc::ENOMSG => c"no message matches",
            libc::EADDRNOTAVAIL => c"the sender is not in the address vector",
            libc::EINVAL => c"the address is not one host and port of the domain's family",
            libc::ENOSPC => c"an endpoint's address table is full",
            _ => c"unknown error",
        }
    }
}

/// `FI_EINVAL`, with its cause in the log.
#[track_caller]
pub fn invalid(cause: impl std::fmt::Display) -> Errno {
    Errno::INVAL.because(cause)
}

/// Fails with `errno` unless `condition` holds.
#[inline]
pub fn ensure(condition: bool, errno: Errno) -> Result {
    if condition { Ok(()) } else { Err(errno) }
}

/// Fails unless all of `flags` are among `known`.
#[inline]
pub fn known_flags(flags: u64, known: u64) -> Result {
    ensure(flags & !known == 0, Errno::BADFLAGS)
}

impl From<Error> for Errno {
    #[cold]
    fn from(error: Error) -> Self {
        match error {
            Error::Full { pool: Pool::Peers | Pool::Windows, .. } => Self::NOSPC,
            Error::Full { .. } => return Self::AGAIN,
            Error::TooLongToInject { .. } | Error::TooLongToFetch { .. } => Self::MSGSIZE,
            Error::InvalidAtomic { .. } | Error::Unsupported(_) => Self::OPNOTSUPP,
            Error::DoesNotFit(_) => Self(libc::EOVERFLOW),
            Error::KeyInUse(_) => Self::NOKEY,
            Error::Closing => Self::OPBADSTATE,
            Error::OutOfMemory => Self::NOMEM,
            Error::Internal => Self::OTHER,
            _ => Self::INVAL,
        }
        .because(error)
    }
}

impl From<Failure> for Errno {
    fn from(failure: Failure) -> Self {
        Self(match failure {
            Failure::Truncated => abi::FI_ETRUNC,
            Failure::Cancelled => libc::ECANCELED,
            Failure::DoesNotFit => libc::EOVERFLOW,
            Failure::NoAnswer | Failure::Unreachable => libc::EHOSTUNREACH,
            Failure::PeerLost => libc::ETIMEDOUT,
            Failure::PeerFull => libc::ECONNREFUSED,
            Failure::Version | Failure::Protocol => libc::EPROTO,
            Failure::BadKey => libc::EKEYREJECTED,
            Failure::NotTrusted | Failure::NoRight | Failure::OutOfRange => libc::EACCES,
            Failure::Misaligned | Failure::WrongLayout => libc::EINVAL,
            Failure::Unsupported => libc::EOPNOTSUPP,
            Failure::TooLong => libc::EMSGSIZE,
            _ if failure.is_disconnection() => libc::ECONNRESET,
            _ => abi::FI_EOTHER,
        })
    }
}

impl From<RemoteWindowError> for Errno {
    #[cold]
    fn from(error: RemoteWindowError) -> Self {
        match error {
            RemoteWindowError::Refused(error) => error.into(),
            RemoteWindowError::Failed(failure) => Self::from(failure).because(failure),
            // Its own text names a remedy in Rust.
            RemoteWindowError::NoLayout => invalid("the peer's window has no layout"),
            error => invalid(error),
        }
    }
}

impl From<group::Error> for Errno {
    #[cold]
    fn from(error: group::Error) -> Self {
        use group::Error::*;
        match error {
            Refused(error) => return error.into(),
            System(error) => return error.into(),
            Lost { cause, .. } | Access { cause, .. } => cause.into(),
            Left { .. } | Broken { .. } => Self(libc::ECONNABORTED),
            TimedOut { .. } => Self::TIMEDOUT,
            Allocate(_) => Self::NOMEM,
            _ => Self::INVAL,
        }
        .because(error)
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::OTHER, Self).because(error)
    }
}
