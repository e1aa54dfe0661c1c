//! The DPDK link and its driver. The tests share one EAL, so each has its own device numbers.

use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, thread};

use anyhow::Result;
use muslin_core::link::{Checksum, Link, Nic, Verdict};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_nic::dpdk::Dpdk;
use muslin_rig::{Namespace, Pair, allowed_cores};
use tempfile::TempDir;

use crate::support::{converse, numbered, open, path, path_to, poll, transfer, until};

/// The device strings of a memif's server and client, numbered from `first`.
fn memif(first: u32) -> (TempDir, String, String) {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("memif").display().to_string();
    let server = format!("net_memif{first},role=server,socket={socket}");
    (directory, server, format!("net_memif{},role=client,socket={socket}", first + 1))
}

fn send(nic: &mut Dpdk, frame: &[u8]) -> bool {
    let Some(room) = nic.reserve() else { return false };
    room[..frame.len()].copy_from_slice(frame);
    nic.commit(frame.len(), Checksum::Complete);
    true
}

fn receive(nic: &mut Dpdk, frames: &mut Vec<Vec<u8>>) {
    nic.receive(|frame| {
        frames.push(frame.bytes.to_vec());
        Verdict::Consumed
    });
}

/// Waits until a frame crosses.
fn cross(from: &mut Dpdk, to: &mut Dpdk) {
    let mut frames = Vec::new();
    until("a frame", || {
        send(from, &[7; 60]);
        from.flush();
        receive(from, &mut Vec::new());
        receive(to, &mut frames);
        !frames.is_empty()
    });
}

#[test]
fn two_taps_talk_through_a_bridge() -> Result<()> {
    let host = Namespace::new()?;
    let bridge = host.bridge("switch")?;
    let mut server = open(&host, "dpdk:net_tap0,iface=a", "10.77.0.1:7515");
    let mut client = open(&host, "DPDK: Net_Tap1 , IFACE = b\n", "10.77.0.2");
    bridge.attach("a")?;
    bridge.attach("b")?;
    converse(&mut client, &mut server);
    assert!(client.local_address().port() >= 49152 && client.descriptors().is_none());
    Ok(())
}

#[test]
fn a_tap_talks_to_the_kernel_with_and_without_checksum_offload() -> Result<()> {
    for offload in ["on", "off"] {
        let host = Namespace::new()?;
        let device = format!("dpdk:net_tap2,iface=a,offload={offload}");
        let mut server = open(&host, &device, "10.77.0.1:7515");
        let AnyLink::Dpdk(link) = &server else { unreachable!() };
        assert_eq!(link.nic().info().offloads_checksum, offload == "on");
        host.interface("a").add_address("10.77.0.2/24")?;
        let mut client = open(&host, "udp", "10.77.0.2");
        // The kernel keeps few packets while it waits for ARP.
        let there = path_to(&server);
        transfer(&mut client, &mut server, there, &[8]);
        converse(&mut client, &mut server);
    }
    Ok(())
}

#[test]
fn a_gateway_leads_to_another_subnet() -> Result<()> {
    let host = Namespace::new()?;
    let mut client = open(&host, "dpdk:net_tap3,iface=a,gateway=10.77.0.2", "10.77.0.1");
    host.interface("a").add_address("10.77.0.2/24")?;
    host.interface("lo").add_address("10.9.0.1/32")?;
    transfer(&mut client, &mut open(&host, "udp", "10.9.0.1:7"), path("10.9.0.1:7"), &[8]);
    Ok(())
}

#[test]
fn af_packet_ends_talk_within_the_interfaces_mtu() -> Result<()> {
    let pair = Pair::bare_veth()?;
    pair.client.set_mtu(1400)?;
    let mut server = open(pair.server.namespace(), "dpdk:net_af_packet0,iface=eth0", "10.77.0.1");
    let mut client = open(pair.client.namespace(), "dpdk:net_af_packet1,iface=eth0", "10.77.0.2");
    assert_eq!([client.max_datagram(), server.max_datagram()], [1372, 1472]);
    converse(&mut client, &mut server);
    Ok(())
}

