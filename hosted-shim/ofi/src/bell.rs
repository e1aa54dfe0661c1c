//! What a caller sleeps on: a condition variable and, if it asked for one, a descriptor.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use crate::abi::{FI_WAIT_FD, FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_YIELD};
use crate::boundary::held;
use crate::error::{Errno, Result};

/// The wait object of a queue or a counter.
pub struct Bell {
    /// How often it has rung. It changes under `lock`.
    rings: AtomicU64,
    lock: Mutex<()>,
    rung: Condvar,
    descriptor: Option<OwnedFd>,
}

impl Bell {
    /// A bell for an `fi_wait_obj`.
    pub fn new(wait_object: u32) -> Result<Self> {
        let descriptor = match wait_object {
            FI_WAIT_NONE | FI_WAIT_UNSPEC | FI_WAIT_YIELD => None,
            FI_WAIT_FD => Some(
                eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
                    .map_err(io::Error::from)?,
            ),
            _ => {
                return Err(Errno::NOSYS
                    .because("the wait objects are FI_WAIT_UNSPEC, FI_WAIT_YIELD and FI_WAIT_FD"));
            }
        };
        Ok(Self {
            rings: AtomicU64::new(0),
            lock: Mutex::new(()),
            rung: Condvar::new(),
            descriptor,
        })
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.descriptor.as_ref().map(AsRawFd::as_raw_fd)
    }

    pub fn rings(&self) -> u64 {
        self.rings.load(Ordering::SeqCst)
    }

    pub fn ring(&self) {
        let _lock = held(self.lock.lock());
        self.rings.fetch_add(1, Ordering::SeqCst);
        self.rung.notify_all();
        if let Some(descriptor) = &self.descriptor {
            // It fails only if the count is full, and then it is readable anyway.
            let _written = rustix::io::write(descriptor, &1u64.to_ne_bytes());
        }
    }

    /// Makes the descriptor unreadable until the next ring.
    pub fn silence(&self) {
        if let Some(descriptor) = &self.descriptor {
            let _was_silent = rustix::io::read(descriptor, &mut [0; 8]);
        }
    }

    /// Sleeps until it has rung more than `rings` times, or the time is up.
    pub fn wait(&self, rings: u64, timeout: Duration) {
        drop(
            self.rung
                .wait_timeout_while(held(self.lock.lock()), timeout, |()| self.rings() == rings),
        );
    }
}
