//! Buffers of sizes that a user chose, which may be more than the machine has.

use anyhow::{Result, anyhow};
use muslin_hosted::Memory;
use muslin_perf::Supply;
use zerocopy::FromZeros;

/// `len` zero bytes, of which none is touched yet.
pub fn allocate(len: usize) -> Result<Vec<u8>> {
    u8::new_vec_zeroed(len).map_err(|_| anyhow!("there is no memory for a buffer of {len} bytes"))
}

/// The server's supply: each buffer is allocated when a run starts, and freed when it ends.
pub struct FromHeap;

impl Supply<Memory> for FromHeap {
    fn max_size(&self) -> usize {
        isize::MAX.unsigned_abs()
    }

    fn take(&mut self, len: usize) -> Option<Memory> {
        allocate(len).ok().map(Memory::from)
    }

    fn give(&mut self, _: Memory) {}
}
