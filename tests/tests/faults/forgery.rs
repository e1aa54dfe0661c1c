//! Frames that no honest peer would send now: old ones, and altered ones.

use std::time::Duration;

use fastrand::Rng;
use muslin_tests::model::{Plan, World, for_each_seed};
use muslin_tests::sim::{Captured, with_udp_payload};

use crate::mortal_world;

/// Works in rounds, after each of which `between` runs and frames from any earlier time come again.
fn work_among_replays(mut world: World, mut between: impl FnMut(&mut World)) {
    let (network, mut old) = (world.cluster.network.clone(), Vec::new());
    for _ in 0..8 {
        network.start_capture();
        world.churn(20);
        old.extend(network.take_capture());
        between(&mut world);
        // A run of them, so that whole handshakes come again.
        let start = if world.rng.bool() { 0 } else { world.rng.usize(..=old.len()) };
        old.iter().skip(start).take(40).for_each(|frame| network.replay(frame));
    }
    world.finish();
}

#[test]
fn replayed_frames_change_nothing() {
    for_each_seed(400, |seed| work_among_replays(World::new(Plan::any(seed)), |_| {}));
}

#[test]
fn frames_from_before_a_restart_do_nothing_twice() {
    for_each_seed(400, |seed| {
        work_among_replays(mortal_world(seed), |world| {
            if world.rng.u8(..3) == 0 {
                world.restart(0);
            }
        });
    });
}

/// Changes a datagram a little, so that it gets as far as possible before anything objects.
fn mutate(rng: &mut Rng, datagram: &mut Vec<u8>) {
    // The header and the first record's head are where the meaning is.
    let reach = if rng.u8(..4) == 0 { datagram.len() } else { datagram.len().min(80) };
    let at = rng.usize(..reach);
    match rng.u8(..8) {
        0 => datagram.truncate(at),
        1 => datagram.extend_from_within(at..reach.min(at + 64)),
        2 => datagram[at] = rng.u8(..),
        3 => datagram[at] = datagram[at].wrapping_add(if rng.bool() { 1 } else { u8::MAX }),
        4 | 5 => {
            let extreme = if rng.bool() { 0 } else { u8::MAX };
            datagram[at..].iter_mut().take(1 << rng.u8(..4)).for_each(|byte| *byte = extreme);
        }
        _ => datagram[at] ^= 1 << rng.u8(..8),
    }
}

/// Works while altered copies of the datagrams to and from `host` overtake their originals.
fn work_among_forgeries(world: &mut World, host: usize) {
    let network = world.cluster.network.clone();
    let macs: Vec<_> =
        (0..world.plan().hosts.len()).map(|to| world.cluster[to].link().nic().hop().0).collect();
    let chance = [0.03, 0.1, 0.4][world.rng.usize(..3)];
    for _ in 0..100 {
        network.start_capture();
        world.churn(2);
        world.step(network.now() + Duration::from_micros(200));
        for Captured { from, frame, .. } in network.take_capture() {
            if let Some(to) = macs.iter().position(|mac| frame.starts_with(mac))
                && (from == world.cluster.port(host) || to == host)
                && world.rng.f64() < chance
                && let Some(forged) = with_udp_payload(&frame, |b| mutate(&mut world.rng, b))
            {
                network.inject(world.cluster.port(to), &forged);
            }
        }
    }
}

#[test]
fn altered_datagrams_harm_only_their_own_connection() {
    for_each_seed(1000, |seed| {
        let plan = Plan { has_casualties: true, has_forgeries: true, ..Plan::random(seed) };
        let forger = plan.hosts.len() - 1;
        let mut world = World::new(Plan { stranger: Some(forger), ..plan });
        world.expect_trouble(forger);
        work_among_forgeries(&mut world, forger);
        // Its connections may be beyond repair, which is its own affair.
        world.kill(forger);
        world.finish();
    });
}

#[test]
fn with_a_key_altered_datagrams_harm_nothing() {
    for_each_seed(200, |seed| {
        let mut world = World::new(Plan::random(seed).keyed());
        work_among_forgeries(&mut world, 0);
        world.finish();
    });
}
