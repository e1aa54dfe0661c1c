//! Endpoints on DPDK devices. The tests share one EAL, so each has its own device numbers.

use std::time::Duration;

use anyhow::Result;
use muslin_hosted::link::AnyLink;
use muslin_hosted::{Endpoint, Kind, Selector};
use muslin_rig::{Namespace, Pair, wait_until};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType, ipproto, sockopt};
use tempfile::{TempDir, tempdir_in};

use crate::allocation::assert_allocates_nothing;
use crate::support::{
    PATIENCE, assert_cannot_reach_ipv6, exercise, next, next_bytes, open, pattern,
};

/// A memif, whose socket is named by a relative path.
struct Memif(TempDir, u32);

impl Memif {
    fn numbered_from(first: u32) -> Result<Self> {
        Ok(Self(tempdir_in(".")?, first))
    }

    fn open(&self, role: &str, host: u32) -> Result<Endpoint> {
        let (directory, number) = (self.0.path().file_name().unwrap().display(), self.1 + host);
        let link = format!("dpdk:net_memif{number},role={role},socket={directory}/memif");
        open(&Namespace::new()?, &link, &format!("10.77.0.{host}:7515"))
    }
}

/// A tap at 10.77.0.1, whose kernel side is 10.77.0.2.
fn tap_to_kernel(host: &Namespace, number: u32) -> Result<Endpoint> {
    let tap = open(host, &format!("dpdk:net_tap{number},iface=a"), "10.77.0.1")?;
    host.interface("a").add_address("10.77.0.2/24")?;
    Ok(tap)
}

#[test]
fn two_taps_talk_through_a_bridge_that_is_plugged_late_and_flaps() -> Result<()> {
    const LEN: usize = 8 << 20;
    let host = Namespace::new()?;
    let bridge = host.bridge("switch")?;
    let server = open(&host, "dpdk:net_tap0,iface=a", "10.77.0.1")?;
    let client = open(&host, "dpdk:net_tap1,iface=b", "10.77.0.2")?;
    server.receive(Selector::UNTAGGED, vec![0u8; LEN], 0)?;
    client.send(client.add_peer(server.address())?, pattern(0, LEN), 0)?;
    let port = bridge.attach("b")?;
    bridge.attach("a")?;

    // Holding the server still keeps the transfer from finishing before the link has gone.
    server.wait_until(PATIENCE, |core| (core.traffic().bytes_received > 50_000).then_some(()))?;
    let held = server.lock();
    port.down()?;
    assert!(held.traffic().bytes_received < LEN as u64);
    drop(held);
    assert!(client.wait(Duration::from_millis(100)).is_err());
    port.up()?;

    next(&client, Kind::Send)?;
    assert!(next_bytes(&server, Kind::Receive)? == pattern(0, LEN));
    exercise(&client, &server)
}

#[test]
fn a_tap_talks_to_a_kernel_socket() -> Result<()> {
    let host = Namespace::new()?;
    let server = tap_to_kernel(&host, 2)?;
    exercise(&open(&host, "udp", "10.77.0.2")?, &server)
}

#[test]
fn an_idle_endpoint_answers_ping() -> Result<()> {
    const ECHO_REQUEST: [u8; 12] = [8, 0, 0x19, 0x2d, 0, 1, 0, 1, b'p', b'i', b'n', b'g'];
    let host = Namespace::new()?;
    let _server = tap_to_kernel(&host, 3)?;
    let socket =
        host.run(|| net::socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::ICMP)))?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(PATIENCE))?;
    let server = std::net::SocketAddrV4::new(Pair::SERVER, 0);
    net::sendto(&socket, &ECHO_REQUEST, SendFlags::empty(), &server)?;
    let mut packet = [0; 32];
    rustix::io::retry_on_intr(|| net::recv(&socket, &mut packet, RecvFlags::empty()))?;
    assert_eq!((packet[20], &packet[24..]), (0, &ECHO_REQUEST[4..]));
    Ok(())
}

