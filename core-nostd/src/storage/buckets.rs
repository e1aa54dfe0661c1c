//! The heads of hash chains.

use super::{Head, Id, Indexed, Linked, Storage, Table};
use crate::fault::{Checked, Fault};

/// Hashes that differ only below this get buckets that are close, and so share cache lines.
pub(crate) const NEARBY: u64 = if cfg!(target_os = "none") { 1 } else { 64 };

pub(crate) struct Buckets<S: Storage, H: 'static> {
    heads: S::Table<H>,
    /// Odd and secret, so that a peer cannot choose keys that collide.
    multiplier: u64,
}

impl<S: Storage, H: Copy + Default> Buckets<S, H> {
    pub(crate) fn new(mut heads: S::Table<H>, salt: u64) -> Self {
        while heads.push(H::default()).is_ok() {}
        Self { heads, multiplier: salt | 1 }
    }

    /// Stirs `word` into the hash `state`.
    #[inline]
    pub(crate) fn mix(&self, state: u64, word: u64) -> u64 {
        (state.rotate_left(32) ^ word).wrapping_mul(self.multiplier)
    }

    #[inline]
    fn index(&self, hash: u64) -> usize {
        // A second round, because one multiplier in a few hundred bunches consecutive keys.
        let group = hash / NEARBY;
        let spread = (group ^ group >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let bucket = ((spread * self.heads.len() as u64) >> 32) as usize;
        let near = bucket ^ (hash - group * NEARBY) as usize;
        if near < self.heads.len() { near } else { bucket }
    }

    #[inline]
    pub(crate) fn head(&self, hash: u64) -> H {
        // Only a table without slots has no bucket.
        self.heads.get(self.index(hash)).copied().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn head_mut(&mut self, hash: u64) -> Checked<&mut H> {
        let index = self.index(hash);
        self.heads.get_mut(index).ok_or(Fault::Broken)
    }
}

impl<S: Storage, K: PartialEq> Buckets<S, Head<K>> {
    /// Adds `id` to a chain that is threaded through link 1 of `slots`.
    pub(crate) fn chain<T: Linked<K, 1>>(
        &mut self,
        slots: &mut [T],
        hash: u64,
        id: Id<K>,
    ) -> Checked {
        let head = self.head_mut(hash)?;
        *slots.at_mut(id)?.link() = head.get();
        head.set(Some(id));
        Ok(())
    }

    pub(crate) fn unchain<T: Linked<K, 1>>(
        &mut self,
        slots: &mut [T],
        hash: u64,
        id: Id<K>,
    ) -> Checked {
        let after = slots.at_mut(id)?.link().take();
        let head = self.head_mut(hash)?;
        let first = head.get().ok_or(Fault::Broken)?;
        if first == id {
            head.set(after);
            return Ok(());
        }
        let mut link = slots.at_mut(first)?.link();
        loop {
            let here = link.ok_or(Fault::Broken)?;
            if here == id {
                *link = after;
                return Ok(());
            }
            link = slots.at_mut(here)?.link();
        }
    }
}
