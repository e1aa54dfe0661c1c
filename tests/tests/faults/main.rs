//! The worst that a network or a host can do, held to the model. See [`muslin_tests::model`].

mod forgery;
mod hosts;
mod paths;
mod wrap;

use std::time::Duration;

use muslin_tests::model::{Plan, World};

/// A random world in which connections may end.
fn mortal_world(seed: u64) -> World {
    World::new(Plan { has_casualties: true, ..Plan::any(seed) })
}

/// Long, but well within the peer timeout.
fn short_outage(world: &mut World) -> Duration {
    Duration::from_millis(world.rng.u64(1..3000))
}

/// Around the peer timeout, or well past it.
fn long_outage(world: &mut World) -> Duration {
    Duration::from_millis(world.rng.u64(7000..12_000))
}

/// Works before, during and after an outage, which `switch` starts and ends.
fn work_through(mut world: World, outage: Duration, mut switch: impl FnMut(&mut World, bool)) {
    let before = world.rng.usize(..80);
    world.churn(before);
    switch(&mut world, true);
    world.churn(30);
    world.run_for(outage);
    switch(&mut world, false);
    world.churn(60);
    world.finish();
}
