//! The machine timer.

use core::time::Duration;

use muslin_core::Instant;
use riscv::register::{mhartid, mie};
use volatile::VolatilePtr;

use crate::map::{self, NANOS_PER_TICK};

defmt::timestamp!("{=u64:us}", now().as_nanos() / 1000);

/// The low and high words of the counter and of this core's alarm.
fn registers() -> [[VolatilePtr<'static, u32>; 2]; 2] {
    // SAFETY: each is a pair of timer registers.
    [map::TIME, map::TIME_COMPARE + 8 * mhartid::read()]
        .map(|low| unsafe { [map::register(low), map::register(low + 4)] })
}

/// The time since power-on.
pub fn now() -> Instant {
    let [[low, high], _] = registers();
    let (before, low, after) = (high.read(), low.read(), high.read());
    // If the low word carried meanwhile, the moment of the carry is as good a reading as any.
    let low = if before == after { low } else { 0 };
    Instant::from_nanos((u64::from(after) << 32 | u64::from(low)) * NANOS_PER_TICK)
}

/// Keeps the timer interrupt pending from `due` on.
pub(crate) fn set_alarm(due: Instant) {
    let [_, [low, high]] = registers();
    let ticks = due.as_nanos().div_ceil(NANOS_PER_TICK);
    // In this order, no value on the way is earlier than both the old and the new one.
    low.write(u32::MAX);
    high.write((ticks >> 32) as u32);
    low.write(ticks as u32);
    // SAFETY: `mstatus.MIE` stays clear, so it ends a `wfi` but interrupts no code.
    unsafe { mie::set_mtimer() };
}

/// Stops this core for a while.
pub fn delay_micros(micros: u32) {
    let due = now() + Duration::from_micros(micros.into());
    set_alarm(due);
    while now() < due {
        riscv::asm::wfi();
    }
}
