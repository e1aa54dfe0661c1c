//! Shareable memory by itself.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use anyhow::Result;
use muslin_hosted::{AllocateError, Buffer, Memory, SharedMemory};

use crate::job::{Place::Near, run};

#[test]
fn copies_and_atomics_reach_the_same_bytes_and_stay_in_range() -> Result<()> {
    let memory = SharedMemory::allocate(100)?;
    assert_eq!(memory.to_vec(), [0; 100]);
    for (offset, len) in (0..9).flat_map(|offset| (0..20).map(move |len| (offset, len))) {
        let (mut expected, bytes) = (memory.to_vec(), vec![(offset * 20 + len) as u8; len]);
        expected[offset..][..len].copy_from_slice(&bytes);
        memory.copy_in(offset, &bytes);
        assert_eq!(memory.to_vec(), expected);
    }
    let mut part = memory.slice(40..60).unwrap();
    part.atomic::<AtomicU32>(4).unwrap().store(u32::from_ne_bytes(*b"word"), Ordering::Release);
    part.write(18, b"too long");
    assert_eq!(memory.to_vec()[44..62], *b"word\0\0\0\0\0\0\0\0\0\0to\0\0");
    assert!(part.atomic::<AtomicU64>(4).is_none() && part.atomic::<AtomicU64>(16).is_none());
    assert!(part.slice(..21).is_none() && part.slice(..=usize::MAX).is_none());
    assert_eq!(Memory::from(part.clone()).into_shared().unwrap().as_ptr(), part.as_ptr());
    Ok(())
}

#[test]
#[should_panic(expected = "2 bytes at offset 7 reach outside 8 bytes")]
fn a_copy_past_the_end_panics() {
    SharedMemory::allocate(8).unwrap().copy_in(7, b"no");
}

#[test]
fn memory_is_recognised_by_address_while_it_is_mapped() -> Result<()> {
    run(&[Near], |_| {
        let memory = SharedMemory::allocate(8192)?;
        let base = memory.as_ptr().addr();
        let found = |at, len| SharedMemory::containing(at, len).map(|part| part.as_ptr().addr());
        assert_eq!(found(base + 100, 8092), Some(base + 100));
        assert_eq!(found(base + 100, 8093), None);
        assert_eq!(found(base + 1, usize::MAX), None);
        assert_eq!(found(Box::new(0_u64).to_ne_bytes().as_ptr().addr(), 8), None);
        drop(memory);
        assert_eq!(found(base, 1), None);
        Ok(())
    })
}

#[test]
fn its_file_is_nameless_private_backed_sealed_and_gone_with_it() -> Result<()> {
    run(&[Near], |_| {
        let files = || {
            let paths = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
            let is_ours =
                |to: std::path::PathBuf| to.to_string_lossy().starts_with("/memfd:muslin");
            paths.filter(|path| fs::read_link(path).is_ok_and(is_ours)).collect::<Vec<_>>()
        };
        let memory = SharedMemory::allocate(1 << 20)?;
        let file = File::options().write(true).open(&files()[0])?;
        let facts = file.metadata()?;
        assert_eq!((facts.nlink(), facts.mode() & 0o777), (0, 0o600));
        assert!(facts.blocks() * 512 >= 1 << 20);
        assert!(file.set_len(0).is_err());
        drop((file, memory));
        assert!(files().is_empty() && !fs::read_to_string("/proc/self/maps")?.contains("memfd:"));
        Ok(())
    })
}

#[test]
fn more_than_the_host_has_is_an_error() {
    for len in [1 << 50, usize::MAX] {
        let error = SharedMemory::allocate(len).unwrap_err();
        assert!(matches!(error, AllocateError::NoRoom { .. }), "{error}");
    }
}
