//! How messages meet receives, and how each operation gets its one completion.

use std::time::Duration;

use muslin_core::element::{AtomicOp, Scalar};
use muslin_core::{Access, Config, Count, Error, Failure, Options, Pool, Selector, WindowOptions};
use muslin_tests::cluster::Cluster;

use crate::support::*;

const ANY: Selector = Selector::UNTAGGED;

#[test]
fn a_long_message_is_truncated_and_later_ones_still_arrive() {
    for (len, early) in [8, 20_000, MIB].into_iter().flat_map(|len| [(len, false), (len, true)]) {
        let (mut cluster, b) = acquainted(2, ROOMY);
        cluster[A].send(b, pattern(0, len), 1).unwrap();
        if early {
            cluster.settle();
        }
        cluster[B].receive(ANY, zeros(4), 1).unwrap();
        let done = cluster.wait(B, 1);
        assert_eq!((done.result, done.len), (Err(Failure::Truncated), 4));
        assert_eq!((done.overflow, &*done.bytes()), (len as u64 - 4, &pattern(0, len)[..4]));
        cluster.succeed(A, 1);
        cluster.deliver(A, B, b"later");
        cluster.assert_idle(B);
    }
}

#[test]
fn a_claimed_message_goes_only_to_its_claim_and_a_discarded_one_to_nobody() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    for tag in [1, 2] {
        cluster[A].send_tagged(b, tag, pattern(tag as usize, MIB), tag).unwrap();
    }
    cluster.settle();
    let [kept, dropped] = [1, 2].map(|tag| cluster[B].claim(Selector::tag(tag)).unwrap());
    assert_eq!(kept.envelope.len, MIB as u64);
    cluster[B].discard(dropped).unwrap();
    assert_eq!(cluster[B].peek(Selector::ANY_TAG), None);

    let rival = cluster[B].receive(Selector::tag(1), zeros(MIB), 3).unwrap();
    cluster[B].receive_claimed(kept, zeros(MIB), 4).unwrap();
    assert!(cluster.succeed(B, 4).bytes() == pattern(1, MIB));
    cluster.succeed(A, 1);
    cluster.succeed(A, 2);
    assert!(cluster[B].cancel(rival));
    assert_eq!(cluster.wait(B, 3).result, Err(Failure::Cancelled));
    cluster.assert_idle(B);
}

#[test]
fn a_receive_is_cancelled_or_completed_whole_but_never_both() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    let pending = cluster[B].receive(ANY, zeros(8), 1).unwrap();
    assert_eq!(cluster[B].find(1), Some(pending));
    assert!(cluster[B].cancel(pending));
    assert!(!cluster[B].cancel(pending));
    assert_eq!(cluster.wait(B, 1).result, Err(Failure::Cancelled));

    // This one takes the same slot, which the old ticket must not reach.
    let filling = cluster[B].receive(ANY, zeros(MIB), 2).unwrap();
    assert!(!cluster[B].cancel(pending));
    cluster[A].send(b, pattern(0, MIB), 2).unwrap();
    cluster.run_into_transfer(B);
    assert!(!cluster[B].cancel(filling));
    assert!(cluster.succeed(B, 2).bytes() == pattern(0, MIB));
    assert!(!cluster[B].cancel(filling));
    assert_eq!(cluster[B].find(99), None);
    cluster.assert_idle(B);
}

#[test]
fn completions_taken_only_when_the_table_is_full_each_come_once() {
    let (mut cluster, b) = acquainted(2, Config { transmits: 8, ..ROOMY });
    let window = cluster.expose(zeros(1000), WindowOptions::READ_WRITE);
    cluster.host_mut(A).collects = false;
    let (mut ended, mut refusals) = (Vec::new(), 0);
    let mut take_one = |cluster: &mut Cluster| {
        cluster.run_until(|cluster| cluster[A].has_completion());
        let done = cluster[A].next_completion().unwrap();
        assert_eq!(done.result, Ok(()));
        ended.push(done.context);
    };
    for number in 0..1000 {
        while let Err(refused) = match number % 2 {
            0 => cluster[A].send(b, vec![1u8], number),
            _ => cluster[A].write(window.at(number), vec![1u8], number),
        } {
            assert_eq!(refused.error, Error::Full { pool: Pool::Transmits, capacity: 8 });
            refusals += 1;
            take_one(&mut cluster);
        }
    }
    (0..8).for_each(|_| take_one(&mut cluster));
    ended.sort_unstable();
    assert_eq!((ended, refusals), (Vec::from_iter(0..1000), 992));
    assert_eq!(cluster.contents(window), [0, 1].repeat(500));
    cluster.assert_idle(A);
}

