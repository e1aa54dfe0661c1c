//! Counts that wrap. Packet numbers and positions do so early in every connection.

use std::time::Duration;

use muslin_core::Config;
use muslin_tests::model::{Action, Plan, World};
use muslin_tests::sim::Faults;

#[test]
fn lane_counts_wrap_amid_refusals_and_loss() {
    let mut plan = Plan { longest: 16, ..Plan::calm(0, 2) };
    plan.faults = Faults { loss: 0.02, ..plan.faults };
    plan.hosts[1].config = Config { early: 4, events: 4, receives: 8, ..plan.hosts[1].config };
    let mut world = World::new(plan);
    let has_wrapped = |world: &World| {
        let counters = world.cluster[0].counters();
        counters.sends.done.min(counters.writes.done) > u64::from(u16::MAX) + 1000
    };
    while !has_wrapped(&world) {
        for _ in 0..8 {
            world.act(0, Action::Send, 1);
            world.act(0, Action::Stamp, 1);
            world.act(1, Action::ReceiveAny, 0);
        }
        world.act(1, Action::Cancel, 0);
        world.run_for(Duration::from_micros(50));
        assert!(world.cluster.network.now().as_nanos() < 60_000_000_000, "stalled");
    }
    assert!(world.cluster[1].counters().refusals > 1000);
    assert_eq!(world.cluster[0].traffic().connections, 1);
    world.finish();
}
