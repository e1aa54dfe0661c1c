//! What a host that nobody added can and cannot do.

use muslin_core::element::{AtomicOp, Description, Scalar};
use muslin_core::{Access, Config, Failure, Key, Options, Selector, Target, WindowOptions};
use muslin_tests::cluster::Cluster;
use muslin_tests::sim::udp_payload;

use crate::support::*;

#[test]
fn a_stranger_can_send_messages_and_be_answered() {
    let mut cluster = Cluster::new(1, 2, ROOMY);
    let b = cluster.introduce(A, B);
    cluster[A].send(b, pattern(0, MIB), 1).unwrap();
    let request = cluster.receive(B, Selector::UNTAGGED, MIB);
    assert!(request.bytes() == pattern(0, MIB));
    let stranger = request.peer.unwrap();
    assert!(!cluster[B].peer(stranger).unwrap().trusted);
    cluster[B].inject(stranger, b"answer").unwrap();
    assert_eq!(cluster.receive(A, Selector::UNTAGGED, 8).bytes(), b"answer");
}

#[test]
fn a_stranger_reaches_only_windows_open_to_all_and_learns_no_keys() {
    let mut cluster = Cluster::new(1, 2, ROOMY);
    let len = Description::ENCODED_LEN;
    let private = cluster.expose(zeros(len), WindowOptions::READ_WRITE);
    let public = cluster.expose(zeros(len), WindowOptions::READ_WRITE.open_to_all());
    let missing = Target { key: Key(1), ..private };
    let (add, byte) = (AtomicOp::Sum, Scalar::U8);
    let atomics = [Access::Atomic(add, byte), Access::Fetch(add, byte)];
    for access in [Access::Write, Access::Read, Access::Describe].into_iter().chain(atomics) {
        let failures = [private, missing, public]
            .map(|window| cluster.perform(A, window, access.clone(), vec![1; len]).err());
        assert_eq!(failures, [Some(Failure::NotTrusted), Some(Failure::NotTrusted), None]);
    }
    assert_eq!([cluster.contents(private), cluster.contents(public)], [zeros(len), vec![3; len]]);

    let a = cluster.introduce(B, A);
    assert_eq!(cluster.perform(A, private, Access::Write, vec![1]), Ok(vec![1]));
    cluster[B].set_trusted(a, false).unwrap();
    assert_eq!(cluster.perform(A, private, Access::Write, vec![2]), Err(Failure::NotTrusted));
}

#[test]
fn a_stranger_past_its_quota_is_slowed_and_leaves_room_for_added_peers() {
    let mut cluster = Cluster::new(1, 3, Config { early: 16, ..ROOMY });
    let b = cluster.introduce(A, B);
    for number in 0..100 {
        cluster[A].send(b, pattern(number, 50), Options::new(1).quiet()).unwrap();
    }
    cluster.run_for(2 * TEN_SECONDS);
    assert!((92..100).contains(&cluster[A].unfinished(None)), "it holds at most half");

    cluster.introduce(B, C);
    let b = cluster.introduce(C, B);
    (0..8).for_each(|tag| _ = cluster[C].inject_tagged(b, tag, b"kept").unwrap());
    cluster.assert_idle(C);
    for number in 0..100 {
        assert_eq!(cluster.receive(B, Selector::UNTAGGED, 50).bytes(), pattern(number, 50));
    }
    cluster.assert_idle(A);
}

#[test]
fn an_unproven_address_takes_no_slot_and_gets_no_more_than_it_sent() {
    let mut cluster = Cluster::new(1, 2, ROOMY);
    let (b, port) = (cluster.introduce(A, B), cluster.port(B));
    cluster.network.drop_if(move |sent| sent.from == port && udp_payload(sent.frame).is_some());
    cluster[A].send(b, "unheard", 1).unwrap();
    while cluster[A].unfinished(None) > 0 {
        cluster.settle();
        let traffic = cluster[B].traffic();
        assert!((1..=traffic.bytes_received).contains(&traffic.bytes_sent));
        assert!(traffic.datagrams_sent <= traffic.datagrams_received);
        assert_eq!(cluster[B].find_peer(cluster.address(A)), None);
    }
    assert_eq!(cluster.wait(A, 1).result, Err(Failure::NoAnswer));
}
