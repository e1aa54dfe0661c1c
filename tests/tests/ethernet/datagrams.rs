//! Datagrams in and out of frames: checksums, lengths, MTUs, VLANs and the link's own address.

use std::net::Ipv4Addr;

use muslin_core::link::{
    Blocked, Checksum, EthernetConfig, EthernetCounters, Link, MIN_DATAGRAM, Nic,
};
use muslin_tests::sim::{Faults, Network, NicSpec};

use crate::frames::*;
use crate::support::*;

fn offloading(offloads_checksum: bool) -> NicSpec {
    NicSpec { offloads_checksum, ..NicSpec::default() }
}

#[test]
fn frames_of_every_length_are_those_that_smoltcp_builds() {
    for offload in [false, true] {
        let config = EthernetConfig { mtu: Some(9000), ..Network::config(0) };
        let mut bench = Bench::with(config, NicSpec { max_frame: 9014, ..offloading(offload) });
        for len in (0..=1500).chain(8940..=8972) {
            // All ones make the most carries.
            for payload in [pattern(len), vec![0xff; len]] {
                send(&mut bench.host, PEER.path(), &payload).unwrap();
                assert_eq!(bench.heard(), [udp(HOST, PEER, &payload)], "{len} bytes out");
                assert_eq!(bench.feed(&udp(PEER, HOST, &payload)), [payload], "{len} bytes in");
            }
        }
    }
}

#[test]
fn a_datagram_without_a_checksum_is_accepted() {
    let mut frame = udp(PEER, HOST, b"unsummed");
    frame[UDP_CHECKSUM..PAYLOAD].fill(0);
    assert_eq!(Bench::new().feed(&frame), [b"unsummed"]);
}

#[test]
fn a_wrong_udp_or_ip_checksum_drops_the_frame() {
    let mut bench = Bench::new();
    for damaged in [PAYLOAD, UDP_CHECKSUM, UDP, IP + 8] {
        let mut frame = udp(PEER, HOST, b"payload");
        frame[damaged] ^= 0x10;
        assert!(bench.feed(&frame).is_empty(), "byte {damaged}");
    }
    assert_eq!(*bench.host.counters(), EthernetCounters { bad_checksum: 4, ..Default::default() });
}

#[test]
fn an_unfinished_checksum_is_accepted_only_if_the_device_vouches() {
    for vouches in [false, true] {
        let mut bench = Bench::with(Network::config(0), offloading(vouches));
        let mut frame = udp(PEER, HOST, b"from a veth");
        frame[UDP_CHECKSUM] ^= 0x55;
        bench.peer.reserve().unwrap()[..frame.len()].copy_from_slice(&frame);
        bench.peer.commit(frame.len(), Checksum::Complete);
        bench.peer.flush();
        assert_eq!(poll(&bench.network, &mut bench.host).len(), usize::from(vouches));
    }
}

#[test]
fn a_checksum_of_zero_is_sent_as_all_ones() {
    // A payload that holds the checksum of zeros in its place brings the sum to zero.
    let payload = &udp(HOST, PEER, &[0, 0])[UDP_CHECKSUM..PAYLOAD];
    let mut bench = Bench::new();
    send(&mut bench.host, PEER.path(), payload).unwrap();
    assert_eq!(bench.heard()[0][UDP_CHECKSUM..PAYLOAD], [0xff, 0xff]);
    assert_eq!(bench.feed(&udp(PEER, HOST, payload)), [payload]);
}

#[test]
fn padding_and_a_trailing_crc_are_not_payload() {
    let mut bench = Bench::new();
    for len in [45, 60, 64] {
        let mut frame = udp(PEER, HOST, b"abc");
        frame.resize(len, 0xee);
        assert_eq!(bench.feed(&frame), [b"abc"], "a frame of {len} bytes");
    }
}

#[test]
fn a_frame_cut_short_is_dropped() {
    let mut bench = Bench::new();
    let frame = udp(PEER, HOST, b"abc");
    for len in 0..frame.len() {
        assert!(bench.feed(&frame[..len]).is_empty(), "cut to {len} bytes");
    }
    let counters = bench.host.counters();
    assert_eq!(counters.malformed + counters.foreign, frame.len() as u64);
}

#[test]
fn a_udp_length_outside_the_packet_is_dropped() {
    let mut bench = Bench::new();
    for udp_len in [0u16, 7, 12, 0xffff] {
        let mut frame = udp(PEER, HOST, b"abc");
        frame.resize(60, 0);
        frame[UDP + 4..UDP_CHECKSUM].copy_from_slice(&udp_len.to_be_bytes());
        frame[UDP_CHECKSUM..PAYLOAD].fill(0);
        assert!(bench.feed(&frame).is_empty(), "a UDP length of {udp_len}");
    }
    assert_eq!(bench.host.counters().malformed, 4);
}

#[test]
fn ip_options_are_skipped() {
    let mut frame = udp(PEER, HOST, b"abc");
    frame.splice(UDP..UDP, [1; 8]);
    let frame = with_ip(frame, |ip| {
        ip.set_header_len(28);
        ip.set_total_len(ip.total_len() + 8);
    });
    assert_eq!(Bench::new().feed(&frame), [b"abc"]);
}

#[test]
fn fragments_are_not_delivered() {
    let mut bench = Bench::new();
    let first = with_ip(udp(PEER, HOST, b"abc"), |ip| ip.set_more_frags(true));
    let later = with_ip(udp(PEER, HOST, b"abc"), |ip| ip.set_frag_offset(8));
    assert!(bench.feed(&first).is_empty() && bench.feed(&later).is_empty());
    let expected = EthernetCounters { fragments: 1, foreign: 1, ..Default::default() };
    assert_eq!(*bench.host.counters(), expected);
}

