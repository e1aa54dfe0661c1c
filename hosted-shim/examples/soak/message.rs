//! A message that says enough for its receiver to check it.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Long enough to go by rendezvous.
pub const MAX_BODY: usize = 48 << 10;
pub const MAX_LEN: usize = size_of::<Header>() + MAX_BODY;

/// An era is a run of batches on one connection. Its messages are numbered from 0.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    /// When the sender started.
    pub life: u64,
    pub era: u64,
    pub number: u64,
    /// The sender was told that this many of the era's first messages had arrived.
    pub confirmed: u64,
    /// The same for the era before.
    pub confirmed_before: u64,
    pub body_len: u64,
}

impl Header {
    /// The whole message.
    pub fn message(&self) -> Vec<u8> {
        let mut rng = Rng::with_seed(self.life ^ self.era << 32 ^ self.number);
        [self.as_bytes(), &noise(&mut rng, self.body_len as usize)].concat()
    }

    /// The header of a message, all of which is as it was sent.
    pub fn check(message: &[u8]) -> Result<Self> {
        let (header, body) = Self::read_from_prefix(message).ok().context("a message is cut")?;
        let is_whole = header.body_len == body.len() as u64 && header.message() == message;
        ensure!(is_whole, "a message of {} bytes is damaged: {header:?}", message.len());
        Ok(header)
    }
}

pub fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// A length up to [`MAX_BODY`], with every magnitude as likely.
pub fn any_len(rng: &mut Rng) -> usize {
    let limit = MAX_BODY >> rng.u32(..12);
    rng.usize(..=limit)
}
