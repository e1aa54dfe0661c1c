//! Calls that are refused: each names its cause, hands its buffer back, and changes nothing.

use std::fmt::Debug;
use std::time::Duration;

use muslin_core::element::{AtomicOp, Layout, Scalar};
use muslin_core::{
    Access, Address, Config, Error, Key, Options, Refused, Seed, Selector, Tables, Target, Vector,
    WindowOptions,
};
use muslin_hosted::Memory;
use muslin_tests::cluster::Endpoint;
use muslin_tests::sim::Network;

use crate::support::*;

const ANY: Selector = Selector::UNTAGGED;

#[track_caller]
fn assert_says(error: Error, cause: &str) {
    assert!(error.to_string().contains(cause), "{error:?} says \"{error}\", without {cause:?}");
}

#[track_caller]
fn assert_refused<T: Debug>(
    buffer: impl Into<Memory>,
    cause: &str,
    call: impl FnOnce(Memory) -> Result<T, Refused<Memory>>,
) {
    let buffer = buffer.into();
    let contents = buffer.to_vec();
    let refused = call(buffer).unwrap_err();
    assert_says(refused.error, cause);
    assert_eq!(refused.buffer.as_ref().map(Memory::to_vec), Some(contents));
}

/// Tries each kind of post, all of which must be refused for `cause`.
#[track_caller]
fn assert_posts_refused(endpoint: &mut Endpoint, target: Target, cause: &str) {
    let (bytes, from) = (pattern(0, 64), ANY.from(target.peer));
    assert_refused(bytes.clone(), cause, |buffer| endpoint.send(target.peer, buffer, 1));
    assert_refused(bytes.clone(), cause, |buffer| endpoint.write(target, buffer, 1));
    assert_refused(bytes.clone(), cause, |buffer| endpoint.receive(from, buffer, 1));
    assert_refused(bytes, cause, |buffer| endpoint.receive_multi(from, buffer, 1, 1));
}

#[test]
fn posts_are_refused_for_a_full_table_a_removed_peer_and_a_closing_endpoint() {
    let (mut cluster, b) = acquainted(3, Config { transmits: 1, receives: 1, ..ROOMY });
    let (c, target) = (cluster.introduce(A, C), Target::new(b, Key(1)));
    cluster[A].remove_peer(c).unwrap();
    assert_posts_refused(&mut cluster[A], Target::new(c, Key(1)), "not in the address table");
    cluster[A].send(b, "x", 1).unwrap();
    cluster[A].receive(ANY, zeros(1), 2).unwrap();
    assert_posts_refused(&mut cluster[A], target, "all 1 slots for");
    cluster[A].close(Duration::from_secs(1));
    cluster.take(A, 2);
    assert_posts_refused(&mut cluster[A], target, "closing");
    cluster.assert_idle(A);
}

#[test]
fn an_unfit_buffer_is_refused() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    let (a, target) = (&mut cluster[A], Target::new(b, Key(1)));
    let parts = Vector::<Memory>::from([zeros(64).into(), zeros(64).into()]);
    assert_refused("constant", "read-only", |buffer| a.receive(ANY, buffer, 1));
    assert_refused("constant", "read-only", |buffer| a.receive_multi(ANY, buffer, 1, 1));
    assert_refused("constant", "read-only", |buffer| a.read(target, buffer, 1));
    assert_refused("constant", "read-only", |it| a.open_window(it, WindowOptions::READ_WRITE));
    assert_refused(parts, "in one piece", |buffer| a.receive_multi(ANY, buffer, 1, 1));
    assert_refused(zeros(0), "only 0 bytes", |buffer| a.receive_multi(ANY, buffer, 1, 1));
    assert_refused(zeros(9), "only 9 bytes", |it| a.access(target, Access::Describe, it, 1));
    cluster.assert_idle(A);
}

