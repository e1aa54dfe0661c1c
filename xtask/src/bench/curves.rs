//! Each feature against size: what is compared, through which interfaces, and to what end.

use super::model::Contender::{self, Fabric, Mpi, Provider, Rust, Ucx};
use super::model::Link::Udp;
use super::model::Target::{AtLeast, AtMost};
use super::model::Wire::{RenoVeth, Veth};
use super::model::{Comparison, KIB, MIB, Metric, Trial, Work};
use super::table::{BANDWIDTH, MEDIAN, PEERS, RATE, TCP};
use std::collections::BTreeSet;

/// Each pair lies on both sides of a switch in the protocol.
#[rustfmt::skip]
pub const SIZES: &[usize] = &[
    0, 8,
    32, 33, // Kept in the operation's slot.
    255,
    1400, 1473, // One datagram.
    2800, 2945, // Two datagrams.
    4 * KIB, 4 * KIB + 1, // Injected.
    16 * KIB, 64 * KIB - 1, 256 * KIB,
    512 * KIB, 512 * KIB + 1, // Sent eagerly.
    MIB, 8 * MIB + 3, 64 * MIB,
];

/// libfabric's atomics take no more.
const MAX_ATOMIC: usize = 4 * KIB;

/// A step up in size keeps at least this share of the bandwidth.
const KEPT_BY_A_STEP: f64 = 0.8;

/// No peer encrypts, so a keyed connection is held to this share of a plain one's speed.
const KEPT_BY_A_KEY: f64 = 0.6;

pub const INTERFACES: [Contender; 3] = [Rust, Provider(Udp), Mpi("muslin")];

/// One feature at many sizes.
#[derive(Clone, Copy)]
pub struct Curve {
    pub name: &'static str,
    test: &'static str,
    pub metric: Metric,
    pub ours: &'static [Contender],
    /// Those of Rust and libfabric. MPI's peer is the same MPI on `tcp`.
    peers: &'static [Contender],
    /// What these peers do, if they cannot do the test.
    peers_test: Option<&'static str>,
    /// If it is not 0, sizes are rounded up to its positive multiples.
    unit: usize,
    /// The largest size for Rust and libfabric.
    max_size: usize,
    pub rule: Rule,
}

/// What a curve is held to at every size.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    Peers,
    /// TCP's speed in bulk depends much on its congestion control, which differs between hosts.
    Reno,
    Key,
}

impl Rule {
    pub const ALL: [Self; 3] = [Self::Peers, Self::Reno, Self::Key];

    pub fn text(self) -> String {
        match self {
            Self::Peers => "No size is slower than the best peer".into(),
            Self::Reno => "No size is slower than `tcp` under Reno".into(),
            Self::Key => format!("A key leaves {KEPT_BY_A_KEY} of the speed"),
        }
    }
}

const fn stream(name: &'static str, test: &'static str) -> Curve {
    Curve {
        name,
        test,
        metric: BANDWIDTH,
        ours: &INTERFACES,
        peers: &[TCP],
        peers_test: None,
        unit: 0,
        max_size: usize::MAX,
        rule: Rule::Peers,
    }
}

const fn timed(name: &'static str, test: &'static str) -> Curve {
    Curve { metric: MEDIAN, ..stream(name, test) }
}

const NOT_MPI: &[Contender] = &[Rust, Provider(Udp)];
/// `tcp` has atomics only under `ofi_rxm`. Those of `ofi_rxd` end at one datagram.
const ATOMIC_PEERS: &[Contender] = &[Fabric("tcp;ofi_rxm")];

/// The curves of every run.
pub const PLAIN: &[Curve] = &[
    Curve { peers: PEERS, ..timed("latency", "latency") },
    Curve { peers: PEERS, ..stream("bandwidth", "stream") },
];

