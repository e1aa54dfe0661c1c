//! Ping, and the frames that belong to another stack on the same device.

use std::net::Ipv4Addr;

use muslin_core::link::{Checksum, Ethernet, EthernetConfig, KeepForeign, Link, Nic};
use muslin_tests::sim::{Network, NicSpec, SimNic};
use smoltcp::wire::IpProtocol;

use crate::frames::*;
use crate::support::*;

type Appliance = Ethernet<KeepForeign<SimNic, [u8; 512]>>;

/// Gives host 0 `frames`, and returns it with the frames that it kept for the other stack.
fn sort(config: EthernetConfig, frames: &[Vec<u8>]) -> (Network, Appliance, Vec<Vec<u8>>) {
    let network = Network::new(0);
    let nic = network.plug(NicSpec { mac: Some(HOST_MAC), ..NicSpec::default() });
    for frame in frames {
        network.inject(nic.port(), frame);
    }
    let mut link = Ethernet::new(KeepForeign::new(nic, [0; 512]), config).unwrap();
    poll(&network, &mut link);
    let (waiting, _) = link.nic_mut().split();
    let kept = std::iter::from_fn(|| waiting.pop().map(|frame| frame.to_vec())).collect();
    (network, link, kept)
}

#[test]
fn pings_up_to_the_mtu_are_answered() {
    for vlan in [None, Some(9)] {
        let tag = |frame: Vec<u8>| vlan.map_or(frame.clone(), |vlan| tagged(vlan, &frame));
        let config = EthernetConfig { vlan, ..Network::config(0) };
        let mut bench = Bench::with(config, NicSpec { max_frame: 1518, ..NicSpec::default() });
        for len in [0, 1, 56, 57, 1472] {
            let mut request = tag(ping(PEER, HOST, &pattern(len)));
            request.resize(request.len().max(60), 0xee);
            bench.feed(&request);
            assert_eq!(bench.heard(), [tag(pong(HOST, PEER, &pattern(len)))], "{len} bytes");
        }
    }
}

#[test]
fn damaged_and_broadcast_pings_get_no_answer() {
    let mut bench = Bench::new();
    let mut damaged = ping(PEER, HOST, b"abc");
    damaged[PAYLOAD] ^= 1;
    bench.feed(&damaged);
    bench.feed(&ping(PEER, End { mac: [0xff; 6], ip: Ipv4Addr::BROADCAST, port: 0 }, b"abc"));
    assert!(bench.heard().is_empty());
    assert_eq!(bench.host.counters().bad_checksum, 1);
}

#[test]
fn answers_wait_for_a_full_device_and_those_without_room_are_counted() {
    let spec = NicSpec { transmit_frames: 1, ..NicSpec::default() };
    let mut bench = Bench::with(Network::config(0), spec);
    for _ in 0..4 {
        bench.network.inject(bench.host.nic().port(), &ping(PEER, HOST, &pattern(450)));
    }
    bench.host.receive(bench.network.now(), |_, _| {});
    assert_eq!([(); 3].map(|()| bench.host.flush()), [false, false, true]);
    assert_eq!(bench.heard(), vec![pong(HOST, PEER, &pattern(450)); 3]);
    assert_eq!(bench.host.counters().unanswered, 1);
}

#[test]
fn frames_that_are_not_ours_reach_the_application_unchanged() {
    let foreign = [
        with_ip(udp(PEER, HOST, b"tcp"), |ip| ip.set_next_header(IpProtocol::Tcp)),
        udp(PEER, End { port: 53, ..HOST }, b"another port"),
        udp(PEER, End { ip: Ipv4Addr::new(10, 0, 0, 9), ..HOST }, b"another address"),
        udp(PEER, End { mac: [2; 6], ..HOST }, b"another device"),
        pong(PEER, HOST, b"the other stack's ping"),
        arp_reply(PEER, HOST),
        [&HOST_MAC[..], &PEER_MAC, &[0x86, 0xdd], &[0x60; 40]].concat(),
    ];
    let ours = [udp(PEER, HOST, b"abc"), arp_request(PEER, HOST.ip), ping(PEER, HOST, b"abc")];
    let (_, link, kept) = sort(Network::config(0), &[&ours[..], &foreign].concat());
    assert_eq!(kept, foreign);
    assert_eq!(link.counters().foreign, 7);
}

#[test]
fn a_link_can_leave_arp_and_ping_to_the_other_stack_and_still_resolve() {
    let frames = [arp_request(PEER, HOST.ip), ping(PEER, HOST, b"abc")];
    let config = EthernetConfig { answers_arp_and_ping: false, ..Network::config(0) };
    let (network, mut link, kept) = sort(config, &frames);
    assert_eq!((&kept[..], network.stats().sent), (&frames[..], 0));
    assert_eq!(send(&mut link, unknown(PEER.address()), b"abc"), Ok(()));
}

#[test]
fn foreign_frames_beyond_the_buffer_are_counted() {
    let frames = vec![udp(PEER, End { port: 53, ..HOST }, &[0; 200]); 3];
    let (_, link, kept) = sort(Network::config(0), &frames);
    assert_eq!((kept.len(), link.nic().overflowed()), (2, 1));
}

#[test]
fn the_application_sends_its_own_frames_between_the_links() {
    let mut bench = Bench::new();
    let own = ping(HOST, PEER, b"abc");
    queue(&mut bench.host, PEER.path(), b"before").unwrap();
    bench.host.nic_mut().reserve().unwrap()[..own.len()].copy_from_slice(&own);
    bench.host.nic_mut().commit(own.len(), Checksum::Complete);
    send(&mut bench.host, PEER.path(), b"after").unwrap();
    assert_eq!(bench.heard(), [udp(HOST, PEER, b"before"), own, udp(HOST, PEER, b"after")]);
}
