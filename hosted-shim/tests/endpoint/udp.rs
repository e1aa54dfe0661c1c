//! Endpoints on kernel sockets.

use anyhow::Result;
use muslin_hosted::link::LinkAddress;
use muslin_rig::{Namespace, Pair};

use crate::support::{assert_cannot_reach_ipv6, exercise, exercise_through, open};

#[test]
fn everything_crosses_a_veth() -> Result<()> {
    let pair = Pair::veth()?;
    let server = open(pair.server.namespace(), "udp", "10.77.0.1")?;
    exercise(&open(pair.client.namespace(), "udp", "10.77.0.2")?, &server)
}

#[test]
fn everything_crosses_a_bridge_that_loses_one_frame_in_twenty() -> Result<()> {
    let (pair, bridge) = Pair::bridged()?;
    pair.skip_arp()?;
    bridge.drop_per_thousand(50)?;
    let server = open(pair.server.namespace(), "udp", "10.77.0.1")?;
    let client = open(pair.client.namespace(), "udp", "10.77.0.2")?;
    exercise(&client, &server)?;
    assert!(client.lock().traffic().retransmissions > 0);
    Ok(())
}

#[test]
fn a_server_on_the_wildcard_address_answers_from_the_one_that_was_called() -> Result<()> {
    let pair = Pair::veth()?;
    pair.server.add_address("10.77.0.9/24")?;
    let server = open(pair.server.namespace(), "udp", "0.0.0.0:7515")?;
    let client = open(pair.client.namespace(), "udp", "10.77.0.2")?;
    let second = client.add_peer("10.77.0.9:7515".parse::<LinkAddress>()?.address())?;
    exercise_through(&client, &server, second)
}

#[test]
fn everything_works_over_ipv6() -> Result<()> {
    let host = Namespace::new()?;
    exercise(&open(&host, "udp", "::1")?, &open(&host, "udp", "[::1]:7515")?)
}

#[test]
fn everything_crosses_a_veth_that_has_only_ipv6() -> Result<()> {
    let pair = Pair::ipv6_veth()?;
    let server = open(pair.server.namespace(), "udp", "[::]:7515")?;
    assert_eq!(server.address().ip(), Pair::SERVER_V6);
    exercise(&open(pair.client.namespace(), "udp", &Pair::CLIENT_V6.to_string())?, &server)
}

#[test]
fn a_socket_bound_to_ipv4_fails_a_send_to_ipv6() -> Result<()> {
    assert_cannot_reach_ipv6(&open(&Namespace::new()?, "udp", "127.0.0.1")?)
}
