//! Sealed anonymous files, this process's mappings of them, and how another process finds one.
//!
//! A file is handed over as `/proc/PID/fd/N`. That needs no socket, so it crosses network
//! namespaces, and the kernel allows it only to a process that may inspect the holder.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::{self, NonNull};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::{fs, process};

use rustix::fs::{
    MemfdFlags, Mode, OFlags, SealFlags, fchmod, fcntl_add_seals, fcntl_get_seals, fstat,
    memfd_create, open,
};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::geteuid;
use zerocopy::little_endian::{U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{AllocateError, backing};
use crate::random::random;

const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// Processes with the same one can expect to map each other's memory.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Neighbourhood {
    boot: U128,
    pid_namespace: U64,
    user: U32,
}

impl Neighbourhood {
    /// This process's. One that cannot share gets a neighbourhood to itself.
    pub(crate) fn own() -> io::Result<Self> {
        let shared = || {
            let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
            let boot = u128::from_str_radix(&boot.trim().replace('-', ""), 16).ok()?;
            Some((boot, fs::metadata("/proc/self/ns/pid").ok()?.ino()))
        };
        // Without 64-bit atomics, only an endpoint's lock makes such an update atomic.
        let (boot, pid_namespace) = match shared().filter(|_| cfg!(target_has_atomic = "64")) {
            Some(shared) => shared,
            None => (u128::from_ne_bytes(random()?), 0),
        };
        let user = geteuid().as_raw().into();
        Ok(Self { boot: boot.into(), pid_namespace: pid_namespace.into(), user })
    }
}

/// Where a process of the same neighbourhood finds a file.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Locator {
    /// Random, and part of the file's name, so that a stale or false locator finds nothing. 0 if
    /// there is no file.
    token: U128,
    process: U32,
    descriptor: U32,
}

impl Locator {
    fn file_name(&self) -> String {
        format!("muslin-{:032x}", self.token.get())
    }

    /// Opens the file, if it is the one that is meant, and is this user's and sealed.
    fn open(&self) -> io::Result<OwnedFd> {
        // Opening a device can have effects, so the path is pinned and examined first.
        let theirs = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let pinned = open(theirs, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let ours = format!("/proc/thread-self/fd/{}", pinned.as_raw_fd());
        if fs::read_link(&ours)?.as_os_str() != &*format!("/memfd:{} (deleted)", self.file_name()) {
            return Err(ErrorKind::NotFound.into());
        }
        let file = open(ours, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        let safe =
            fstat(&file)?.st_uid == geteuid().as_raw() && fcntl_get_seals(&file)?.contains(SEALS);
        if safe { Ok(file) } else { Err(ErrorKind::PermissionDenied.into()) }
    }
}

/// All of one file, mapped for reading and writing.
pub(super) struct Mapping {
    base: NonNull<u8>,
    len: usize,
    /// Where the file was found.
    origin: Locator,
    /// Kept only to pass it on: a descriptor for every neighbour's memory would exhaust the limit.
    file: Option<OwnedFd>,
}

// SAFETY: it never touches the bytes, and any thread may unmap them.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

/// Every live mapping, so that its memory is recognised and its file is mapped only once.
#[derive(Default)]
struct Registry {
    by_address: BTreeMap<usize, Weak<Mapping>>,
    by_token: HashMap<u128, Weak<Mapping>>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mapping {
    pub(super) fn create(len: usize) -> Result<Arc<Self>, AllocateError> {
        let token = U128::from_bytes(random()?);
        let origin = Locator { token, process: U32::ZERO, descriptor: U32::ZERO };
        let file =
            memfd_create(origin.file_name(), MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
                .map_err(io::Error::from)?;
        fchmod(&file, Mode::RUSR | Mode::WUSR).map_err(io::Error::from)?;
        backing::fill(&file, len as u64)?;
        fcntl_add_seals(&file, SEALS).map_err(io::Error::from)?;
        Ok(Self::map(file, origin, true)?)
    }

    pub(super) fn open(locator: &Locator, pass_on: bool) -> io::Result<Arc<Self>> {
        let known = registry().by_token.get(&locator.token.get()).and_then(Weak::upgrade);
        known.map_or_else(|| Self::map(locator.open()?, *locator, pass_on), Ok)
    }

    /// The only mapping that could hold `address`.
    pub(super) fn at_or_below(address: usize) -> Option<Arc<Self>> {
        registry().by_address.range(..=address).next_back()?.1.upgrade()
    }

    pub(super) fn base(&self) -> NonNull<u8> {
        self.base
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn locator(&self) -> Locator {
        self.file.as_ref().map_or(self.origin, |file| Locator {
            process: process::id().into(),
            descriptor: file.as_raw_fd().cast_unsigned().into(),
            ..self.origin
        })
    }

    fn map(file: OwnedFd, origin: Locator, pass_on: bool) -> io::Result<Arc<Self>> {
        let len = usize::try_from(fstat(&file)?.st_size).map_err(|_| ErrorKind::OutOfMemory)?;
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the place, so nothing is replaced. The file is sealed at this
        // size, so every byte stays there.
        let base = unsafe { mmap(ptr::null_mut(), len, rights, MapFlags::SHARED, &file, 0) }?;
        let base = NonNull::new(base.cast()).ok_or(ErrorKind::OutOfMemory)?;
        let mapping = Arc::new(Self { base, len, origin, file: pass_on.then_some(file) });
        let mut registry = registry();
        registry.by_address.insert(base.addr().get(), Arc::downgrade(&mapping));
        registry.by_token.insert(origin.token.get(), Arc::downgrade(&mapping));
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let mut registry = registry();
        registry.by_address.remove(&self.base.addr().get());
        // Another thread may have mapped the file again meanwhile.
        let token = self.origin.token.get();
        if registry.by_token.get(&token).is_some_and(|known| known.strong_count() == 0) {
            registry.by_token.remove(&token);
        }
        drop(registry);
        // SAFETY: this is the whole range that `map` made, and whatever could reach it held an
        // `Arc` of `self`. With such arguments the call cannot fail.
        let _unmapped = unsafe { munmap(self.base.as_ptr().cast(), self.len) };
    }
}
