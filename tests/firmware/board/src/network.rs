//! Finding and opening the board's network device.

use core::arch::asm;
use core::ptr::NonNull;

use muslin_core::link::Nic;
use muslin_nic::e1000::{self, Controller, E1000, Model, Registers};
use muslin_nic::virtio::{self, VirtioNet};
use muslin_nic::{Buffers, Dma, OpenError};
use virtio_drivers::transport::mmio::MmioTransport;
use virtio_drivers::transport::pci::bus::{Cam, Command, MmioCam, PciRoot};
use virtio_drivers::transport::{DeviceType, Transport};

use crate::{clock, map};

/// This board's devices see memory at the processor's addresses, and its caches are coherent.
pub struct CoherentDma;

// SAFETY: there is no address translation and nothing to clean or invalidate, and the fence covers
// both memory and devices.
unsafe impl Dma for CoherentDma {
    fn bus_address(&self, memory: NonNull<u8>) -> u64 {
        memory.expose_provenance().get() as u64
    }

    fn clean(&self, _: NonNull<[u8]>) {}

    fn invalidate(&self, _: NonNull<[u8]>) {}

    fn barrier(&self) {
        // SAFETY: a fence changes no state.
        unsafe { asm!("fence iorw, iorw", options(nostack)) }
    }
}

/// A device that can wake the core.
pub trait Port: Nic {
    /// Lowers its interrupt line.
    fn acknowledge_interrupt(&mut self);
}

/// The board's virtio network device.
pub type Virtio<'a, const SLOTS: usize, const BYTES: usize = 2048> =
    VirtioNet<MmioTransport<'a>, CoherentDma, SLOTS, BYTES>;

impl<const SLOTS: usize, const BYTES: usize> Port for Virtio<'_, SLOTS, BYTES> {
    fn acknowledge_interrupt(&mut self) {
        VirtioNet::acknowledge_interrupt(self);
    }
}

impl<const SLOTS: usize, const BYTES: usize> Port for E1000<'_, CoherentDma, SLOTS, BYTES> {
    fn acknowledge_interrupt(&mut self) {
        E1000::acknowledge_interrupt(self);
    }
}

/// Sole access to the virtio slots and the PCI bus.
pub struct Devices(pub(crate) ());

impl Devices {
    /// Opens the first virtio network device. With none, the error is `WrongDevice`.
    pub fn virtio<const SLOTS: usize, const BYTES: usize>(
        &mut self,
        rings: &'static mut virtio::Rings<SLOTS>,
        buffers: &'static mut Buffers<SLOTS, BYTES>,
        mtu: usize,
    ) -> Result<Virtio<'_, SLOTS, BYTES>, OpenError> {
        let transport = map::VIRTIO_SLOTS
            .step_by(map::VIRTIO_SLOT_BYTES)
            // SAFETY: each is a virtio slot, which is ours while `self` is borrowed.
            .flat_map(|slot| unsafe {
                MmioTransport::new(map::pointer(slot), map::VIRTIO_SLOT_BYTES)
            })
            .find(|transport| transport.device_type() == DeviceType::Network)
            .ok_or(OpenError::WrongDevice)?;
        VirtioNet::open(transport, CoherentDma, rings, buffers, mtu)
    }

    /// Opens the first e1000 or e1000e on PCI bus 0. With none, the error is `WrongDevice`.
    pub fn e1000<const SLOTS: usize, const BYTES: usize>(
        &mut self,
        rings: &'static mut e1000::Rings<SLOTS>,
        buffers: &'static mut Buffers<SLOTS, BYTES>,
        mtu: usize,
    ) -> Result<E1000<'_, CoherentDma, SLOTS, BYTES>, OpenError> {
        // SAFETY: this is the configuration space, which is ours while `self` is borrowed.
        let config = unsafe { MmioCam::new(map::pointer(map::PCI_CONFIG).as_ptr(), Cam::Ecam) };
        let mut bus = PciRoot::new(config);
        let (function, model) = bus
            .enumerate_bus(0)
            .find_map(|(at, ids)| Some((at, Model::from_pci_id(ids.vendor_id, ids.device_id)?)))
            .ok_or(OpenError::WrongDevice)?;
        // No boot firmware has run, so nothing else is mapped in the window.
        bus.set_bar_32(function, 0, map::PCI_WINDOW as u32);
        bus.set_command(function, Command::MEMORY_SPACE | Command::BUS_MASTER);
        // SAFETY: BAR 0 was just put there, and is ours while `self` is borrowed.
        let registers = unsafe { Registers::new(map::pointer(map::PCI_WINDOW)) };
        let controller = Controller { model, registers };
        E1000::open(controller, CoherentDma, rings, buffers, mtu, clock::delay_micros)
    }
}
