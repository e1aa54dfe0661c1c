//! QEMU's 32-bit RISC-V `virt` board: all that an image knows about its hardware.
//!
//! Logs are `defmt` frames on the host's standard output, through semihosting.
#![no_std]

mod clock;
mod map;
mod network;
mod second_core;
mod sleep;

use core::panic::PanicInfo;
use core::ptr;

use defmt_semihosting as _;
use fdt::Fdt;
use muslin_core::Seed;

pub use clock::{delay_micros, now};
pub use network::{CoherentDma, Devices, Port, Virtio};
pub use second_core::start_second_core;
pub use semihosting::process::exit;
pub use sleep::sleep_until;

/// What the board gives an image at start-up.
pub struct Board {
    /// What an endpoint is made with: secret, and different at every boot.
    pub seed: Seed,
    /// As random, and apart from it, for generators that keep no secret, such as smoltcp's.
    pub public_seed: u64,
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
        let seeds = tree.ok().and_then(|tree| {
            let entropy = tree.find_node("/chosen")?.property("rng-seed")?.value;
            let (secret, rest) = entropy.split_first_chunk()?;
            Some((Seed::from_entropy(*secret), u64::from_ne_bytes(*rest.first_chunk()?)))
        });
        let (seed, public_seed) =
            defmt::expect!(seeds, "the device tree has no /chosen/rng-seed; use QEMU 7.1 or later");
        Self { seed, public_seed, devices: Devices(()) }
    }
}

/// The key that the board was given, which no image holds. `None` if its place is blank.
pub fn provisioned_key() -> Option<[u8; 32]> {
    // SAFETY: this is RAM outside the image's memory, and is written only before the core starts.
    let key = unsafe { map::pointer::<[u8; 32]>(map::KEY).read() };
    (key != [0; 32]).then_some(key)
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
