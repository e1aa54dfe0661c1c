//! A board whose cache is not coherent, so that a missed clean or invalidate shows as stale data.

use std::cell::RefCell;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use muslin_nic::{Buffers, Dma};
use smoltcp::wire::checksum;

/// Bus addresses differ from the processor's, so that one used in place of the other shows.
const BUS_OFFSET: u64 = 0x7000_0000_0000_0000;

/// The frame buffers themselves play the cache; `ram` is what the device sees of them.
#[derive(Clone)]
pub struct Board {
    cached_at: usize,
    ram: Rc<RefCell<Vec<u8>>>,
    bus_offset: u64,
}

impl Board {
    pub fn new<const SLOTS: usize, const BYTES: usize>()
    -> (Self, &'static mut Buffers<SLOTS, BYTES>) {
        let buffers = Box::leak(Box::new(Buffers::new()));
        let ram = Rc::new(RefCell::new(vec![0; size_of_val(buffers)]));
        (Self { cached_at: ptr::from_mut(buffers).addr(), ram, bus_offset: BUS_OFFSET }, buffers)
    }

    /// Moves the bus so that `rings` are at a low address, as a legacy virtio device needs.
    pub fn with_low<T>(self, rings: &T) -> Self {
        Self { bus_offset: (1_u64 << 40).wrapping_sub(ptr::from_ref(rings).addr() as u64), ..self }
    }

    fn processor_address(&self, bus: u64) -> usize {
        bus.wrapping_sub(self.bus_offset) as usize
    }

    pub fn read_buffer(&self, bus: u64, len: usize) -> Vec<u8> {
        self.ram.borrow()[self.processor_address(bus) - self.cached_at..][..len].to_vec()
    }

    pub fn write_buffer(&self, bus: u64, bytes: &[u8]) {
        let start = self.processor_address(bus) - self.cached_at;
        self.ram.borrow_mut()[start..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn read_ring<T: Copy>(&self, bus: u64) -> T {
        // SAFETY: models pass addresses within the leaked rings, which are integers in cells.
        unsafe { ptr::with_exposed_provenance::<T>(self.processor_address(bus)).read_volatile() }
    }

    pub fn write_ring<T: Copy>(&self, bus: u64, value: T) {
        let place = ptr::with_exposed_provenance_mut::<T>(self.processor_address(bus));
        // SAFETY: as for `read_ring`.
        unsafe { place.write_volatile(value) }
    }
}

// SAFETY: the models reach memory only through this board, on the driver's own thread.
unsafe impl Dma for Board {
    fn bus_address(&self, memory: NonNull<u8>) -> u64 {
        (memory.expose_provenance().get() as u64).wrapping_add(self.bus_offset)
    }

    fn clean(&self, memory: NonNull<[u8]>) {
        // SAFETY: the driver names part of its buffers, and holds no reference to it.
        self.write_buffer(self.bus_address(memory.cast()), unsafe { memory.as_ref() });
    }

    fn invalidate(&self, mut memory: NonNull<[u8]>) {
        let fresh = self.read_buffer(self.bus_address(memory.cast()), memory.len());
        // SAFETY: as for `clean`.
        unsafe { memory.as_mut() }.copy_from_slice(&fresh);
    }

    fn barrier(&self) {}
}

/// What checksum offload does: sums from `start` to the end, and stores the result at `field`.
pub fn finish_checksum(frame: &mut [u8], start: usize, field: usize) {
    let sum = checksum::data(&frame[start..]);
    let value = if sum == u16::MAX { sum } else { !sum };
    frame[field..][..2].copy_from_slice(&value.to_be_bytes());
}
