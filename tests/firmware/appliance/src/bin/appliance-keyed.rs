//! The appliance on a virtio network device, for holders of the board's key only.
#![no_std]
#![no_main]

use appliance::{MTU, SLOTS};
use board::Board;
use muslin_core::SharedKey;
use muslin_nic::Buffers;
use muslin_nic::virtio::Rings;
use static_cell::ConstStaticCell;

static RINGS: ConstStaticCell<Rings<SLOTS>> = ConstStaticCell::new(Rings::new());
static BUFFERS: ConstStaticCell<Buffers<SLOTS>> = ConstStaticCell::new(Buffers::new());

#[riscv_rt::entry]
fn main(_core: usize, device_tree: usize) -> ! {
    // SAFETY: this is the entry point, and that is its second argument.
    let Board { seed, public_seed, mut devices } = unsafe { Board::start(device_tree) };
    let key = defmt::expect!(board::provisioned_key(), "the board has been given no key");
    let port = devices.virtio(RINGS.take(), BUFFERS.take(), MTU);
    let port = defmt::expect!(port, "cannot open a virtio network device");
    appliance::run(port, seed, public_seed, Some(SharedKey::from_bytes(key)))
}
