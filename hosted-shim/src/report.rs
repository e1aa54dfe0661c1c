//! Everything that an endpoint and its link have counted, at one moment.

use std::fmt;

use muslin_core::{Buffer, Counters, PeerInfo, Pool, Traffic};

use crate::Core;
use crate::link::Drops;

/// All of an endpoint's counters. It displays as lines of `name=value`, each under a label.
///
/// ```
/// use muslin_hosted::{Endpoint, Report};
///
/// let endpoint = Endpoint::bind("127.0.0.1")?;
/// let report = Report::of(&endpoint.lock());
/// assert_eq!(report.traffic.retransmissions, 0);
/// println!("{report}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The operations that have ended.
    pub counters: Counters,
    /// What the endpoint sent, received and dropped.
    pub traffic: Traffic,
    /// What its link lost.
    pub drops: Drops,
    /// How full each pool is.
    pub pools: [PoolUse; Pool::ALL.len()],
    /// Each peer that has had a connection, if [`Config::peer_traffic`](crate::Config) is set.
    pub peers: Vec<PeerReport>,
}

/// How full a pool is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolUse {
    /// Which.
    pub pool: Pool,
    /// The slots in use.
    pub used: usize,
    /// All of its slots.
    pub capacity: usize,
}

/// One peer's part of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerReport {
    /// Its address, connection and round trip.
    pub info: PeerInfo,
    /// The traffic on its connections.
    pub traffic: Traffic,
    /// Its unfinished transmits.
    pub transmits: usize,
}

impl Report {
    /// Reads the counters of a locked endpoint. It walks the address table.
    pub fn of<B: Buffer + 'static>(core: &Core<B>) -> Self {
        let peers = core.peers().filter_map(|peer| {
            let traffic = *core.peer_traffic(peer).filter(|traffic| traffic.connections > 0)?;
            let transmits = core.unfinished(Some(peer));
            Some(PeerReport { info: core.peer(peer).ok()?, traffic, transmits })
        });
        Self {
            counters: *core.counters(),
            traffic: *core.traffic(),
            drops: core.link().drops(),
            pools: Pool::ALL.map(|pool| {
                let capacity = core.config().capacity(pool);
                PoolUse { pool, used: capacity - core.vacant(pool), capacity }
            }),
            peers: peers.collect(),
        }
    }
}

/// Some fields of a struct, each with its name.
macro_rules! named {
    ($counts:expr; $($field:ident)+) => { [$((stringify!($field), $counts.$field)),+] };
}

fn flow(traffic: &Traffic) -> [(&'static str, u64); 7] {
    named!(traffic; datagrams_sent bytes_sent datagrams_received bytes_received
        retransmissions timeouts mtu_reductions)
}

fn dropped(traffic: &Traffic) -> [(&'static str, u64); 5] {
    named!(traffic; dropped_malformed dropped_stray dropped_unauthentic dropped_duplicate
        dropped_for_room)
}

fn without_zeros<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<(&'a str, u64)> {
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}

fn write_counts(f: &mut fmt::Formatter<'_>, label: &str, counts: &[(&str, u64)]) -> fmt::Result {
    f.write_str(label)?;
    counts.iter().try_for_each(|(name, count)| write!(f, " {name}={count}"))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { counters, traffic, drops, pools, peers } = self;
        let operations = [
            ("sends", counters.sends),
            ("receives", counters.receives),
            ("writes", counters.writes),
            ("reads", counters.reads),
            ("remote_writes", counters.remote.writes),
            ("remote_reads", counters.remote.reads),
        ];
        let failed = operations.iter().map(|(_, count)| count.failed).sum();
        write_counts(f, "operations: ", &operations.map(|(name, count)| (name, count.done)))?;
        write_counts(f, "", &[("failed", failed), ("refusals", counters.refusals)])?;
        write_counts(f, "\ntraffic:    ", &flow(traffic))?;

        let by_link = named!(drops; receive_missed receive_damaged send_unreachable send_forbidden
            send_too_long send_failed);
        match &without_zeros(dropped(traffic).into_iter().chain(by_link))[..] {
            [] => f.write_str("\ndrops:       none")?,
            drops => write_counts(f, "\ndrops:      ", drops)?,
        }
        let connections = named!(traffic; connections connections_refused peers_reclaimed
            violations broken_invariants);
        write_counts(f, "\nconnections:", &connections)?;
        f.write_str("\npools:      ")?;
        for PoolUse { pool, used, capacity } in pools {
            write!(f, " {}={used}/{capacity}", format!("{pool:?}").to_lowercase())?;
        }
        peers.iter().try_for_each(|peer| write!(f, "\npeer:        {peer}"))
    }
}

impl fmt::Display for PeerReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { info, traffic, transmits } = self;
        let PeerInfo { address, round_trip, max_datagram, window, packets, .. } = info;
        write!(f, "{address}")?;
        if let Some(time) = round_trip {
            write!(f, " round_trip={time:.1?} max_datagram={max_datagram} window={window}")?;
        }
        write!(f, " transmits={transmits} packets={packets}")?;
        write_counts(f, "", &without_zeros(flow(traffic).into_iter().chain(dropped(traffic))))
    }
}
