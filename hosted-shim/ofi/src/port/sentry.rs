//! A thread that waits on a port for callers who cannot: those that sleep on a descriptor, or on
//! several ports at once. It starts with the first of them.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use muslin_hosted::threads::spawn_without_signals;
use muslin_hosted::{Core, Counters};

use super::{Port, Side, State};
use crate::bell::Bell;
use crate::memory::Memory;

/// What of a port somebody waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Entries(Side),
    Counts,
}

struct Watch {
    bell: Arc<Bell>,
    topic: Topic,
    seen: u64,
}

#[derive(Default)]
pub(super) struct Sentry {
    watches: Vec<Watch>,
    thread: Option<JoinHandle<()>>,
    dismissed: bool,
}

impl State {
    /// A number that grows with each event on `topic`.
    pub fn news(&mut self, core: &Core<Memory>, topic: Topic) -> u64 {
        match topic {
            Topic::Entries(side) => self.entries.queue(side).pushed,
            Topic::Counts => {
                let Counters { sends, receives, writes, reads, remote, .. } = *core.counters();
                let counts = [sends, receives, writes, reads, remote.writes, remote.reads];
                counts.iter().map(|count| count.done + count.failed).sum()
            }
        }
    }
}

impl Port {
    /// Rings `bell` once, when the news on `topic` is no longer `seen`.
    pub fn watch(self: &Arc<Self>, bell: &Arc<Bell>, topic: Topic, seen: u64) -> io::Result<()> {
        self.with(|port| {
            let Sentry { watches, thread, dismissed } = &mut port.state.sentry;
            match watches.iter_mut().find(|watch| Arc::ptr_eq(&watch.bell, bell)) {
                Some(watch) => watch.seen = watch.seen.min(seen),
                None => watches.push(Watch { bell: Arc::clone(bell), topic, seen }),
            }
            match thread {
                Some(thread) => thread.thread().unpark(),
                None if *dismissed => {}
                None => *thread = Some(Arc::clone(self).start_sentry()?),
            }
            Ok(())
        })
    }

    fn start_sentry(self: Arc<Self>) -> io::Result<JoinHandle<()>> {
        spawn_without_signals("muslin-wait", move || self.keep_watch())
    }

    fn keep_watch(&self) {
        let mut dismissed = false;
        loop {
            self.wait_until(Duration::MAX, |core, state| {
                let mut watches = std::mem::take(&mut state.sentry.watches);
                let has_news = |watch: &mut Watch| state.news(core, watch.topic) != watch.seen;
                watches.extract_if(.., has_news).for_each(|watch| watch.bell.ring());
                state.sentry.watches = watches;
                dismissed = state.sentry.dismissed;
                dismissed || state.sentry.watches.is_empty()
            });
            if dismissed {
                return;
            }
            thread::park();
        }
    }

    pub(super) fn dismiss_sentry(&self) {
        let thread = self.with(|port| {
            port.state.sentry.dismissed = true;
            port.state.sentry.thread.take()
        });
        if let Some(thread) = thread {
            thread.thread().unpark();
            // A panic there has been printed already.
            let _ended = thread.join();
        }
    }
}
