//! The kernel link.

use anyhow::Result;
use muslin_core::Instant;
use muslin_core::link::{Blocked, Link, MAX_DATAGRAM};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_rig::{Interface, Namespace, Pair};

use crate::support::{
    converse, ends, expect, for_each_wildcard_address, ip, is_readable, numbered, open, path,
    path_to, poll, queue, transfer, until,
};

fn add_ipv6(interface: &Interface, address: &str) -> Result<()> {
    interface.add_ipv6(address.parse()?)
}

#[test]
fn datagrams_keep_their_bounds_with_and_without_offload() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, mut server) = ends(&pair);
    converse(&mut client, &mut server);
    converse(&mut open(pair.client.namespace(), "udp:offload=off", "10.77.0.2"), &mut server);
    assert_eq!([client.drops(), server.drops()], [Default::default(); 2]);
    Ok(())
}

#[test]
fn ipv6_works_with_global_and_link_local_addresses() -> Result<()> {
    let pair = Pair::veth()?;
    for [near, far] in [["fd00::2", "fd00::1"], ["fe80::2", "fe80::1"]] {
        add_ipv6(&pair.client, near)?;
        add_ipv6(&pair.server, far)?;
        let mut client = open(pair.client.namespace(), "udp", near);
        converse(&mut client, &mut open(pair.server.namespace(), "udp", far));
    }
    Ok(())
}

#[test]
fn a_run_of_datagrams_crosses_the_kernel_as_one_packet() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, mut server) = ends(&pair);
    (0..44).for_each(|_| queue(&mut client, path_to(&server), &[1; 1472]).unwrap());
    assert!(client.flush());
    // After an idle spell, one call takes one packet.
    let mut taken = 0;
    until("the packet", || {
        taken = server.receive(Instant::ZERO, |_, _| {});
        taken > 0
    });
    assert_eq!(taken, 44);
    Ok(())
}

#[test]
fn a_wildcard_link_answers_from_the_address_that_was_used() -> Result<()> {
    for_each_wildcard_address(|client, server, there| {
        for lengths in [&[8][..], &[1000; 5]] {
            let back = transfer(client, server, there, lengths);
            assert_eq!(transfer(server, client, back, lengths).address, there.address);
        }
    })
}

#[test]
fn a_wildcard_link_gives_an_address_with_a_carrier_and_reaches_itself_there() -> Result<()> {
    let host = Namespace::new()?;
    assert!(open(&host, "udp", "0.0.0.0").local_address().ip().is_loopback());
    host.tap("idle")?.add_address("10.1.0.1/24")?;
    let [wire, _far] = host.veth("eth0", &Namespace::new()?, "eth0")?;
    wire.add_address("10.2.0.1/24")?;
    let mut link = open(&host, "udp", "0.0.0.0:7");
    let own = path_to(&link);
    assert_eq!(own, path("10.2.0.1:7"));
    queue(&mut link, own, b"me").unwrap();
    until("its own datagram", || {
        poll(&mut link).iter().any(|(from, _)| from.address == own.address)
    });
    Ok(())
}

#[test]
fn a_wildcard_link_prefers_the_interface_with_the_default_route() -> Result<()> {
    let (host, far) = (Namespace::new()?, Namespace::new()?);
    for (name, address) in [("eth0", "10.1.0.1/24"), ("eth1", "10.2.0.1/24")] {
        host.veth(name, &far, name)?[0].add_address(address)?;
    }
    ip(&host.interface("eth1"), "route add default via 10.2.0.9")?;
    assert_eq!(path_to(&open(&host, "udp", "0.0.0.0:7")), path("10.2.0.1:7"));
    Ok(())
}

#[test]
fn the_route_sets_the_largest_datagram() -> Result<()> {
    let pair = Pair::veth()?;
    add_ipv6(&pair.client, "fd00::2")?;
    ip(&pair.client, "route add 10.9.0.0/24 dev eth0 mtu 1300")?;
    let mut link = open(pair.client.namespace(), "udp", "::");
    for (to, largest) in [
        ("127.0.0.1:7", MAX_DATAGRAM),
        ("10.77.0.1:7", 1472),
        ("10.9.0.1:7", 1272),
        ("[fd00::1]:7", 1452),
    ] {
        assert_eq!(link.max_datagram_to(&path(to).address), largest, "{to}");
    }
    Ok(())
}

#[test]
fn a_destination_is_unreachable_without_its_ip_version_or_until_it_has_a_route() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, _) = ends(&pair);
    assert_eq!(queue(&mut client, path("[fd00::1]:7"), b"x"), Err(Blocked::Unreachable));
    let far = path("10.9.0.1:7");
    client.max_datagram_to(&far.address);
    assert_eq!(queue(&mut client, far, b"x"), Err(Blocked::Unreachable));
    ip(&pair.client, "route add 10.9.0.0/24 dev eth0")?;
    assert_eq!(queue(&mut client, far, b"x"), Ok(()));
    Ok(())
}

