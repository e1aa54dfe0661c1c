//! Keyed connections, among those who watch the wire and write to it.

use std::collections::HashSet;
use std::time::Duration;

use muslin_core::{
    Config, Failure, PeerEvent, Selector, Services, SharedKey, Target, WindowOptions,
};
use muslin_tests::cluster::Cluster;
use muslin_tests::sim::{Captured, Faults, udp_payload, with_udp_payload};

use crate::support::*;

const HELLO: u8 = 8;
const WELCOME: u8 = 10;
const REFUSE: u8 = 11;
const RESET: u8 = 12;

/// The bytes of a sealed datagram that are in the clear.
const CLEAR: usize = 10;

fn datagram(sent: &Captured) -> &[u8] {
    udp_payload(&sent.frame).expect("only datagrams are recorded")
}

fn is_sealed(sent: &&Captured) -> bool {
    datagram(sent)[1] < HELLO
}

/// The datagrams that are sent during `work`.
fn record(cluster: &mut Cluster, work: impl FnOnce(&mut Cluster)) -> Vec<Captured> {
    cluster.network.start_capture();
    work(cluster);
    cluster.settle();
    let mut frames = cluster.network.take_capture();
    frames.retain(|sent| udp_payload(&sent.frame).is_some());
    frames
}

fn first_of_kind(frames: &[Captured], kind: u8) -> &Captured {
    frames.iter().find(|sent| datagram(sent)[1] == kind).expect("one was sent")
}

/// A `REFUSE` or `RESET` that someone who saw `like` can make, from the same sender.
fn forged_news(like: &Captured, kind: u8, reason: Failure, echo: &[u8]) -> Vec<u8> {
    let news = [&[1, kind, reason as u8, 0], &[0; 4], echo, &[0x55; 20]].concat();
    with_udp_payload(&like.frame, |bytes| *bytes = news).unwrap()
}

#[test]
fn messages_and_accesses_arrive_whole_on_a_bad_wire() {
    let (mut cluster, b) = acquainted(2, KEYED);
    let faults = Faults { loss: 0.1, duplication: 0.05, reordering: 0.2, ..Faults::default() };
    cluster.network.set_faults(faults);
    for len in [0, 1, 1419, 1420, 1421, 5000, MIB] {
        cluster.deliver(A, B, &pattern(len, len));
    }
    let (window, bytes) = (cluster.expose(zeros(MIB), WindowOptions::READ_WRITE), pattern(1, MIB));
    cluster.perform(A, window, AnyAccess::Write, bytes.clone()).unwrap();
    assert!(cluster.perform(A, window, AnyAccess::Read, zeros(MIB)) == Ok(bytes));
    assert!(cluster[A].traffic().retransmissions > 100);
    assert!(cluster[A].peer(b).unwrap().services.contains(Services::KEYED));
}

#[test]
fn only_the_handshake_and_ten_bytes_of_each_datagram_are_in_the_clear() {
    let frames = |config| {
        let (mut cluster, _) = acquainted(2, config);
        record(&mut cluster, |cluster| {
            (0..200).for_each(|_| cluster.deliver(A, B, &zeros(64)));
            cluster.deliver(A, B, &zeros(200_000));
            cluster[A].close(TEN_SECONDS);
        })
    };
    // The same message is sent over and over, so a byte in the clear takes few values.
    let telling_offsets = |frames: &[Captured]| {
        let values = |at: usize| {
            let bytes = frames.iter().filter(is_sealed).filter_map(|sent| datagram(sent).get(at));
            let mut counts = [0; 256];
            bytes.for_each(|&byte| counts[usize::from(byte)] += 1);
            counts
        };
        let tells = |counts: [usize; 256]| counts.iter().any(|n| n * 8 > counts.iter().sum());
        (CLEAR..1472).filter(|&at| tells(values(at))).count()
    };
    assert!(telling_offsets(&frames(ROOMY)) > 1450);
    let keyed = frames(KEYED);
    assert_eq!(telling_offsets(&keyed), 0);
    let greetings = keyed.iter().filter(|sent| !is_sealed(sent)).map(|sent| datagram(sent)[1]);
    assert_eq!(Vec::from_iter(greetings), [HELLO, 9, HELLO, WELCOME, RESET]);
}

#[test]
fn each_connection_and_direction_has_keys_of_its_own() {
    let (mut cluster, _) = acquainted(2, KEYED);
    let mut seen = HashSet::new();
    for _ in 0..20 {
        let frames = record(&mut cluster, |cluster| {
            cluster.deliver(A, B, &zeros(64));
            cluster.deliver(B, A, &zeros(64));
        });
        for kind in [HELLO, WELCOME] {
            assert!(seen.insert(datagram(first_of_kind(&frames, kind))[32..48].to_vec()));
        }
        // Over the message's zeros, the key stream lies bare.
        for sent in frames.iter().filter(is_sealed).filter(|sent| datagram(sent).len() > 100) {
            assert!(seen.insert(datagram(sent)[48..64].to_vec()));
        }
        let b = cluster.introduce(A, B);
        cluster[A].remove_peer(b).unwrap();
    }
    assert_eq!((seen.len(), cluster[B].traffic().connections), (80, 20));
}

