//! The server on smoltcp's TCP and nothing else, linked for its size.
#![no_std]
#![no_main]

use static_cell::StaticCell;

static SERVER: StaticCell<comparison::tcp::Server> = StaticCell::new();

#[unsafe(no_mangle)]
extern "C" fn _start() {
    comparison::serve_for_ever(&SERVER);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