#[test]
fn af_packet_accepts_a_kernel_peers_unfinished_checksums() -> Result<()> {
    let pair = Pair::bare_veth()?;
    pair.client.add_address("10.77.0.2/24")?;
    let mut server = open(pair.server.namespace(), "dpdk:net_af_packet2,iface=eth0", "10.77.0.1");
    let mut client = open(pair.client.namespace(), "udp:offload=off", "10.77.0.2");
    let there = path_to(&server);
    transfer(&mut client, &mut server, there, &[8]);
    converse(&mut client, &mut server);
    assert_eq!(server.drops(), Default::default());
    Ok(())
}

#[test]
fn af_packet_follows_its_interfaces_carrier() -> Result<()> {
    let pair = Pair::bare_veth()?;
    pair.server.namespace().run(|| {
        let mut nic = Dpdk::open("net_af_packet3,iface=eth0")?;
        until("a carrier", || nic.link_up());
        pair.client.down()?;
        until("the carrier to go", || !nic.link_up());
        Ok(())
    })
}

#[test]
fn memif_ends_talk_across_namespaces_on_a_vlan_despite_a_stale_socket() -> Result<()> {
    let (directory, server, client) = memif(0);
    let socket = directory.path().join("memif");
    drop(UnixListener::bind(&socket)?);
    // Another test's child holds every descriptor between its fork and its exec.
    until("the socket to close", || UnixStream::connect(&socket).is_err());
    let mut server = open(&Namespace::new()?, &format!("dpdk:{server},vlan=5"), "10.77.0.1");
    let mut client = open(&Namespace::new()?, &format!("dpdk:{client},vlan=5"), "10.77.0.2");
    converse(&mut client, &mut server);
    Ok(())
}

#[test]
fn a_memif_server_leaves_alone_a_live_socket_and_other_files() -> Result<()> {
    let (directory, server, _) = memif(2);
    let socket = directory.path().join("memif");
    let _listener = UnixListener::bind(&socket)?;
    assert!(Dpdk::open(&server).err().unwrap().to_string().contains("Address already in use"));
    fs::remove_file(&socket)?;
    fs::write(&socket, "precious")?;
    assert!(Dpdk::open(&server).is_err());
    assert_eq!(fs::read(&socket)?, b"precious");
    Ok(())
}

#[test]
fn a_memif_client_waits_for_its_server_and_finds_the_next() -> Result<()> {
    let (_directory, server, client) = memif(4);
    let mut client = Dpdk::open(&client)?;
    assert!(!client.link_up());
    for _ in 0..2 {
        cross(&mut client, &mut Dpdk::open(&server)?);
    }
    Ok(())
}

#[test]
fn a_busy_memif_survives_its_peers_leaving() -> Result<()> {
    // Bounded, since a ring never fills while the other end drains it faster.
    let flood = |nic: &mut Dpdk| (0..2048).all(|_| send(nic, &[7; 1500]));
    let (_directory, server, client) = memif(6);
    let mut server = Dpdk::open(&server)?;
    let clients = thread::spawn(move || {
        for _ in 0..20 {
            let (mut client, mut frames) = (Dpdk::open(&client).unwrap(), Vec::new());
            until("frames", || {
                flood(&mut client);
                receive(&mut client, &mut frames);
                !frames.is_empty()
            });
        }
    });
    while !clients.is_finished() {
        flood(&mut server);
        server.receive(|_| Verdict::Consumed);
    }
    clients.join().unwrap();
    Ok(())
}