/// Those that a sweep adds.
#[rustfmt::skip]
pub const FEATURES: &[Curve] = &[
    Curve { ours: NOT_MPI, unit: 1, ..stream("multi-receive", "multi") },
    Curve { ours: NOT_MPI, ..stream("tags", "tagged") },
    stream("wildcards", "wildcard"),
    stream("unexpected messages", "unexpected"),
    stream("vectors", "vector"),
    stream("both directions", "duplex"),
    Curve { peers: &[TCP, Ucx], ..stream("writes", "write") },
    Curve { peers: &[TCP, Ucx], ..stream("reads", "read") },
    Curve { unit: 8, peers_test: Some("write"), ..stream("typed writes", "typed-write") },
    Curve { unit: 8, peers_test: Some("read"), ..stream("typed reads", "typed-read") },
    Curve { unit: 8, peers: ATOMIC_PEERS, max_size: MAX_ATOMIC, ..stream("atomic adds", "accumulate") },
    Curve { unit: 8, peers: ATOMIC_PEERS, max_size: MAX_ATOMIC, ..timed("atomic fetch-adds", "fetch") },
    Curve { ours: NOT_MPI, ..timed("blocking waits", "blocking") },
    timed("8 B behind two messages", "mixed"),
    Curve { ours: &[Mpi("muslin")], ..timed("allreduce", "allreduce") },
    Curve { rule: Rule::Reno, ..timed("latency beside Reno", "latency") },
    Curve { rule: Rule::Reno, ..stream("bandwidth beside Reno", "stream") },
    Curve { rule: Rule::Key, ..timed("keyed latency", "latency") },
    Curve { rule: Rule::Key, ..stream("keyed bandwidth", "stream") },
];

impl Curve {
    /// Its rule at each size, through each interface.
    pub fn comparisons(&self) -> Vec<Comparison> {
        let rows = self.ours.iter().flat_map(|&ours| self.points(ours).map(move |at| (ours, at)));
        rows.map(|(ours, work)| self.against_peers(ours, work)).collect()
    }

    fn against_peers(&self, ours: Contender, work: Work) -> Comparison {
        let (peers, theirs) = match ours {
            _ if work.keyed => (vec![ours], Work { keyed: false, ..work }),
            Mpi(_) => (vec![Mpi("tcp")], work),
            _ => {
                // `ucx_perftest` has one buffer, and refuses empty messages.
                let able = |&peer: &Contender| peer != Ucx || (work.size > 0 && !work.cold);
                let peers = self.peers.iter().copied().filter(able).collect();
                (peers, Work { test: self.peers_test.unwrap_or(self.test), ..work })
            }
        };
        let speed = if work.keyed { KEPT_BY_A_KEY } else { 1.0 };
        let target = if self.is_bandwidth() { AtLeast(speed) } else { AtMost(1.0 / speed) };
        let wire = if self.rule == Rule::Reno { RenoVeth } else { Veth };
        self.row(&work.point(), ours, work).reach(target, &peers).doing(theirs).on(wire)
    }

    /// No step in size between two of `rows` cuts bandwidth by more than a fifth.
    pub fn steps(&self, rows: &[Comparison]) -> Vec<Comparison> {
        let subjects = rows.iter().map(|row| row.subjects[0]);
        let steps = subjects.clone().zip(subjects.skip(1)).filter(|(from, to)| {
            self.is_bandwidth()
                && self.rule != Rule::Reno
                && from.work.size > 0
                && (from.contender, from.work.cold) == (to.contender, to.work.cold)
        });
        let row = |(from, to): (Trial, Trial)| {
            let name = format!("{} to {}", from.work.point(), to.work.point());
            let row = self.row(&name, to.contender, to.work);
            row.reach(AtLeast(KEPT_BY_A_STEP), &[to.contender]).doing(from.work)
        };
        steps.map(row).collect()
    }

    /// Every size in cache, and then out of it.
    fn points(&self, ours: Contender) -> impl Iterator<Item = Work> {
        let rounded =
            SIZES.iter().map(|size| size.max(&self.unit).next_multiple_of(self.unit.max(1)));
        let sizes = BTreeSet::from_iter(
            rounded.filter(|&size| size <= self.max_size || ours == Mpi("muslin")),
        );
        let work = |size, cold| Work { test: self.test, size, cold, keyed: self.rule == Rule::Key };
        let cold = sizes.range(1..).map(|&size| work(size, true));
        Vec::from_iter(sizes.iter().map(|&size| work(size, false)).chain(cold)).into_iter()
    }

    fn row(&self, point: &str, ours: Contender, work: Work) -> Comparison {
        let name = format!("{}, {point}, {}", self.name, ours.interface());
        // Empty messages have a rate, but no bandwidth.
        let metric = if work.size == 0 && self.is_bandwidth() { RATE } else { self.metric };
        Comparison::new(&name, Veth, work, metric).by(ours)
    }

    pub fn is_bandwidth(&self) -> bool {
        self.metric.field == BANDWIDTH.field
    }
}
