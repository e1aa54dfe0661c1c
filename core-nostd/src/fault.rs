//! Why a connection cannot go on. The connection fails, the cause is counted, and nothing panics.

/// A word that is never 0, so that a [`Checked`] comes back in registers and success is a zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub(crate) enum Fault {
    /// One of our own invariants does not hold.
    Broken = 1,
    /// The peer sent what the protocol does not allow.
    Violation,
}

pub(crate) type Checked<T = ()> = Result<T, Fault>;

/// Checks one of our own invariants.
#[inline]
pub(crate) fn ensure(invariant: bool) -> Checked {
    if invariant { Ok(()) } else { Err(Fault::Broken) }
}

/// Checks something that the peer claims.
#[inline]
pub(crate) fn require(allowed: bool) -> Checked {
    if allowed { Ok(()) } else { Err(Fault::Violation) }
}

/// Takes one from a count that must be positive.
#[inline]
pub(crate) fn decrement<T>(count: &mut T) -> Checked
where
    T: Copy + PartialEq + From<u8> + core::ops::SubAssign,
{
    ensure(*count != T::from(0))?;
    *count -= T::from(1);
    Ok(())
}
