//! The thread that keeps an endpoint moving while the application is busy elsewhere.

use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::{io, process};

use muslin_core::{Buffer, Instant};

use super::shared::Shared;
use crate::threads::spawn_without_signals;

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
}

impl<B: Buffer + 'static> Drop for Background<B> {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if !self.is_in_this_process() {
            return std::mem::forget(thread);
        }
        let mut guard = self.shared.enter();
        guard.state.stopping = true;
        guard.summon_background();
        drop(guard);
        // Waking a task can drop it, and the endpoint with it, on that very thread.
        if thread.thread().id() != thread::current().id() {
            // A panic there has been printed already.
            let _ended = thread.join();
        }
    }
}

fn run<B: Buffer + 'static>(shared: &Shared<B>) {
    loop {
        let mut guard = shared.lock();
        guard.state.snooze_at = None;
        let mut since = shared.now();
        while !guard.state.stopping
            && (guard.is_awaited() || (guard.state.snooze_at.is_none() && guard.state.waiters == 0))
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
        drop(guard);
        shared.wait_for_alarm();
    }
}
