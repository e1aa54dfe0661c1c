//! Resetting and starting the controller (section 14).

use core::ptr::NonNull;

use super::descriptor::Ring;
use super::registers::*;
use crate::dma::halves;
use crate::{Dma, OpenError};

/// A family of controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Model {
    /// The 82540EM and 82545EM, on PCI.
    E1000,
    /// The 82574L, on PCI Express.
    E1000e,
}

impl Model {
    /// The family of the PCI function with these IDs, if the driver knows it.
    pub const fn from_pci_id(vendor: u16, device: u16) -> Option<Self> {
        match (vendor, device) {
            (0x8086, 0x100e | 0x100f) => Some(Self::E1000),
            (0x8086, 0x10d3) => Some(Self::E1000e),
            _ => None,
        }
    }
}

/// A controller that the board has found and mapped, with PCI bus mastering on.
pub struct Controller<'a> {
    /// Its family.
    pub model: Model,
    /// Its BAR 0.
    pub registers: Registers<'a>,
}

/// The largest MTU that every model takes, even with a VLAN tag.
pub(super) const MAX_MTU: usize = 9000;
/// The longest frame that is received without `LONG_FRAMES`, less its CRC.
const STANDARD_FRAME: usize = 1518;
/// How long DMA under way may take to finish, and the EEPROM to be read.
const SETTLE_MICROS: u32 = 10_000;
const RESET_TRIES: usize = 10;

impl Controller<'_> {
    /// Stops and resets the controller, and returns the MAC address from its EEPROM.
    pub(super) fn reset(
        &mut self,
        mut delay_micros: impl FnMut(u32),
    ) -> Result<[u8; 6], OpenError> {
        let registers = &mut self.registers;
        registers.write(IMC, u32::MAX);
        registers.write(RCTL, 0);
        registers.write(TCTL, 0);
        // The read also pushes the posted writes out before the wait.
        let control = registers.read(CTRL);
        delay_micros(SETTLE_MICROS);
        registers.write(CTRL, control | Control::RESET.bits());
        let finished = (0..RESET_TRIES).any(|_| {
            delay_micros(SETTLE_MICROS);
            registers.read(CTRL) & Control::RESET.bits() == 0
        });
        if !finished {
            return Err(OpenError::NoResponse);
        }
        registers.write(IMC, u32::MAX);

        let (low, high) = (registers.read(RAL), registers.read(RAH));
        if high & ADDRESS_VALID == 0 {
            return Err(OpenError::NoMacAddress);
        }
        let ([a, b, c, d], [e, f, ..]) = (low.to_le_bytes(), high.to_le_bytes());
        OpenError::check_mac([a, b, c, d, e, f])
    }

    /// Lets the PHY negotiate speed and duplex (section 14.3).
    pub(super) fn start_link(&mut self) {
        let control = Control::from_bits_retain(self.registers.read(CTRL));
        let forced = Control::FORCE_SPEED | Control::FORCE_DUPLEX;
        let unwanted = forced | Control::LINK_RESET | Control::PHY_RESET | Control::STRIP_VLAN;
        self.registers.write(CTRL, (control.difference(unwanted) | Control::SET_LINK_UP).bits());
    }

    /// Section 14.4. The ring's descriptors are already filled in.
    pub(super) fn start_receiver<const SLOTS: usize, const BYTES: usize>(
        &mut self,
        ring: &Ring<SLOTS>,
        max_frame: usize,
        dma: &impl Dma,
    ) {
        let mut control = const {
            match BYTES {
                2048 => ReceiveControl::empty(),
                4096 => ReceiveControl::BUFFERS_4096,
                8192 => ReceiveControl::BUFFERS_8192,
                16384 => ReceiveControl::BUFFERS_16384,
                _ => panic!("an e1000's buffers are 2048, 4096, 8192 or 16384 bytes long"),
            }
        };
        control |= ReceiveControl::ENABLE | ReceiveControl::BROADCAST | ReceiveControl::STRIP_CRC;
        control.set(ReceiveControl::LONG_FRAMES, max_frame > STANDARD_FRAME);

        multicast_table().for_each(|entry| self.registers.write(entry, 0));
        self.describe(&RingRegisters::RECEIVE, ring, dma);
        self.registers.write(RXCSUM, CHECK_TRANSPORT);
        self.registers.write(RCTL, control.bits());
        self.registers.write(RingRegisters::RECEIVE.tail, SLOTS as u32 - 1);
        self.registers.write(IMS, Interrupts::all().bits());
    }

    /// Section 14.5.
    pub(super) fn start_transmitter<const SLOTS: usize>(
        &mut self,
        ring: &Ring<SLOTS>,
        dma: &impl Dma,
    ) {
        self.describe(&RingRegisters::TRANSMIT, ring, dma);
        if self.model == Model::E1000e {
            self.registers.write(TXDCTL, WRITE_BACK_SINGLY);
        }
        self.registers.write(TIPG, COPPER_GAP);
        self.registers.write(TCTL, TransmitControl::all().bits());
    }

    fn describe<const SLOTS: usize>(
        &mut self,
        to: &RingRegisters,
        ring: &Ring<SLOTS>,
        dma: &impl Dma,
    ) {
        dma.barrier();
        let base = halves(dma.bus_address(NonNull::from(ring).cast()));
        self.registers.write(to.base[0], base[0]);
        self.registers.write(to.base[1], base[1]);
        self.registers.write(to.len, size_of_val(ring) as u32);
        self.registers.write(to.head, 0);
        self.registers.write(to.tail, 0);
    }
}
