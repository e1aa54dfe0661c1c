//! Sleeping until a frame arrives or a timer is due.
//!
//! Interrupts are enabled one by one but never as a whole, so they end a `wfi` without a trap.
//! There are no handlers, and so nothing to share with one.

use muslin_core::Instant;
use riscv::register::mie;
use volatile::VolatilePtr;

use crate::{Port, clock, map};

const PRIORITIES: usize = 0;
const ENABLES: usize = 0x2000;
const THRESHOLD: usize = 0x20_0000;
const CLAIM: usize = 0x20_0004;

fn plic(offset: usize) -> VolatilePtr<'static, u32> {
    // SAFETY: this module passes only the offsets of the controller's registers.
    unsafe { map::register(map::PLIC + offset) }
}

pub(crate) fn enable_wakeups() {
    for source in map::NETWORK_INTERRUPTS.into_iter().flatten() {
        plic(PRIORITIES + 4 * source).write(1);
        plic(ENABLES + 4 * (source / 32)).update(|enabled| enabled | 1 << (source % 32));
    }
    plic(THRESHOLD).write(0);
    // SAFETY: `mstatus.MIE` stays clear, so it cannot interrupt any code.
    unsafe { mie::set_mext() };
}

/// Stops the core until `due`, or until `port` has received something since the last call.
///
/// The device's line stays raised until it is acknowledged here, so a frame that arrives between a
/// poll and this call is not slept through.
pub fn sleep_until(due: Instant, port: &mut impl Port) {
    clock::set_alarm(due);
    riscv::asm::wfi();
    let source = plic(CLAIM).read();
    if source != 0 {
        port.acknowledge_interrupt();
        plic(CLAIM).write(source);
    }
}
