//! A pool of slots with a free list.

use core::ops::{Deref, DerefMut};

use super::{Id, Indexed, Storage, Table};
use crate::fault::{Checked, Fault, decrement};

/// A slot that can point at another of its kind.
pub(crate) trait Linked<K, const LINK: u8 = 0> {
    fn link(&mut self) -> &mut Option<Id<K>>;
}

/// The vacant slots of a table. The one freed last is used first, while it is still in the cache.
pub(crate) struct FreeList<K>(Option<Id<K>>);

impl<K> Default for FreeList<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K> FreeList<K> {
    /// Takes a slot, as its last user left it. The caller has checked that one is vacant.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn take<'a, T: Linked<K> + Default>(
        &mut self,
        table: &'a mut impl Table<T>,
    ) -> Checked<(Id<K>, &'a mut T)> {
        let id = self.0.or_else(|| Self::grow(table)).ok_or(Fault::Broken)?;
        let slot = table.at_mut(id)?;
        self.0 = slot.link().take();
        Ok((id, slot))
    }

    #[cold]
    fn grow<T: Default>(table: &mut impl Table<T>) -> Option<Id<K>> {
        let id = Id::new(table.len());
        table.push(T::default()).ok().map(|()| id)
    }

    /// Frees the slots that are linked from `first` to `last`, which may be the same.
    #[inline]
    pub(crate) fn release(&mut self, first: Id<K>, last: &mut impl Linked<K>) {
        *last.link() = self.0.replace(first);
    }
}

/// A table with its free list.
pub(crate) struct Slab<S: Storage, K, T: 'static> {
    slots: S::Table<T>,
    free: FreeList<K>,
    used: usize,
}

impl<S: Storage, K, T: Linked<K> + Default> Slab<S, K, T> {
    pub(crate) fn new(slots: S::Table<T>) -> Self {
        Self { slots, free: FreeList::default(), used: 0 }
    }

    #[inline]
    pub(crate) fn vacant(&self) -> usize {
        self.slots.capacity().saturating_sub(self.used)
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.used == 0
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Checked<(Id<K>, &mut T)> {
        self.used += 1;
        self.free.take(&mut self.slots)
    }

    #[inline]
    pub(crate) fn release(&mut self, id: Id<K>) -> Checked {
        self.free.release(id, self.slots.at_mut(id)?);
        decrement(&mut self.used)
    }

    /// Counts `count` vacant slots as used, without touching them.
    #[inline]
    pub(crate) fn set_aside(&mut self, count: usize) {
        self.used += count;
    }

    /// Makes `count` slots that were set aside vacant again.
    #[inline]
    pub(crate) fn give_up(&mut self, count: usize) -> Checked {
        self.used = self.used.checked_sub(count).ok_or(Fault::Broken)?;
        Ok(())
    }
}

impl<S: Storage, K, T> Deref for Slab<S, K, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.slots
    }
}

impl<S: Storage, K, T> DerefMut for Slab<S, K, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.slots
    }
}
