//! The board's addresses. A port to another RISC-V board starts here.

use core::ops::{Range, RangeInclusive};
use core::ptr::{self, NonNull};

use volatile::VolatilePtr;

/// The 64-bit counter of the core-local interruptor.
pub const TIME: usize = 0x0200_bff8;
/// A word for each core, which raises its software interrupt.
pub const SOFTWARE_INTERRUPT: usize = 0x0200_0000;
/// Two words for each core: the count at which its timer interrupt is raised.
pub const TIME_COMPARE: usize = 0x0200_4000;
pub const NANOS_PER_TICK: u64 = 100;

/// The platform-level interrupt controller, whose context 0 is core 0 in machine mode.
pub const PLIC: usize = 0x0c00_0000;
/// The interrupts of the virtio slots, then of the PCI bus.
pub const NETWORK_INTERRUPTS: [RangeInclusive<usize>; 2] = [1..=8, 32..=35];

pub const VIRTIO_SLOTS: Range<usize> = 0x1000_1000..0x1000_9000;
pub const VIRTIO_SLOT_BYTES: usize = 0x1000;

/// The memory-mapped configuration space of the PCI bus.
pub const PCI_CONFIG: usize = 0x3000_0000;
/// Where devices' registers may be put. The bus and the processor use the same addresses.
pub const PCI_WINDOW: usize = 0x4000_0000;

/// 32 bytes just above the image's memory, which stand in for one-time programmable memory.
pub const KEY: usize = 0x8100_0000;

/// A pointer to one of these addresses.
pub fn pointer<T>(address: usize) -> NonNull<T> {
    NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("no device is at address 0")
}

/// The register at `address`.
///
/// # Safety
///
/// There is a 32-bit register there, whose use cannot change memory.
pub unsafe fn register(address: usize) -> VolatilePtr<'static, u32> {
    // SAFETY: the caller vouches for the address, and registers never go away.
    unsafe { VolatilePtr::new(pointer(address)) }
}
