//! Why a call on a group or its window fails.

use std::time::Duration;
use std::{fmt, io};

use muslin_core::element::{ConversionError, DescriptionError};
use muslin_core::{Address, Failure};

use crate::AllocateError;

/// Why a call on a group or its window failed. A member is given by its rank.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message is the documentation")]
pub enum Error {
    #[error("there is no member {member} in a group of {size}")]
    NoSuchMember { member: usize, size: usize },
    #[error("members {} and {} have the same address, {address}", members[0], members[1])]
    Duplicate { members: [usize; 2], address: Address },
    #[error("member {member} disagrees about {about}")]
    Disagrees { member: usize, about: &'static str },
    #[error("member {member} gave up: {reason}")]
    Left { member: usize, reason: String },
    #[error("member {member} is lost: {cause}")]
    Lost { member: usize, cause: Failure },
    #[error("member {member} did not do its part within {timeout:?}")]
    TimedOut { member: usize, timeout: Duration },
    #[error("an earlier collective call on this window failed: {reason}")]
    Broken { reason: String },
    #[error("the access to member {member} failed: {cause}")]
    Access { member: usize, cause: Failure },
    #[error("member {member} describes its memory wrongly: {cause}")]
    Description { member: usize, cause: DescriptionError },
    #[error("member {member} declared no layout, so it has no typed access")]
    NoLayout { member: usize },
    #[error("the elements of member {member} cannot be converted: {cause}")]
    Conversion { member: usize, cause: ConversionError },
    #[error(transparent)]
    Allocate(#[from] AllocateError),
    #[error(transparent)]
    Refused(#[from] muslin_core::Error),
    #[error("the system refused random bytes: {0}")]
    System(#[from] io::Error),
}

/// An [`Error`], with the memory that the call had been given or would have returned.
pub struct Failed<B> {
    /// The cause.
    pub error: Error,
    /// The memory, unless there was none or an access that timed out still has it.
    pub buffer: Option<B>,
}

impl<B> Failed<B> {
    pub(super) fn new(error: impl Into<Error>, buffer: Option<B>) -> Self {
        Self { error: error.into(), buffer }
    }
}

impl<B> fmt::Debug for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> fmt::Display for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for Failed<B> {}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error
    }
}
