//! Opening endpoints, and a checked round of every kind of traffic.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muslin_hosted::{
    Address, Completion, Endpoint, Failure, Kind, Memory, PeerId, Selector, Target, WindowOptions,
};
use muslin_rig::{Namespace, Pair};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Empty, around one and two frames, eager, and by rendezvous.
const SIZES: [usize; 9] = [0, 1, 8, 1400, 1472, 1473, 2945, 70_000, 600_000];

pub fn open(namespace: &Namespace, link: &str, address: &str) -> Result<Endpoint> {
    namespace.run(|| Ok(Endpoint::open(&link.parse()?, address.parse()?)?))
}

/// A client and a server on a private loopback, and the client's name for the server.
pub fn loopback() -> Result<(Endpoint, Endpoint, PeerId)> {
    let host = Namespace::new()?;
    let (client, server) = (open(&host, "udp", "127.0.0.1")?, open(&host, "udp", "127.0.0.1")?);
    let peer = client.add_peer(server.address())?;
    Ok((client, server, peer))
}

/// Bytes that differ with `seed` and along their length.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251 + at / 251 + seed * 7) as u8).collect()
}

/// The next completion, which must be a success of this kind.
pub fn next(endpoint: &Endpoint, kind: Kind) -> Result<Completion<Memory>> {
    let done = endpoint.wait(PATIENCE).with_context(|| format!("no {kind:?}"))?;
    ensure!(done.kind == kind && done.result.is_ok(), "wanted a {kind:?}, not {done:?}");
    Ok(done)
}

/// The bytes that the next completion stored.
pub fn next_bytes(endpoint: &Endpoint, kind: Kind) -> Result<Vec<u8>> {
    let done = next(endpoint, kind)?;
    Ok(done.buffer.context("no buffer came back")?.to_vec()[..done.len].into())
}

/// Checks that an endpoint with only IPv4 says so, and does not blame a silent peer.
pub fn assert_cannot_reach_ipv6(endpoint: &Endpoint) -> Result<()> {
    endpoint.send(endpoint.add_peer(Address::new(Pair::SERVER_V6.into(), 7515))?, "hello", 0)?;
    assert_eq!(endpoint.wait(PATIENCE)?.result, Err(Failure::Unreachable));
    Ok(())
}

/// Checks messages both ways, multi-receive, writes and reads.
pub fn exercise(client: &Endpoint, server: &Endpoint) -> Result<()> {
    exercise_through(client, server, client.add_peer(server.address())?)
}

/// The same, with the server known to the client as `peer`.
pub fn exercise_through(client: &Endpoint, server: &Endpoint, peer: PeerId) -> Result<()> {
    messages(client, server, peer)?;
    messages(server, client, server.add_peer(client.address())?)?;
    multi_receive(client, server, peer)?;
    writes_and_reads(client, server, peer)?;
    for end in [client, server] {
        let traffic = *end.lock().traffic();
        ensure!(traffic.broken_invariants + traffic.violations == 0, "{traffic:?}");
    }
    Ok(())
}

fn messages(from: &Endpoint, to: &Endpoint, peer: PeerId) -> Result<()> {
    for (seed, len) in SIZES.into_iter().enumerate() {
        to.receive(Selector::tag(seed as u64), vec![0u8; len + 1], 0)?;
        from.send_tagged(peer, seed as u64, pattern(seed, len), 0)?;
        next(from, Kind::Send)?;
        ensure!(next_bytes(to, Kind::Receive)? == pattern(seed, len), "{len} bytes differ");
    }
    Ok(())
}

fn multi_receive(client: &Endpoint, server: &Endpoint, peer: PeerId) -> Result<()> {
    const MESSAGES: usize = 300;
    server.set_alignment(64)?;
    let buffer = server.receive_multi(Selector::UNTAGGED, vec![0u8; MESSAGES * 512], 1, 0)?;
    for number in 0..MESSAGES {
        client.inject(peer, &pattern(number, number))?;
    }
    for number in 0..MESSAGES {
        let done = next(server, Kind::Message)?;
        let server = server.lock();
        let message = server.view(&done)?;
        ensure!(message == pattern(number, number), "message {number} differs");
        ensure!(message.as_ptr().addr() % 64 == 0, "message {number} is not aligned");
    }
    ensure!(server.cancel(buffer) && server.wait(PATIENCE)?.kind == Kind::Released);
    Ok(client.flush(None, PATIENCE)?)
}

fn writes_and_reads(client: &Endpoint, server: &Endpoint, peer: PeerId) -> Result<()> {
    let mut model = vec![0u8; 1 << 20];
    let key = server.open_window(model.clone(), WindowOptions::READ_WRITE)?;
    for (seed, len) in SIZES.into_iter().enumerate().rev() {
        let target = Target::new(peer, key).at(seed as u64);
        model[seed..][..len].copy_from_slice(&pattern(seed, len));
        client.write(target, pattern(seed, len), 0)?;
        next(client, Kind::Write)?;
        client.read(target, vec![0u8; len + 1], 0)?;
        ensure!(next_bytes(client, Kind::Read)? == model[seed..][..len + 1], "{len} bytes differ");
    }
    ensure!(server.close_window(key)?.to_vec() == model, "the window differs");
    Ok(())
}
