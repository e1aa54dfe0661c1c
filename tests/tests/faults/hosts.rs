//! Hosts that pause, die, restart, or lose track of time.

use std::time::Duration;

use muslin_tests::model::{Action, Plan, World, for_each_seed};

use crate::{long_outage, mortal_world, short_outage, work_through};

fn pause(world: &mut World, is_paused: bool) {
    world.cluster.host_mut(0).paused = is_paused;
}

#[test]
fn a_pause_of_seconds_fails_nothing() {
    for_each_seed(400, |seed| {
        let mut world = World::new(Plan::any(seed));
        let outage = short_outage(&mut world);
        work_through(world, outage, pause);
    });
}

#[test]
fn a_pause_past_the_timeout_fails_only_that_hosts_connections() {
    for_each_seed(400, |seed| {
        let mut world = mortal_world(seed);
        world.expect_trouble(0);
        let outage = long_outage(&mut world);
        work_through(world, outage, pause);
    });
}

#[test]
fn deaths_and_restarts_at_random_end_every_operation_once() {
    for_each_seed(800, |seed| {
        let mut world = mortal_world(seed);
        for _ in 0..3 {
            let (work, victim) = (world.rng.usize(..80), world.any_host());
            world.churn(work);
            if world.rng.u8(..4) == 0 { world.kill(victim) } else { world.restart(victim) }
        }
        world.churn(40);
        world.finish();
    });
}

/// Starts `action` from host 0 to host 1, and takes `steps` steps. None if it is over by then.
fn part_way(seed: u64, (prelude, action): (Option<Action>, Action), steps: usize) -> Option<World> {
    let mut world = World::new(Plan { has_casualties: true, ..Plan::calm(seed, 2) });
    for prelude in prelude.into_iter().flat_map(|prelude| [prelude; 6]) {
        world.act(1, prelude, 0);
    }
    world.act(0, action, 1);
    let limit = world.cluster.network.now() + Duration::from_millis(10);
    (0..steps).all(|_| world.step(limit)).then_some(world)
}

#[test]
fn either_end_can_die_or_restart_at_each_step_of_each_operation() {
    let operations = [
        (None, Action::Send),
        (Some(Action::ReceiveAny), Action::Send),
        (Some(Action::ReceiveMulti), Action::Send),
        (None, Action::Write),
        (None, Action::Read),
        (None, Action::Atomic),
        (None, Action::Fetch),
    ];
    for_each_seed(56, |seed| {
        let operation = operations[seed as usize % operations.len()];
        for (victim, restarts) in [(0, false), (0, true), (1, false), (1, true)] {
            for mut world in (0..).map_while(|steps| part_way(seed, operation, steps)) {
                world.kill(victim);
                if restarts {
                    world.restart(victim);
                    world.act(victim, Action::Send, 1 - victim);
                }
                world.finish();
            }
        }
    });
}

#[test]
fn clocks_that_jump_either_way_fail_nothing() {
    for_each_seed(500, |seed| {
        let mut world = World::new(Plan::any(seed));
        for _ in 0..8 {
            world.churn(20);
            // From a microsecond to most of a day.
            let (host, jump) = (world.any_host(), 1 << world.rng.u32(10..47));
            world.cluster.host_mut(host).clock_offset +=
                if world.rng.bool() { jump } else { -jump };
        }
        world.finish();
    });
}
