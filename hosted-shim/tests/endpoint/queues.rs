//! An endpoint for each thread, on the queues of one DPDK port.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use muslin_hosted::link::AnyLink;
use muslin_hosted::{Endpoint, Selector};
use muslin_nic::dpdk::Handovers;
use muslin_rig::{Namespace, Pair};
use tempfile::{TempDir, tempdir};

use crate::support::{exercise, open};

fn open_queues(host: &Namespace, link: &str, address: &str, count: u16) -> Result<Vec<Endpoint>> {
    host.run(|| Ok(Endpoint::open_queues(&link.parse()?, address.parse()?, count)?))
}

/// On a memif, a frame arrives on the queue with the number of the one that sent it.
fn memif(directory: &TempDir, number: u32, role: &str, count: u16) -> Result<Vec<Endpoint>> {
    let socket = directory.path().join("memif");
    let link = format!("dpdk:net_memif{number},role={role},socket={}", socket.display());
    let address = if role == "server" { "10.77.0.1:7515" } else { "10.77.0.2" };
    open_queues(&Namespace::new()?, &link, address, count)
}

fn handovers(endpoint: &Endpoint) -> Handovers {
    let core = endpoint.lock();
    let AnyLink::Dpdk(link) = core.link() else { panic!("not a DPDK link") };
    link.nic().handovers()
}

/// Exercises every pair at once, each on a thread.
fn exercise_all<'a>(pairs: impl Iterator<Item = (&'a Endpoint, &'a Endpoint)>) -> Result<()> {
    thread::scope(|scope| {
        let start = |(client, server)| scope.spawn(move || exercise(client, server));
        let threads: Vec<_> = pairs.map(start).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
    })
}

#[test]
fn frames_on_the_wrong_queue_are_delivered_and_those_on_the_right_one_stay() -> Result<()> {
    let directory = tempdir()?;
    let servers = memif(&directory, 20, "server", 3)?;
    let clients = memif(&directory, 21, "client", 3)?;
    let ports: Vec<_> = servers.iter().map(|server| server.address().port()).collect();
    assert_eq!(ports, [7515, 7516, 7517]);

    // The first two are crossed.
    exercise_all(clients.iter().zip([1, 0, 2].map(|queue| &servers[queue])))?;
    for end in [&servers, &clients] {
        for (owner, other) in [(0, 1), (1, 0)] {
            let received = end[owner].lock().traffic().datagrams_received;
            assert!(received > 400 && handovers(&end[other]).given >= received);
        }
        assert_eq!(handovers(&end[2]), Handovers::default());
    }
    Ok(())
}

#[test]
fn the_queue_of_a_dropped_endpoint_is_still_read() -> Result<()> {
    let directory = tempdir()?;
    // The clients start first, so their port restarts while every queue is being polled.
    let clients = memif(&directory, 23, "client", 3)?;
    let mut servers = memif(&directory, 22, "server", 3)?;
    servers.truncate(1);
    exercise(&clients[2], &servers[0])?;
    exercise(&clients[1], &servers[0])
}

#[test]
fn memif_ends_with_different_numbers_of_queues_never_connect() -> Result<()> {
    for (number, servers, clients) in [(24, 2, 1), (26, 1, 2)] {
        let directory = tempdir()?;
        let server = memif(&directory, number, "server", servers)?.remove(0);
        let client = memif(&directory, number + 1, "client", clients)?.remove(0);
        server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
        client.inject(client.add_peer(server.address())?, b"unheard")?;
        assert!(server.wait(Duration::from_millis(300)).is_err());
        client.close(Duration::ZERO);
    }
    Ok(())
}

#[test]
fn the_queues_of_a_tap_or_af_packet_talk_to_kernel_sockets_and_to_each_other() -> Result<()> {
    let (host, pair) = (Namespace::new()?, Pair::bare_veth()?);
    let tap = open_queues(&host, "dpdk:net_tap20,iface=a", "10.77.0.1", 4)?;
    let link = "dpdk:net_af_packet20,iface=eth0";
    let af_packet = open_queues(pair.server.namespace(), link, "10.77.0.1", 4)?;
    for (queues, kernel) in [(tap, host.interface("a")), (af_packet, pair.client.clone())] {
        kernel.add_address("10.77.0.2/24")?;
        let sockets = open_queues(kernel.namespace(), "udp:offload=off", "10.77.0.2", 4)?;
        // Each queue speaks first, so it needs the ARP reply, which lands on just one of them.
        exercise_all(queues.iter().zip(&sockets))?;
        exercise(&queues[0], &queues[3])?;
    }
    Ok(())
}

#[test]
fn an_impossible_number_of_queues_is_refused_with_the_cause() -> Result<()> {
    let host = Namespace::new()?;
    for (link, address, count, cause) in [
        ("udp", "127.0.0.1", 0, "at least 1"),
        ("udp", "127.0.0.1:65535", 2, "up to port 65535"),
        ("dpdk:net_null20", "10.77.0.1", 33, "1 to 32"),
        ("dpdk:net_af_packet21,iface=lo,qpairs=3", "10.77.0.1", 2, "qpairs"),
    ] {
        let error = open_queues(&host, link, address, count).err().expect("it is refused");
        ensure!(error.to_string().contains(cause), "{link}: {error}");
    }
    let sockets = open_queues(&host, "udp", "127.0.0.1:65534", 2)?;
    assert_eq!(sockets[1].address().port(), 65535);
    exercise(&open(&host, "udp", "127.0.0.1")?, &sockets[1])
}
