//! What the server and its clients agree on.

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// How long either end waits for the other.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A file moves in pieces of at most this size, so it need not fit in memory.
pub const PIECE_BYTES: usize = 4 << 20;

/// Adds `len` to the size of `inode`. The reply is the new size.
pub const GROW: u64 = 1;
/// Pulls the file's next `len` bytes from the window `key`. The reply is the digest so far.
pub const STORE: u64 = 2;
/// The client is leaving. There is no reply.
pub const LEAVE: u64 = 3;

/// Its fields are native integers, so reading it in place needs an aligned address. A reply is
/// tagged with the request's `inode`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Request {
    pub operation: u64,
    pub inode: u64,
    pub len: u64,
    pub key: u64,
}

/// One end's account of a file on the move.
pub struct Transfer {
    started: Instant,
    elapsed: Duration,
    bytes: u64,
    digest: Sha256,
}

impl Transfer {
    pub fn start() -> Self {
        Self { started: Instant::now(), elapsed: Duration::ZERO, bytes: 0, digest: Sha256::new() }
    }

    /// Counts a piece that has moved, and returns the digest so far.
    pub fn add(&mut self, piece: &[u8]) -> [u8; 32] {
        self.digest.update(piece);
        self.bytes += piece.len() as u64;
        self.elapsed = self.started.elapsed();
        self.digest.clone().finalize().into()
    }

    /// The speed includes the time spent on the disk and on the digests.
    pub fn report(self) -> String {
        let speed = self.bytes as f64 / 1e6 / self.elapsed.as_secs_f64();
        let digest = hex::encode(self.digest.finalize());
        format!("{} bytes at {speed:.1} MB/s, SHA-256 {digest}", self.bytes)
    }
}
