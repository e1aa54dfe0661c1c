//! The thread that keeps an endpoint moving while the application is busy elsewhere.

use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, process};

use muslin_core::{Buffer, Instant};

use super::shared::Shared;
use crate::threads::spawn_without_signals;

/// How often it looks whether the application is still polling. It takes over after one such time
/// without a poll, or at once for an async task.
const PATIENCE: Duration = Duration::from_millis(1);

pub(super) struct Background<B: Buffer + 'static> {
    shared: Arc<Shared<B>>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl<B: Buffer + Send + 'static> Background<B> {
    pub(super) fn start(shared: Arc<Shared<B>>) -> io::Result<Self> {
        let theirs = Arc::clone(&shared);
        let thread = spawn_without_signals("muslin", move || run(&theirs))?;
        Ok(Self { shared, thread: Some(thread), process: process::id() })
    }
}

impl<B: Buffer + 'static> Background<B> {
    /// False after a fork, which leaves the thread behind.
    pub(super) fn is_in_this_process(&self) -> bool {
        self.process == process::id()
    }

    /// Cuts its patience short.
    pub(super) fn summon(&self) {
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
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
        // Waking a task can drop it, and the endpoint with it, on that very thread.
        if thread.thread().id() != thread::current().id() {
            // A panic there has been printed already.
            let _ended = thread.join();
        }
    }
}

fn run<B: Buffer + 'static>(shared: &Shared<B>) {
    loop {
        let polls = shared.polls();
        thread::park_timeout(PATIENCE);
        if shared.polls() != polls && !shared.is_awaited() {
            continue;
        }
        let mut guard = shared.lock();
        let mut since = shared.now();
        while !guard.state.stopping
            && (shared.is_awaited() || (shared.polls() == polls && guard.state.waiters == 0))
        {
            let arrived = guard.progress_for_tasks();
            guard = if let Some(tasks) = guard.take_due_tasks() {
                since = guard.now();
                drop(guard);
                tasks.for_each(Waker::wake);
                shared.lock()
            } else if arrived || guard.deadline() <= guard.now() {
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
