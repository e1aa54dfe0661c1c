//! What the programs of a run are told to do.

use super::model::{MIB, Work};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// One of the points of a run: some work, and how often it is done.
#[derive(Clone, Copy)]
pub struct Load {
    pub work: Work,
    pub iterations: u64,
}

/// What the two programs of a run are given. The loads are of one test.
#[derive(Clone, Copy)]
pub struct Orders<'o> {
    pub loads: &'o [Load],
    /// Whether every byte is checked, by the contenders that can.
    pub verify: bool,
    pub scratch: &'o Path,
}

impl Orders<'_> {
    /// The test and the points, as `fabric_perf` and its twins take them.
    pub fn arguments(self) -> impl Iterator<Item = String> {
        let cold_bytes = cold_bytes();
        let points = self.loads.iter().map(move |&Load { work, iterations }| {
            format!("{},{iterations},{}", work.size, if work.cold { cold_bytes } else { 0 })
        });
        let test = format!("--test={}", self.loads[0].work.test);
        [test].into_iter().chain(self.verify.then(|| "--verify".into())).chain(points)
    }

    /// The wire is private, so any key will do.
    pub fn write_key(self) -> io::Result<()> {
        self.key_file().map_or(Ok(()), |file| {
            fs::write(&file, "5a".repeat(32))?;
            fs::set_permissions(file, PermissionsExt::from_mode(0o600))
        })
    }

    pub fn key_argument(self) -> Option<String> {
        self.key_file().map(|file| format!("--key-file={}", file.display()))
    }

    pub fn key_variable(self) -> Option<(&'static str, PathBuf)> {
        self.key_file().map(|file| ("FI_MUSLIN_KEY_FILE", file))
    }

    fn key_file(self) -> Option<PathBuf> {
        self.loads[0].work.keyed.then(|| self.scratch.join("key"))
    }
}

/// Twice the last-level cache, and at least 64 MiB.
fn cold_bytes() -> usize {
    let size = fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok();
    let kib = size.and_then(|size| size.trim().strip_suffix('K')?.parse::<usize>().ok());
    (2 * 1024 * kib.unwrap_or(0)).max(64 * MIB)
}
