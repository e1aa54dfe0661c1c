//! Memory that a driver shares with its device, and what a board must say about it.

use core::cell::UnsafeCell;
use core::ptr::NonNull;

use volatile::VolatilePtr;

use crate::OpenError;

/// The longest cache line for which [`Buffers`] is laid out.
const CACHE_LINE: usize = 64;

/// How a board's devices see its memory.
///
/// Frame [`Buffers`] may be cached: the driver calls [`clean`](Dma::clean) and
/// [`invalidate`](Dma::invalidate) around each transfer. A driver's rings may not, because the
/// processor and the device write neighbouring words of one cache line.
///
/// # Safety
///
/// For all memory that is handed to a driver along with this value:
/// - each object is contiguous for the device, starting at its `bus_address`, which has the same
///   offset in a 4 KiB page as the processor's address;
/// - rings are uncached, or coherent with the device;
/// - cache lines are at most 64 bytes long, and each method does what it says.
pub unsafe trait Dma {
    /// The address at which the device finds `memory`.
    fn bus_address(&self, memory: NonNull<u8>) -> u64;

    /// Writes the cache lines that hold `memory` back, before the device reads or writes it.
    fn clean(&self, memory: NonNull<[u8]>);

    /// Discards the cache lines that hold `memory`, after the device wrote it.
    fn invalidate(&self, memory: NonNull<[u8]>);

    /// Orders all earlier accesses to memory and registers before all later ones, as the device
    /// sees them: `fence iorw, iorw` on RISC-V, `dsb sy` on Arm, `mfence` on x86.
    fn barrier(&self);
}

#[repr(C, align(64))]
struct Slot<const BYTES: usize>([u8; BYTES]);

/// Room for `SLOTS` frames each way. `SLOTS` is a power of two from 8 to 256; `BYTES` is 2048 for
/// an MTU of 1500, and 16384 suits jumbo frames on every driver.
pub struct Buffers<const SLOTS: usize, const BYTES: usize = 2048> {
    receive: [Slot<BYTES>; SLOTS],
    transmit: [Slot<BYTES>; SLOTS],
}

impl<const SLOTS: usize, const BYTES: usize> Buffers<SLOTS, BYTES> {
    /// All zeros, so a `static` takes no flash.
    pub const fn new() -> Self {
        const { assert!(SLOTS.is_power_of_two() && SLOTS >= 8 && SLOTS <= 256) };
        const { assert!(BYTES.is_multiple_of(CACHE_LINE) && BYTES >= 1536 && BYTES <= 16384) };
        Self {
            receive: [const { Slot([0; BYTES]) }; SLOTS],
            transmit: [const { Slot([0; BYTES]) }; SLOTS],
        }
    }

    /// The receive and transmit pools. The borrow is for ever, so a device that outlives its
    /// driver has nothing to corrupt.
    pub(crate) fn split(&'static mut self) -> (Pool<SLOTS, BYTES>, Pool<SLOTS, BYTES>) {
        (
            Pool(NonNull::from(&mut self.receive).cast()),
            Pool(NonNull::from(&mut self.transmit).cast()),
        )
    }

    /// The longest frame for `mtu`, VLAN tag included, if a slot holds it and `overhead` more.
    pub(crate) fn max_frame(mtu: usize, overhead: usize) -> Result<usize, OpenError> {
        const HEADER_AND_TAG: usize = 18;
        OpenError::check_mtu(mtu, BYTES - overhead - HEADER_AND_TAG)?;
        Ok(mtu + HEADER_AND_TAG)
    }
}

impl<const SLOTS: usize, const BYTES: usize> Default for Buffers<SLOTS, BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

/// The slots of one direction. Every index is taken modulo `SLOTS`, and every length is capped.
pub(crate) struct Pool<const SLOTS: usize, const BYTES: usize>(NonNull<Slot<BYTES>>);

// SAFETY: a pool is the only handle on its slots, which are plain bytes.
unsafe impl<const SLOTS: usize, const BYTES: usize> Send for Pool<SLOTS, BYTES> {}

impl<const SLOTS: usize, const BYTES: usize> Pool<SLOTS, BYTES> {
    /// The first `len` bytes of a slot, whoever holds it.
    pub fn span(&self, slot: usize, len: usize) -> NonNull<[u8]> {
        // SAFETY: the pointer is to an array of `SLOTS` slots.
        let start = unsafe { self.0.add(slot % SLOTS) };
        NonNull::slice_from_raw_parts(start.cast(), len.min(BYTES))
    }

    /// Where the device finds a slot.
    pub fn bus_address(&self, slot: usize, dma: &impl Dma) -> u64 {
        dma.bus_address(self.span(slot, BYTES).cast())
    }

    /// The first `len` bytes of a slot.
    ///
    /// # Safety
    ///
    /// The device does not hold the slot, and is not given it while the borrow lasts.
    pub unsafe fn bytes(&mut self, slot: usize, len: usize) -> &mut [u8] {
        // SAFETY: the span is within one initialised slot that lives for ever. `&mut self` keeps
        // other borrows out, and the caller keeps the device out.
        unsafe { self.span(slot, len).as_mut() }
    }
}

/// A little-endian field of a ring, which the device may read or write at any time.
#[repr(transparent)]
pub(crate) struct Field<T>(UnsafeCell<T>);

// SAFETY: a driver takes its rings by `&'static mut`, lends them to no one, and touches them only
// under `&mut self`, so two threads never use one field at once.
unsafe impl<T: Send> Sync for Field<T> {}

macro_rules! field_of {
    ($int:ty) => {
        impl Field<$int> {
            pub fn get(&self) -> $int {
                <$int>::from_le(self.volatile().read())
            }

            pub fn set(&self, value: $int) {
                self.volatile().write(value.to_le());
            }
        }
    };
}
#[cfg(feature = "virtio")]
field_of!(u16);
field_of!(u32);

impl<T> Field<T> {
    fn volatile(&self) -> VolatilePtr<'_, T> {
        // SAFETY: the cell is valid and aligned while `self` is borrowed, and no reference to its
        // contents is ever made.
        unsafe { VolatilePtr::new(NonNull::from(&self.0).cast()) }
    }
}

/// The low and high words of a bus address.
pub(crate) const fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
