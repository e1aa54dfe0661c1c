//! Windows: what reaches them, what does not, and when.

use std::num::NonZeroU32;

use muslin_core::element::{AtomicOp, ByteOrder, Layout, Scalar};
use muslin_core::{Access, Failure, Key, Kind, Options, Selector, Target, WindowOptions};
use muslin_tests::sim::Faults;

use crate::support::*;

const ADD: AnyAccess = Access::Atomic(AtomicOp::Sum, Scalar::U8);
const FETCH_ADD: AnyAccess = Access::Fetch(AtomicOp::Sum, Scalar::U8);

fn unit(bytes: u32) -> WindowOptions {
    WindowOptions::READ_WRITE.unit(NonZeroU32::new(bytes).unwrap())
}

#[test]
fn a_bad_target_is_an_error_that_touches_nothing_and_blocks_nothing() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    let [open, closed, eights, sealed] =
        [unit(1), unit(1), unit(8), WindowOptions::allowing(false, false)]
            .map(|options| cluster.expose(pattern(0, 4096), options));
    cluster[B].close_window(closed.key).unwrap();
    // The longer accesses span datagrams.
    for len in [8, 4000] {
        let cases = [
            (Target { key: Key(!open.key.0), ..open }, Failure::BadKey),
            (closed, Failure::BadKey),
            (open.at(4097 - len as u64), Failure::OutOfRange),
            (open.at(u64::MAX - 3), Failure::OutOfRange),
            (open.at(1 << 32), Failure::OutOfRange),
            (eights.at(1 << 61), Failure::OutOfRange),
            (sealed, Failure::NoRight),
        ];
        for (target, failure) in cases {
            for access in [Access::Write, Access::Read, ADD, FETCH_ADD] {
                let outcome = cluster.perform(A, target, access.clone(), vec![1; len]);
                assert_eq!(outcome, Err(failure), "{access:?} of {len} at {target:?}");
            }
        }
    }
    for window in [open, eights, sealed] {
        assert!(cluster.contents(window) == pattern(0, 4096));
    }
    cluster[A].write(closed, "bad", 1).unwrap();
    cluster[A].write(open.at(4092), "good", 2).unwrap();
    assert_eq!(cluster.wait(A, 1).result, Err(Failure::BadKey));
    cluster.succeed(A, 2);
    assert!(cluster.contents(open).ends_with(b"good"));
    cluster.assert_idle(B);
}

#[test]
fn each_right_allows_only_its_own_accesses() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    let [readable, writable] = [WindowOptions::READ_ONLY, WindowOptions::WRITE_ONLY]
        .map(|options| cluster.expose(zeros(8), options));
    let atomic_read = Access::Fetch(AtomicOp::Read, Scalar::U8);
    for (access, allowed) in [
        (Access::Read, [true, false]),
        (atomic_read, [true, false]),
        (Access::Write, [false, true]),
        (ADD, [false, true]),
        (FETCH_ADD, [false, false]),
    ] {
        let failures = [readable, writable]
            .map(|window| cluster.perform(A, window, access.clone(), vec![1]).err());
        assert_eq!(failures, allowed.map(|ok| (!ok).then_some(Failure::NoRight)), "{access:?}");
    }
}

#[test]
fn a_misaligned_atomic_or_a_false_layout_fails_with_the_target_untouched() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    let words = Layout::of(Scalar::U64);
    let plain = cluster.expose(vec![0u64; 4], unit(1));
    let typed = cluster.expose(vec![0u64; 4], unit(1).layout(words.clone()));
    let put_as = |remote: Layout| Access::Put(conversion(words.clone(), remote));
    for (target, access, failure) in [
        (plain.at(4), Access::Atomic(AtomicOp::Sum, Scalar::U64), Failure::Misaligned),
        (plain.at(1), Access::Fetch(AtomicOp::Sum, Scalar::U16), Failure::Misaligned),
        (typed.at(4), put_as(words.clone()), Failure::Misaligned),
        (plain, put_as(words.clone()), Failure::WrongLayout),
        (typed, put_as(Layout::of(Scalar::U32)), Failure::WrongLayout),
        (typed, put_as(words.clone().with_order(ByteOrder::Big)), Failure::WrongLayout),
    ] {
        let one = 1u64.to_ne_bytes().to_vec();
        assert_eq!(cluster.perform(A, target, access, one), Err(failure), "{target:?}");
        assert_eq!(cluster.contents(target), zeros(32));
    }
}

#[test]
fn a_write_under_loss_is_all_there_when_it_completes() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    cluster.network.set_faults(Faults { loss: 0.1, ..Faults::default() });
    let window = cluster.expose(zeros(MIB), unit(1));
    for round in 0..4 {
        cluster.perform(A, window, Access::Write, pattern(round, MIB)).unwrap();
        assert!(cluster.contents(window) == pattern(round, MIB));
    }
    assert!(cluster[A].traffic().retransmissions > 100);
}

#[test]
fn nothing_is_written_to_a_window_after_its_close() {
    for access in [Access::Write, Access::Read] {
        let (mut cluster, _) = acquainted(2, ROOMY);
        let options = unit(1).key(Key(7));
        let window = cluster.expose(zeros(4 * MIB), options.clone());
        cluster[A].access(window, access.clone(), vec![1u8; 4 * MIB], 1).unwrap();
        cluster.run_into_transfer(if matches!(access, Access::Write) { B } else { A });
        cluster[B].close_window(window.key).unwrap();
        // Even a successor with the same key is spared.
        cluster.expose(zeros(4 * MIB), options);
        assert_eq!(cluster.wait(A, 1).result, Err(Failure::BadKey));
        cluster.assert_idle(B);
        assert!(cluster.contents(window) == zeros(4 * MIB));
    }
}

#[test]
fn empty_operations_complete_and_a_write_with_data_uses_no_receive() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    let window = cluster.expose(zeros(0), unit(1));
    cluster.deliver(A, B, b"");
    for access in [Access::Read, Access::Write, ADD, FETCH_ADD] {
        assert_eq!(cluster.perform(A, window, access, vec![]), Ok(vec![]));
    }
    let receive = cluster[B].receive(Selector::UNTAGGED, zeros(8), 1).unwrap();
    cluster[A].write(window, "", Options::new(1).data(7)).unwrap();
    cluster.succeed(A, 1);
    let event = cluster.succeed(B, 0);
    assert_eq!((event.kind, event.data, event.len), (Kind::RemoteWrite, Some(7), 0));
    assert!(cluster[B].cancel(receive));
}

#[test]
fn the_targets_unit_and_size_decide_the_address_and_the_range() {
    let (mut cluster, _) = acquainted(3, ROOMY);
    let empty = cluster[A].open_window(zeros(0), unit(1)).unwrap();
    for (host, size, bytes, offset, beyond) in [(B, 4096, 8, 40, 512), (C, 24, 4, 20, 6)] {
        let key = cluster[host].open_window(zeros(size), unit(bytes)).unwrap();
        let window = Target::new(cluster.introduce(A, host), key);
        cluster.perform(A, window.at(5), Access::Write, vec![9; 4]).unwrap();
        let outside = cluster.perform(A, window.at(beyond), Access::Write, vec![9; 4]);
        assert_eq!(outside, Err(Failure::OutOfRange));
        let mut expected = zeros(size);
        expected[offset..][..4].fill(9);
        assert_eq!(cluster[host].window(key).unwrap().to_vec(), expected);
    }
    let empty = Target::new(cluster.introduce(B, A), empty);
    assert_eq!(cluster.perform(B, empty, Access::Write, vec![9]), Err(Failure::OutOfRange));
}
