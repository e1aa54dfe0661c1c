//! An endpoint's tables on the heap.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use muslin_core::{Allocate, Buffer, Storage, Table};
use zerocopy::FromZeros;

/// Storage that is reserved once, and touched only as it is used, with buffers of type `B`.
#[derive(Debug)]
pub struct Heap<B>(PhantomData<B>);

impl<B: Buffer + 'static> Storage for Heap<B> {
    type Buffer = B;
    type Table<T: 'static> = HeapTable<T>;
    type Shared<T: 'static> = Arc<T>;
}

impl<B: Buffer + 'static> Allocate for Heap<B> {
    fn table<T: 'static>(capacity: usize) -> Option<HeapTable<T>> {
        let mut slots = Vec::new();
        slots.try_reserve_exact(capacity).ok()?;
        Some(HeapTable { slots, capacity })
    }

    fn zeroed_table<T: FromZeros + 'static>(capacity: usize) -> Option<HeapTable<T>> {
        Some(HeapTable { slots: T::new_vec_zeroed(capacity).ok()?, capacity })
    }
}

/// A table of [`Heap`] storage.
#[derive(Debug)]
pub struct HeapTable<T> {
    slots: Vec<T>,
    capacity: usize,
}

impl<T> Deref for HeapTable<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.slots
    }
}

impl<T> DerefMut for HeapTable<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.slots
    }
}

impl<T> Table<T> for HeapTable<T> {
    #[inline]
    fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn push(&mut self, slot: T) -> Result<(), T> {
        if self.slots.len() == self.capacity {
            return Err(slot);
        }
        self.slots.push(slot);
        Ok(())
    }
}
