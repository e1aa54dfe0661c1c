//! The thread that keeps an endpoint moving while the application is busy elsewhere.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, process};

use muslin_core::{Buffer, Instant};
use nix::sys::signal::{SigSet, SigmaskHow};

use super::shared::Shared;

/// How often it looks whether the application is still calling. It takes over after one such time
/// without a call.
const PATIENCE: Duration = Duration::from_millis(1);

pub(super) struct Background<B: Buffer + 'static> {
    shared: Arc<Shared<B>>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl<B: Buffer + Send + 'static> Background<B> {
    pub(super) fn start(shared: Arc<Shared<B>>) -> io::Result<Self> {
        // The thread inherits the mask, and so never takes a signal meant for the application.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().name("muslin".into()).spawn(move || run(&theirs));
        mask.thread_set_mask()?;
        Ok(Self { shared, thread: Some(thread?), process: process::id() })
    }
}

impl<B: Buffer + 'static> Background<B> {
    /// False after a fork, which leaves the thread behind.
    pub(super) fn is_in_this_process(&self) -> bool {
        self.process == process::id()
    }
}

impl<B: Buffer + 'static> Drop for Background<B> {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if !self.is_in_this_process() {
            return std::mem::forget(thread);
        }
        self.shared.enter().state.stopping = true;
        self.shared.no_waiters.notify_one();
        thread.thread().unpark();
        // A panic there has been printed already.
        let _ended = thread.join();
    }
}

fn run<B: Buffer + 'static>(shared: &Shared<B>) {
    loop {
        let calls = shared.calls();
        thread::park_timeout(PATIENCE);
        if shared.calls() != calls {
            continue;
        }
        let mut guard = shared.lock();
        let since = shared.now();
        while shared.calls() == calls && guard.state.waiters == 0 && !guard.state.stopping {
            guard = if guard.progress() || guard.deadline() <= guard.now() {
                // Between polls the application can have the lock back.
                drop(guard);
                thread::yield_now();
                shared.lock()
            } else {
                guard.sleep(Instant::NEVER, since)
            };
        }
        if guard.state.stopping {
            return;
        }
        if guard.state.waiters > 0 {
            guard.park_background();
        }
    }
}
