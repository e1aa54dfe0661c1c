//! The bytes of every greeting and record, as real endpoints with fixed seeds send them.
//!
//! The `heterogeneous` suite runs these on a 32-bit big-endian machine too. `docs/protocol.md`
//! names the fields, which spaces separate here.

use std::sync::Arc;
use std::time::Duration;

use muslin_core::element::{AtomicOp, ByteOrder, Conversion, Field, Layout, Narrowing, Scalar};
use muslin_core::link::MIN_DATAGRAM;
use muslin_core::{
    Access, Config, Key, Level, Options, PeerId, Selector, Tables, Target, WindowOptions,
};
use muslin_hosted::{Heap, Memory};
use muslin_pipe::{ADDRESSES, Joined};

type Ends = Joined<Heap<Memory>>;

const CONFIG: Config = Config { early: 1, peers: 1, ..Config::FIRMWARE };
const HEADER_LEN: usize = 32;
const KEY: Key = Key(0x1817_1615_1413_1211);
const TAG: u64 = 0x2827_2625_2423_2221;
const DATA: u64 = 0x3837_3635_3433_3231;

fn fresh() -> Ends {
    Joined::new(&CONFIG, MIN_DATAGRAM, || Tables::allocate(&CONFIG).unwrap())
}

/// Connected ends that have sent no record yet, and the first's name for the second.
fn connected() -> (Ends, PeerId) {
    let mut joined = fresh();
    let peer = joined.peers[0];
    joined.ends[0].watch(peer, true).unwrap();
    joined.settle();
    (joined, peer)
}

/// A datagram in hex, after `>` if the first end sent it and `<` if the second did.
fn line(from: usize, bytes: &[u8]) -> String {
    bytes.iter().fold([">", "<"][from].to_owned(), |line, byte| format!("{line}{byte:02x}"))
}

/// What the ends send until they fall silent. The first `lost` datagrams do not arrive.
fn datagrams(joined: &mut Ends, lost: usize) -> Vec<String> {
    let mut lines = Vec::new();
    joined.settle_with(|from, datagram| {
        lines.push(line(from, datagram));
        lines.len() > lost
    });
    lines
}

/// The same without the headers, and without the datagrams that have nothing else.
fn records(joined: &mut Ends) -> Vec<String> {
    let mut lines = datagrams(joined, 0);
    lines.iter_mut().for_each(|line| line.replace_range(1..=2 * HEADER_LEN, ""));
    lines.retain(|line| line.len() > 1);
    lines
}

/// In `expected`, `ab*3` stands for `ababab`.
#[track_caller]
fn assert_sent(sent: &[String], expected: &[&str]) {
    let expand = |field: &str| match field.split_once('*') {
        Some((byte, count)) => byte.repeat(count.parse().unwrap()),
        None => field.to_owned(),
    };
    let expected = expected.iter().map(|line| String::from_iter(line.split(' ').map(expand)));
    assert_eq!(sent.join("\n"), Vec::from_iter(expected).join("\n"), "sent: {sent:#?}");
}

fn window(joined: &mut Ends, memory: impl Into<Memory>, options: WindowOptions) -> Target {
    joined.ends[1].open_window(memory, options.key(KEY)).unwrap();
    Target::new(joined.peers[0], KEY)
}

#[test]
fn every_greeting_has_its_fixed_form() {
    let mut joined = fresh();
    joined.ends[0].watch(joined.peers[0], true).unwrap();
    let sent = datagrams(&mut joined, 0);
    // Only its maker reads a cookie, so it may be any hash.
    let cookie = &sent[1][41..49];
    assert_sent(
        &sent,
        &[
            "> 01 08 00 03 04229b77 00000000 10662d01 2402 0001 00000000 00*8",
            &format!("< 01 09 00 00 00000000 04229b77 00000000 0000 0000 {cookie} 00*8"),
            &format!("> 01 08 00 03 04229b77 00000000 10662d01 2402 0001 {cookie} 00*8"),
            "< 01 0a 00 03 487c1f92 04229b77 2655b85d 2402 0001 00000000 00*8",
        ],
    );

    let future_hello = [[2, 8, 0, 0, 1, 2, 3, 4], [0; 8], [0; 8], [0; 8]].concat();
    joined.ends[1].link_mut().inbox.push((ADDRESSES[0], future_hello));
    assert_sent(&datagrams(&mut joined, 0), &["< 01 0b 27 00 00000000 01020304 00*20"]);

    joined.ends[1].remove_peer(joined.peers[1]).unwrap();
    assert_sent(&datagrams(&mut joined, 0), &["< 01 0c 24 00 00000000 3f783d09 2655b85d 00*16"]);
}

