//! Random operations on a [`Cluster`], checked against a simple model of what muslin promises.
//!
//! A [`World`] acts through the public API and keeps a history. Each completion is checked as it is
//! taken. [`World::finish`] then lets everything end, and judges the history as a whole: the order
//! of matching, the contents of windows, fences, the packing of multi-receive buffers, the counters.
//!
//! `MUSLIN_SEEDS=100000` sets how many seeds each test runs. `MUSLIN_SEED=17` replays one, with a
//! trace.

mod accesses;
mod check;
mod completions;
mod drain;
mod history;
mod messages;
mod plan;
mod posting;
mod seeds;

use std::time::Duration;

use fastrand::Rng;
use muslin_core::{Claim, Instant, PeerId};
pub use plan::{HostPlan, Plan};
pub use seeds::{for_each_seed, is_replay};

use self::history::{Fate, History, OpId, Tick};
use self::plan::pick;
use crate::cluster::Cluster;

/// Something that a host can do. The details are drawn from the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sends a message, with or without a tag.
    Send,
    /// Posts a receive with any selector.
    Receive,
    /// Posts a multi-receive buffer with any alignment.
    ReceiveMulti,
    /// Posts a receive that takes any tagged message, or any untagged one.
    ReceiveAny,
    /// Peeks, and perhaps claims.
    Probe,
    /// Receives or discards a claimed message.
    Redeem,
    /// Cancels an operation, if that is still possible.
    Cancel,
    /// Writes or puts.
    Write,
    /// Reads or gets.
    Read,
    /// Updates a vector atomically.
    Atomic,
    /// The same, and fetches the old values.
    Fetch,
    /// Adds 1 to the counter that all hosts share, and fetches it.
    Count,
    /// Writes the number of this operation where the receiver of later messages looks for it.
    Stamp,
    /// Closes a window, whatever is under way, and opens another.
    Reopen,
    /// Stops taking completions, or starts again.
    Dawdle,
}

impl Action {
    /// Every action, as often as it is wanted in a balanced mix.
    const MIX: [(Self, usize); 15] = [
        (Self::Send, 14),
        (Self::Receive, 5),
        (Self::ReceiveMulti, 2),
        (Self::ReceiveAny, 3),
        (Self::Probe, 2),
        (Self::Redeem, 1),
        (Self::Cancel, 2),
        (Self::Write, 4),
        (Self::Read, 3),
        (Self::Atomic, 2),
        (Self::Fetch, 2),
        (Self::Count, 1),
        (Self::Stamp, 3),
        (Self::Reopen, 1),
        (Self::Dawdle, 1),
    ];
}

/// What the model keeps of a host's present life.
#[derive(Default)]
struct Life {
    began: Tick,
    /// Its ids for the hosts that it has added.
    peers: Vec<Option<PeerId>>,
    /// Operations whose completions must still come.
    open: Vec<OpId>,
    claims: Vec<(usize, Claim)>,
    /// Its ledger, and then its other windows.
    windows: Vec<usize>,
}

/// A cluster, and the model that it is held to. Any departure from the model is a panic.
pub struct World {
    /// The hosts and their network. Kill and restart them through the world.
    pub cluster: Cluster,
    /// For a test's own choices as well.
    pub rng: Rng,
    plan: Plan,
    /// Each seed leaves some actions out, so that the others go to extremes.
    mix: Vec<Action>,
    history: History,
    lives: Vec<Life>,
    /// When each host last died.
    deaths: Vec<Option<Tick>>,
    /// Hosts whose connections may end.
    troubled: Vec<bool>,
    tick: Tick,
    is_traced: bool,
}

impl World {
    /// Starts the hosts of `plan`, each with its windows open and its peers added.
    pub fn new(plan: Plan) -> Self {
        let mut cluster = Cluster::new(plan.seed, 0, muslin_core::Config::FIRMWARE);
        cluster.network.set_faults(plan.faults);
        cluster.expects_violations = plan.has_forgeries;
        for host in &plan.hosts {
            cluster.add_with(host.config, |spec| {
                (spec.nic, spec.link.mtu) = (host.nic, Some(host.mtu))
            });
        }
        let mut rng = Rng::with_seed(plan.seed);
        let kept = Action::MIX.into_iter().filter(|&(a, _)| a == Action::Send || rng.u8(..4) > 0);
        let count = plan.hosts.len();
        let mut world = Self {
            cluster,
            mix: kept.flat_map(|(action, weight)| [action].repeat(weight)).collect(),
            rng,
            plan,
            history: History::default(),
            lives: (0..count).map(|_| Life::default()).collect(),
            deaths: vec![None; count],
            troubled: vec![false; count],
            tick: 0,
            is_traced: is_replay(),
        };
        world.trace(format_args!("{:#?}", world.plan));
        (0..count).for_each(|host| world.begin_life(host));
        world
    }