#[test]
fn a_datagram_with_any_bit_changed_or_cut_short_is_dropped_and_counted() {
    let (mut cluster, b) = acquainted(2, KEYED);
    cluster.deliver(A, B, b"connected");
    cluster.settle();
    // The original is held back, so no copy can be taken for a replay.
    cluster.network.drop_if(|_| true);
    let frames = record(&mut cluster, |cluster| _ = cluster[A].send(b, "genuine", 1).unwrap());
    let (sent, len) = (&frames[0], datagram(&frames[0]).len());
    let flips =
        (0..len * 8).map(|bit| with_udp_payload(&sent.frame, |b| b[bit / 8] ^= 1 << (bit % 8)));
    let cuts = (0..len).map(|len| with_udp_payload(&sent.frame, |bytes| bytes.truncate(len)));
    for frame in flips.chain(cuts) {
        cluster.network.inject(cluster.port(B), &frame.unwrap());
        cluster.run_for(Duration::from_micros(1));
    }
    let traffic = *cluster[B].traffic();
    assert!(traffic.dropped_unauthentic >= (len as u64 - 6) * 8, "{traffic:?}");
    let dropped = traffic.dropped_unauthentic + traffic.dropped_malformed + traffic.dropped_stray;
    assert_eq!(dropped + traffic.connections_refused, len as u64 * 9, "{traffic:?}");
    assert_eq!(cluster[B].peek(Selector::UNTAGGED), None);

    cluster.network.inject(cluster.port(B), &sent.frame);
    assert_eq!(cluster.receive(B, Selector::UNTAGGED, 8).bytes(), b"genuine");
}

#[test]
fn replayed_datagrams_and_handshakes_are_dropped_and_counted() {
    let (mut cluster, _) = acquainted(2, KEYED);
    let old = record(&mut cluster, |cluster| cluster.deliver(A, B, b"once"));
    let replay = |cluster: &mut Cluster| {
        old.iter().for_each(|sent| cluster.network.replay(sent));
        [A, B].into_iter().for_each(|host| cluster.assert_idle(host));
    };
    replay(&mut cluster);
    let sealed = old.iter().filter(is_sealed).count() as u64;
    let [at_a, at_b] = [A, B].map(|host| *cluster[host].traffic());
    assert_eq!(
        (at_a.dropped_unauthentic + at_b.dropped_unauthentic, at_b.connections),
        (sealed, 1)
    );

    // Neither the next connection nor the next life of the server takes the old handshake.
    cluster.restart(A);
    cluster.deliver(A, B, b"second");
    for (connections, restarts) in [(2, false), (0, true)] {
        if restarts {
            cluster.restart(B);
        }
        let before = cluster[B].traffic().dropped_stray;
        replay(&mut cluster);
        // The `HELLO` with its cookie, and each datagram or the `RESET` that it drew from `A`.
        assert_eq!(cluster[B].traffic().dropped_stray - before, 1 + sealed);
        assert_eq!(cluster[B].traffic().connections, connections);
    }
}

#[test]
fn a_wrong_missing_or_unexpected_key_is_an_error_that_says_so() {
    let other = Config { key: Some(SharedKey::from_bytes([8; 32])), ..ROOMY };
    for (client, server, failure) in [
        (other, KEYED, Failure::WrongKey),
        (ROOMY, KEYED, Failure::KeyNeeded),
        (KEYED, ROOMY, Failure::KeyUnexpected),
    ] {
        let mut cluster = Cluster::new(1, 1, client);
        cluster.add(server);
        let b = cluster.introduce(A, B);
        cluster[A].send(b, "secret", 1).unwrap();
        assert!(cluster.run_within(Duration::from_secs(2), |c| c[A].unfinished(None) == 0));
        assert_eq!(cluster.wait(A, 1).result, Err(failure));
        assert_eq!(cluster[B].peers().count(), 0);
        assert!(cluster[B].traffic().connections_refused > 0);
        cluster.assert_idle(B);
    }
}

#[test]
fn forged_bad_news_does_not_end_a_connection_even_to_a_peer_that_pauses() {
    let (mut cluster, b) = acquainted(2, KEYED);
    let frames = record(&mut cluster, |cluster| cluster.deliver(A, B, b"connected"));
    let welcome = first_of_kind(&frames, WELCOME);
    for pause in [0, 5] {
        cluster.host_mut(B).paused = true;
        cluster[A].send(b, "patient", 1).unwrap();
        for (kind, tag) in [(RESET, 4..8), (RESET, 8..12), (REFUSE, 4..8), (REFUSE, 8..12)] {
            let news = forged_news(welcome, kind, Failure::PeerClosed, &datagram(welcome)[tag]);
            cluster.network.inject(cluster.port(A), &news);
        }
        cluster.run_for(Duration::from_secs(pause));
        cluster.host_mut(B).paused = false;
        cluster.succeed(A, 1);
    }
    cluster.run_for(2 * TEN_SECONDS);
    assert_eq!((&cluster.host(A).events[..], cluster[A].traffic().connections), (&[][..], 1));
}