#[test]
fn a_header_acknowledges_reports_a_gap_and_closes() {
    let (mut joined, peer) = connected();
    joined.ends[1].receive_multi(Selector::UNTAGGED, vec![0u8; 64], 1, 0).unwrap();
    joined.ends[0].send(peer, "a", 0).unwrap();
    joined.ends[0].send(peer, "bc", 0).unwrap();
    assert_sent(
        &datagrams(&mut joined, 1),
        &[
            "> 01 01 3f783d09 9bffffff 0100 efd8ffff efd8ffff 9affffff 000000 000000 00 00 0200 0100 61",
            "> 01 01 3f783d09 9cffffff 0200 f0d8ffff efd8ffff 9affffff 000000 000000 00 00 0200 0200 6263",
            "< 01 00 966ae768 9bffffff 0000 efd8ffff efd8ffff 9cffffff 000000 000000 01 00 f0d8ffff f2d8ffff",
            "> 01 01 3f783d09 9dffffff 0100 efd8ffff efd8ffff 9bffffff 000000 000000 00 00 0200 0100 61",
            "< 01 00 966ae768 9cffffff 0000 efd8ffff f2d8ffff 9dffffff 020000 000000 00 00",
        ],
    );
    joined.ends[0].close(Duration::from_secs(1));
    assert_sent(
        &datagrams(&mut joined, 0),
        &[
            "> 01 02 3f783d09 9effffff 0000 f2d8ffff efd8ffff 9cffffff 000000 000000 00 00",
            "< 01 0c 00 00 00000000 3f783d09 2655b85d 00*16",
        ],
    );
}

#[test]
fn messages_go_whole_and_packed_or_in_pieces() {
    let (mut joined, peer) = connected();
    joined.ends[1].receive_multi(Selector::ANY_TAG, vec![0u8; 1024], 1, 0).unwrap();
    joined.ends[0].send(peer, "", Options::new(0).more()).unwrap();
    joined.ends[0].send_tagged(peer, TAG, "hi", Options::new(0).data(DATA).more()).unwrap();
    assert_sent(
        &records(&mut joined),
        &["> 02 00 0000 02 03 0200 2122232425262728 3132333435363738 6869"],
    );
    joined.ends[0].send_tagged(peer, TAG, vec![0xabu8; 600], 0).unwrap();
    assert_sent(
        &records(&mut joined),
        &["> 02 06 f001 2122232425262728 5802000000000000 ab*496", "> 04 00 6800 ab*104"],
    );
}

#[test]
fn a_message_that_is_kept_apart_has_its_own_flag() {
    let (mut joined, peer) = connected();
    joined.ends[0].send_tagged(peer, TAG, "a", Options::new(0).apart()).unwrap();
    assert_sent(&records(&mut joined), &["> 02 12 0100 2122232425262728 61"]);
}

#[test]
fn a_rendezvous_announces_pulls_and_streams() {
    let (mut joined, peer) = connected();
    joined.ends[0].receive(Selector::UNTAGGED, vec![0u8], 0).unwrap();
    joined.ends[0].send(peer, "hello", Options::new(0).level(Level::Matched)).unwrap();
    joined.ends[1].receive(Selector::UNTAGGED, vec![0u8; 4], 0).unwrap();
    assert_sent(
        &records(&mut joined),
        &[
            "> 02 08 0000 0500000000000000 01000000",
            "< 05 00 0000 01000000 00000000 0400000000000000",
            "> 06 00 0400 00000000 68656c6c",
        ],
    );
}

#[test]
fn a_refused_message_is_invited_and_resumed() {
    let (mut joined, peer) = connected();
    for message in ["a", "b"] {
        joined.ends[0].send(peer, message, Options::new(0).more()).unwrap();
    }
    assert_sent(
        &datagrams(&mut joined, 0)[1..],
        &["< 01 00 966ae768 9bffffff 0000 efd8ffff f1d8ffff 9bffffff 010001 000000 00 00"],
    );
    joined.ends[1].receive(Selector::UNTAGGED, vec![0u8], 0).unwrap();
    assert_sent(&records(&mut joined), &["< 01 04 0000", "> 01 01 0000 02 00 0100 62"]);
}

