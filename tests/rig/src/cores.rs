//! Which cores a process runs on.

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The cores that this thread may run on.
pub fn allowed_cores() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
}

/// Confines the process that `command` starts to one of the [`allowed_cores`].
pub fn pin(command: &mut Command, core: usize) {
    let mut cores = CpuSet::new();
    cores.set(core);
    // SAFETY: between fork and exec the hook makes one system call and does not allocate.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cores)?)) };
}
