//! A server with a small address table among more strangers than it holds, and under floods.

use std::time::Duration;

use fastrand::Rng;
use muslin_core::{Config, Failure, Options, Pool, Selector};
use muslin_tests::cluster::Cluster;
use muslin_tests::sim::{udp_payload, with_udp_payload};

use crate::support::*;

const SERVER: Config = Config { peers: 4, early: 16, ..ROOMY };

/// A new host sends the server `B` one message. Gives the host, and how its send ended.
fn visit(cluster: &mut Cluster) -> (usize, Result<(), Failure>) {
    let visitor = cluster.add(Config::FIRMWARE);
    let server = cluster.introduce(visitor, B);
    cluster[visitor].send(server, pattern(visitor, 40), 1).unwrap();
    let result = cluster.wait(visitor, 1).result;
    if result.is_ok() {
        assert_eq!(cluster.receive(B, Selector::UNTAGGED, 40).bytes(), pattern(visitor, 40));
    }
    (visitor, result)
}

#[test]
fn clients_that_close_never_fill_a_server() {
    let (mut cluster, _) = acquainted(2, SERVER);
    for _ in 0..50 {
        let (visitor, result) = visit(&mut cluster);
        assert_eq!(result, Ok(()));
        cluster[visitor].close(Duration::from_secs(1));
        cluster.run_until(|cluster| cluster[visitor].is_closed());
    }
    assert!(cluster.network.now().as_nanos() < SERVER.idle_timeout.as_nanos() as u64);
    assert!(cluster[B].traffic().peers_reclaimed >= 47);
    cluster.deliver(A, B, b"an added peer keeps its slot");
}

#[test]
fn killed_clients_hold_a_servers_slots_only_for_the_idle_timeout() {
    let (mut cluster, _) = acquainted(2, SERVER);
    for _ in 0..5 {
        for expected in [Ok(()), Ok(()), Ok(()), Err(Failure::PeerFull)] {
            let (visitor, result) = visit(&mut cluster);
            assert_eq!(result, expected);
            cluster.kill(visitor);
        }
        cluster.deliver(A, B, b"an added peer gets into a full server");
        cluster.run_for(SERVER.idle_timeout + Duration::from_secs(1));
    }
    assert_eq!(cluster[B].traffic().peers_reclaimed, 12);
}

#[test]
fn a_flood_of_handshakes_and_junk_takes_no_slot_draws_less_and_stops_no_transfer() {
    const SOURCE_PORT: std::ops::Range<usize> = 34..36;
    let mut cluster = Cluster::new(1, 3, SERVER);
    let (b, server, flooder) = (cluster.introduce(C, B), cluster.port(B), cluster.port(C));
    cluster.network.start_capture();
    cluster[C].inject(b, b"gives the flood its first datagram").unwrap();
    cluster.receive(B, Selector::UNTAGGED, 64);
    let mut frames = cluster.network.take_capture().into_iter();
    let hello = frames.find(|sent| sent.from == flooder && udp_payload(&sent.frame).is_some());
    let mut hello = hello.unwrap().frame;

    let (network, mut rng) = (cluster.network.clone(), Rng::with_seed(1));
    let mut flood = || {
        hello[SOURCE_PORT].copy_from_slice(&rng.u16(10_000..).to_be_bytes());
        let frame = with_udp_payload(&hello, |datagram| {
            // The version and the kind are kept or not, so that the junk gets to every parser.
            if let Some(kept) = [Some(0), Some(1), Some(2), None][rng.usize(..4)] {
                datagram.resize(rng.usize(2..200), 0);
                rng.fill(&mut datagram[kept..]);
            }
        });
        network.inject(server, &frame.unwrap());
    };

    cluster.settle();
    let (vacant, before) = (cluster[B].vacant(Pool::Peers), *cluster[B].traffic());
    for _ in 0..500 {
        (0..40).for_each(|_| flood());
        cluster.run_for(Duration::from_micros(20));
    }
    let after = *cluster[B].traffic();
    assert_eq!(after.datagrams_received - before.datagrams_received, 20_000);
    let answered = after.bytes_sent - before.bytes_sent;
    assert!((1..=after.bytes_received - before.bytes_received).contains(&answered));
    assert_eq!(cluster[B].vacant(Pool::Peers), vacant);

    // A known peer's handshake and transfer, with a burst of the flood before every poll.
    cluster.introduce(B, A);
    let b = cluster.introduce(A, B);
    cluster[A].send(b, pattern(0, 100_000), 1).unwrap();
    cluster[B].receive(Selector::UNTAGGED, zeros(100_000), 1).unwrap();
    let is_done = cluster.run_within(Duration::from_millis(20), |cluster| {
        (network.waiting(server)..31).for_each(|_| flood());
        !cluster.host(B).completions.is_empty()
    });
    assert!(is_done && cluster.succeed(B, 1).bytes() == pattern(0, 100_000));
    cluster.assert_idle(B);
}

#[test]
fn unmatched_messages_from_every_stranger_leave_room_for_an_added_peer() {
    let (mut cluster, b) = acquainted(2, SERVER);
    for _ in 0..8 {
        let stranger = cluster.add(ROOMY);
        let server = cluster.introduce(stranger, B);
        for _ in 0..200 {
            cluster[stranger].send(server, zeros(60_000), Options::new(0).quiet()).unwrap();
        }
    }
    cluster.run_for(TEN_SECONDS);
    assert_eq!(cluster[B].vacant(Pool::Peers), 0);
    assert!((SERVER.early / 4..SERVER.early / 2).contains(&cluster[B].vacant(Pool::Early)));

    cluster[A].send_tagged(b, 7, pattern(0, 4000), 1).unwrap();
    cluster.succeed(A, 1);
    assert_eq!(cluster.receive(B, Selector::tag(7), 4000).bytes(), pattern(0, 4000));
}

#[test]
fn clients_that_leave_unwanted_messages_never_fill_a_server_and_none_is_lost() {
    let (mut cluster, _) = acquainted(2, SERVER);
    for round in 0..8 {
        let visitor = cluster.add(Config::FIRMWARE);
        let server = cluster.introduce(visitor, B);
        cluster[visitor].send_tagged(server, 9, pattern(round, 20), 1).unwrap();
        cluster.succeed(visitor, 1);
        cluster[visitor].close(Duration::from_secs(1));
        cluster.run_until(|cluster| cluster[visitor].is_closed());
    }
    for round in 0..8 {
        assert_eq!(cluster.receive(B, Selector::tag(9), 20).bytes(), pattern(round, 20));
    }
    cluster.assert_idle(B);
}
