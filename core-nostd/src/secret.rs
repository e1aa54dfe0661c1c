//! Everything that must be unguessable, drawn from the caller's seed.

use core::fmt;

use siphasher::sip::SipHasher24;

/// Sixteen random bytes, from which an endpoint draws its window keys, connection tags,
/// handshake cookies and nonces.
///
/// They must be secret and differ at every start: take them from a hardware generator or the
/// operating system. With a repeated seed, a restarted endpoint looks like its former self,
/// and a keyed one can be made to repeat a connection's keys, which gives its traffic away.
pub struct Seed([u8; 16]);

impl Seed {
    /// A seed of bytes that nobody can predict.
    pub const fn from_entropy(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}

/// A keyed pseudo-random function, and a stream of numbers from it.
pub(crate) struct Secret {
    key: [u8; 16],
    drawn: u64,
}

impl Secret {
    pub(crate) fn new(seed: Seed) -> Self {
        Self { key: seed.0, drawn: 0 }
    }

    /// A secret that tells nothing of this one.
    pub(crate) fn derive(&mut self) -> Self {
        Self { key: self.draw_bytes(), drawn: 0 }
    }

    pub(crate) fn draw_bytes(&mut self) -> [u8; 16] {
        (u128::from(self.draw()) << 64 | u128::from(self.draw())).to_le_bytes()
    }

    pub(crate) fn draw(&mut self) -> u64 {
        self.drawn = self.drawn.wrapping_add(1);
        self.sign(&self.drawn.to_le_bytes())
    }

    /// `message` must not be 8 bytes long: those are the draws.
    #[inline(never)]
    pub(crate) fn sign(&self, message: &[u8]) -> u64 {
        SipHasher24::new_with_key(&self.key).hash(message)
    }
}
