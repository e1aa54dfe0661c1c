//! The memory in which an endpoint keeps its state. The caller supplies it, once.

mod buckets;
mod id;
mod queue;
mod slab;

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use zerocopy::FromZeros;

pub(crate) use buckets::{Buckets, NEARBY};
pub(crate) use id::{Head, Id, Indexed, PeerIndex, Peers};
pub(crate) use queue::Queue;
pub(crate) use slab::{FreeList, Linked, Slab};

use crate::Buffer;

/// A slice that grows up to a fixed capacity, so that memory is touched only when it is used.
pub trait Table<T>: DerefMut<Target = [T]> {
    /// The most slots that it can hold.
    fn capacity(&self) -> usize;

    /// Adds a slot without allocating, or hands it back at the capacity.
    fn push(&mut self, slot: T) -> Result<(), T>;
}

/// The kinds of memory that an endpoint is built from: [`Static`] in firmware, the heap on a host.
pub trait Storage: 'static {
    /// The memory of operations and windows.
    type Buffer: Buffer + 'static;
    /// A table of the endpoint's own slots.
    type Table<T: 'static>: Table<T>;
    /// A reference that many operations can hold at once.
    type Shared<T: 'static>: Deref<Target = T> + Clone;
}

/// Storage that can make tables of any size at run time.
pub trait Allocate: Storage {
    /// An empty table with room for `capacity` slots, or none if there is no memory for it.
    fn table<T: 'static>(capacity: usize) -> Option<Self::Table<T>>;

    /// The same for slots that start as zeros. Storage that has zeroed memory for nothing can return
    /// the table full, which spares filling it.
    fn zeroed_table<T: FromZeros + 'static>(capacity: usize) -> Option<Self::Table<T>> {
        Self::table(capacity)
    }
}

/// Storage in statics, with buffers of type `B`. See [`static_tables!`](crate::static_tables).
#[derive(Debug)]
pub struct Static<B>(PhantomData<B>);

impl<B: Buffer + 'static> Storage for Static<B> {
    type Buffer = B;
    type Table<T: 'static> = StaticTable<T>;
    type Shared<T: 'static> = &'static T;
}

/// A table of [`Static`] storage.
#[derive(Debug)]
pub struct StaticTable<T: 'static>(pub(crate) &'static mut heapless::VecView<T>);

impl<T> Deref for StaticTable<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0
    }
}

impl<T> DerefMut for StaticTable<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0
    }
}

impl<T> Table<T> for StaticTable<T> {
    fn capacity(&self) -> usize {
        self.0.capacity()
    }

    fn push(&mut self, slot: T) -> Result<(), T> {
        self.0.push(slot)
    }
}
