//! Congestion control, on the simulator's clock. `--nocapture` shows the figures.

use std::sync::Arc;
use std::time::Duration;

use muslin_core::{Config, Target, WindowOptions};
use muslin_tests::cluster::Cluster;
use muslin_tests::sim::{Bottleneck, Faults};

const GIGABIT: u64 = 1_000_000_000;

/// What a full frame of 1514 bytes carries of a write.
const EFFICIENCY: f64 = 1436.0 / 1514.0;

const SENDER: Config = Config { transmits: 4096, packets: 1 << 16, ..Config::FIRMWARE };
const RECEIVER: Config =
    Config { peers: 512, services: 512, reorder_bytes: 32 << 20, ..Config::FIRMWARE };

/// Senders that write to host 0 as fast as they can.
struct Flows {
    cluster: Cluster,
    targets: Vec<Target>,
    block: Arc<[u8]>,
    /// How many blocks each keeps posted.
    depth: usize,
}

impl Flows {
    fn new(senders: usize, block: usize, depth: usize, ring_frames: usize, faults: Faults) -> Self {
        let mut cluster = Cluster::new(1, 0, SENDER);
        cluster.add_with(RECEIVER, |spec| spec.nic.receive_frames = ring_frames);
        cluster.network.set_faults(faults);
        let key = cluster[0]
            .open_window(vec![0u8; block], WindowOptions::READ_WRITE.open_to_all())
            .unwrap();
        let targets = (0..senders).map(|_| {
            let sender = cluster.add(SENDER);
            Target::new(cluster.introduce(sender, 0), key)
        });
        Self { targets: targets.collect(), cluster, block: vec![7; block].into(), depth }
    }

    /// Runs for `duration`, and returns the bits a second that each sender had confirmed.
    fn run(&mut self, duration: Duration) -> Vec<f64> {
        let mut blocks = vec![0; self.targets.len()];
        let end = self.cluster.network.now() + duration;
        loop {
            for (index, &target) in self.targets.iter().enumerate() {
                let sender = index + 1;
                for done in self.cluster.host_mut(sender).completions.drain(..) {
                    assert_eq!(done.result, Ok(()), "sender {sender}");
                    blocks[index] += self.block.len() * 8;
                }
                for _ in self.cluster[sender].unfinished(None)..self.depth {
                    self.cluster[sender].write(target, self.block.clone(), 0).unwrap();
                }
            }
            if !self.cluster.step(end) {
                return blocks.iter().map(|&bits| bits as f64 / duration.as_secs_f64()).collect();
            }
        }
    }
}

fn through(bits_per_second: u64, queue_bytes: usize) -> Faults {
    Faults { bottleneck: Some(Bottleneck { bits_per_second, queue_bytes }), ..Faults::default() }
}

fn jain_fairness(rates: &[f64]) -> f64 {
    let squares: f64 = rates.iter().map(|rate| rate * rate).sum();
    rates.iter().sum::<f64>().powi(2) / (rates.len() as f64 * squares)
}

#[test]
fn many_senders_share_a_shallow_queue_fully_and_fairly() {
    for (senders, queue_frames) in [(256, 64), (64, 32), (16, 64), (2, 32)] {
        let mut flows =
            Flows::new(senders, 64 << 10, 8, 1024, through(10 * GIGABIT, queue_frames * 1514));
        flows.run(Duration::from_millis(20));
        let rates = flows.run(Duration::from_millis(if senders > 16 { 300 } else { 50 }));
        let share = rates.iter().sum::<f64>() / (10 * GIGABIT) as f64;
        let fairness = jain_fairness(&rates);
        assert!(flows.cluster.network.stats().queue_full > 0, "the queue never overflowed");
        println!(
            "{senders} senders, queue of {queue_frames}: goodput {share:.3}, fairness {fairness:.3}"
        );
        assert!(share >= 0.9 && fairness >= 0.9);
    }
}

