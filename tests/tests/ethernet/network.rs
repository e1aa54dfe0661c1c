//! The simulated network's own faults: a fault that did nothing would make other tests hollow.

use std::time::Duration;

use muslin_core::link::{Link, Nic};
use muslin_tests::sim::{Bottleneck, BurstLoss, Faults, Network, Stats, udp_payload};

use crate::support::*;

const COUNT: u16 = 1000;

/// Sends numbered frames of 125 bytes at once. Returns each arrival's time in ns and its number.
fn run(seed: u64, faults: Faults) -> (Vec<(u64, u16)>, Stats) {
    let (network, mut a, mut b) = pair(seed);
    network.set_faults(faults);
    let start = network.now();
    for number in 0..COUNT {
        send(&mut a, direct(&b), &[&number.to_le_bytes()[..], &[0; 81]].concat()).unwrap();
    }
    let mut arrivals = Vec::new();
    while let Some(now) = network.next_event() {
        network.advance_to(now);
        let mut note = |_: &_, bytes: &mut [u8]| {
            arrivals.push((now.nanos_since(start), u16::from_le_bytes([bytes[0], bytes[1]])));
        };
        while b.receive(now, &mut note) > 0 {}
    }
    (arrivals, network.stats())
}

fn pair(seed: u64) -> (Network, Host, Host) {
    let network = Network::new(seed);
    let (mut a, mut b) = (network.host(0), network.host(1));
    poll(&network, &mut a);
    poll(&network, &mut b);
    poll(&network, &mut a);
    (network, a, b)
}

/// Whether a datagram passes from `a` to `b`, and whether one passes back.
fn passes(network: &Network, a: &mut Host, b: &mut Host) -> [bool; 2] {
    send(a, direct(b), b"there").unwrap();
    send(b, direct(a), b"back").unwrap();
    [b, a].map(|host| !poll(network, host).is_empty())
}

#[test]
fn a_seed_decides_every_loss_copy_and_reordering() {
    let faults = Faults { loss: 0.1, duplication: 0.1, reordering: 0.1, ..Faults::default() };
    let (arrivals, stats) = run(1, faults);
    assert_eq!(run(1, faults).0, arrivals);
    assert_ne!(run(2, faults).0, arrivals);
    assert_eq!(arrivals.len() as u64, u64::from(COUNT) - stats.dropped() + stats.duplicated);
    assert!([stats.lost, stats.duplicated, stats.reordered].iter().all(|n| (50..150).contains(n)));
    assert!(!arrivals.is_sorted_by_key(|&(_, number)| number));
}

#[test]
fn bursts_take_consecutive_frames() {
    let burst_loss = Some(BurstLoss { chance: 0.02, frames: 7 });
    let (arrivals, stats) = run(1, Faults { burst_loss, ..Faults::default() });
    assert!(stats.lost > 0 && arrivals.windows(2).all(|two| (two[1].1 - two[0].1 - 1) % 7 == 0));
}

#[test]
fn jitter_delays_frames_but_keeps_their_order() {
    let (arrivals, _) = run(1, Faults { jitter: Duration::from_micros(20), ..Faults::default() });
    assert!(arrivals.iter().map(|&(_, number)| number).eq(0..COUNT));
    assert!((20_000..=25_000).contains(&arrivals.last().unwrap().0));
}

#[test]
fn a_bottleneck_spaces_frames_and_drops_those_beyond_its_queue() {
    let bottleneck = Some(Bottleneck { bits_per_second: 1_000_000_000, queue_bytes: 375 });
    let (arrivals, stats) = run(1, Faults { bottleneck, ..Faults::default() });
    assert_eq!((arrivals, stats.queue_full), (vec![(6000, 0), (7000, 1), (8000, 2)], 997));
}

#[test]
fn a_path_mtu_drops_only_longer_packets() {
    let arrived = |mtu| run(1, Faults { path_mtu: Some(mtu), ..Faults::default() }).0.len();
    assert_eq!([arrived(110), arrived(111)], [0, COUNT.into()]);
}

#[test]
fn each_kind_of_cut_stops_frames_until_it_is_mended() {
    let (network, mut a, mut b) = pair(0);
    let (port_a, port_b) = (a.nic().port(), b.nic().port());
    network.partition(&[port_a], &[port_b]);
    assert_eq!(passes(&network, &mut a, &mut b), [false, false]);
    network.heal();
    network.set_faults_between(port_a, port_b, Faults { loss: 1.0, ..Faults::default() });
    assert_eq!(passes(&network, &mut a, &mut b), [false, true]);
    network.set_faults(Faults::default());
    network.drop_if(|transit| udp_payload(transit.frame) == Some(b"back"));
    assert_eq!(passes(&network, &mut a, &mut b), [true, false]);
    network.clear_filter();
    network.set_carrier(port_b, false);
    assert!(!b.nic_mut().link_up());
    assert_eq!(passes(&network, &mut a, &mut b), [false, false]);
    network.set_carrier(port_b, true);
    assert_eq!(passes(&network, &mut a, &mut b), [true, true]);
    network.unplug(port_b);
    assert_eq!(passes(&network, &mut a, &mut b), [false, false]);
}

#[test]
fn a_captured_frame_can_be_replayed_after_its_sender_is_gone() {
    let (network, mut a, mut b) = pair(0);
    network.start_capture();
    send(&mut a, direct(&b), b"abc").unwrap();
    drop(a);
    network.take_capture().iter().for_each(|captured| network.replay(captured));
    assert_eq!(payloads(&network, &mut b), [b"abc", b"abc"]);
}