#[test]
fn a_ring_that_takes_part_of_each_burst_loses_and_leaks_nothing() -> Result<()> {
    // Three times the pool, so that a leak would starve it.
    const FRAMES: usize = 12_000;
    let (_directory, server, client) = memif(8);
    let (mut server, mut client) = (Dpdk::open(&server)?, Dpdk::open(&(client + ",rsize=3"))?);
    until("the link", || client.link_up());
    let frame = |number| numbered(number, 14 + number % 1501);
    let (mut sent, mut frames) = (0, Vec::new());
    until("every frame", || {
        for _ in 0..100 {
            while sent < FRAMES && send(&mut client, &frame(sent)) {
                sent += 1;
            }
            client.flush();
            receive(&mut server, &mut frames);
        }
        frames.len() >= FRAMES
    });
    assert!(frames.into_iter().eq((0..FRAMES).map(frame)));
    Ok(())
}

#[test]
fn reserved_room_keeps_its_contents_across_a_flush() -> Result<()> {
    let mut nic = Dpdk::open("net_null0,no-rx=1")?;
    assert!(send(&mut nic, &[1; 60]));
    nic.reserve().unwrap().fill(9);
    assert!(nic.flush());
    assert_eq!(nic.reserve().unwrap(), [9; 1514]);
    Ok(())
}

#[test]
fn junk_frames_are_dropped_on_any_thread_and_their_mbufs_reused() -> Result<()> {
    let mut link = open(&Namespace::new()?, "dpdk:net_null1", "10.77.0.1");
    // More threads than DPDK has lcores, and more frames than the pool has mbufs.
    for _ in 0..300 {
        let take = || link.receive(muslin_core::Instant::ZERO, |_, _| panic!("junk came through"));
        assert_eq!(thread::scope(|scope| scope.spawn(take).join().unwrap()), 32);
    }
    Ok(())
}

#[test]
fn a_device_opens_once_at_a_time_but_any_number_of_times_and_pins_nobody() -> Result<()> {
    let cores = allowed_cores()?;
    // More than DPDK has ports, or memory for pools.
    for _ in 0..70 {
        let _open = Dpdk::open("net_null2")?;
        assert!(Dpdk::open("net_null2").err().unwrap().to_string().contains("already open"));
    }
    assert_eq!(allowed_cores()?, cores);
    Ok(())
}

#[test]
fn a_bad_device_is_refused_with_its_cause_and_can_then_be_corrected() -> Result<()> {
    let host = Namespace::new()?;
    let _veth = host.veth("eth0", &host, "eth1")?;
    for (device, address, cause) in [
        ("net_nothing0", "10.77.0.1", "its driver is installed"),
        ("bus=pci", "10.77.0.1", "start with a PCI address"),
        ("FFFF:3B:00.0", "10.77.0.1", "no PCI device ffff:3b:00.0"),
        ("net_memif10,rol=server", "10.77.0.1", "unknown argument \"rol\""),
        ("net_memif10,role=boss", "10.77.0.1", "boss"),
        ("net_null3,size=65535", "10.77.0.1", "size is a number"),
        ("net_af_packet4", "10.77.0.1", "needs iface=NAME"),
        ("net_af_packet4,iface=absent", "10.77.0.1", "No such device"),
        ("net_af_packet4,iface=eth0,mtu=9000", "10.77.0.1", "cannot configure"),
        ("net_af_packet4,iface=eth0,mtu=big", "10.77.0.1", "mtu is a number"),
        ("net_af_packet4,iface=eth0,gateway=x", "10.77.0.1", "not an IPv4 gateway"),
        ("net_af_packet4,iface=eth0", "0.0.0.0", "needs an IPv4 address"),
        ("net_af_packet4,iface=eth0", "fd00::1", "needs IPv4"),
    ] {
        let address = address.parse()?;
        let opened = host.run(|| AnyLink::open(&LinkSpec::Dpdk(device.into()), address));
        let error = opened.err().unwrap().to_string();
        assert!(error.contains(cause), "{device}: {error}");
    }
    assert!(poll(&mut open(&host, "dpdk:net_af_packet4,iface=eth0", "10.77.0.1")).is_empty());
    Ok(())
}
