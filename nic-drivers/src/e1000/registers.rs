//! The controller's registers (section 13) and their bits.

use core::ptr::NonNull;

use bitflags::bitflags;
use volatile::VolatilePtr;

/// A register's offset in bytes.
#[derive(Clone, Copy)]
pub struct Register(u16);

pub const CTRL: Register = Register(0x0000);
pub const STATUS: Register = Register(0x0008);
pub const ICR: Register = Register(0x00c0);
pub const IMS: Register = Register(0x00d0);
pub const IMC: Register = Register(0x00d8);
pub const RCTL: Register = Register(0x0100);
pub const TCTL: Register = Register(0x0400);
pub const TIPG: Register = Register(0x0410);
pub const TXDCTL: Register = Register(0x3828);
pub const RXCSUM: Register = Register(0x5000);
pub const RAL: Register = Register(0x5400);
pub const RAH: Register = Register(0x5404);

/// The multicast table (section 13.5.1).
pub fn multicast_table() -> impl Iterator<Item = Register> {
    (0x5200..0x5400).step_by(4).map(Register)
}

/// The registers that describe a descriptor ring.
pub struct RingRegisters {
    pub base: [Register; 2],
    pub len: Register,
    pub head: Register,
    pub tail: Register,
}

impl RingRegisters {
    /// RDBAL to RDT, sections 13.4.25 to 13.4.29.
    pub const RECEIVE: Self = Self::at(0x2800);
    /// TDBAL to TDT, sections 13.4.36 to 13.4.40.
    pub const TRANSMIT: Self = Self::at(0x3800);

    const fn at(start: u16) -> Self {
        Self {
            base: [Register(start), Register(start + 0x04)],
            len: Register(start + 0x08),
            head: Register(start + 0x10),
            tail: Register(start + 0x18),
        }
    }
}

bitflags! {
    /// CTRL, section 13.4.1.
    pub struct Control: u32 {
        const LINK_RESET = 1 << 3;
        const SET_LINK_UP = 1 << 6;
        const FORCE_SPEED = 1 << 11;
        const FORCE_DUPLEX = 1 << 12;
        const RESET = 1 << 26;
        const STRIP_VLAN = 1 << 30;
        const PHY_RESET = 1 << 31;
    }

    /// STATUS, section 13.4.2.
    pub struct Status: u32 {
        const LINK_UP = 1 << 1;
    }

    /// ICR, IMS and IMC, sections 13.4.17 to 13.4.21.
    pub struct Interrupts: u32 {
        const LINK_CHANGED = 1 << 2;
        const RECEIVED = 1 << 7;
    }

    /// RCTL, section 13.4.22.
    pub struct ReceiveControl: u32 {
        const ENABLE = 1 << 1;
        const LONG_FRAMES = 1 << 5;
        const BROADCAST = 1 << 15;
        const BUFFERS_16384 = 1 << 25 | 1 << 16;
        const BUFFERS_8192 = 1 << 25 | 2 << 16;
        const BUFFERS_4096 = 1 << 25 | 3 << 16;
        const STRIP_CRC = 1 << 26;
    }

    /// TCTL, section 13.4.33, with the collision settings of section 14.5.
    pub struct TransmitControl: u32 {
        const ENABLE = 1 << 1;
        const PAD_SHORT = 1 << 3;
        const COLLISION_THRESHOLD = 0x0f << 4;
        const COLLISION_DISTANCE = 0x40 << 12;
    }
}

/// TIPG for copper (section 13.4.34).
pub const COPPER_GAP: u32 = 10 | 8 << 10 | 6 << 20;
/// TXDCTL on the 82574: write each descriptor back by itself. Bit 22 must be set.
pub const WRITE_BACK_SINGLY: u32 = 1 << 24 | 1 << 22 | 1 << 16;
/// RXCSUM: check TCP and UDP checksums (section 3.2.9).
pub const CHECK_TRANSPORT: u32 = 1 << 9;
/// RAH: the address is valid (section 13.5.3).
pub const ADDRESS_VALID: u32 = 1 << 31;

/// Sole access to a controller's memory-mapped registers.
pub struct Registers<'a>(VolatilePtr<'a, [u32]>);

// SAFETY: the registers belong to this value alone, and work alike from every core.
unsafe impl Send for Registers<'_> {}

impl Registers<'_> {
    /// The size of the register block.
    pub const BYTES: usize = 128 << 10;

    /// The registers that BAR 0 maps at `base`.
    ///
    /// # Safety
    ///
    /// While the value lives, [`BYTES`](Self::BYTES) at `base` are an e1000's registers, mapped as
    /// device memory, and nothing else uses them.
    pub unsafe fn new(base: NonNull<u32>) -> Self {
        // SAFETY: the caller vouches for the whole block.
        Self(unsafe { VolatilePtr::new(NonNull::slice_from_raw_parts(base, Self::BYTES / 4)) })
    }

    fn word(&self, Register(offset): Register) -> VolatilePtr<'_, u32> {
        // SAFETY: any 16-bit offset is inside the block.
        unsafe { self.0.map(|block| block.cast::<u32>().add(usize::from(offset) / 4)) }
    }

    pub(super) fn read(&self, register: Register) -> u32 {
        u32::from_le(self.word(register).read())
    }

    pub(super) fn write(&mut self, register: Register, value: u32) {
        self.word(register).write(value.to_le());
    }
}
