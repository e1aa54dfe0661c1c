//! The primitives of keyed connections: HMAC and HKDF over SHA-256, and AES-128-GCM.
//!
//! Without the `keyed` feature no key can exist, so everything that takes one is dead code.

#[cfg(feature = "keyed")]
mod gcm;

use core::fmt;

pub(crate) const TAG_LEN: usize = 16;
pub(crate) type Tag = [u8; TAG_LEN];

/// The secret that the endpoints of one fabric share. It needs the `keyed` feature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SharedKey(Material);

impl fmt::Debug for SharedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedKey(..)")
    }
}

pub(crate) use primitives::Cipher;
use primitives::Material;

#[cfg(feature = "keyed")]
mod primitives {
    use hkdf::Hkdf;
    use hmac::{Hmac, KeyInit, Mac};
    use sha2::Sha256;

    use super::gcm::{self, Gcm, Nonce};
    use super::{SharedKey, Tag};
    use crate::fault::{Checked, Fault};

    pub(super) type Material = [u8; 32];

    impl SharedKey {
        /// A key of bytes that nobody can predict, such as `muslin keygen` prints. A password is
        /// not one.
        pub const fn from_bytes(bytes: [u8; 32]) -> Self {
            Self(bytes)
        }

        fn expand<const N: usize>(&self, info: &[&[u8]]) -> Checked<[u8; N]> {
            let mut derived = [0; N];
            let expanded = Hkdf::<Sha256>::new(Some(b"muslin 1"), &self.0)
                .expand_multi_info(info, &mut derived);
            expanded.map(|()| derived).map_err(|_| Fault::Broken)
        }

        fn mac(&self, parts: &[&[u8]]) -> Checked<Hmac<Sha256>> {
            let key: [u8; 32] = self.expand(&[b"handshake"])?;
            let mut mac = Hmac::new_from_slice(&key).map_err(|_| Fault::Broken)?;
            parts.iter().for_each(|part| mac.update(part));
            Ok(mac)
        }

        pub(crate) fn sign(&self, parts: &[&[u8]]) -> Checked<Tag> {
            self.mac(parts)?.finalize().into_bytes().first_chunk().copied().ok_or(Fault::Broken)
        }

        pub(crate) fn verifies(&self, parts: &[&[u8]], tag: &[u8]) -> Checked<bool> {
            Ok(self.mac(parts)?.verify_truncated_left(tag).is_ok())
        }

        /// The cipher for what the end with nonce `from` sends to the end with nonce `to`.
        #[cold]
        pub(crate) fn cipher(&self, from: &[u8; 16], to: &[u8; 16], epoch: u64) -> Checked<Cipher> {
            let epoch = epoch.to_le_bytes();

            Ok(Cipher {
                aead: Gcm::new(self.expand(&[b"key", from, to, &epoch])?),
                iv: self.expand(&[b"iv", from, to, &epoch])?,
            })
        }
    }

    pub(crate) struct Cipher {
        aead: Gcm,
        iv: Nonce,
    }

    impl Cipher {
        /// It is fastest on a multiple of this many bytes.
        pub(crate) const STRIDE: usize = gcm::STRIDE;

        /// As in RFC 9001, section 5.3.
        #[inline]
        fn nonce(&self, number: u64) -> Nonce {
            let mut nonce = self.iv;
            let [_, _, _, _, low @ ..] = &mut nonce;
            *low = (u64::from_be_bytes(*low) ^ number).to_be_bytes();
            nonce
        }

        #[inline]
        pub(crate) fn seal(&self, number: u64, clear: &[u8], secret: &mut [u8]) -> Checked<Tag> {
            self.aead.seal(self.nonce(number), clear, secret).ok_or(Fault::Broken)
        }

        #[inline]
        pub(crate) fn open(&self, number: u64, clear: &[u8], secret: &mut [u8], tag: &Tag) -> bool {
            self.aead.open(self.nonce(number), clear, secret, *tag)
        }
    }
}

#[cfg(not(feature = "keyed"))]
mod primitives {
    use super::{SharedKey, Tag};
    use crate::fault::Checked;

    pub(super) type Material = core::convert::Infallible;

    impl SharedKey {
        pub(crate) fn sign(&self, _: &[&[u8]]) -> Checked<Tag> {
            match self.0 {}
        }

        pub(crate) fn verifies(&self, _: &[&[u8]], _: &[u8]) -> Checked<bool> {
            match self.0 {}
        }

        pub(crate) fn cipher(&self, _: &[u8; 16], _: &[u8; 16], _: u64) -> Checked<Cipher> {
            match self.0 {}
        }
    }

    pub(crate) enum Cipher {}

    impl Cipher {
        pub(crate) const STRIDE: usize = 1;

        pub(crate) fn seal(&self, _: u64, _: &[u8], _: &mut [u8]) -> Checked<Tag> {
            match *self {}
        }

        pub(crate) fn open(&self, _: u64, _: &[u8], _: &mut [u8], _: &Tag) -> bool {
            match *self {}
        }
    }
}