    /// The plan that it was made from.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A host, at random.
    pub fn any_host(&mut self) -> usize {
        self.rng.usize(..self.lives.len())
    }

    /// Has random hosts do `count` random things, in bursts with pauses between them.
    pub fn churn(&mut self, count: usize) {
        let (mut host, mut peer) = (0, 0);
        for done in 0..count {
            if done == 0 || self.rng.u8(..3) == 0 {
                (host, peer) = (self.any_host(), self.any_host());
            }
            let action = pick(&mut self.rng, &self.mix);
            self.act(host, action, peer);
            if self.rng.u8(..4) == 0 {
                let pause = self.plan.faults.delay * pick(&mut self.rng, &[1, 1, 4, 16, 100]) / 2;
                self.run_for(pause);
            }
        }
    }

    /// Has `host` do `action`, towards `peer` if it needs one. A host that is dead or paused does
    /// nothing, and nor does one that lacks what the action needs.
    pub fn act(&mut self, host: usize, action: Action, peer: usize) {
        if !self.cluster.host(host).is_alive() || self.cluster.host(host).paused {
            return;
        }
        match action {
            Action::Receive => self.receive(host),
            Action::ReceiveMulti => self.receive_multi(host),
            Action::ReceiveAny => {
                let is_tagged = self.rng.bool();
                self.receive_any(host, is_tagged);
            }
            Action::Probe => self.probe(host),
            Action::Redeem => self.redeem(host),
            Action::Cancel => self.cancel_any(host),
            Action::Reopen => self.reopen(host),
            Action::Dawdle => {
                let collects = self.rng.u8(..3) > 0;
                self.cluster.set_collecting(host, collects);
            }
            _ if self.lives[host].peers[peer].is_none() => {}
            Action::Send => self.send(host, peer),
            Action::Count | Action::Stamp => self.use_ledger(host, action, peer),
            Action::Write | Action::Read | Action::Atomic | Action::Fetch => {
                self.access(host, action, peer);
            }
        }
    }

    /// Runs to the next event, and checks the completions that it brings. Returns false if there
    /// is none by `limit`.
    pub fn step(&mut self, limit: Instant) -> bool {
        let stepped = self.cluster.step(limit);
        for host in 0..self.lives.len() {
            for done in std::mem::take(&mut self.cluster.host_mut(host).completions) {
                self.on_completion(host, done);
            }
        }
        stepped
    }

    /// Runs for `duration`.
    pub fn run_for(&mut self, duration: Duration) {
        let limit = self.cluster.network.now() + duration;
        while self.step(limit) {}
    }

    /// Allows the connections of `host` to end from now on. Those between other hosts still must not.
    pub fn expect_trouble(&mut self, host: usize) {
        assert!(self.plan.has_casualties, "the plan must allow for casualties");
        self.troubled[host] = true;
    }

    /// Ends a host without a word to its peers, if it lives.
    pub fn kill(&mut self, host: usize) {
        if !self.cluster.host(host).is_alive() {
            return;
        }
        self.trace(format_args!("host {host} is killed"));
        self.expect_trouble(host);
        self.close_windows(host);
        self.deaths[host] = Some(self.next_tick());
        self.lives[host].claims.clear();
        self.lives[host].open.clear();
        for op in self.history.ops.iter_mut().filter(|op| op.host == host && op.fate == Fate::Open)
        {
            op.fate = Fate::Orphaned;
        }
        self.cluster.kill(host);
    }

    /// Kills a host if it lives, and starts it afresh.
    pub fn restart(&mut self, host: usize) {
        self.kill(host);
        self.trace(format_args!("host {host} restarts"));
        self.cluster.restart(host);
        self.begin_life(host);
    }

    fn begin_life(&mut self, host: usize) {
        let is_added = |peer| peer == host || Some(peer) != self.plan.stranger;
        let peers = (0..self.lives.len())
            .map(|peer| is_added(peer).then(|| self.cluster.introduce(host, peer)))
            .collect();
        self.lives[host] = Life { began: self.next_tick(), peers, ..Life::default() };
        self.cluster.host_mut(host).audits_sleep = true;
        self.open_windows(host);
    }

    fn living(&self) -> Vec<usize> {
        (0..self.lives.len()).filter(|&host| self.cluster.host(host).is_alive()).collect()
    }

    /// Whether nothing that `host` sends or is told can be believed.
    fn is_forged(&self, host: usize) -> bool {
        self.plan.has_forgeries && self.plan.stranger == Some(host)
    }

    /// The host that `host` knows as `peer`.
    fn host_of(&self, host: usize, peer: PeerId) -> usize {
        let added = self.lives[host].peers.iter().position(|&known| known == Some(peer));
        added.or(self.plan.stranger).expect("a completion names a peer that does not exist")
    }

    fn next_tick(&mut self) -> Tick {
        self.tick += 1;
        self.tick
    }

    fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            eprintln!("{:>12} ns: {event}", self.cluster.network.now().as_nanos());
        }
    }
}
