//! A split virtqueue (virtio 1.2, section 2.7) in which descriptor `n` always names slot `n`.
//!
//! `virtio_drivers::queue::VirtQueue` takes its memory from a global allocator, knows nothing of a
//! board's barriers, and links panics into every call. With no chains and no free list, this one
//! needs none of them.

use core::mem;
use core::ptr::NonNull;

use virtio_drivers::PAGE_SIZE;
use virtio_drivers::transport::Transport;

use crate::OpenError;
use crate::dma::{Dma, Field, Pool, halves};

const DESCRIPTOR_DEVICE_WRITES: u16 = 2;
const AVAILABLE_NO_INTERRUPT: u16 = 1;
const USED_NO_NOTIFY: u16 = 1;

#[repr(C)]
struct Descriptor {
    address: [Field<u32>; 2],
    len: Field<u32>,
    flags: Field<u16>,
    next: Field<u16>,
}

#[repr(C)]
struct Used {
    slot: Field<u32>,
    len: Field<u32>,
}

#[repr(C)]
struct Ring<T, const SLOTS: usize> {
    flags: Field<u16>,
    /// How many entries were ever written, modulo 2^16.
    index: Field<u16>,
    entries: [T; SLOTS],
    event: Field<u16>,
}

impl<T, const SLOTS: usize> Ring<T, SLOTS> {
    fn entry(&self, index: u16) -> &T {
        &self.entries[usize::from(index) % SLOTS]
    }
}

#[repr(C, align(4096))]
struct OnItsOwnPage<T>(T);

/// A queue in the legacy layout (section 2.7.2), which modern devices accept too.
#[repr(C)]
pub struct Layout<const SLOTS: usize> {
    descriptors: [Descriptor; SLOTS],
    available: Ring<Field<u16>, SLOTS>,
    used: OnItsOwnPage<Ring<Used, SLOTS>>,
}

/// A network device's first two queues (section 5.1.2).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Receive = 0,
    Transmit = 1,
}

/// The device returned a slot that it did not hold.
pub struct NotLent;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Driver,
    /// Offered but not published, so the device cannot return it yet.
    Ring,
    Device,
}

pub struct Queue<const SLOTS: usize, const BYTES: usize> {
    layout: &'static Layout<SLOTS>,
    direction: Direction,
    pub pool: Pool<SLOTS, BYTES>,
    /// Who has each slot. Kept here, where the device cannot change it.
    holders: [Holder; SLOTS],
    /// The slots in the available ring, likewise.
    order: [u8; SLOTS],
    offered: u16,
    published: u16,
    taken: u16,
}

impl<const SLOTS: usize, const BYTES: usize> Queue<SLOTS, BYTES> {
    pub fn new(
        direction: Direction,
        layout: &'static Layout<SLOTS>,
        pool: Pool<SLOTS, BYTES>,
        transport: &mut impl Transport,
        dma: &impl Dma,
    ) -> Result<Self, OpenError> {
        let max = transport.max_queue_size(direction as u16) as usize;
        if max < SLOTS {
            return Err(OpenError::TooManySlots { slots: SLOTS, max });
        }
        // A legacy device is given a 32-bit page number.
        let (base, page) = (dma.bus_address(NonNull::from(layout).cast()), PAGE_SIZE as u64);
        if base % page != 0 || transport.requires_legacy_layout() && base / page > u32::MAX.into() {
            return Err(OpenError::RingAddress);
        }

        let receives = direction == Direction::Receive;
        for (slot, descriptor) in layout.descriptors.iter().enumerate() {
            let [low, high] = halves(pool.bus_address(slot, dma));
            descriptor.address[0].set(low);
            descriptor.address[1].set(high);
            descriptor.flags.set(if receives { DESCRIPTOR_DEVICE_WRITES } else { 0 });
        }
        layout.available.flags.set(if receives { 0 } else { AVAILABLE_NO_INTERRUPT });
        dma.barrier();
        let available = base + mem::offset_of!(Layout<SLOTS>, available) as u64;
        let used = base + mem::offset_of!(Layout<SLOTS>, used) as u64;
        transport.queue_set(direction as u16, SLOTS as u32, base, available, used);
        Ok(Self {
            layout,
            direction,
            pool,
            holders: [Holder::Driver; SLOTS],
            order: [0; SLOTS],
            offered: 0,
            published: 0,
            taken: 0,
        })
    }

    pub fn is_busy(&self, slot: usize) -> bool {
        self.holders[slot % SLOTS] != Holder::Driver
    }

    /// Queues the first `len` bytes of `slot`. The device sees them at the next `publish`.
    pub fn offer(&mut self, slot: usize, len: usize) {
        let slot = slot % SLOTS;
        self.holders[slot] = Holder::Ring;
        self.order[usize::from(self.offered) % SLOTS] = slot as u8;
        self.layout.descriptors[slot].len.set(len as u32);
        self.layout.available.entry(self.offered).set(slot as u16);
        self.offered = self.offered.wrapping_add(1);
    }

    /// Shows the device all that was offered, with one notification at most (section 2.7.13).
    pub fn publish(&mut self, transport: &mut impl Transport, dma: &impl Dma) {
        if self.published == self.offered {
            return;
        }
        while self.published != self.offered {
            let slot = self.order[usize::from(self.published) % SLOTS];
            self.holders[usize::from(slot) % SLOTS] = Holder::Device;
            self.published = self.published.wrapping_add(1);
        }
        dma.barrier();
        self.layout.available.index.set(self.published);
        // Otherwise the device could go to sleep after we read its flag, without seeing the index.
        dma.barrier();
        if self.layout.used.0.flags.get() & USED_NO_NOTIFY == 0 {
            transport.notify(self.direction as u16);
        }
    }

    /// How often `take` may now be called. An index further ahead than the ring is long cannot be
    /// true, and counts as none.
    pub fn returned(&mut self, dma: &impl Dma) -> usize {
        let count = usize::from(self.layout.used.0.index.get().wrapping_sub(self.taken));
        if count == 0 || count > SLOTS {
            return 0;
        }
        dma.barrier();
        count
    }

    /// Takes back the next returned slot, with the length that the device claims to have written.
    pub fn take(&mut self) -> Result<(usize, usize), NotLent> {
        let used = self.layout.used.0.entry(self.taken);
        self.taken = self.taken.wrapping_add(1);
        let slot = used.slot.get() as usize;
        let holder = self.holders.get_mut(slot).filter(|holder| **holder == Holder::Device);
        *holder.ok_or(NotLent)? = Holder::Driver;
        Ok((slot, used.len.get() as usize))
    }
}
