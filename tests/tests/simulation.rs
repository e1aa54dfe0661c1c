//! Random operations on random clusters, held to the model. See [`muslin_tests::model`].

use muslin_tests::model::{Plan, World, for_each_seed};

#[test]
fn random_operations_on_any_network_match_the_model() {
    for_each_seed(2000, |seed| {
        let mut world = World::new(Plan::any(seed));
        world.churn(200);
        world.finish();
    });
}

#[test]
fn a_handshake_outlasts_several_bursts_of_loss() {
    // A fifth of the frames are lost, and bursts of ten fall on one pair's ARP and greetings.
    let mut world = World::new(Plan::any(71_745));
    world.churn(200);
    world.finish();
}

#[test]
fn long_runs_match_the_model() {
    for_each_seed(40, |seed| {
        let mut world = World::new(Plan::any(!seed));
        world.churn(5000);
        world.finish();
    });
}

#[test]
fn a_seed_gives_the_same_frames_at_the_same_times() {
    let frames = |seed| {
        let mut world = World::new(Plan::any(seed));
        let network = world.cluster.network.clone();
        network.start_capture();
        world.churn(200);
        world.finish();
        network.take_capture()
    };
    for_each_seed(20, |seed| {
        let first = frames(seed);
        assert!(!first.is_empty() && first == frames(seed));
    });
}
