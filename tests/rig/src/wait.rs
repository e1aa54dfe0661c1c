//! Waiting, with a limit, for something that gives no signal.

use anyhow::{Result, ensure};
use std::thread;
use std::time::{Duration, Instant};

/// The limit on steps that take milliseconds on an idle machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Polls `done` until it holds. After `limit`, fails with "waited … for `what`".
pub fn wait_until(
    what: &str,
    limit: Duration,
    mut done: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < limit, "waited {limit:?} for {what}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
