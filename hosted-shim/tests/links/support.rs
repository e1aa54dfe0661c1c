//! Drives links as an endpoint would.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use muslin_core::link::{Blocked, Link, Path};
use muslin_hosted::link::{AnyLink, LinkAddress};
use muslin_rig::{Interface, Namespace, Pair};
use rustix::event::{PollFd, PollFlags, Timespec};

pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn open(namespace: &Namespace, link: &str, address: &str) -> AnyLink {
    namespace.run(|| AnyLink::open(&link.parse().unwrap(), address.parse().unwrap()).unwrap())
}

/// A `udp` client and server, each bound to its own IPv4 address.
pub fn ends(pair: &Pair) -> (AnyLink, AnyLink) {
    let client = open(pair.client.namespace(), "udp", "10.77.0.2");
    (client, open(pair.server.namespace(), "udp", "10.77.0.1:7515"))
}

/// Calls `visit` with a client, a wildcard `udp` server, and each path to it. The server's host has
/// two addresses of each IP version.
pub fn for_each_wildcard_address(
    visit: impl Fn(&mut AnyLink, &mut AnyLink, Path),
) -> anyhow::Result<()> {
    let pair = Pair::veth()?;
    pair.server.add_address("10.77.0.9/24")?;
    for (interface, address) in
        [(&pair.server, "fd00::1"), (&pair.server, "fd00::9"), (&pair.client, "fd00::2")]
    {
        interface.add_ipv6(address.parse()?)?;
    }
    let all = ["10.77.0.9", "10.77.0.1", "[fd00::1]", "[fd00::9]"];
    for (wildcard, addresses) in [("0.0.0.0", &all[..2]), ("::", &all[..])] {
        let mut server = open(pair.server.namespace(), "udp", wildcard);
        let mut client = open(pair.client.namespace(), "udp", "::");
        let port = server.local_address().port();
        for ip in addresses {
            visit(&mut client, &mut server, path(&format!("{ip}:{port}")));
        }
    }
    Ok(())
}

pub fn ip(interface: &Interface, command: &str) -> anyhow::Result<String> {
    interface.namespace().tool("ip", &command.split(' ').collect::<Vec<_>>())
}

pub fn path(address: &str) -> Path {
    Path { address: address.parse::<LinkAddress>().unwrap().address(), ..Path::default() }
}

pub fn path_to(link: &AnyLink) -> Path {
    Path { address: link.local_address(), ..Path::default() }
}

/// Bytes that differ with the datagram's number and along its length.
pub fn numbered(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (number >> (at % 2 * 8)) as u8 ^ (at / 2) as u8).collect()
}

pub fn queue(link: &mut AnyLink, mut path: Path, datagram: &[u8]) -> Result<(), Blocked> {
    link.reserve(&mut path)?[..datagram.len()].copy_from_slice(datagram);
    link.commit(datagram.len());
    Ok(())
}

pub fn is_readable(link: &AnyLink) -> bool {
    let mut fds = link.descriptors().unwrap().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    rustix::event::poll(&mut fds, Some(&Timespec::default())) == Ok(1)
}

/// Flushes, and takes whatever waits.
pub fn poll(link: &mut AnyLink) -> Vec<(Path, Vec<u8>)> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let now = muslin_core::Instant::ZERO + START.elapsed();
    let mut arrivals = Vec::new();
    link.flush();
    while link.receive(now, |path, datagram| arrivals.push((*path, datagram.to_vec()))) > 0 {}
    arrivals
}

#[track_caller]
pub fn until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Checks that exactly `datagrams` arrive, and returns the way back.
#[track_caller]
pub fn expect(from: &mut AnyLink, to: &mut AnyLink, datagrams: &[Vec<u8>]) -> Path {
    let mut arrivals = Vec::new();
    until("the datagrams", || {
        poll(from);
        arrivals.extend(poll(to));
        arrivals.len() >= datagrams.len()
    });
    // The kernel may reorder packets when their sender moves to another processor.
    let (paths, mut got): (Vec<_>, Vec<_>) = arrivals.into_iter().unzip();
    let mut wanted = datagrams.to_vec();
    got.sort();
    wanted.sort();
    assert!(got == wanted, "{} datagrams came, and differ from those sent", got.len());
    paths[0]
}

/// Sends datagrams of these lengths, checks that they arrive, and returns the way back.
#[track_caller]
pub fn transfer(from: &mut AnyLink, to: &mut AnyLink, path: Path, lengths: &[usize]) -> Path {
    let datagrams: Vec<_> = lengths.iter().enumerate().map(|(n, &len)| numbered(n, len)).collect();
    for datagram in &datagrams {
        until("room to send", || match queue(from, path, datagram) {
            Err(Blocked::Resolving) => !(poll(to).is_empty() & poll(from).is_empty()),
            Err(Blocked::Busy) => !poll(from).is_empty(),
            result => result.map(|()| true).unwrap(),
        });
    }
    expect(from, to, &datagrams)
}

/// Sends a mix of lengths to `server` and back: runs of full datagrams, and every kind of break.
#[track_caller]
pub fn converse(client: &mut AnyLink, server: &mut AnyLink) {
    let there = path_to(server);
    let full = client.max_datagram_to(&there.address);
    let lengths = [&[8][..], &[full; 100], &[1, full - 1, full, 7, 7, 8], &[20; 150]].concat();
    let back = transfer(client, server, there, &lengths);
    assert_eq!(back.address, client.local_address());
    assert_eq!(transfer(server, client, back, &lengths).address, there.address);
}
