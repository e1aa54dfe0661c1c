//! Keyed connections: proving the key in the handshake, and sealing every datagram after it.
//!
//! `docs/security.md` gives the construction and what it protects.

use zerocopy::IntoBytes;

use crate::crypto::{Cipher, SharedKey, TAG_LEN};
use crate::fault::{Checked, Fault};
use crate::link::MIN_DATAGRAM;
use crate::secret::Secret;
use crate::storage::{Indexed, PeerIndex, Storage, Table};
use crate::wire::Serial;
use crate::wire::datagram::{CLEAR_LEN, FIRST_NUMBER, Greeting, Nonce, Proof, kind};

/// A key seals 2^23 datagrams, the limit of RFC 9001 for AES-GCM, and is then replaced.
const EPOCH_SHIFT: u32 = 23;

/// What a keyed endpoint keeps for each peer.
#[derive(Default)]
pub(crate) struct Keys {
    /// Drawn for each attempt to connect.
    ours: Nonce,
    theirs: Nonce,
    /// Without the feature this cannot exist, and takes no room.
    ciphers: Option<Ciphers>,
}

/// Counts start at 0, and never wrap.
struct Ciphers {
    sealing: Cipher,
    sealed: u64,
    opening: Cipher,
    /// The highest count opened. Bit `n` of `seen` says whether the one `n` before it was.
    latest: u64,
    seen: u128,
}

pub(super) struct Keyring<S: Storage> {
    key: Option<SharedKey>,
    peers: S::Table<Keys>,
}

impl<S: Storage> Keyring<S> {
    pub(super) fn new(key: Option<SharedKey>, peers: S::Table<Keys>) -> Self {
        Self { key, peers }
    }

    #[inline]
    pub(super) fn is_keyed(&self) -> bool {
        self.key.is_some()
    }

    /// What sealing adds to a datagram.
    #[inline]
    pub(super) fn overhead(&self) -> usize {
        if self.is_keyed() { TAG_LEN } else { 0 }
    }

    /// The length of a full datagram, where the path takes `limit` bytes. A ragged end would cost
    /// the cipher more than it carries.
    #[inline]
    pub(super) fn full_len(&self, limit: usize) -> usize {
        if !self.is_keyed() {
            return limit;
        }
        let strides = (limit - CLEAR_LEN - TAG_LEN) / Cipher::STRIDE;
        (CLEAR_LEN + strides * Cipher::STRIDE + TAG_LEN).max(MIN_DATAGRAM)
    }

    /// Makes room for one more peer.
    pub(super) fn grow(&mut self) -> Checked {
        if self.is_keyed() {
            self.peers.push(Keys::default()).map_err(|_| Fault::Broken)?;
        }
        Ok(())
    }

    /// Begins a connection that shares nothing with any other.
    pub(super) fn begin(&mut self, peer: PeerIndex, secret: &mut Secret) -> Checked {
        if self.is_keyed() {
            *self.peers.at_mut(peer)? = Keys { ours: secret.draw_bytes(), ..Keys::default() };
        }
        Ok(())
    }

    /// What must follow our `HELLO` or `WELCOME`. A `WELCOME` also signs the nonce that it answers.
    pub(super) fn prove(&self, peer: PeerIndex, greeting: &Greeting) -> Checked<Option<Proof>> {
        let Some(key) = &self.key else { return Ok(None) };
        let Keys { ours, theirs, .. } = self.peers.at(peer)?;
        let answered: &[u8] = if greeting.kind == kind::WELCOME { theirs } else { &[] };
        Ok(Some(Proof { nonce: *ours, mac: key.sign(&[greeting.as_bytes(), ours, answered])? }))
    }

    /// Whether a `HELLO`, or a `WELCOME` from the peer `welcoming`, comes from a holder of the key.
    pub(super) fn accepts(
        &self,
        greeting: &Greeting,
        proof: Option<&Proof>,
        welcoming: Option<PeerIndex>,
    ) -> Checked<bool> {
        let (Some(key), Some(proof)) = (&self.key, proof) else { return Ok(!self.is_keyed()) };
        let answered: &[u8] = match welcoming {
            Some(peer) => &self.peers.at(peer)?.ours,
            None => &[],
        };
        key.verifies(&[greeting.as_bytes(), &proof.nonce, answered], &proof.mac)
    }

    /// Ties a `RESET` to the connection that it ends, so that the peer can believe it at once.
    pub(super) fn sign_reset(&self, peer: PeerIndex, reset: &mut Greeting) -> Checked {
        let Some(key) = &self.key else { return Ok(()) };
        let Keys { ours, theirs, .. } = self.peers.at(peer)?;
        let mac = key.sign(&[reset.as_bytes(), ours, theirs])?;
        reset.signature = *mac.first_chunk().ok_or(Fault::Broken)?;
        Ok(())
    }

