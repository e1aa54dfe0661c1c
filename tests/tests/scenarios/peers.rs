//! Peers that come, go, die and restart.

use std::time::Duration;

use muslin_core::element::{AtomicOp, Scalar};
use muslin_core::{Address, Config, Error, Failure, Options, PeerEvent, Selector, WindowOptions};
use muslin_tests::cluster::Cluster;
use muslin_tests::sim::udp_payload;

use crate::support::*;

#[test]
fn a_removed_peers_index_is_reused_and_its_old_id_is_refused() {
    let mut cluster = Cluster::new(1, 3, Config { peers: 4, ..ROOMY });
    let mut peers = [B, C].map(|host| cluster.introduce(A, host));
    for round in 0..1000 {
        let (index, host) = (round % 2, B + round % 2);
        cluster.deliver(A, host, &pattern(round, 40));
        cluster[A].remove_peer(peers[index]).unwrap();
        let stale = std::mem::replace(&mut peers[index], cluster.introduce(A, host));
        assert_eq!(peers[index].index(), index);
        assert_eq!(cluster[A].inject(stale, b"x").unwrap_err().error, Error::UnknownPeer);
    }
    [A, B, C].into_iter().for_each(|host| cluster.assert_idle(host));
}

#[test]
fn an_absent_host_or_port_gives_an_error_in_ten_seconds_and_holds_up_nobody() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    let closed_port = Address::new(cluster.address(B).ip(), 9);
    for (address, failure) in [
        (Address::v4([10, 0, 0, 99], 7515), Failure::NoAnswer),
        (closed_port, Failure::NoAnswer),
        (Address::v4([192, 0, 2, 1], 7515), Failure::Unreachable),
    ] {
        let (absent, start) = (cluster[A].add_peer(address).unwrap(), cluster.network.now());
        cluster[A].send(absent, "anyone?", 1).unwrap();
        cluster.deliver(A, B, b"meanwhile");
        assert!(cluster.network.now() < start + Duration::from_millis(10));
        assert_eq!(cluster.wait(A, 1).result, Err(failure));
        assert!(cluster.network.now() < start + TEN_SECONDS);
    }
    cluster.assert_idle(A);
}

#[test]
fn each_operation_on_a_dead_peer_fails_once_in_ten_seconds_while_others_go_on() {
    let (mut cluster, b) = acquainted(3, ROOMY);
    let window = cluster.expose(vec![0u64], WindowOptions::READ_WRITE);
    cluster.deliver(A, B, b"alive");
    cluster.kill(B);
    let start = cluster.network.now();
    let send = cluster[A].send(b, "dead", 1).unwrap();
    cluster[A].read(window, zeros(8), 2).unwrap();
    cluster[A].fetch(window, AtomicOp::Sum, Scalar::U64, vec![1u64], 3).unwrap();
    let cancelled = cluster[A].cancel(send);
    cluster.deliver(A, C, &pattern(0, MIB));
    assert!(cluster.network.now() < start + Duration::from_millis(100));

    let lost = Failure::PeerLost;
    let expected = [if cancelled { Failure::Cancelled } else { lost }, lost, lost];
    assert_eq!([1, 2, 3].map(|context| cluster.wait(A, context).result), expected.map(Err));
    assert!(cluster.network.now() < start + TEN_SECONDS);
    assert_eq!(cluster.host(A).events, [PeerEvent { peer: b, cause: lost }]);
    cluster.assert_idle(A);
}

#[test]
fn a_peer_that_dies_while_it_is_merely_awaited_is_noticed_in_ten_seconds() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster[A].send(b, zeros(MIB), 1).unwrap();
    cluster.run_for(Duration::from_secs(20));
    cluster.kill(B);
    assert!(cluster.run_within(TEN_SECONDS, |cluster| cluster[A].unfinished(None) == 0));
    assert_eq!(cluster.wait(A, 1).result, Err(Failure::PeerLost));
}

#[test]
fn a_restarted_peer_is_told_from_its_former_self_and_old_frames_do_nothing() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster.network.start_capture();
    cluster.deliver(A, B, b"old");
    cluster.deliver(B, A, b"old");
    let old_frames = cluster.network.take_capture();

    cluster.restart(B);
    cluster[A].send(b, "for the former self", 1).unwrap();
    assert_eq!(cluster.wait(A, 1).result, Err(Failure::PeerRestarted));
    for _ in 0..2 {
        old_frames.iter().for_each(|frame| cluster.network.replay(frame));
        cluster.assert_idle(A);
        cluster.assert_idle(B);
        cluster.deliver(A, B, b"new");
        cluster.deliver(B, A, b"new");
    }
    assert!(cluster[B].traffic().dropped_stray > 0);
    assert_eq!(cluster[B].traffic().connections, 1);
}