#[test]
fn refused_datagrams_are_counted_and_take_no_others_with_them() -> Result<()> {
    let pair = Pair::veth()?;
    let rules = "add table ip t; add chain ip t c { type filter hook output priority 0; }; \
        add rule ip t c udp dport 9 drop";
    pair.client.namespace().tool("nft", &[rules])?;
    let (mut client, mut server) = ends(&pair);
    let good = path_to(&server);
    for (to, len) in [(path("10.77.0.1:9"), 50), (path("10.9.0.1:7"), 50), (good, 1473)] {
        (0..3).for_each(|_| queue(&mut client, to, &vec![0; len]).unwrap());
        queue(&mut client, good, b"kept").unwrap();
    }
    expect(&mut client, &mut server, &vec![b"kept".to_vec(); 3]);
    let drops = client.drops();
    assert_eq!([drops.send_forbidden, drops.send_unreachable, drops.send_too_long], [3; 3]);
    converse(&mut client, &mut server);
    Ok(())
}

#[test]
fn a_device_without_checksum_offload_still_carries_runs() -> Result<()> {
    let pair = Pair::veth()?;
    pair.client.send_finished_frames()?;
    let (mut client, mut server) = ends(&pair);
    converse(&mut client, &mut server);
    Ok(())
}

#[test]
fn a_full_send_buffer_holds_datagrams_back_until_there_is_room() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, mut server) = ends(&pair);
    let there = path_to(&server);
    transfer(&mut client, &mut server, there, &[8]);
    let tc =
        |command: &str| pair.client.namespace().tool("tc", &Vec::from_iter(command.split(' ')));
    tc("qdisc add dev eth0 root tbf rate 8bit burst 100k limit 1g")?;
    let blocked = (0..100_000).find_map(|_| queue(&mut client, there, &[0; 1472]).err());
    assert_eq!(blocked, Some(Blocked::Busy));
    assert!(!client.flush());
    poll(&mut server);
    tc("qdisc del dev eth0 root")?;
    until("the datagrams held back", || client.flush() && !poll(&mut server).is_empty());
    assert_eq!(client.drops(), Default::default());
    Ok(())
}

#[test]
fn the_stated_capacity_waits_without_loss_and_an_overflow_is_counted() -> Result<()> {
    let pair = Pair::veth()?;
    let (_, mut server) = ends(&pair);
    // Lone datagrams cost the kernel most.
    let mut client = open(pair.client.namespace(), "udp:offload=off", "10.77.0.2");
    let (there, fitting) = (path_to(&server), server.receive_capacity() / 1472);
    transfer(&mut client, &mut server, there, &[8]);
    transfer(&mut client, &mut server, there, &vec![1472; fitting]);
    assert_eq!(server.drops().receive_missed, 0);
    let datagram = numbered(0, 1472);
    until("an overflow", || {
        (0..fitting).for_each(|_| _ = queue(&mut client, there, &datagram));
        server.drops().receive_missed > 0
    });
    Ok(())
}

#[test]
fn the_descriptor_is_readable_only_while_a_datagram_waits() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, mut server) = ends(&pair);
    assert!(!is_readable(&server));
    queue(&mut client, path_to(&server), b"wake").unwrap();
    until("the descriptor", || client.flush() && is_readable(&server));
    assert_eq!(poll(&mut server).len(), 1);
    assert!(!is_readable(&server));
    Ok(())
}

#[test]
fn an_address_that_cannot_be_bound_is_named() -> Result<()> {
    let address = "10.9.0.1:7".parse()?;
    let opened = Namespace::new()?.run(|| AnyLink::open(&LinkSpec::default(), address));
    let error = opened.err().unwrap().to_string();
    assert!(error.contains("10.9.0.1:7: Cannot assign requested address"), "{error}");
    Ok(())
}

#[test]
fn a_route_that_only_its_source_address_has_is_found_with_its_mtu() -> Result<()> {
    let pair = Pair::veth()?;
    pair.server.add_address("10.88.0.1/24")?;
    ip(&pair.client, "route add 10.88.0.0/24 dev eth0 mtu 1400 table 7")?;
    ip(&pair.client, "rule add from 10.77.0.2 table 7")?;
    let mut client = open(pair.client.namespace(), "udp", "10.77.0.2");
    let mut server = open(pair.server.namespace(), "udp", "10.88.0.1");
    assert_eq!(client.max_datagram_to(&server.local_address()), 1372);
    converse(&mut client, &mut server);
    Ok(())
}
