//! Starts DPDK's environment once a process, and turns its failures into words.

use core::ffi::c_int;
use core::ptr;
use std::ffi::CString;
use std::string::{String, ToString};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::vec::Vec;
use std::{format, io, panic, thread};

use muslin_dpdk_sys::{Api, Log};

use super::Error;

/// What has become of the EAL.
pub(super) enum Eal {
    /// muslin has not started it, though the application may have.
    Untouched,
    Started {
        pci: bool,
    },
    Failed(String),
}

impl Eal {
    /// DPDK's control functions are not thread-safe, so they run under this lock.
    pub(super) fn lock() -> MutexGuard<'static, Self> {
        static EAL: Mutex<Eal> = Mutex::new(Eal::Untouched);
        EAL.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts it unless it runs, and says whether that also probed `pci_device`.
    pub(super) fn start(&mut self, api: &Api, pci_device: Option<&CString>) -> Result<bool, Error> {
        match self {
            Self::Failed(cause) => return Err(Error::Eal(cause.clone())),
            // SAFETY: it only reads a number, which is zero before the start.
            _ if unsafe { (api.eal_running)() } => return Ok(false),
            _ => {}
        }
        let start = || {
            let mut device = pci_device.map(|device| device.as_bytes_with_nul().to_vec());
            let device = device.as_mut().map_or(ptr::null_mut(), |device| device.as_mut_ptr());
            // SAFETY: the EAL has not run, and `device` is null or a string that outlives the call.
            checked(api, || unsafe { (api.eal_start)(device.cast()) })
        };
        // The EAL pins the thread that starts it and claims it as an lcore, so it gets its own.
        let started = thread::scope(|scope| scope.spawn(start).join());
        let pci = pci_device.is_some();
        match started.unwrap_or_else(|cause| panic::resume_unwind(cause)) {
            Ok(_) => {
                *self = Self::Started { pci };
                Ok(pci)
            }
            Err(mut cause) => {
                if pci {
                    cause += "; a PCI device needs hugepages (`dpdk-hugepages.py --setup 1G`)";
                }
                *self = Self::Failed(cause.clone());
                Err(Error::Eal(cause))
            }
        }
    }
}

/// Makes a call while `log`, not stderr, gets what DPDK says.
pub(super) fn logged<T>(api: &Api, log: &mut Log, call: impl FnOnce() -> T) -> T {
    // SAFETY: only this thread's calls write to `log`, and the shim forgets it before the borrow
    // ends, since a call of a C function cannot unwind.
    unsafe {
        (api.capture_log)(log);
        let result = call();
        (api.capture_log)(ptr::null_mut());
        result
    }
}

/// Makes a call. If it fails, the error is what DPDK logged, or else the meaning of its result.
pub(super) fn checked(api: &Api, call: impl FnOnce() -> c_int) -> Result<c_int, String> {
    let mut log = Log::EMPTY;
    let result = logged(api, &mut log, call);
    if result >= 0 {
        return Ok(result);
    }
    let text = String::from_utf8_lossy(log.text());
    // memif always says this in a process without secondaries, and it is never the cause.
    let lines = text.lines().filter(|line| !line.contains("mp action callback"));
    let lines: Vec<_> = lines.map(|line| line.trim().trim_end_matches('.')).collect();
    Err(match lines.join("; ") {
        said if said.is_empty() => io::Error::from_raw_os_error(-result).to_string(),
        said => format!("DPDK says: {said}"),
    })
}
