//! The appliance's logic, as an image that is linked and never run.
#![no_std]
#![no_main]

use appliance::Memory;

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    static mut MEMORY: Memory = Memory::new();
    let memory = &raw mut MEMORY;
    // SAFETY: a board starts once, and nothing else can name the memory.
    let outcome = appliance::transfer(unsafe { &mut *memory });
    loop {
        core::hint::black_box(outcome.is_ok());
    }
}

#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
