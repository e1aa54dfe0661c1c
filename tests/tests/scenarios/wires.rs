//! Endpoints on bad networks, small devices and odd frame sizes.

use std::time::Duration;

use muslin_core::element::{AtomicOp, Scalar};
use muslin_core::{Access, Config, Failure, Selector, WindowOptions};
use muslin_tests::cluster::{Cluster, HostSpec};
use muslin_tests::sim::{Bottleneck, Faults, udp_payload};

use crate::support::*;

fn pair_of(config: Config, adjust: impl Fn(&mut HostSpec)) -> Cluster {
    let mut cluster = Cluster::new(1, 0, config);
    for _ in [A, B] {
        cluster.add_with(config, &adjust);
    }
    cluster.introduce(B, A);
    cluster
}

#[test]
fn sends_and_fetch_adds_take_effect_once_and_in_order_on_a_bad_network() {
    for offloads_checksum in [false, true] {
        let mut cluster = pair_of(ROOMY, |host| host.nic.offloads_checksum = offloads_checksum);
        let [loss, duplication, reordering, corruption] = [0.05; 4];
        let faults = Faults { loss, duplication, reordering, corruption, ..Faults::default() };
        cluster.network.set_faults(faults);
        let counter = cluster.expose(vec![0u64], WindowOptions::READ_WRITE);
        let message = |number: u64| pattern(number as usize, number as usize % 2000);
        for batch in (0..10_000).step_by(100).map(|first| first..first + 100) {
            for number in batch.clone() {
                cluster[B].receive(Selector::UNTAGGED, zeros(2000), number).unwrap();
                cluster[A].inject(counter.peer, &message(number)).unwrap();
                cluster[A].fetch(counter, AtomicOp::Sum, Scalar::U64, vec![1u64], number).unwrap();
            }
            for number in batch {
                assert_eq!(cluster.succeed(B, number).bytes(), message(number));
                assert_eq!(elements::<u64>(cluster.succeed(A, number)), [number]);
            }
        }
        assert_eq!(cluster.contents(counter), 10_000u64.to_ne_bytes());
        let stats = cluster.network.stats();
        assert!(stats.lost.min(stats.duplicated).min(stats.reordered).min(stats.corrupted) > 100);
        cluster.assert_idle(A);
        cluster.assert_idle(B);
    }
}

#[test]
fn a_long_message_passes_through_eight_buffers_and_partial_bursts() {
    let mut cluster = pair_of(Config { packets: 8, ..ROOMY }, |host| {
        (host.nic.transmit_frames, host.nic.receive_frames) = (8, 8);
        (host.nic.transmit_burst, host.nic.receive_burst) = (3, 3);
    });
    // A leaked packet slot would stop the later rounds.
    for round in 0..2 {
        cluster.deliver(A, B, &pattern(round, 4 * MIB));
        cluster.deliver(A, B, b"next");
    }
    cluster.assert_idle(A);
    cluster.assert_idle(B);
}

#[test]
fn sizes_around_one_and_two_frames_arrive_whole_and_fill_the_mtu() {
    for (mtu, vlan) in [576, 1500, 9000].into_iter().flat_map(|mtu| [(mtu, None), (mtu, Some(7))]) {
        let mut cluster = pair_of(ROOMY, |host| {
            (host.link.mtu, host.link.vlan) = (Some(mtu), vlan);
            host.nic.max_frame = mtu + if vlan.is_some() { 18 } else { 14 };
        });
        let window = cluster.expose(zeros(2 * mtu), WindowOptions::READ_WRITE);
        cluster.network.start_capture();
        for len in (mtu - 120..mtu).chain(2 * mtu - 200..2 * mtu - 100) {
            let bytes = pattern(len, len);
            cluster.deliver(A, B, &bytes);
            cluster.perform(A, window, Access::Write, bytes.clone()).unwrap();
            assert!(cluster.perform(A, window, Access::Read, zeros(len)) == Ok(bytes));
        }
        let frames = cluster.network.take_capture();
        let longest = frames.iter().filter_map(|sent| Some(udp_payload(&sent.frame)?.len())).max();
        assert_eq!(longest, Some(mtu - 28));
    }
}

#[test]
fn ends_with_unlike_mtus_use_the_smaller() {
    let mut cluster = Cluster::new(1, 1, ROOMY);
    cluster.add_with(ROOMY, |host| (host.link.mtu, host.nic.max_frame) = (Some(9000), 9014));
    cluster.deliver(B, A, &pattern(0, MIB));
    let a = cluster.introduce(B, A);
    assert_eq!(cluster[B].peer(a).unwrap().max_datagram, 1472);
    assert_eq!(cluster[B].traffic().mtu_reductions, 0);
}

#[test]
fn a_path_whose_mtu_falls_mid_message_is_still_crossed() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster[A].send(b, pattern(0, MIB), 1).unwrap();
    cluster[B].receive(Selector::UNTAGGED, zeros(MIB), 1).unwrap();
    cluster.run_into_transfer(B);
    cluster.network.set_faults(Faults { path_mtu: Some(1280), ..Faults::default() });
    assert!(cluster.succeed(B, 1).bytes() == pattern(0, MIB));
    assert_eq!(cluster[A].peer(b).unwrap().max_datagram, 1232);
}

#[test]
fn traffic_resumes_after_a_late_link_and_a_short_flap() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    let outage = |cluster: &mut Cluster, host| {
        cluster.network.set_carrier(cluster.port(host), false);
        cluster.run_for(Duration::from_secs(3));
        assert_eq!(cluster[A].unfinished(None), 1);
        cluster.network.set_carrier(cluster.port(host), true);
    };
    cluster[A].send(b, pattern(0, 4 * MIB), 1).unwrap();
    cluster[B].receive(Selector::UNTAGGED, zeros(4 * MIB), 1).unwrap();
    for host in [A, B, A] {
        outage(&mut cluster, host);
        cluster.run_into_transfer(B);
    }
    assert!(cluster.succeed(B, 1).bytes() == pattern(0, 4 * MIB));
    cluster.succeed(A, 1);
}

#[test]
fn a_long_outage_fails_both_ends_visibly_and_new_work_then_passes() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster[A].send(b, pattern(0, MIB), 1).unwrap();
    cluster[B].receive(Selector::UNTAGGED, zeros(MIB), 1).unwrap();
    cluster.run_into_transfer(B);
    cluster.network.set_carrier(cluster.port(B), false);
    assert_eq!([A, B].map(|host| cluster.wait(host, 1).result), [Err(Failure::PeerLost); 2]);
    cluster.network.set_carrier(cluster.port(B), true);
    cluster.deliver(A, B, b"again");
}

#[test]
fn a_datagram_lost_anywhere_in_a_long_message_is_the_only_one_sent_again() {
    for lost in (0..180).step_by(7) {
        let (mut cluster, _) = acquainted(2, ROOMY);
        // Each datagram takes its time, so that acknowledgements end within a sender's burst.
        let bottleneck = Some(Bottleneck { bits_per_second: 1_000_000_000, queue_bytes: MIB });
        cluster.network.set_faults(Faults { bottleneck, ..Faults::default() });
        cluster.deliver(A, B, &zeros(MIB));
        let mut full_frames = 0..;
        cluster
            .network
            .drop_if(move |it| it.frame.len() > 1000 && full_frames.next() == Some(lost));
        let before = cluster[A].traffic().retransmissions;
        cluster.deliver(A, B, &pattern(lost, MIB / 2));
        assert_eq!(cluster[A].traffic().retransmissions - before, 1, "datagram {lost} was lost");
    }
}
