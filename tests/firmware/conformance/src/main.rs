//! Runs the conformance test on whichever network device the board has, whose wire must lead back
//! to it. Exits with status 0 only if there is one and it passes.
#![no_std]
#![no_main]

use core::time::Duration;

use board::{Board, Port};
use muslin_nic::conformance::{self, PAST_INDEX_WRAP};
use muslin_nic::{Buffers, OpenError, e1000, virtio};

/// A `&'static mut` to a new value, for code that runs once.
macro_rules! fresh {
    ($type:ty) => {{
        static CELL: static_cell::ConstStaticCell<$type> =
            static_cell::ConstStaticCell::new(<$type>::new());
        CELL.take()
    }};
}

#[riscv_rt::entry]
fn main(_core: usize, device_tree: usize) -> ! {
    // SAFETY: this is the entry point, and that is its second argument.
    let Board { mut devices, .. } = unsafe { Board::start(device_tree) };

    // Each second opening also resets a device that has been running.
    match devices.virtio(fresh!(virtio::Rings<64>), fresh!(Buffers<64>), 1500) {
        Err(OpenError::WrongDevice) => {}
        port => {
            let port = defmt::unwrap!(port);
            defmt::info!("the virtio header is {} bytes", port.header_len());
            test(Ok(port), PAST_INDEX_WRAP);
        }
    }
    match devices.virtio(fresh!(virtio::Rings<8>), fresh!(Buffers<8, 16384>), 9000) {
        Err(OpenError::WrongDevice) => {}
        port => {
            test(port, 1000);
            board::exit(0)
        }
    }
    test(devices.e1000(fresh!(e1000::Rings<64>), fresh!(Buffers<64>), 1500), PAST_INDEX_WRAP);
    test(devices.e1000(fresh!(e1000::Rings<8>), fresh!(Buffers<8, 16384>), 9000), 1000);
    board::exit(0)
}

fn test(port: Result<impl Port, OpenError>, frames: u32) {
    let mut port = defmt::unwrap!(port);
    let report = conformance::run(&mut port, frames, |port| {
        board::sleep_until(board::now() + Duration::from_millis(1), port);
        board::now()
    });
    defmt::info!(
        "frames of up to {} bytes passed: {}",
        port.info().max_frame,
        defmt::unwrap!(report)
    );
}