    pub(super) fn is_signed_reset(&self, peer: PeerIndex, reset: &Greeting) -> Checked<bool> {
        let Some(key) = &self.key else { return Ok(false) };
        let Keys { ours, theirs, .. } = self.peers.at(peer)?;
        let unsigned = Greeting { signature: [0; 8], ..*reset };
        key.verifies(&[unsigned.as_bytes(), theirs, ours], &reset.signature)
    }

    /// Makes the connection's ciphers from an accepted proof.
    pub(super) fn agree(&mut self, peer: PeerIndex, proof: Option<&Proof>) -> Checked {
        let Some(key) = &self.key else { return Ok(()) };
        let keys = self.peers.at_mut(peer)?;
        keys.theirs = proof.ok_or(Fault::Broken)?.nonce;
        let (sealing, opening) =
            (key.cipher(&keys.ours, &keys.theirs, 0)?, key.cipher(&keys.theirs, &keys.ours, 0)?);
        keys.ciphers = Some(Ciphers { sealing, sealed: 0, opening, latest: 0, seen: 0 });
        Ok(())
    }

    /// Seals the connection's next datagram in place. Its last bytes are room for the tag.
    #[inline]
    pub(super) fn seal(&mut self, peer: PeerIndex, datagram: &mut [u8]) -> Checked {
        if self.is_keyed() { self.seal_keyed(peer, datagram) } else { Ok(()) }
    }

    #[inline(never)]
    fn seal_keyed(&mut self, peer: PeerIndex, datagram: &mut [u8]) -> Checked {
        let key = self.key.as_ref().ok_or(Fault::Broken)?;
        let Keys { ours, theirs, ciphers: Some(ciphers) } = self.peers.at_mut(peer)? else {
            return Err(Fault::Broken);
        };
        let (clear, secret, tag) = split(datagram).ok_or(Fault::Broken)?;
        let count = ciphers.sealed;
        if count > 0 && count.trailing_zeros() >= EPOCH_SHIFT {
            out_of_line(|| {
                key.cipher(ours, theirs, count >> EPOCH_SHIFT).map(|next| ciphers.sealing = next)
            })?;
        }
        ciphers.sealed += 1;
        *tag = ciphers.sealing.seal(count, clear, secret)?;
        Ok(())
    }

    /// Opens the datagram with packet number `number` in place, unless it is forged or replayed.
    #[inline]
    pub(super) fn open<'a>(
        &mut self,
        peer: PeerIndex,
        number: Serial,
        datagram: &'a mut [u8],
    ) -> Checked<Option<&'a [u8]>> {
        let Some(key) = &self.key else { return Ok(Some(datagram)) };
        let Keys { ours, theirs, ciphers: Some(ciphers) } = self.peers.at_mut(peer)? else {
            return Err(Fault::Broken);
        };
        let ahead =
            number.0.wrapping_sub(FIRST_NUMBER.0).wrapping_sub(ciphers.latest as u32).cast_signed();
        let fresh = ahead > 0
            || ciphers.seen.checked_shr(ahead.unsigned_abs()).is_some_and(|seen| seen & 1 == 0);
        let count = ciphers.latest.checked_add_signed(ahead.into()).filter(|_| fresh);
        let (Some(count), Some((clear, secret, tag))) = (count, split(datagram)) else {
            return Ok(None);
        };

        let epoch = count >> EPOCH_SHIFT;
        let authentic = if epoch == ciphers.latest >> EPOCH_SHIFT {
            ciphers.opening.open(count, clear, secret, tag)
        } else {
            out_of_line(|| {
                let other = key.cipher(theirs, ours, epoch)?;
                let authentic = other.open(count, clear, secret, tag);
                if authentic && ahead > 0 {
                    ciphers.opening = other;
                }
                Ok(authentic)
            })?
        };
        if !authentic {
            return Ok(None);
        }
        if ahead > 0 {
            ciphers.latest = count;
            ciphers.seen = ciphers.seen.checked_shl(ahead.unsigned_abs()).unwrap_or(0) | 1;
        } else {
            ciphers.seen |= 1u128.wrapping_shl(ahead.unsigned_abs());
        }
        Ok(datagram.split_last_chunk::<TAG_LEN>().map(|(opened, _)| opened))
    }
}

/// Keeps a new cipher, which is large, off the stack of every datagram.
#[cold]
#[inline(never)]
fn out_of_line<T>(change_key: impl FnOnce() -> Checked<T>) -> Checked<T> {
    change_key()
}

/// What names the packet, what is secret, and the tag.
#[inline]
fn split(datagram: &mut [u8]) -> Option<(&[u8], &mut [u8], &mut [u8; TAG_LEN])> {
    let (clear, rest) = datagram.split_at_mut_checked(CLEAR_LEN)?;
    let (secret, tag) = rest.split_last_chunk_mut()?;
    Some((clear, secret, tag))
}

#[cfg(all(test, feature = "keyed"))]
mod tests;
