//! Backing every page of a file in memory, without provoking the out-of-memory killer.
//!
//! Such a file has no quota. Asked for more pages than there are, the kernel does not refuse, but
//! kills some process. So the limits are read first.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit};

use super::AllocateError;

/// The limits are read again after this many bytes, since neighbours allocate at the same time.
const STEP: u64 = 16 << 20;

/// Left over for the rest of the process, and for a neighbour's step.
const RESERVE: u64 = STEP;

/// Grows the empty `file` to `len` bytes, all backed.
pub(super) fn fill(file: &OwnedFd, len: u64) -> Result<(), AllocateError> {
    let within = |room: Option<u64>, limit| match room {
        Some(room) if room < len => Err(AllocateError::NoRoom { len, room, limit }),
        _ => Ok(()),
    };
    // Past this limit the kernel sends a signal that ends the process.
    within(getrlimit(Resource::Fsize).current, "the file size limit (ulimit -f)")?;
    let mut done = 0;
    while done < len {
        let in_all = |free: u64| done + free.saturating_sub(RESERVE.min(free / 2));
        within(free_on_host().map(in_all), "the host's free memory")?;
        within(free_in_control_groups().map(in_all), "the control group's memory limit")?;
        let step = STEP.min(len - done);
        retry_on_intr(|| fallocate(file, FallocateFlags::empty(), done, step))
            .map_err(io::Error::from)?;
        done += step;
    }
    Ok(())
}

fn free_on_host() -> Option<u64> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    Some((entry(&table, "MemAvailable:")? + entry(&table, "SwapFree:")?) << 10)
}

/// The names that a version of control groups uses.
struct Hierarchy {
    controller: &'static str,
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The entries of `memory.stat` for cached files, which count as used but give way.
    cache: [&'static str; 2],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        root: "/sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    Hierarchy {
        controller: "memory",
        root: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

/// The least that this process's groups and their ancestors leave, if any has a limit.
fn free_in_control_groups() -> Option<u64> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let free = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let named =
            |hierarchy: &&Hierarchy| controllers.split(',').any(|c| c == hierarchy.controller);
        let hierarchy = HIERARCHIES.iter().find(named)?;
        Path::new(group).ancestors().filter_map(|group| hierarchy.free_in(group)).min()
    });
    free.min()
}

impl Hierarchy {
    fn free_in(&self, group: &Path) -> Option<u64> {
        let read = |file| fs::read_to_string(Path::new(self.root).join(group).join(file)).ok();
        let number = |file| read(file)?.trim().parse::<u64>().ok();
        let (limit, usage) = (number(self.limit)?, number(self.usage)?);
        let table = read("memory.stat")?;
        let cache = self.cache.iter().filter_map(|name| entry(&table, name)).sum();
        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    }
}

/// The number that follows `name` on a line of `table`.
fn entry(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}