#[test]
fn a_peer_that_starts_two_seconds_late_gets_what_was_sent() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster.kill(B);
    cluster[A].send(b, "patient", 1).unwrap();
    cluster.run_for(Duration::from_secs(2));
    assert_eq!(cluster[A].unfinished(None), 1);
    cluster.restart(B);
    assert_eq!(cluster.receive(B, Selector::UNTAGGED, 8).bytes(), b"patient");
    cluster.succeed(A, 1);
}

#[test]
fn one_peer_more_than_the_table_holds_gets_a_clear_error() {
    let mut cluster = Cluster::new(1, 6, Config { peers: 4, ..ROOMY });
    for client in 1..6 {
        let server = cluster.introduce(client, A);
        cluster[client].send(server, vec![client as u8], 1).unwrap();
    }
    let (served, refused): (Vec<_>, Vec<_>) =
        (1..6).map(|client| cluster.wait(client, 1).result).partition(Result::is_ok);
    assert_eq!((served.len(), refused), (4, vec![Err(Failure::PeerFull)]));
    (0..4).for_each(|_| _ = cluster.receive(A, Selector::UNTAGGED, 1));
    cluster.assert_idle(A);
}

#[test]
fn a_last_message_arrives_and_both_ends_close_soon_whichever_datagram_is_lost() {
    for lost in 0.. {
        let (mut cluster, b) = acquainted(2, ROOMY);
        let mut numbers = 0..;
        cluster.network.drop_if(move |transit| {
            udp_payload(transit.frame).is_some() && numbers.next() == Some(lost)
        });
        cluster.network.start_capture();
        cluster[A].send(b, "farewell", Options::new(1)).unwrap();
        cluster[A].close(TEN_SECONDS);
        assert_eq!(cluster.receive(B, Selector::UNTAGGED, 8).bytes(), b"farewell");
        cluster[B].close(TEN_SECONDS);
        // Each exits as soon as it may, and answers nothing more.
        let limit = cluster.network.now() + Duration::from_millis(200);
        while cluster.hosts().iter().any(|host| host.is_alive()) {
            assert!(cluster.step(limit), "still open, having lost datagram {lost}");
            for host in [A, B] {
                if cluster.host(host).is_alive() && cluster[host].is_closed() {
                    cluster.kill(host);
                }
            }
        }
        assert_eq!(cluster.wait(A, 1).result, Ok(()), "having lost datagram {lost}");
        let frames = cluster.network.take_capture();
        if frames.iter().filter_map(|sent| udp_payload(&sent.frame)).count() <= lost {
            assert!(lost > 5, "a handshake, a message and a close take more than that");
            break;
        }
    }
}

#[test]
fn a_dead_peer_is_noticed_while_more_is_posted_behind_a_refusal() {
    let (mut cluster, peer) = acquainted(2, Config { early: 0, ..ROOMY });
    cluster[A].send(peer, "refused", 1).unwrap();
    cluster.run_for(Duration::from_millis(10));
    cluster.kill(B);
    for _ in 0..20 {
        cluster[A].send(peer, "behind it", 2).unwrap();
        cluster.run_for(TEN_SECONDS / 20);
    }
    let first = cluster.host(A).completions.iter().find(|done| done.context == 1);
    assert_eq!(first.map(|done| done.result), Some(Err(Failure::PeerLost)));
}

#[test]
fn a_late_datagram_of_a_connection_that_never_opened_here_is_not_taken_for_the_next() {
    const WELCOME: u8 = 10;
    let (mut cluster, peer) = acquainted(2, ROOMY);
    cluster
        .network
        .drop_if(|transit| udp_payload(transit.frame).is_some_and(|bytes| bytes[1] == WELCOME));
    cluster[A].watch(peer, true).unwrap();
    cluster.run_until(|cluster| cluster[B].traffic().connections == 1);
    cluster.network.start_capture();
    let back = cluster.introduce(B, A);
    cluster[B].send(back, "old", 1).unwrap();
    cluster.run_for(Duration::from_micros(100));
    let old = cluster.network.take_capture();

    cluster.restart(B);
    cluster.network.clear_filter();
    cluster.run_until(|cluster| cluster[A].traffic().connections == 1);
    let carries_old =
        |frame: &[u8]| udp_payload(frame).is_some_and(|bytes| bytes.ends_with(b"old"));
    cluster.network.replay(old.iter().find(|captured| carries_old(&captured.frame)).unwrap());
    cluster.run_for(Duration::from_micros(100));
    cluster.deliver(B, A, b"new");
}
