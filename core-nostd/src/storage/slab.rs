//! A pool of slots with a free list.

use core::ops::{Deref, DerefMut};

use super::{Id, Indexed, Storage, Table};
use crate::fault::{Checked, Fault, decrement};

/// A slot that can point at another of its kind.
pub(crate) trait Linked<K, const LINK: u8 = 0> {
    fn link(&mut self) -> &mut Option<Id<K>>;
}

/// The slot freed last is used first, while it is still in the cache.
pub(crate) struct Slab<S: Storage, K, T: 'static> {
    slots: S::Table<T>,
    free: Option<Id<K>>,
    used: usize,
}

impl<S: Storage, K, T: Linked<K> + Default> Slab<S, K, T> {
    pub(crate) fn new(slots: S::Table<T>) -> Self {
        Self { slots, free: None, used: 0 }
    }

    #[inline]
    pub(crate) fn vacant(&self) -> usize {
        self.slots.capacity().saturating_sub(self.used)
    }

    /// Takes a slot, as its last user left it. The caller has checked that one is vacant.
    #[inline]
    pub(crate) fn take(&mut self) -> Checked<(Id<K>, &mut T)> {
        let id = match self.free {
            Some(id) => id,
            None => self.grow()?,
        };
        let slot = self.slots.at_mut(id)?;
        self.free = slot.link().take();
        self.used += 1;
        Ok((id, slot))
    }

    #[cold]
    fn grow(&mut self) -> Checked<Id<K>> {
        let id = Id::new(self.slots.len());
        self.slots.push(T::default()).map_err(|_| Fault::Broken)?;
        Ok(id)
    }

    #[inline]
    pub(crate) fn release(&mut self, id: Id<K>) -> Checked {
        *self.slots.at_mut(id)?.link() = self.free.replace(id);
        decrement(&mut self.used)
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
