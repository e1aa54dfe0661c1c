//! Partitions, one-way loss, and paths that drop long packets.

use muslin_tests::model::{Action, Plan, World, for_each_seed};
use muslin_tests::sim::Faults;

use crate::{long_outage, mortal_world, short_outage, work_through};

/// Cuts host 0 off from the others in one direction or both, or ends that.
fn isolate(world: &mut World, is_cut: bool, [outwards, inwards]: [bool; 2]) {
    let (network, port) = (&world.cluster.network, world.cluster.port(0));
    network.drop_if(move |transit| {
        is_cut && ((outwards && transit.from == port) || (inwards && transit.to == port))
    });
}

fn directions(seed: u64) -> [bool; 2] {
    [[true, true], [true, false], [false, true]][(seed % 3) as usize]
}

#[test]
fn a_partition_or_one_way_loss_that_heals_in_time_fails_nothing() {
    for_each_seed(600, |seed| {
        let mut world = World::new(Plan::any(seed));
        let outage = short_outage(&mut world);
        work_through(world, outage, |world, is_cut| isolate(world, is_cut, directions(seed)));
    });
}

#[test]
fn a_longer_one_fails_only_the_connections_across_it() {
    for_each_seed(600, |seed| {
        let mut world = mortal_world(seed);
        world.expect_trouble(0);
        let outage = long_outage(&mut world);
        work_through(world, outage, |world, is_cut| isolate(world, is_cut, directions(seed)));
    });
}

fn narrow(world: &mut World) {
    let path_mtu = Some(world.rng.usize(576..1500));
    world.cluster.network.set_faults(Faults { path_mtu, ..world.plan().faults });
}

#[test]
fn a_path_that_is_narrower_than_both_ends_fails_nothing() {
    for_each_seed(400, |seed| {
        let mut world = World::new(Plan::any(seed));
        narrow(&mut world);
        world.churn(150);
        world.finish();
    });
}

#[test]
fn a_path_that_narrows_during_transfers_fails_nothing() {
    for_each_seed(400, |seed| {
        let mut world = World::new(Plan { longest: 30_000, ..Plan::any(seed) });
        world.churn(60);
        for action in [Action::Send, Action::Write, Action::Read, Action::Atomic] {
            world.act(0, action, 1);
        }
        let head_start = world.plan().faults.delay * world.rng.u32(1..8);
        world.run_for(head_start);
        narrow(&mut world);
        world.churn(40);
        world.finish();
    });
}
