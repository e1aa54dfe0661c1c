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

    #[inline]
    pub(crate) fn push<T: Linked<K, LINK>>(&mut self, slots: &mut [T], id: Id<K>) -> Checked {
        *slots.at_mut(id)?.link() = None;
        match self.tail.replace(id) {
            Some(tail) => *slots.at_mut(tail)?.link() = Some(id),
            None => self.head = Some(id),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn pop<T: Linked<K, LINK>>(&mut self, slots: &mut [T]) -> Checked<Option<Id<K>>> {
        let Some(head) = self.head else { return Ok(None) };
        self.advance(*slots.at_mut(head)?.link());
        Ok(Some(head))
    }

    /// Drops the head, whose link was `next` before it was put to another use.
    #[inline]
    pub(crate) fn advance(&mut self, next: Option<Id<K>>) {
        self.head = next;
        if next.is_none() {
            self.tail = None;
        }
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

    /// Moves all of `earlier` to the front.
    pub(crate) fn prepend<T: Linked<K, LINK>>(
        &mut self,
        slots: &mut [T],
        earlier: &mut Self,
    ) -> Checked {
        if let Some(last) = earlier.tail.take() {
            *slots.at_mut(last)?.link() = self.head;
            self.head = earlier.head.take();
            self.tail = self.tail.or(Some(last));
        }
        Ok(())
    }

    /// Takes `id` out, and says whether it was there. Walks the queue.
    pub(crate) fn remove<T: Linked<K, LINK>>(&mut self, slots: &mut [T], id: Id<K>) -> Checked<bool>
    where
        K: PartialEq,
    {
        let (mut before, mut cursor) = (None, self.head);
        while let Some(here) = cursor {
            let after = *slots.at_mut(here)?.link();
            if here == id {
                match before {
                    Some(before) => *slots.at_mut::<K>(before)?.link() = after,
                    None => self.head = after,
                }
                if after.is_none() {
                    self.tail = before;
                }
                return Ok(true);
            }
            (before, cursor) = (cursor, after);
        }
        Ok(false)
    }
}
