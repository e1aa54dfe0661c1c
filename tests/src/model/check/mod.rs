//! The verdict on a finished history.

mod matching;
mod memory;
mod packing;

use std::collections::BTreeMap;

use muslin_core::{Count, Kind};

use super::World;
use super::history::{Fate, Form, Op};

fn tally(successes: impl Iterator<Item = bool>) -> Count {
    successes.fold(Count::default(), |Count { done, failed }, succeeded| Count {
        done: done + u64::from(succeeded),
        failed: failed + u64::from(!succeeded),
    })
}

impl World {
    pub(super) fn check_history(&mut self) {
        // Messages that wait for their bytes complete late, but have their places in order.
        for taker in &mut self.history.takers {
            taker.takings.sort_by_key(|taking| (taking.offset, taking.len != Some(0)));
        }
        for host in (0..self.lives.len()).filter(|&host| !self.is_forged(host)) {
            self.check_matching(host);
            self.check_fences(host);
        }
        self.check_accesses();
    }

    /// Nothing from a fence on succeeds until all before it, to the same peer, have ended.
    fn check_fences(&self, host: usize) {
        // For each peer, the last end so far, and the last before the latest fence.
        let mut ends = BTreeMap::new();
        for (id, op) in self.history.ops.iter().enumerate().filter(|(_, op)| op.host == host) {
            let Some(peer) = op.peer else { continue };
            let (latest, barrier) = ends.entry(peer).or_insert((None, None));
            if op.fate == Fate::Succeeded {
                if op.manner.is_fenced {
                    *barrier = *latest;
                }
                assert!(op.ended.is_none() || op.ended > *barrier, "{id} jumped a fence");
            }
            *latest = op.ended.max(*latest);
        }
    }

    /// The endpoint's counters agree with the completions of its present life.
    pub(super) fn check_counters(&self, host: usize) {
        let (ops, life) = (&self.history.ops, &self.lives[host]);
        let is_own = |op: &Op| op.host == host && op.posted > life.began;
        let count = |kinds: &[Kind]| {
            let counted = ops.iter().filter(|op| is_own(op) && kinds.contains(&op.kind));
            tally(counted.map(|op| op.fate == Fate::Succeeded))
        };
        let counters = self.cluster[host].counters();
        assert_eq!(counters.sends, count(&[Kind::Send]), "sends of host {host}");
        assert_eq!(counters.writes, count(&[Kind::Write, Kind::Atomic]), "writes of host {host}");
        assert_eq!(counters.reads, count(&[Kind::Read, Kind::Fetch]), "reads of host {host}");

        let buffers =
            self.history.takers.iter().filter(
                |taker| matches!(taker.form, Form::Multi(buffer) if is_own(&ops[buffer.op])),
            );
        let messages = buffers.flat_map(|buffer| &buffer.takings);
        let shared = tally(messages.map(|taking| taking.len == Some(taking.stored.len() as u64)));
        let Count { done, failed } = count(&[Kind::Receive]);
        let receives = Count { done: done + shared.done, failed: failed + shared.failed };
        assert_eq!(counters.receives, receives, "receives of host {host}");

        for &window in life.windows.iter().filter(|_| !self.plan.has_casualties) {
            let accesses = self.history.accesses.iter().filter(|access| access.window == window);
            let ops = accesses.map(|access| &ops[access.op]);
            let applied = ops.filter(|op| op.fate == Fate::Succeeded);
            let reads = applied.clone().filter(|op| matches!(op.kind, Kind::Read | Kind::Fetch));
            let reads = reads.count() as u64;
            let writes = applied.count() as u64 - reads;
            let counts = self.cluster[host].window_counts(self.history.windows[window].key);
            let counts = counts.expect("it is open");
            assert_eq!((counts.reads.done, counts.writes.done), (reads, writes), "window {window}");
        }
    }
}
