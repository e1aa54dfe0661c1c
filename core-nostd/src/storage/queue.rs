//! A first-in, first-out list threaded through the slots of a table.

use super::{Id, Indexed, Linked};
use crate::fault::Checked;

/// `LINK` says which of a slot's links the queue uses, for slots that are in several at once.
#[derive(Debug)]
pub(crate) struct Queue<K, const LINK: u8 = 0> {
    head: Option<Id<K>>,
    tail: Option<Id<K>>,
}

impl<K, const LINK: u8> Default for Queue<K, LINK> {
    fn default() -> Self {
        Self { head: None, tail: None }
    }
}

impl<K, const LINK: u8> Queue<K, LINK> {
    #[inline]
    pub(crate) fn head(&self) -> Option<Id<K>> {
        self.head
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    #[inline]
    pub(crate) fn tail(&self) -> Option<Id<K>> {
        self.tail
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn push<T: Linked<K, LINK>>(&mut self, slots: &mut [T], id: Id<K>) -> Checked {
        *slots.at_mut(id)?.link() = None;
        match self.tail.replace(id) {
            Some(tail) => *slots.at_mut(tail)?.link() = Some(id),
            None => self.head = Some(id),
        }
        Ok(())
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn pop<T: Linked<K, LINK>>(&mut self, slots: &mut [T]) -> Checked<Option<Id<K>>> {
        let Some(head) = self.head else { return Ok(None) };
        self.head = *slots.at_mut(head)?.link();
        if self.head.is_none() {
            self.tail = None;
        }
        Ok(Some(head))
    }

    /// Puts `id` right behind `before`, or first if there is none.
    pub(crate) fn insert<T: Linked<K, LINK>>(
        &mut self,
        slots: &mut [T],
        before: Option<Id<K>>,
        id: Id<K>,
    ) -> Checked {
        let after = match before {
            Some(before) => slots.at_mut(before)?.link().replace(id),
            None => self.head.replace(id),
        };
        *slots.at_mut(id)?.link() = after;
        if after.is_none() {
            self.tail = Some(id);
        }
        Ok(())
    }
}
