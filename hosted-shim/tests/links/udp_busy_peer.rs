//! The kernel link, once one peer has had so much of its traffic that it has a connected socket.

use std::net::{SocketAddr, UdpSocket};

use anyhow::Result;
use muslin_core::link::{Link, Path};
use muslin_hosted::link::AnyLink;
use muslin_rig::{Namespace, Pair};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

use crate::support::{
    converse, ends, for_each_wildcard_address, ip, is_readable, open, path_to, poll, queue,
    transfer, until,
};

/// Plays ping-pong for long enough to connect both ends, and returns the way back.
fn rally(client: &mut AnyLink, server: &mut AnyLink, there: Path) -> Path {
    let mut back = Path::default();
    for _ in 0..200 {
        back = transfer(client, server, there, &[8]);
        assert_eq!(transfer(server, client, back, &[8]).address, there.address);
    }
    back
}

/// The port to which the kernel says that one of the link's sockets is connected.
fn connected_port(link: &AnyLink) -> Option<u16> {
    let peers = link.descriptors()?.into_iter().filter_map(|fd| net::getpeername(fd).ok()?);
    peers.flat_map(SocketAddr::try_from).map(|peer| peer.port()).next()
}

#[test]
fn the_connected_socket_follows_the_busy_peer_and_others_still_get_through() -> Result<()> {
    let pair = Pair::veth()?;
    let mut server = open(pair.server.namespace(), "udp", "10.77.0.1");
    let mut clients = ["10.77.0.2:1001", "10.77.0.2:1002"]
        .map(|address| open(pair.client.namespace(), "udp", address));
    let there = path_to(&server);
    assert_eq!(connected_port(&server), None);
    for busy in [0, 1, 0] {
        rally(&mut clients[busy], &mut server, there);
        assert_eq!(connected_port(&server), Some(clients[busy].local_address().port()));
        for client in &mut clients {
            queue(client, there, b"wake").unwrap();
            until("the descriptor", || client.flush() && is_readable(&server));
            until("the datagram", || !poll(&mut server).is_empty());
            converse(client, &mut server);
        }
    }

    for turn in 0..200 {
        let client = &mut clients[turn % 2];
        let back = path_to(client);
        transfer(&mut server, client, back, &[8]);
    }
    assert!(!matches!(connected_port(&server), Some(1001 | 1002)), "neither is busy now");
    assert_eq!(server.drops(), Default::default());
    Ok(())
}

#[test]
fn a_wildcard_link_still_answers_from_the_address_that_was_used() -> Result<()> {
    for_each_wildcard_address(|client, server, there| {
        rally(client, server, there);
        assert_eq!(connected_port(client), Some(there.address.port()));
    })
}

#[test]
fn a_link_local_peer_does_not_tie_the_socket_to_its_interface() -> Result<()> {
    let host = Namespace::new()?;
    let [first, near] = host.veth("eth0", &Namespace::new()?, "eth0")?;
    let [second, far] = host.veth("eth1", &Namespace::new()?, "eth0")?;
    for (interface, address) in [
        (&first, "fd00::1"),
        (&first, "fe80::1"),
        (&near, "fe80::2"),
        (&second, "fd01::1"),
        (&far, "fd01::2"),
    ] {
        interface.add_ipv6(address.parse()?)?;
    }
    ip(&first, "-6 route add default via fe80::2 dev eth0")?;
    ip(&near, "-6 route add fd00::/64 dev eth0")?;
    ip(&far, "-6 route add default via fd01::1")?;
    let mut server = open(&host, "udp", "fd00::1");
    let there = path_to(&server);
    for (interface, address) in [(&near, "fe80::2"), (&far, "fd01::2")] {
        let mut client = open(interface.namespace(), "udp", address);
        rally(&mut client, &mut server, there);
        assert_eq!(connected_port(&server), Some(client.local_address().port()));
    }
    Ok(())
}

#[test]
fn an_icmp_error_for_one_datagram_does_not_lose_the_next() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, mut server) = ends(&pair);
    let there = path_to(&server);
    rally(&mut client, &mut server, there);
    drop(server);
    queue(&mut client, there, b"refused").unwrap();
    assert!(client.flush());

    let mut server = open(pair.server.namespace(), "udp", "10.77.0.1:7515");
    transfer(&mut client, &mut server, there, &[8]);
    assert_eq!(client.drops(), Default::default());
    Ok(())
}

#[test]
fn nobody_else_can_bind_the_port() -> Result<()> {
    let pair = Pair::veth()?;
    let (mut client, mut server) = ends(&pair);
    let there = path_to(&server);
    rally(&mut client, &mut server, there);
    assert!(connected_port(&server).is_some());
    pair.server.namespace().run(|| {
        let address = SocketAddr::from(there.address);
        assert!(UdpSocket::bind(address).is_err());
        let sharer = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
        sockopt::set_socket_reuseport(&sharer, true)?;
        assert_eq!(net::bind(&sharer, &address), Err(rustix::io::Errno::ADDRINUSE));
        Ok(())
    })
}