#[test]
fn long_round_trips_fill_the_link_or_the_window() {
    for (round_trip_ms, gigabits, ring_frames) in [(1, 10, 4096), (20, 1, 4096), (20, 10, 1024)] {
        let rate = gigabits * GIGABIT;
        let round_trip = Duration::from_millis(round_trip_ms);
        let pipe_bytes = (rate as f64 / 8.0 * round_trip.as_secs_f64()) as usize;
        let faults = Faults { delay: round_trip / 2, ..through(rate, pipe_bytes / 2) };
        let mut flows = Flows::new(1, 64 << 10, 256, ring_frames, faults);
        flows.run(round_trip * 30);
        let goodput = flows.run(round_trip * 50)[0];
        let window = (ring_frames * 1514 * 8) as f64 / round_trip.as_secs_f64();
        let share = goodput / (window.min(rate as f64) * EFFICIENCY);
        println!(
            "{round_trip_ms} ms, {gigabits} Gbit/s, {ring_frames} frames: {share:.3} of the limit"
        );
        assert!(share >= 0.9);
    }
}

#[test]
fn scattered_loss_is_not_taken_for_congestion() {
    for loss in [0.01, 0.05] {
        let faults =
            Faults { loss, delay: Duration::from_micros(20), ..through(10 * GIGABIT, 1 << 20) };
        let mut flows = Flows::new(1, 64 << 10, 64, 1024, faults);
        flows.run(Duration::from_millis(10));
        let share = flows.run(Duration::from_millis(100))[0] / ((10 * GIGABIT) as f64 * EFFICIENCY);
        println!("{loss} loss: {share:.3} of the lossless rate");
        assert!(share >= 0.9);
    }
}

#[test]
fn a_sender_that_is_short_of_processor_does_not_take_its_own_delay_for_a_queue() {
    let faults = Faults { loss: 0.05, delay: Duration::from_micros(5), ..Faults::default() };
    let mut flows = Flows::new(1, 64 << 10, 64, 1024, faults);
    flows.cluster.host_mut(1).nanos_per_datagram = 2500;
    flows.run(Duration::from_millis(100));
    let window = flows.cluster[1].peer(flows.targets[0].peer).unwrap().window;
    assert!(window >= 32, "the window fell to {window} packets");
}

#[test]
fn a_lone_lost_datagram_costs_one_timeout() {
    let mut flows = Flows::new(1, 8, 1, 1024, Faults::default());
    flows.run(Duration::from_millis(1));
    let Flows { cluster, targets, .. } = &mut flows;
    cluster.run_for(Duration::from_millis(10));
    let before = *cluster[1].traffic();
    let mut is_first = true;
    cluster.network.drop_if(move |_| std::mem::take(&mut is_first));
    cluster[1].write(targets[0], vec![1u8; 8], 1).unwrap();
    assert_eq!(cluster.wait(1, 1).result, Ok(()));
    let after = cluster[1].traffic();
    assert_eq!(after.timeouts - before.timeouts, 1);
    assert_eq!(after.datagrams_sent - before.datagrams_sent, 2);
}

#[test]
fn one_stall_after_a_burst_does_not_hide_a_queue_for_good() {
    let mut flows = Flows::new(1, 64 << 10, 8, 1024, through(GIGABIT / 10, 64 * 1514));
    while flows.cluster[1].traffic().datagrams_sent < 16 {
        flows.run(Duration::from_nanos(250));
    }
    flows.cluster.host_mut(1).paused = true;
    flows.cluster.run_for(Duration::from_millis(200));
    flows.cluster.host_mut(1).paused = false;
    flows.run(Duration::from_secs(1));
    let before = *flows.cluster[1].traffic();
    flows.run(Duration::from_secs(2));
    let after = flows.cluster[1].traffic();
    let resent = (after.retransmissions - before.retransmissions) as f64
        / (after.datagrams_sent - before.datagrams_sent) as f64;
    assert!(resent < 0.01, "{resent} of the datagrams were repeats");
}
