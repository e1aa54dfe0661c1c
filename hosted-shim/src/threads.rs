//! Sharing a process and its cores, for code that drives an endpoint in a loop or thread of its own.

use std::io;
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

/// How long to poll in vain before letting others have the core, which the peer may need. It is
/// longer than a round trip on a local link.
pub const SPIN_NANOS: u64 = 20_000;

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
