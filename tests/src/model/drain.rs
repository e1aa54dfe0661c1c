//! The end of a run: letting every operation finish, and seeing that nothing is left.

use std::time::Duration;

use muslin_core::Pool;

use super::World;
use super::history::{Fate, OpId};
use crate::cluster::PATIENCE;

/// Longer than a frame from a dead host can be in flight.
const LAST_FRAME: Duration = Duration::from_millis(20);

const POOLS: [Pool; 6] =
    [Pool::Transmits, Pool::Receives, Pool::Early, Pool::Events, Pool::Services, Pool::Chunks];

impl World {
    /// Receives whatever is still on its way, closes the endpoints, and judges the whole history.
    /// The test must have resumed every host and healed the network.
    pub fn finish(mut self) {
        self.trace(format_args!("draining"));
        if self.plan.has_casualties {
            self.run_for(LAST_FRAME);
        }
        for host in self.living() {
            self.cluster.set_collecting(host, true);
            self.cancel_receives(host);
            while !self.lives[host].claims.is_empty() {
                self.redeem(host);
            }
        }
        self.receive_everything();
        self.living().into_iter().for_each(|host| self.cancel_receives(host));
        self.wait("slots to come back", |world, host| {
            let endpoint = &world.cluster[host];
            POOLS.iter().all(|&pool| endpoint.vacant(pool) == endpoint.config().capacity(pool))
        });

        for op in self.history.ops.iter_mut().filter(|op| op.fate == Fate::Open) {
            assert!(op.manner.is_quiet && !op.was_cancelled, "no completion came for {op:?}");
            op.fate = Fate::Succeeded;
        }
        for host in self.living() {
            self.check_counters(host);
            self.close_windows(host);
            self.cluster[host].close(PATIENCE * 2);
        }
        self.check_history();
        self.wait("a close", |world, host| world.cluster[host].is_closed());
    }

    fn cancel_receives(&mut self, host: usize) {
        let mut open = self.lives[host].open.clone();
        open.retain(|&id| self.history.ops[id].taker.is_some());
        open.into_iter().for_each(|id| self.cancel(id));
    }

    /// Keeps a receive for tagged messages, and one for untagged, posted until nothing more comes.
    fn receive_everything(&mut self) {
        let mut sweeps: Vec<[Option<OpId>; 2]> = vec![[None; 2]; self.lives.len()];
        self.wait("transmits to finish", |world, host| {
            for (sweep, is_tagged) in sweeps[host].iter_mut().zip([false, true]) {
                let is_spent = sweep.is_none_or(|id| world.history.ops[id].fate != Fate::Open);
                if is_spent && world.cluster[host].vacant(Pool::Receives) > 0 {
                    *sweep = world.receive_any(host, is_tagged);
                }
            }
            world.cluster[host].unfinished(None) == 0
                && sweeps[host].iter().all(|sweep| sweep.is_some_and(|id| world.is_unmatched(id)))
        });
    }

    /// Runs until `is_done` holds for all living hosts at once.
    fn wait(&mut self, what: &str, mut is_done: impl FnMut(&mut Self, usize) -> bool) {
        let (living, mut progress) = (self.living(), None);
        let mut limit = self.cluster.network.now();
        while living.iter().filter(|&&host| !is_done(self, host)).count() > 0 {
            if progress.replace(self.tick) != Some(self.tick) {
                limit = self.cluster.network.now() + PATIENCE;
            }
            assert!(self.step(limit), "stalled, waiting for {what}\n{}", self.state());
        }
    }

    fn state(&self) -> String {
        let describe = |host: usize| {
            let (endpoint, life) = (&self.cluster[host], &self.lives[host]);
            let used =
                POOLS.map(|pool| (pool, endpoint.config().capacity(pool) - endpoint.vacant(pool)));
            let peers: Vec<_> = life.peers.iter().flatten().map(|&id| endpoint.peer(id)).collect();
            let traffic = endpoint.traffic();
            format!(
                "host {host}: open {:?}, in use {used:?}\n  {traffic:?}\n  {peers:?}\n",
                life.open
            )
        };
        self.living().into_iter().map(describe).collect()
    }
}
