//! Sharing a process and its cores, for code that drives an endpoint in a loop or thread of its own.

use std::cell::Cell;
use std::io;
use std::thread::{self, Builder, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

/// How long to poll in vain before letting others have the core, which the peer may need. It is
/// longer than a round trip on a local link.
pub const SPIN_NANOS: u64 = 20_000;

/// Lets others have the core, between two polls that have been in vain for [`SPIN_NANOS`].
///
/// A yield costs more than a poll. After one that found nobody waiting, the next few are left out.
pub fn give_way() {
    const NO_SWITCH: Duration = Duration::from_micros(2);
    const LEFT_OUT: u8 = 16;
    thread_local!(static SKIPS: Cell<u8> = const { Cell::new(0) });

    SKIPS.set(SKIPS.get().checked_sub(1).unwrap_or_else(|| {
        let start = Instant::now();
        thread::yield_now();
        if start.elapsed() < NO_SWITCH { LEFT_OUT } else { 0 }
    }));
}

/// Starts a thread called `name` that never takes a signal meant for the application.
pub fn spawn_without_signals(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // The thread inherits the mask, so no signal can reach it before it runs.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = Builder::new().name(name.into()).spawn(body);
    mask.thread_set_mask()?;
    thread
}
