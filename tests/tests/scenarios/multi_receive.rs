//! Many messages in one buffer, and when that buffer comes back.

use muslin_core::{Config, Error, Failure, Kind, Selector};
use muslin_tests::cluster::{Cluster, Done};

use crate::support::*;

const ANY: Selector = Selector::UNTAGGED;

fn outline(completions: &[Done]) -> Vec<(Kind, Result<(), Failure>, usize)> {
    completions.iter().map(|done| (done.kind, done.result, done.len)).collect()
}

/// `A` is sending a mebibyte slowly into a buffer at `B` that has 64 bytes to spare.
fn with_a_long_message_landing() -> Cluster {
    let (mut cluster, b) = acquainted(3, ROOMY);
    cluster.network.set_faults_between(cluster.port(A), cluster.port(B), slow_wire());
    cluster[B].receive_multi(ANY, zeros(MIB + 64), 1, 1).unwrap();
    cluster[A].send(b, pattern(0, MIB), 1).unwrap();
    cluster.run_into_transfer(B);
    let b = cluster.introduce(C, B);
    cluster[C].inject(b, &pattern(1, 64)).unwrap();
    cluster
}

#[test]
fn messages_that_fill_a_buffer_exactly_all_fit_and_release_it_once() {
    for min_free in [0, 64] {
        let (mut cluster, b) = acquainted(2, ROOMY);
        cluster[B].receive_multi(ANY, zeros(256), min_free, 1).unwrap();
        for number in 0..4 {
            cluster[A].inject(b, &pattern(number, 64)).unwrap();
        }
        let mut done = cluster.take(B, 5);
        let released = done.pop().unwrap();
        assert_eq!(outline(&done), [(Kind::Message, Ok(()), 64); 4]);
        assert_eq!((released.kind, released.context), (Kind::Released, 1));
        assert_eq!(released.bytes(), [0, 1, 2, 3].map(|number| pattern(number, 64)).concat());
        cluster.assert_idle(B);
    }
}

#[test]
fn a_backlog_fills_later_buffers_in_order_without_overlap() {
    for early in [2048, 8] {
        let (mut cluster, b) = acquainted(2, Config { early, ..ROOMY });
        for number in 0..1000 {
            cluster[A].inject(b, &pattern(number, 100)).unwrap();
        }
        cluster.settle();
        // With padding, nine messages take 936 bytes and leave less than 100.
        for first in (0..1000).step_by(9) {
            let ticket = cluster[B].receive_multi(ANY, zeros(1024), 100, 1).unwrap();
            let messages = cluster.take(B, 9.min(1000 - first));
            assert_eq!(cluster[B].cancel(ticket), messages.len() < 9);
            let buffer = cluster.wait(B, 1).bytes();
            for (index, message) in messages.iter().enumerate() {
                assert_eq!((message.offset, message.len), (104 * index, 100));
                assert_eq!(buffer[message.offset..][..100], pattern(first + index, 100));
            }
        }
        cluster.assert_idle(A);
        cluster.assert_idle(B);
    }
}

#[test]
fn a_buffer_is_not_released_while_a_message_is_landing_in_it() {
    let mut cluster = with_a_long_message_landing();
    let done = cluster.take(B, 3);
    let expected = [(Kind::Message, 64), (Kind::Message, MIB), (Kind::Released, MIB + 64)];
    assert_eq!(outline(&done), expected.map(|(kind, len)| (kind, Ok(()), len)));
    assert!(done[2].bytes() == [pattern(0, MIB), pattern(1, 64)].concat());
    cluster.assert_idle(B);
}

#[test]
fn a_sender_that_dies_mid_message_gives_an_error_and_frees_its_hold() {
    let mut cluster = with_a_long_message_landing();
    cluster.kill(A);
    assert!(cluster.run_within(TEN_SECONDS, |cluster| cluster.host(B).completions.len() == 3));
    let expected = [
        (Kind::Message, Ok(()), 64),
        (Kind::Message, Err(Failure::PeerLost), 0),
        (Kind::Released, Ok(()), MIB + 64),
    ];
    assert_eq!(outline(&cluster.take(B, 3)), expected);
    cluster.assert_idle(B);
}

#[test]
fn a_cancelled_buffer_comes_back_used_or_not() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    for used in [0, 128] {
        let ticket = cluster[B].receive_multi(ANY, zeros(256), 1, 1).unwrap();
        if used > 0 {
            cluster[A].inject(b, &pattern(0, used)).unwrap();
            assert!(cluster.succeed(B, 1).buffer.is_none());
        }
        assert!(cluster[B].cancel(ticket));
        let released = cluster.wait(B, 1);
        assert_eq!((released.kind, released.result), (Kind::Released, Err(Failure::Cancelled)));
        assert!(released.buffer.is_some());
        assert_eq!(released.bytes(), pattern(0, used));
        cluster.assert_idle(B);
    }
}

#[test]
fn only_a_message_too_long_for_an_empty_buffer_is_truncated() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    for context in 1..=3 {
        cluster[B].receive_multi(ANY, zeros(256), 1, context).unwrap();
    }
    for len in [200, 100, 300] {
        cluster[A].inject(b, &pattern(len, len)).unwrap();
    }
    let done = cluster.take(B, 6);
    let expected = [
        (Kind::Message, Ok(()), 200),
        (Kind::Released, Ok(()), 200),
        (Kind::Message, Ok(()), 100),
        (Kind::Released, Ok(()), 100),
        (Kind::Message, Err(Failure::Truncated), 256),
        (Kind::Released, Ok(()), 256),
    ];
    assert_eq!(outline(&done), expected);
    assert_eq!((done[4].overflow, done[4].bytes()), (44, pattern(300, 300)[..256].to_vec()));
    assert!(done.iter().all(|done| done.buffer.is_some() == (done.kind == Kind::Released)));
}

#[test]
fn a_message_is_viewed_in_place_as_its_type_until_its_buffer_is_released() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    let ticket = cluster[B].receive_multi(ANY, zeros(256), 1, 1).unwrap();
    cluster[A].inject(b, b"odd").unwrap();
    cluster[A].send(b, vec![7u64, 8], 1).unwrap();
    let message = cluster.take(B, 2).remove(1);
    let address = cluster[B].view(&message).unwrap().as_ptr().addr();
    assert_eq!(cluster[B].view_as::<[u64; 2]>(&message), Ok(&[7, 8]));
    assert_eq!(cluster[B].view_as::<u64>(&message), Err(Error::WrongShape { len: 16, address }));

    assert!(cluster[B].cancel(ticket));
    let buffer = elements::<u8>(cluster.wait(B, 1));
    assert_eq!(buffer.as_ptr().addr() + 8, address);
    cluster[B].receive_multi(ANY, buffer, 1, 2).unwrap();
    assert_eq!(cluster[B].view(&message), Err(Error::NoView));
}
