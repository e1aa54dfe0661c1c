//! QEMU's 32-bit RISC-V `virt` board: all that an image knows about its hardware.
//!
//! Logs are `defmt` frames on the host's standard output, through semihosting.
#![no_std]

mod clock;
mod map;
mod network;
mod sleep;

use core::panic::PanicInfo;
use core::ptr;

use defmt_semihosting as _;
use fdt::Fdt;

pub use clock::now;
pub use network::{CoherentDma, Devices, Port};
pub use semihosting::process::exit;
pub use sleep::sleep_until;

/// What the board gives an image at start-up.
pub struct Board {
    /// Secret, and different at every boot.
    pub seed: [u8; 32],
    /// The network devices.
    pub devices: Devices,
}

impl Board {
    /// Starts the board.
    ///
    /// # Safety
    ///
    /// Called once, with the address that the boot ROM passed as the entry point's second argument.
    pub unsafe fn start(device_tree: usize) -> Self {
        sleep::enable_wakeups();
        // SAFETY: the boot ROM passes a device tree, which lies outside the image's memory.
        let tree = unsafe { Fdt::from_ptr(ptr::with_exposed_provenance(device_tree)) };
        // QEMU fills this from the host's generator. To go on with a fixed seed would make keys
        // guessable, and a restart invisible to peers.
        let seed = tree.ok().and_then(|tree| {
            tree.find_node("/chosen")?.property("rng-seed")?.value.first_chunk().copied()
        });
        let seed =
            defmt::expect!(seed, "the device tree has no /chosen/rng-seed; use QEMU 7.1 or later");
        Self { seed, devices: Devices(()) }
    }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    defmt::error!("{}", defmt::Display2Format(info));
    exit(1)
}

/// `defmt::panic!` has already logged its message.
#[defmt::panic_handler]
fn logged_panic() -> ! {
    exit(1)
}

#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception(_: &riscv_rt::TrapFrame) -> ! {
    use riscv::register::{mcause, mepc, mtval};
    defmt::panic!("trap {} at {:#x}, on {:#x}", mcause::read().bits(), mepc::read(), mtval::read())
}
