//! Finding the way: ARP, hops and the gateway.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use muslin_core::Address;
use muslin_core::link::{Blocked, EthernetConfig, Link};
use muslin_tests::sim::{Network, NicSpec};

use crate::frames::*;
use crate::support::*;

fn absent(number: usize) -> Address {
    Network::config(1000 + number).address
}

#[test]
fn a_first_datagram_waits_for_arp_and_its_reply_needs_none() {
    let mut bench = Bench::new();
    let mut path = unknown(PEER.address());
    assert_eq!(send(&mut bench.host, path, b"abc"), Err(Blocked::Resolving));
    assert_eq!(bench.heard(), [arp_request(HOST, PEER.ip)]);
    bench.feed(&arp_reply(PEER, HOST));
    bench.host.reserve(&mut path).unwrap();
    assert_eq!(path, PEER.path());

    let mut bench = Bench::new();
    bench.network.inject(bench.host.nic().port(), &udp(PEER, HOST, b"abc"));
    let (path, _) = poll(&bench.network, &mut bench.host).remove(0);
    send(&mut bench.host, path, b"def").unwrap();
    assert_eq!(bench.heard(), [udp(HOST, PEER, b"def")]);
}

#[test]
fn requests_for_the_links_address_are_answered_and_no_others() {
    for vlan in [None, Some(9)] {
        let tag = |frame: Vec<u8>| vlan.map_or(frame.clone(), |vlan| tagged(vlan, &frame));
        let mut bench =
            Bench::with(EthernetConfig { vlan, ..Network::config(0) }, NicSpec::default());
        bench.feed(&tag(arp_request(PEER, Ipv4Addr::new(10, 0, 0, 3))));
        bench.feed(&tagged(8, &arp_request(PEER, HOST.ip)));
        bench.feed(&tag(arp_request(PEER, HOST.ip)));
        assert_eq!(bench.heard(), [tag(arp_reply(HOST, PEER))]);
    }
}

#[test]
fn absent_hosts_do_not_starve_a_live_one_even_with_the_device_full() {
    let network = Network::new(0);
    let mut a =
        network.host_with(Network::config(0), NicSpec { transmit_frames: 2, ..NicSpec::default() });
    let mut b = network.host(1);
    let live = unknown(b.local_address());
    for round in 0..2 {
        poll(&network, &mut b);
        poll(&network, &mut a);
        let ask_for_absent_hosts = |a: &mut Host| {
            for number in 0..100 {
                assert_eq!(send(a, unknown(absent(number)), b""), Err(Blocked::Resolving));
            }
        };
        ask_for_absent_hosts(&mut a);
        while queue(&mut a, PEER.path(), b"filler").is_ok() {}
        assert_eq!(send(&mut a, live, b"abc"), Err(Blocked::Busy), "round {round}");
        assert_eq!(send(&mut a, live, b"abc"), Err(Blocked::Resolving), "round {round}");
        ask_for_absent_hosts(&mut a);
        poll(&network, &mut b);
        poll(&network, &mut a);
        ask_for_absent_hosts(&mut a);
        send(&mut a, live, b"abc").unwrap();
        assert_eq!(payloads(&network, &mut b), [b"abc"]);
        network.advance(Duration::from_secs(60));
    }
}

#[test]
fn callers_do_not_displace_an_answer() {
    let mut bench = Bench::new();
    bench.feed(&arp_reply(PEER, HOST));
    for number in 10..200 {
        bench.feed(&arp_request(End { ip: Ipv4Addr::new(10, 0, 0, number), ..PEER }, HOST.ip));
    }
    assert_eq!(send(&mut bench.host, unknown(PEER.address()), b"abc"), Ok(()));
}

#[test]
fn requests_are_repeated_but_paced() {
    let mut bench = Bench::new();
    for _ in 0..1000 {
        assert_eq!(send(&mut bench.host, unknown(absent(0)), b""), Err(Blocked::Resolving));
        bench.network.advance(Duration::from_millis(1));
        poll(&bench.network, &mut bench.host);
    }
    assert_eq!(bench.heard().len(), 20);
}

