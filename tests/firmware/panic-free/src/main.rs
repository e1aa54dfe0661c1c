//! Links only if the compiler can remove every panic from the drivers' poll paths, because the
//! panic handler calls a function that does not exist. It is never run.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::ptr::NonNull;

use muslin_core::link::{Checksum, Nic, Verdict};
use muslin_nic::Dma;
use muslin_nic::e1000::E1000;
use muslin_nic::virtio::VirtioNet;
use virtio_drivers::transport::mmio::MmioTransport;

struct AnyDma;

// SAFETY: no device is ever given memory.
unsafe impl Dma for AnyDma {
    fn bus_address(&self, _: NonNull<u8>) -> u64 {
        black_box(0)
    }

    fn clean(&self, memory: NonNull<[u8]>) {
        black_box(memory);
    }

    fn invalidate(&self, memory: NonNull<[u8]>) {
        black_box(memory);
    }

    fn barrier(&self) {
        black_box(());
    }
}

/// Makes every call on a driver of whose state the compiler knows nothing.
fn poll<N: Nic>() {
    let Some(nic) = black_box(None::<&mut N>) else { return };
    black_box(nic.link_up());
    black_box(nic.receive(|frame| {
        if cfg!(feature = "canary") {
            black_box(frame.bytes[100]);
        }
        black_box((frame, Verdict::Consumed)).1
    }));
    black_box(nic.reserve());
    nic.commit(black_box(0), black_box(Checksum::Complete));
    black_box(nic.flush());
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    poll::<VirtioNet<MmioTransport<'_>, AnyDma, 64>>();
    poll::<E1000<'_, AnyDma, 64>>();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn a_poll_path_can_panic() -> !;
    }
    a_poll_path_can_panic()
}
