//! A circular, doubly linked list of operations, which costs its owner four bytes.

use zerocopy::FromZeros;

use super::op::{Neighbours, Op, OpId, Ops};
use crate::fault::{Checked, Fault};
use crate::storage::{Head, Indexed, Storage};

/// The pairs of links that only early messages use.
pub(super) const BY_ARRIVAL: u8 = 1;
pub(super) const BY_SENDER: u8 = 2;

/// `LINKS` says through which of a slot's pairs of links it is threaded.
#[derive(Clone, Copy, Debug, Default, FromZeros)]
pub(crate) struct Ring<const LINKS: u8 = 0> {
    head: Head<Ops>,
}

impl<const LINKS: u8> Ring<LINKS> {
    #[inline]
    pub(super) fn head(&self) -> Option<OpId> {
        self.head.get()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.head().is_none()
    }

    #[inline]
    fn links<S: Storage>(slots: &mut [Op<S>], id: OpId) -> Checked<&mut Neighbours> {
        let op = slots.at_mut(id)?;
        match LINKS {
            BY_ARRIVAL => Ok(&mut op.arrival),
            BY_SENDER => op.sender.first_mut().ok_or(Fault::Broken),
            _ => Ok(&mut op.links),
        }
    }

    /// Adds `id` at the back.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn push<S: Storage>(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let first = self.head().unwrap_or(id);
        self.head.set(Some(first));
        let last =
            Self::links(slots, first)?.previous.replace(id).filter(|_| first != id).unwrap_or(id);
        Self::links(slots, last)?.next = Some(id);
        *Self::links(slots, id)? = Neighbours { next: Some(first), previous: Some(last) };
        Ok(())
    }

    #[inline]
    pub(super) fn remove<S: Storage>(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let Neighbours { next: Some(next), previous: Some(previous) } = *Self::links(slots, id)?
        else {
            return Err(Fault::Broken);
        };
        Self::links(slots, previous)?.next = Some(next);
        Self::links(slots, next)?.previous = Some(previous);
        if self.head() == Some(id) {
            self.head.set((next != id).then_some(next));
        }
        Ok(())
    }

    /// Takes out everything up to and including `last`, and leaves those linked to each other.
    #[inline]
    pub(super) fn remove_through<S: Storage>(
        &mut self,
        slots: &mut [Op<S>],
        last: OpId,
    ) -> Checked {
        let first = self.head().ok_or(Fault::Broken)?;
        self.head.set(Self::links(slots, last)?.next.filter(|&next| next != first));
        if let Some(head) = self.head() {
            let tail = Self::links(slots, first)?.previous.ok_or(Fault::Broken)?;
            Self::links(slots, head)?.previous = Some(tail);
            Self::links(slots, tail)?.next = Some(head);
        }
        Ok(())
    }

    /// Moves all of `earlier` to the front.
    pub(super) fn prepend<S: Storage>(
        &mut self,
        slots: &mut [Op<S>],
        earlier: &mut Self,
    ) -> Checked {
        let Some(first) = earlier.head() else { return Ok(()) };
        let Some(middle) = core::mem::replace(self, core::mem::take(earlier)).head() else {
            return Ok(());
        };
        let last = Self::links(slots, middle)?.previous.ok_or(Fault::Broken)?;
        let before_middle =
            Self::links(slots, first)?.previous.replace(last).ok_or(Fault::Broken)?;
        Self::links(slots, last)?.next = Some(first);
        Self::links(slots, before_middle)?.next = Some(middle);
        Self::links(slots, middle)?.previous = Some(before_middle);
        Ok(())
    }

    /// The first that is `wanted`, and its order.
    #[inline]
    pub(super) fn find<S: Storage>(
        self,
        slots: &[Op<S>],
        wanted: impl Fn(&Op<S>) -> bool,
    ) -> Checked<Option<(OpId, u64)>> {
        let mut cursor = self.head();
        while let Some(id) = cursor {
            let op = slots.at(id)?;
            if wanted(op) {
                return Ok(Some((id, op.order)));
            }
            let next = match LINKS {
                BY_ARRIVAL => op.arrival.next,
                BY_SENDER => op.sender.first().and_then(|links| links.next),
                _ => op.links.next,
            };
            cursor = next.filter(|_| next != self.head());
        }
        Ok(None)
    }
}