#[test]
fn senders_that_no_peer_can_be_are_dropped() {
    let mut bench = Bench::new();
    let ips = [Ipv4Addr::BROADCAST, Ipv4Addr::UNSPECIFIED, Ipv4Addr::LOCALHOST];
    let others = [End { mac: [0xff; 6], ..PEER }, End { port: 0, ..PEER }, HOST];
    for sender in ips.map(|ip| End { ip, ..PEER }).into_iter().chain(others) {
        assert!(bench.feed(&udp(sender, HOST, b"abc")).is_empty());
    }
    assert_eq!(bench.host.counters().bad_source, 6);
}

#[test]
fn the_largest_datagram_fills_the_mtu_and_a_larger_one_never_passes() {
    for (mtu, vlan) in [576, 1500, 9000].into_iter().flat_map(|mtu| [(mtu, None), (mtu, Some(5))]) {
        let max_frame = mtu + if vlan.is_some() { 18 } else { 14 };
        let config = EthernetConfig { mtu: Some(mtu), vlan, ..Network::config(0) };
        let mut bench = Bench::with(config, NicSpec { max_frame: 9100, ..NicSpec::default() });
        let frame = |from, to, len| {
            let frame = udp(from, to, &pattern(len));
            vlan.map_or(frame.clone(), |vlan| tagged(vlan, &frame))
        };
        let largest = bench.host.max_datagram();
        assert_eq!(frame(HOST, PEER, largest).len(), max_frame);
        for len in largest - 4..=largest {
            send(&mut bench.host, PEER.path(), &pattern(len)).unwrap();
            assert_eq!(bench.heard(), [frame(HOST, PEER, len)]);
            assert_eq!(bench.feed(&frame(PEER, HOST, len)), [pattern(len)]);
        }

        bench.host.reserve(&mut PEER.path()).unwrap();
        bench.host.commit(largest + 1);
        assert!(bench.feed(&frame(PEER, HOST, largest + 1)).is_empty());
        assert!(bench.heard().is_empty());
        let expected = EthernetCounters { unsent: 1, oversized: 1, ..Default::default() };
        assert_eq!(*bench.host.counters(), expected);
    }
}

#[test]
fn only_frames_of_the_links_vlan_are_its_own() {
    let frame = udp(PEER, HOST, b"abc");
    let on_vlan = EthernetConfig { vlan: Some(5), ..Network::config(0) };
    let mut bench = Bench::with(on_vlan, NicSpec::default());
    assert_eq!(bench.feed(&tagged(0xe005, &frame)), [b"abc"]);
    assert!(bench.feed(&tagged(6, &frame)).is_empty() && bench.feed(&frame).is_empty());
    assert_eq!(bench.host.nic().foreign(), 2);

    let mut bench = Bench::new();
    assert_eq!(bench.feed(&tagged(0xe000, &frame)), [b"abc"], "a tag that only gives a priority");
    assert!(bench.feed(&tagged(5, &frame)).is_empty());
}

#[test]
fn corrupted_datagrams_are_never_delivered() {
    for offload in [false, true] {
        let network = Network::new(1);
        network.set_faults(Faults { corruption: 0.3, ..Faults::default() });
        let [mut a, mut b] =
            [0, 1].map(|n| network.host_with(Network::config(n), offloading(offload)));
        let mut delivered = 0;
        for len in 1..=1000 {
            send(&mut a, direct(&b), &pattern(len)).unwrap();
            for payload in payloads(&network, &mut b) {
                assert_eq!(payload, pattern(len));
                delivered += 1;
            }
        }
        let corrupted = network.stats().corrupted;
        assert!(corrupted > 200);
        assert_eq!((delivered, b.counters().bad_checksum), (1000 - corrupted, corrupted));
    }
}

#[test]
fn datagrams_to_the_links_own_address_come_back_without_the_wire() {
    let Bench { network, mut host, .. } = Bench::new();
    let (own, sent_before) = (unknown(host.local_address()), network.stats().sent);
    assert_eq!(host.max_datagram_to(&own.address), MIN_DATAGRAM);
    for _ in 0..3 {
        queue(&mut host, own, &pattern(MIN_DATAGRAM)).unwrap();
        queue(&mut host, own, b"").unwrap();
        assert_eq!(queue(&mut host, own, b"third"), Err(Blocked::Busy));
        assert!(!host.flush(), "the caller must not sleep on them");
        assert_eq!(
            poll(&network, &mut host),
            [(HOST.path(), pattern(MIN_DATAGRAM)), (HOST.path(), vec![])]
        );
        assert!(host.flush());
    }
    assert_eq!(network.stats().sent, sent_before);
}

#[test]
fn room_that_was_not_committed_is_lent_again_for_another_destination() {
    let mut bench = Bench::new();
    bench.host.reserve(&mut End { port: 9, ..PEER }.path()).unwrap().fill(1);
    send(&mut bench.host, PEER.path(), b"abc").unwrap();
    assert_eq!(bench.heard(), [udp(HOST, PEER, b"abc")]);
}

#[test]
fn a_device_that_takes_part_of_each_burst_loses_nothing() {
    let spec = NicSpec { transmit_frames: 3, transmit_burst: 2, ..NicSpec::default() };
    let mut bench = Bench::with(Network::config(0), spec);
    for number in 0..3 {
        queue(&mut bench.host, PEER.path(), &[number]).unwrap();
    }
    assert_eq!(queue(&mut bench.host, PEER.path(), &[3]), Err(Blocked::Busy));
    assert_eq!([bench.host.flush(), bench.host.flush()], [false, true]);
    assert_eq!(bench.heard(), [0, 1, 2].map(|number| udp(HOST, PEER, &[number])));
}
