//! Holding core 1 back until core 0 has set up memory.

use crate::map;

// riscv-rt calls this on each core, and initialises memory on the one for which it returns 1.
core::arch::global_asm!(
    ".section .init.mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook:",
    "   seqz a0, a0",
    "   bnez a0, 2f",
    "   csrsi mie, {software}",
    "1: wfi",
    "   csrr t0, mip",
    "   andi t0, t0, {software}",
    "   beqz t0, 1b",
    "   csrci mie, {software}",
    "   fence",
    "2: ret",
    software = const 1 << 3,
);

/// Lets core 1 into the entry point. It must not log: the log's lock only masks interrupts.
pub fn start_second_core() {
    riscv::asm::fence();
    // SAFETY: this is core 1's software interrupt, which ends its `wfi` and nothing else.
    unsafe { map::register(map::SOFTWARE_INTERRUPT + 4) }.write(1);
}
