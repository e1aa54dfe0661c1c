//! Key files: 64 hexadecimal digits, as `muslin keygen` prints them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use muslin_core::SharedKey;

/// Far more than a key with any amount of stray white space, and a stop for `/dev/zero`.
const MAX_FILE_BYTES: u64 = 4096;

/// Why a key file could not be used. It never shows the file's contents.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyFileError {
    /// It could not be read.
    #[error("cannot read the key file {path:?}: {cause}")]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// It holds something else.
    #[error("the key file {0:?} does not hold 64 hexadecimal digits; `muslin keygen` prints a key")]
    NotAKey(PathBuf),
}

/// Reads a key for [`Config::key`](crate::Config::key). Letter case, white space and a byte-order
/// mark do not matter.
pub fn read_key_file(path: impl AsRef<Path>) -> Result<SharedKey, KeyFileError> {
    let (path, mut text) = (path.as_ref(), Vec::new());
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut text));
    let len = read.map_err(|cause| KeyFileError::Unreadable { path: path.into(), cause })?;
    // A byte-order mark overrides the encoding: Windows PowerShell's `>` writes UTF-16.
    let digits: String = encoding_rs::UTF_8.decode(&text).0.split_whitespace().collect();
    let mut bytes = [0; 32];
    match hex::decode_to_slice(digits, &mut bytes) {
        Ok(()) if len as u64 <= MAX_FILE_BYTES => Ok(SharedKey::from_bytes(bytes)),
        _ => Err(KeyFileError::NotAKey(path.into())),
    }
}

/// A new random key, as a key file holds it.
pub fn generate_key() -> io::Result<String> {
    crate::random::random::<32>().map(hex::encode)
}
