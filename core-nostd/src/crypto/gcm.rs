//! AES-128-GCM, from the library that suits the machine. Both write the same bytes.

use super::Tag;

pub(super) type Nonce = [u8; 12];

/// The cipher is fastest on a multiple of this many bytes.
pub(super) const STRIDE: usize =
    if cfg!(all(feature = "cpu-detection", target_arch = "x86_64", target_os = "linux")) {
        64
    } else {
        1
    };

#[cfg(not(all(feature = "cpu-detection", target_arch = "x86_64", target_os = "linux")))]
pub(super) use compact::Gcm;
#[cfg(all(feature = "cpu-detection", target_arch = "x86_64", target_os = "linux"))]
pub(super) use wide::Gcm;

/// RustCrypto's: portable, and small enough for firmware.
#[cfg(any(test, not(all(feature = "cpu-detection", target_arch = "x86_64", target_os = "linux"))))]
mod compact {
    use aes_gcm::aead::AeadInOut;
    use aes_gcm::{Aes128Gcm, KeyInit};

    use super::{Nonce, Tag};

    pub(crate) struct Gcm(Aes128Gcm);

    impl Gcm {
        pub(crate) fn new(key: [u8; 16]) -> Self {
            Self(Aes128Gcm::new(&key.into()))
        }

        pub(crate) fn seal(&self, nonce: Nonce, clear: &[u8], secret: &mut [u8]) -> Option<Tag> {
            self.0.encrypt_inout_detached(&nonce.into(), clear, secret.into()).ok().map(Tag::from)
        }

        pub(crate) fn open(&self, nonce: Nonce, clear: &[u8], secret: &mut [u8], tag: Tag) -> bool {
            self.0.decrypt_inout_detached(&nonce.into(), clear, secret.into(), &tag.into()).is_ok()
        }
    }
}

/// `rscrypto`'s: three times as fast with vector AES, for 4 KiB of tables a key.
#[cfg(all(feature = "cpu-detection", target_arch = "x86_64", target_os = "linux"))]
mod wide {
    use rscrypto::aead::expert::AeadWithNonce;
    use rscrypto::aead::{Aes128Gcm, Aes128GcmKey, Aes128GcmTag, Nonce96};

    use super::{Nonce, Tag};

    pub(crate) struct Gcm(Aes128Gcm);

    impl Gcm {
        pub(crate) fn new(key: [u8; 16]) -> Self {
            Self(Aes128Gcm::new(&Aes128GcmKey::from_bytes(key)))
        }

        #[inline]
        pub(crate) fn seal(&self, nonce: Nonce, clear: &[u8], secret: &mut [u8]) -> Option<Tag> {
            let tag = self.0.encrypt_in_place(&Nonce96::from_bytes(nonce), clear, secret);
            tag.ok().map(Aes128GcmTag::to_bytes)
        }

        #[inline]
        pub(crate) fn open(&self, nonce: Nonce, clear: &[u8], secret: &mut [u8], tag: Tag) -> bool {
            let (nonce, tag) = (Nonce96::from_bytes(nonce), Aes128GcmTag::from_bytes(tag));
            self.0.decrypt_in_place(&nonce, clear, secret, &tag).is_ok()
        }
    }

    #[test]
    #[allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test may panic")]
    fn it_agrees_with_the_compact_cipher_at_every_length() {
        let (wide, compact) = (Gcm::new([7; 16]), super::compact::Gcm::new([7; 16]));
        let text: [u8; crate::link::MAX_DATAGRAM] = core::array::from_fn(|at| (at % 251) as u8);

        for len in 1..=text.len() {
            let (nonce, clear) = ([len as u8; 12], &text[..10]);
            let (mut ours, mut theirs) = (text, text);
            let tag = wide.seal(nonce, clear, &mut ours[..len]).unwrap();
            assert_eq!(compact.seal(nonce, clear, &mut theirs[..len]), Some(tag), "{len} bytes");
            assert!(ours == theirs, "{len} bytes");
            assert!(wide.open(nonce, clear, &mut ours[..len], tag) && ours == text, "{len} bytes");
            let mut forged = theirs;
            forged[len - 1] ^= 1;
            assert!(!wide.open(nonce, clear, &mut forged[..len], tag), "{len} bytes");
            assert!(compact.open(nonce, clear, &mut theirs[..len], tag), "{len} bytes");
        }
    }
}
