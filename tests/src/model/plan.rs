//! What a seed decides before anything runs: the hosts, their tables, and the network.

use std::time::Duration;

use fastrand::Rng;
use muslin_core::{Config, SharedKey};

use crate::sim::{Bottleneck, BurstLoss, Faults, NicSpec};

/// One of `choices`.
pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The settings of one host.
#[derive(Clone, Copy, Debug)]
pub struct HostPlan {
    /// Its tables and limits.
    pub config: Config,
    /// Its device.
    pub nic: NicSpec,
    /// Its link's MTU.
    pub mtu: usize,
}

/// The fixed part of a run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What everything else is drawn from.
    pub seed: u64,
    /// The hosts, by number.
    pub hosts: Vec<HostPlan>,
    /// The faults between all of them.
    pub faults: Faults,
    /// The most bytes in a message or an access.
    pub longest: usize,
    /// A host that adds the others, but that none of them adds.
    pub stranger: Option<usize>,
    /// Whether connections may end. Every message then carries its number as remote data, since
    /// its place in the order no longer says which it is.
    pub has_casualties: bool,
    /// Whether the stranger's datagrams, and those sent to it, are tampered with.
    pub has_forgeries: bool,
}

impl Plan {
    /// Two to four unlike hosts, on a network with any mix of faults.
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ 0x706c_616e);
        let count = rng.usize(2..=4);
        let is_rough = rng.u8(..4) > 0;
        let host = |rng: &mut Rng| HostPlan {
            config: if rng.u8(..3) == 0 { ROOMY } else { cramped(rng) },
            nic: if is_rough && rng.bool() { poor_device(rng) } else { JUMBO },
            mtu: pick(rng, &[576, 1000, 1500, 1500, 1500, 9000]),
        };
        Self {
            seed,
            hosts: (0..count).map(|_| host(rng)).collect(),
            faults: if is_rough { faults(rng) } else { Faults::default() },
            longest: pick(rng, &[40, 600, 5000, 5000, 30_000]),
            stranger: (rng.u8(..4) == 0).then_some(count - 1),
            has_casualties: false,
            has_forgeries: false,
        }
    }

    /// The same, with a key for one seed in eight.
    pub fn any(seed: u64) -> Self {
        let plan = Self::random(seed);
        if seed % 8 == 7 { plan.keyed() } else { plan }
    }

    /// `count` hosts with room to spare, on a perfect network.
    pub fn calm(seed: u64, count: usize) -> Self {
        Self {
            hosts: vec![HostPlan { config: ROOMY, nic: JUMBO, mtu: 1500 }; count],
            faults: Faults::default(),
            longest: 8000,
            stranger: None,
            ..Self::random(seed)
        }
    }

    /// The same with a key on every host, so that none is a stranger.
    pub fn keyed(mut self) -> Self {
        for host in &mut self.hosts {
            host.config.key = Some(SharedKey::from_bytes([7; 32]));
        }
        Self { stranger: None, ..self }
    }
}

const ROOMY: Config = Config {
    peers: 8,
    windows: 8,
    transmits: 256,
    receives: 64,
    early: 256,
    events: 256,
    services: 64,
    packets: 512,
    chunks: 1024,
    reorder_bytes: 128 << 10,
    max_copy: 4096,
    max_eager: 6000,
    ..Config::FIRMWARE
};

const JUMBO: NicSpec = NicSpec { max_frame: 9014, ..NicSpec::ROOMY };

fn cramped(rng: &mut Rng) -> Config {
    let chunks = pick(rng, &[0, 4, 8, 64]);
    Config {
        peers: 4,
        windows: 4,
        transmits: pick(rng, &[1, 4, 16, 64]),
        receives: pick(rng, &[2, 4, 16]),
        early: pick(rng, &[0, 1, 2, 8, 32]),
        events: pick(rng, &[1, 2, 16]),
        services: pick(rng, &[1, 2, 8]),
        packets: pick(rng, &[2, 3, 8, 32, 128]),
        chunks,
        reorder_bytes: pick(rng, &[0, 2 << 10, 6 << 10, 64 << 10]),
        max_copy: (chunks / 4 * muslin_core::CHUNK_BYTES).max(32),
        max_eager: pick(rng, &[0, 100, 4000, 1 << 20]),
        hashed_tag_bits: pick(rng, &[u64::MAX, 0b11, 0]),
        ..Config::FIRMWARE
    }
}

fn poor_device(rng: &mut Rng) -> NicSpec {
    NicSpec {
        receive_frames: pick(rng, &[2, 8, 64]),
        receive_burst: pick(rng, &[1, 4, 32]),
        transmit_frames: pick(rng, &[1, 4, 64]),
        transmit_burst: pick(rng, &[1, 4, usize::MAX]),
        offloads_checksum: rng.bool(),
        ..JUMBO
    }
}

fn faults(rng: &mut Rng) -> Faults {
    let micros = |rng: &mut Rng, choices| Duration::from_micros(pick(rng, choices));
    Faults {
        loss: pick(rng, &[0.0, 0.01, 0.05, 0.2]),
        burst_loss: (rng.u8(..4) == 0).then(|| BurstLoss { chance: 0.01, frames: rng.u32(2..12) }),
        duplication: pick(rng, &[0.0, 0.0, 0.05, 0.3]),
        reordering: pick(rng, &[0.0, 0.0, 0.05, 0.5]),
        reorder_delay: micros(rng, &[5, 50, 2000]),
        corruption: pick(rng, &[0.0, 0.0, 0.03]),
        delay: micros(rng, &[1, 5, 5, 100, 2000]),
        jitter: micros(rng, &[0, 0, 20]),
        path_mtu: None,
        bottleneck: (rng.u8(..6) == 0)
            .then_some(Bottleneck { bits_per_second: 1_000_000_000, queue_bytes: 20_000 }),
    }
}
