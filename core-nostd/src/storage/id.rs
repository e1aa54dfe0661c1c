//! Typed indices into tables.

use core::marker::PhantomData;
use core::num::NonZeroU32;

use zerocopy::FromZeros;

use crate::fault::{Checked, Fault};

/// The index of a slot in the tables of kind `K`. It is held plus one, so `Option<Id>` is 4 bytes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Id<K>(NonZeroU32, PhantomData<K>);

impl<K> Clone for Id<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Id<K> {}

impl<K> Id<K> {
    /// Tables are limited to far fewer than 2^32 slots when an endpoint is made.
    #[inline]
    pub(crate) fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32), PhantomData)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    /// The number by which a peer names the slot.
    #[inline]
    pub(crate) fn to_wire(self) -> u32 {
        self.0.get() - 1
    }

    #[inline]
    pub(crate) fn from_wire(number: u32) -> Self {
        Self::new(number as usize)
    }
}

/// Where a list starts, if it has any slots. Zeros are an empty one, so a table of these can come
/// from the system untouched.
#[derive(Debug, FromZeros)]
pub(crate) struct Head<K>(Option<NonZeroU32>, PhantomData<K>);

impl<K> Clone for Head<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Head<K> {}

impl<K> Head<K> {
    #[inline]
    pub(crate) fn get(self) -> Option<Id<K>> {
        self.0.map(|number| Id(number, PhantomData))
    }

    #[inline]
    pub(crate) fn set(&mut self, first: Option<Id<K>>) {
        self.0 = first.map(|id| id.0);
    }
}

impl<K> Default for Head<K> {
    #[inline]
    fn default() -> Self {
        Self(None, PhantomData)
    }
}

/// The kind of the tables that have a slot for each peer. Each layer keeps its own.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Peers {}
pub(crate) type PeerIndex = Id<Peers>;

/// Look-up by an index that an invariant says is good.
pub(crate) trait Indexed<T> {
    fn at<K>(&self, id: Id<K>) -> Checked<&T>;
    fn at_mut<K>(&mut self, id: Id<K>) -> Checked<&mut T>;
}

impl<T> Indexed<T> for [T] {
    #[inline]
    fn at<K>(&self, id: Id<K>) -> Checked<&T> {
        self.get(id.index()).ok_or(Fault::Broken)
    }

    #[inline]
    fn at_mut<K>(&mut self, id: Id<K>) -> Checked<&mut T> {
        self.get_mut(id.index()).ok_or(Fault::Broken)
    }
}