#[test]
fn quiet_operations_are_counted_and_only_their_failures_are_reported() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    let window = cluster.expose(vec![0u64], WindowOptions::READ_WRITE);
    (0..3).for_each(|_| _ = cluster[A].inject(b, b"x").unwrap());
    (0..2).for_each(|_| _ = cluster[A].inject_write(window, b"x").unwrap());
    let quiet = Options::new(1).quiet();
    cluster[A].fetch(window, AtomicOp::Sum, Scalar::U64, vec![1u64], quiet).unwrap();
    cluster[A].inject_write(window.at(8), b"x").unwrap();
    assert_eq!(cluster[A].unfinished(Some(b)), 7);
    assert_eq!(cluster.wait(A, 0).result, Err(Failure::OutOfRange));
    cluster.assert_idle(A);

    let (counters, count) = (cluster[A].counters(), |done, failed| Count { done, failed });
    assert_eq!([counters.sends, counters.reads], [count(3, 0), count(1, 0)]);
    assert_eq!((counters.writes, cluster[A].unfinished(None)), (count(2, 1), 0));
    let remote = cluster[B].window_counts(window.key).unwrap();
    assert_eq!([remote.writes, remote.reads], [count(2, 1), count(1, 0)]);
}

#[test]
fn a_directed_receive_matches_a_peer_that_sent_before_it_was_added() {
    let mut cluster = Cluster::new(1, 3, ROOMY);
    let b = cluster.introduce(A, B);
    cluster[A].send(b, "early", 1).unwrap();
    cluster.succeed(A, 1);
    let [c, a] = [C, A].map(|peer| cluster.introduce(B, peer));
    let from_c = cluster[B].receive(ANY.from(c), zeros(8), 1).unwrap();
    let done = cluster.receive(B, ANY.from(a), 8);
    assert_eq!((done.peer, &*done.bytes()), (Some(a), &b"early"[..]));
    assert!(cluster[B].cancel(from_c));
}

/// `B` has no room for the last 16 of 20 messages from `A`.
fn with_refused_messages() -> Cluster {
    let (mut cluster, b) = acquainted(3, Config { early: 4, ..ROOMY });
    for number in 0..20 {
        cluster[A].send(b, pattern(number, 100), Options::new(1).quiet()).unwrap();
    }
    cluster.settle();
    assert_eq!(cluster[A].unfinished(None), 16);
    cluster
}

#[test]
fn a_slow_receiver_slows_its_sender_and_is_not_taken_for_dead() {
    let mut cluster = with_refused_messages();
    for number in 0..20 {
        cluster.run_for(Duration::from_secs(30));
        assert_eq!(cluster.receive(B, ANY, 100).bytes(), pattern(number, 100));
    }
    assert_eq!(cluster.host(A).events, []);
    assert!(cluster[B].counters().refusals > 0);
    cluster.assert_idle(A);
}

#[test]
fn rma_replies_and_other_peers_pass_a_refused_message() {
    let mut cluster = with_refused_messages();
    let window = cluster.expose(zeros(MIB), WindowOptions::READ_WRITE);
    cluster.perform(A, window, Access::Write, pattern(0, MIB)).unwrap();
    assert!(cluster.perform(A, window, Access::Read, zeros(MIB)) == Ok(pattern(0, MIB)));
    cluster.deliver(B, A, &pattern(1, MIB));
    cluster.deliver(C, B, b"unhindered");
    assert_eq!(cluster[A].unfinished(None), 16);
}