#[test]
fn a_forged_refusal_does_not_stop_a_handshake_that_is_answered() {
    let (mut cluster, b) = acquainted(2, KEYED);
    let frames = record(&mut cluster, |cluster| cluster.deliver(A, B, b"connected"));
    cluster[A].remove_peer(b).unwrap();
    let b = cluster.introduce(A, B);
    cluster.host_mut(B).paused = true;
    let hellos = record(&mut cluster, |cluster| _ = cluster[A].send(b, "again", 1).unwrap());
    let tag = &datagram(first_of_kind(&hellos, HELLO))[4..8];
    let refusal = forged_news(first_of_kind(&frames, WELCOME), REFUSE, Failure::WrongKey, tag);
    cluster.network.inject(cluster.port(A), &refusal);
    cluster.settle();
    assert_eq!(cluster[A].traffic().dropped_stray, 0, "the refusal was heard");
    cluster.host_mut(B).paused = false;
    cluster.succeed(A, 1);
}

#[test]
fn a_peer_that_removes_us_is_believed_at_once_and_its_word_cannot_be_used_again() {
    let (mut cluster, b) = acquainted(2, KEYED);
    cluster.deliver(A, B, b"connected");
    let a = cluster.introduce(B, A);
    let farewell = record(&mut cluster, |cluster| cluster[B].remove_peer(a).unwrap());
    let closed = [PeerEvent { peer: b, cause: Failure::PeerClosed }];
    assert_eq!(cluster.host(A).events, closed);

    let frames = record(&mut cluster, |cluster| cluster.deliver(A, B, b"again"));
    let tag = &datagram(first_of_kind(&frames, WELCOME))[4..8];
    let reset = &first_of_kind(&farewell, RESET).frame;
    let reused = with_udp_payload(reset, |bytes| bytes[8..12].copy_from_slice(tag)).unwrap();
    cluster.network.inject(cluster.port(A), &reused);
    cluster.run_for(2 * TEN_SECONDS);
    assert_eq!(cluster.host(A).events, closed);
}

#[test]
fn a_restarted_peer_is_noticed_in_ten_seconds_or_as_soon_as_it_calls() {
    let (mut cluster, b) = acquainted(2, KEYED);
    cluster.deliver(A, B, b"first life");
    cluster.restart(B);
    cluster[A].send(b, "for the former self", 1).unwrap();
    assert!(cluster.run_within(TEN_SECONDS, |cluster| cluster[A].unfinished(None) == 0));
    assert_eq!(cluster.wait(A, 1).result, Err(Failure::PeerRestarted));

    cluster.deliver(A, B, b"second life");
    cluster.restart(B);
    let start = cluster.network.now();
    cluster.deliver(B, A, b"third life");
    assert!(cluster.network.now() < start + Duration::from_millis(10));
    assert_eq!(cluster.host(A).events, [PeerEvent { peer: b, cause: Failure::PeerRestarted }; 2]);
}

#[test]
fn a_holder_of_the_key_uses_windows_without_being_added() {
    for (config, outcome) in [(KEYED, Ok(())), (ROOMY, Err(Failure::NotTrusted))] {
        let mut cluster = Cluster::new(1, 2, config);
        let window: Target = cluster.expose(zeros(4), WindowOptions::READ_WRITE);
        assert_eq!(cluster.perform(A, window, AnyAccess::Write, vec![9; 4]).map(drop), outcome);
        assert_eq!(cluster.contents(window) == [9; 4], outcome.is_ok());
    }
}

#[test]
fn both_ends_may_start_at_once_on_a_bad_wire() {
    for seed in 0..200 {
        let mut cluster = Cluster::new(seed, 2, Config { key: KEYED.key, ..Config::FIRMWARE });
        let faults = Faults { loss: 0.2, duplication: 0.2, reordering: 0.5, ..Faults::default() };
        cluster.network.set_faults(faults);
        for (from, to) in [(A, B), (B, A)] {
            let peer = cluster.introduce(from, to);
            cluster[from].send(peer, vec![from as u8], 1).unwrap();
        }
        for (host, other) in [(A, B), (B, A)] {
            assert_eq!(cluster.receive(host, Selector::UNTAGGED, 1).bytes(), [other as u8]);
            cluster.succeed(host, 1);
            assert_eq!(cluster[host].traffic().connections, 1);
        }
    }
}