#[test]
fn writes_and_reads_name_a_key_a_displacement_and_a_count() {
    let (mut joined, _) = connected();
    let target = window(&mut joined, vec![0u8; 600], WindowOptions::READ_WRITE).at(0x50);
    joined.ends[0].write(target, vec![0xabu8; 500], Options::new(0).data(DATA)).unwrap();
    assert_sent(
        &records(&mut joined),
        &[
            "> 03 01 d401 00 00 00 00 00000000 00000000 1112131415161718 5000000000000000 \
             f401000000000000 3132333435363738 ab*468",
            "> 04 01 2000 ab*32",
        ],
    );
    joined.ends[0].read(target.at(0x4f), vec![0u8; 3], 0).unwrap();
    assert_sent(
        &records(&mut joined),
        &[
            "> 03 00 0000 01 00 00 00 01000000 00000000 1112131415161718 4f00000000000000 \
             0300000000000000",
            "< 06 00 0300 01000000 00abab",
        ],
    );
}

#[test]
fn a_reply_from_a_window_that_has_closed_is_marked_filler() {
    let (mut joined, _) = connected();
    let target = window(&mut joined, vec![0xabu8; 3], WindowOptions::READ_WRITE);
    joined.ends[0].read(target, vec![0u8; 3], 0).unwrap();
    joined.settle_with(|from, _| from == 0);
    joined.ends[1].close_window(KEY).unwrap();
    // The retransmission has backed off beyond one settling.
    let mut later = (0..10).flat_map(|_| records(&mut joined));
    let reply = later.find(|line| line.starts_with('<'));
    assert_sent(reply.as_slice(), &["< 06 01 0300 00000000 000000"]);
}

#[test]
fn a_failed_access_is_a_verdict_in_the_receipt() {
    let (mut joined, peer) = connected();
    joined.ends[0].write(Target::new(peer, KEY), "x", 0).unwrap();
    assert_sent(
        &datagrams(&mut joined, 0)[1..2],
        &["< 01 00 966ae768 9bffffff 0000 efd8ffff f0d8ffff 9bffffff 000000 000030 00 00"],
    );
}

#[test]
fn atomic_operands_and_results_are_little_endian() {
    let (mut joined, _) = connected();
    let target = window(&mut joined, vec![0x0102_0304u32, 0], WindowOptions::READ_WRITE);
    joined.ends[0].atomic(target.at(4), AtomicOp::Sum, Scalar::F32, vec![1f32], 0).unwrap();
    assert_sent(
        &records(&mut joined),
        &["> 03 00 0400 03 02 08 00 00000000 00000000 1112131415161718 0400000000000000 \
           0100000000000000 0000803f"],
    );
    let swaps = vec![0x0a0bu32, 0x0c0d, 1, 2];
    joined.ends[0].fetch(target, AtomicOp::CompareSwap, Scalar::U32, swaps, 0).unwrap();
    assert_sent(
        &records(&mut joined),
        &[
            "> 03 00 1000 04 0c 05 00 01000000 00000000 1112131415161718 0000000000000000 \
             0200000000000000 0b0a0000 0d0c0000 01000000 02000000",
            "< 06 00 0800 01000000 04030201 0000803f",
        ],
    );
}

#[test]
fn a_description_and_typed_elements_are_in_the_windows_own_form() {
    let (mut joined, _) = connected();
    let record = |first, second, stride| {
        Layout::record(&[Field::new(first, 0), Field::new(second, stride / 2)], stride).unwrap()
    };
    let remote = record(Scalar::U16, Scalar::I32, 8).with_order(ByteOrder::Big);
    let target =
        window(&mut joined, vec![0u32; 4], WindowOptions::READ_WRITE.layout(remote.clone()));
    joined.ends[0].access(target, Access::Describe, vec![0u8; 130], 0).unwrap();
    assert_sent(
        &records(&mut joined),
        &[
            "> 03 00 0000 02 00 00 00 00000000 00000000 1112131415161718 0000000000000000 \
             8200000000000000",
            "< 06 00 8200 00000000 1000000000000000 08000000 08000000 0f 02 00000000 0100 03 \
             04000000 0100 04 00*98",
        ],
    );

    let local = record(Scalar::I64, Scalar::I64, 16);
    let conversion = Arc::new(Conversion::new(local, remote, Narrowing::Refuse).unwrap());
    let (put, add) =
        (Access::Put(conversion.clone()), Access::Accumulate(AtomicOp::Sum, conversion));
    for (access, head, element) in
        [(put, "00 00 00 00 01", "0102 fffffffe"), (add, "03 02 00 00 02", "0201 feffffff")]
    {
        joined.ends[0].access(target.at(1), access, vec![0x102i64, -2], 0).unwrap();
        assert_sent(
            &records(&mut joined),
            &[&format!(
                "> 03 00 0600 {head}000000 bfe76a66 1112131415161718 0100000000000000 \
                 0100000000000000 {element}"
            )],
        );
    }
}