#[test]
fn more_hosts_than_the_cache_holds_are_all_reached() {
    let network = Network::new(0);
    let mut caller = network.host(0);
    let mut waiting: Vec<_> = (1..=100).map(|number| network.host(number)).collect();
    for _ in 0..10 {
        waiting.retain_mut(|host| {
            let sent = send(&mut caller, unknown(host.local_address()), b"abc").is_ok();
            assert_eq!(poll(&network, host).len(), usize::from(sent));
            !sent
        });
        poll(&network, &mut caller);
    }
    assert_eq!(waiting.len(), 0);
}

#[test]
fn a_new_device_at_a_known_address_is_found_by_its_announcement() {
    let network = Network::new(0);
    let mut a = network.host(0);
    let address = Network::config(1).address;
    let mut b = network.host(1);
    assert_eq!(send(&mut a, unknown(address), b""), Err(Blocked::Resolving));
    for _ in 0..2 {
        poll(&network, &mut b);
        poll(&network, &mut a);
        send(&mut a, unknown(address), b"abc").unwrap();
        assert_eq!(payloads(&network, &mut b), [b"abc"]);
        b = network.host(1);
    }
}

#[test]
fn an_old_answer_is_checked_again_while_it_is_used() {
    let mut bench = Bench::new();
    bench.feed(&arp_reply(PEER, HOST));
    bench.network.advance(Duration::from_secs(1));
    poll(&bench.network, &mut bench.host);
    send(&mut bench.host, unknown(PEER.address()), b"abc").unwrap();
    assert_eq!(bench.heard(), [arp_request(HOST, PEER.ip), udp(HOST, PEER, b"abc")]);

    let moved = End { mac: [2, 9, 9, 9, 9, 9], ..PEER };
    bench.feed(&arp_reply(moved, HOST));
    let mut path = unknown(PEER.address());
    bench.host.reserve(&mut path).unwrap();
    assert_eq!(path, moved.path());
}

#[test]
fn another_device_with_the_links_address_is_counted() {
    let mut bench = Bench::new();
    bench.feed(&arp_request(End { ip: HOST.ip, ..PEER }, HOST.ip));
    assert_eq!(bench.host.counters().address_conflicts, 1);
}

#[test]
fn other_subnets_are_reached_through_the_gateway() {
    let far = End { ip: Ipv4Addr::new(192, 0, 2, 7), ..PEER };
    let config = EthernetConfig { gateway: Some(PEER.ip), ..Network::config(0) };
    let mut bench = Bench::with(config, NicSpec::default());
    assert_eq!(send(&mut bench.host, unknown(far.address()), b"abc"), Err(Blocked::Resolving));
    bench.feed(&arp_reply(PEER, HOST));
    send(&mut bench.host, unknown(far.address()), b"abc").unwrap();
    assert_eq!(bench.heard(), [arp_request(HOST, PEER.ip), udp(HOST, far, b"abc")]);

    let mut unrouted = Bench::new().host;
    assert_eq!(send(&mut unrouted, unknown(far.address()), b""), Err(Blocked::Unreachable));
    assert_eq!(send(&mut unrouted, far.path(), b""), Ok(()), "a caller can still be answered");
}

#[test]
fn addresses_of_no_single_ipv4_host_are_unreachable() {
    let config = EthernetConfig { gateway: Some(PEER.ip), ..Network::config(0) };
    let mut host = Bench::with(config, NicSpec::default()).host;
    let ipv4 = [[0; 4], [255; 4], [224, 0, 0, 1], [127, 0, 0, 1], [10, 0, 0, 0], [10, 0, 255, 255]];
    let ipv6 = Address::new(Ipv6Addr::LOCALHOST.into(), 1);
    for address in ipv4.map(|ip| Address::v4(ip, 1)).into_iter().chain([ipv6]) {
        assert_eq!(send(&mut host, unknown(address), b""), Err(Blocked::Unreachable), "{address}");
    }
}