#[test]
fn a_taps_signal_goes_to_a_thread_of_muslins() -> Result<()> {
    let host = Namespace::new()?;
    let _server = tap_to_kernel(&host, 4)?;
    let socket = host.run(|| std::net::UdpSocket::bind("10.77.0.2:0"))?;
    let sleeps = |thread: &std::path::Path| {
        let status = std::fs::read_to_string(thread.join("status")).ok()?;
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count?.trim().parse::<u64>().ok().filter(|_| status.starts_with("Name:\tmuslin-tap\n"))
    };
    let wakes = || -> Result<Option<u64>> {
        Ok(std::fs::read_dir("/proc/self/task")?.flatten().find_map(|task| sleeps(&task.path())))
    };
    let before = wakes()?.expect("a thread takes the tap's signal");
    wait_until("that thread to be woken by frames", PATIENCE, || {
        socket.send_to(b"frame", "10.77.0.1:9")?;
        Ok(wakes()? > Some(before + 20))
    })
}

#[test]
fn memif_ends_talk_and_allocate_nothing() -> Result<()> {
    let memif = Memif::numbered_from(0)?;
    let (server, client) = (memif.open("server", 1)?, memif.open("client", 2)?);
    exercise(&client, &server)?;
    assert_allocates_nothing(&client, &server)
}

#[test]
fn a_memif_delivers_what_was_sent_before_it_was_up_and_outlives_its_server() -> Result<()> {
    let memif = Memif::numbered_from(10)?;
    let client = memif.open("client", 2)?;
    let peer = client.add_peer(muslin_hosted::Address::v4(Pair::SERVER.octets(), 7515))?;
    client.send(peer, "early", 0)?;
    assert!(client.wait(Duration::from_millis(50)).is_err());
    let server = memif.open("server", 1)?;
    server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
    assert_eq!(next_bytes(&server, Kind::Receive)?, b"early");
    next(&client, Kind::Send)?;

    // No receive matches it, so it is still under way when the link goes.
    client.send(peer, pattern(0, 1 << 20), 0)?;
    server.wait_until(PATIENCE, |core| core.peek(Selector::UNTAGGED))?;
    drop(server);
    assert!(client.wait(PATIENCE)?.result.is_err_and(|why| why.is_disconnection()));
    exercise(&client, &memif.open("server", 1)?)
}

#[test]
fn af_packet_ends_talk() -> Result<()> {
    let pair = Pair::bare_veth()?;
    let server = open(pair.server.namespace(), "dpdk:net_af_packet0,iface=eth0", "10.77.0.1")?;
    let client = open(pair.client.namespace(), "dpdk:net_af_packet1,iface=eth0", "10.77.0.2")?;
    exercise(&client, &server)
}

#[test]
fn af_packet_talks_to_a_kernel_socket_on_a_veth() -> Result<()> {
    for link in ["udp:offload=off", "udp"] {
        let pair = Pair::bare_veth()?;
        pair.client.add_address("10.77.0.2/24")?;
        let server = open(pair.server.namespace(), "dpdk:net_af_packet2,iface=eth0", "10.77.0.1")?;
        let client = open(pair.client.namespace(), link, "10.77.0.2")?;
        exercise(&client, &server)?;
        // Uncut packets are lost, and their datagrams get through when they are sent again alone.
        assert_eq!(server.lock().link().drops().receive_damaged > 0, link == "udp");
    }
    Ok(())
}

#[test]
fn junk_frames_are_counted_and_dropped() -> Result<()> {
    let endpoint = open(&Namespace::new()?, "dpdk:net_null0", "10.77.0.1")?;
    endpoint.receive(Selector::UNTAGGED, vec![0u8; 64], 0)?;
    wait_until("junk", PATIENCE, || {
        let core = endpoint.lock();
        let AnyLink::Dpdk(link) = core.link() else { unreachable!() };
        Ok(link.counters().foreign + link.counters().malformed > 10_000)
    })?;
    assert!(endpoint.wait(Duration::from_millis(10)).is_err());
    assert_eq!(endpoint.lock().traffic().datagrams_received, 0);
    Ok(())
}

#[test]
fn a_dpdk_link_fails_a_send_to_ipv6() -> Result<()> {
    assert_cannot_reach_ipv6(&open(&Namespace::new()?, "dpdk:net_null46,no-rx=1", "10.77.0.1")?)
}