#[test]
fn an_access_that_makes_no_sense_is_refused_before_anything_is_sent() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    let target = Target::new(b, Key(1));
    let longs = conversion(Layout::of(Scalar::I64), Layout::of(Scalar::I32));
    let too_wide = [0, 0, 1i64 << 31].map(i64::to_ne_bytes).concat();
    let (add, swap) = (AtomicOp::Sum, AtomicOp::CompareSwap);
    for (access, buffer, cause) in [
        (Access::Atomic(add, Scalar::U64), zeros(12), "12 bytes are not a whole number of 8-"),
        (Access::Fetch(swap, Scalar::U64), zeros(8), "8 bytes are not a whole number of 16-"),
        (Access::Put(longs.clone()), zeros(12), "12 bytes are not a whole number of 8-"),
        (Access::Atomic(AtomicOp::BitOr, Scalar::F32), zeros(4), "bit-or does not apply to f32"),
        (Access::Atomic(swap, Scalar::U8), zeros(2), "must be a fetch"),
        (Access::Fetch(add, Scalar::U8), zeros(4097), "the limit is 4096"),
        (Access::Put(longs.clone()), too_wide.clone(), "field 0 of element 2 does not fit"),
        (Access::Accumulate(add, longs), too_wide, "field 0 of element 2 does not fit"),
    ] {
        assert_refused(buffer, cause, |buffer| cluster[A].access(target, access, buffer, 1));
    }
    let with_data = Options::new(1).data(7);
    assert_refused(zeros(8), "remote data", |buffer| cluster[A].read(target, buffer, with_data));
    cluster.assert_idle(A);
    assert_eq!(cluster[A].traffic().datagrams_sent, 0);
}

#[test]
fn a_key_in_use_a_full_window_table_and_a_closed_window_are_refused() {
    let (mut cluster, _) = acquainted(2, Config { windows: 1, ..ROOMY });
    let (a, keyed) = (&mut cluster[A], |key| WindowOptions::READ_WRITE.key(Key(key)));
    let key = a.open_window(pattern(0, 8), keyed(0x2a)).unwrap();
    assert_refused(zeros(8), "0x2a is already open", |memory| a.open_window(memory, keyed(0x2a)));
    assert_refused(zeros(8), "close a window", |memory| a.open_window(memory, keyed(1)));
    assert_eq!(a.close_window(key).unwrap().to_vec(), pattern(0, 8));
    assert_says(a.close_window(key).unwrap_err(), "no window with key 0x2a");
}

#[test]
fn a_claim_is_good_only_once() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster[A].inject(b, b"once").unwrap();
    cluster.settle();
    let claim = cluster[B].claim(ANY).unwrap();
    assert_refused("constant", "read-only", |buffer| cluster[B].receive_claimed(claim, buffer, 1));
    cluster[B].discard(claim).unwrap();
    assert_eq!(cluster[B].discard(claim), Err(Error::StaleClaim));
    assert_refused(zeros(8), "used already", |buffer| cluster[B].receive_claimed(claim, buffer, 1));
}

#[test]
fn a_bad_address_alignment_or_configuration_is_named() {
    let (mut cluster, _) = acquainted(2, ROOMY);
    for (ip, port) in [([10, 0, 0, 2], 0), ([0; 4], 7515), ([224, 0, 0, 1], 7515)] {
        let address = Address::v4(ip, port);
        assert_says(cluster[A].add_peer(address).unwrap_err(), &address.to_string());
    }
    for alignment in [0, 3, 8192] {
        let error = cluster[A].set_alignment(alignment).unwrap_err();
        assert_says(error, &format!("alignment {alignment} "));
    }
    let start = |config: &Config, sized_for: &Config| {
        let (link, seed) = (Network::new(1).host(0), Seed::from_entropy([0; 16]));
        Endpoint::new(link, config, Tables::allocate(sized_for)?, seed).map(drop)
    };
    for (config, cause) in [
        (Config { peers: 0, ..ROOMY }, "peers"),
        (Config { packets: 1, ..ROOMY }, "packets"),
        (Config { chunks: 1, ..ROOMY }, "max_copy"),
        (Config { alignment: 24, ..ROOMY }, "alignment 24"),
        (Config { peer_timeout: Duration::ZERO, ..ROOMY }, "peer_timeout"),
        (Config::FIRMWARE, "another configuration"),
    ] {
        assert_says(start(&config, &ROOMY).unwrap_err(), cause);
    }
}
