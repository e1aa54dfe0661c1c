//! Endpoints that close, fork, die or were never there.

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use muslin_core::link::Link;
use muslin_hosted::link::AnyLink;
use muslin_hosted::{
    Address, Config, Core, Endpoint, Failure, Key, Kind, Memory, Selector, Target, WindowOptions,
};
use muslin_rig::{Namespace, Pair, Process};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::support::{PATIENCE, exercise, loopback, next, next_bytes, open, pattern};

const SERVER: Address = Address::v4([127, 0, 0, 1], 7515);
const PROMISED: Duration = Duration::from_secs(10);

#[test]
fn an_access_that_comes_while_its_target_is_being_prepared_succeeds() -> Result<()> {
    let (client, link) =
        (Endpoint::bind("127.0.0.1")?, AnyLink::open(&"udp".parse()?, "127.0.0.1".parse()?)?);
    let target = Target::new(client.add_peer(link.local_address())?, Key(7));
    client.write(target, "early", 0)?;
    let (server, opened) = Endpoint::<Memory>::prepared(link, &Config::HOSTED, |core| {
        thread::sleep(Duration::from_millis(50));
        core.add_peer(client.address())?;
        anyhow::Ok(core.open_window(vec![0u8; 5], WindowOptions::READ_WRITE.key(Key(7)))?)
    })?;
    next(&client, Kind::Write)?;
    assert_eq!(server.close_window(opened?)?.to_vec(), b"early");
    Ok(())
}

#[test]
fn dropping_an_endpoint_delivers_its_last_message_though_the_first_copy_is_lost() -> Result<()> {
    let (pair, bridge) = Pair::bridged()?;
    let server = open(pair.server.namespace(), "udp", "10.77.0.1")?;
    let client = open(pair.client.namespace(), "udp", "10.77.0.2")?;
    let peer = client.add_peer(server.address())?;
    client.send_tagged(peer, 1, "first", 0)?;
    next(&client, Kind::Send)?;

    bridge.drop_per_thousand(1000)?;
    client.inject(peer, b"farewell")?;
    // Its lock keeps it from trying again until the wire is whole and it is being dropped.
    let mut held = client.lock();
    held.progress();
    bridge.drop_per_thousand(0)?;
    assert!(server.peek(Selector::UNTAGGED).is_none());
    drop(held);
    drop(client);
    server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
    assert_eq!(next_bytes(&server, Kind::Receive)?, b"farewell");
    Ok(())
}

#[test]
fn dropping_an_endpoint_does_not_use_up_its_two_seconds() -> Result<()> {
    const ROUNDS: u32 = 10;
    let mut dropping = Duration::ZERO;
    for _ in 0..ROUNDS {
        let (client, server, peer) = loopback()?;
        client.inject(peer, b"farewell")?;
        let start = Instant::now();
        drop(client);
        assert!(server.peek(Selector::UNTAGGED).is_some());
        drop(server);
        dropping += start.elapsed();
    }
    assert!(dropping < ROUNDS * Duration::from_secs(1), "{dropping:?}");
    Ok(())
}

#[test]
fn an_absent_server_gives_an_error_within_ten_seconds() -> Result<()> {
    let client = open(&Namespace::new()?, "udp", "127.0.0.1")?;
    client.send(client.add_peer(SERVER)?, "anyone?", 0)?;
    let done = client.wait(PROMISED)?;
    assert_eq!(done.result, Err(Failure::NoAnswer));
    assert_eq!(done.buffer.unwrap().to_vec(), b"anyone?");
    Ok(())
}

#[test]
fn a_killed_server_gives_an_error_within_ten_seconds() -> Result<()> {
    // The server is this same test, in another process.
    const AS_SERVER: &str = "MUSLIN_TEST_SERVER";
    if env::var_os(AS_SERVER).is_some() {
        let _server = Endpoint::bind(&SERVER.to_string())?;
        loop {
            thread::park();
        }
    }
    let host = Namespace::new()?;
    let mut command = host.command(env::current_exe()?);
    command.arg("a_killed_server_gives_an_error").env(AS_SERVER, "");
    let server = Process::spawn(command)?;
    host.wait_for_listener(SERVER.port())?;

    let client = open(&host, "udp", "127.0.0.1")?;
    let peer = client.add_peer(SERVER)?;
    let watcher = open(&host, "udp", "127.0.0.1")?;
    let watched = watcher.add_peer(SERVER)?;
    watcher.lock().watch(watched, true)?;
    for (endpoint, peer) in [(&client, peer), (&watcher, watched)] {
        endpoint.send(peer, "hello", 0)?;
        next(endpoint, Kind::Send)?;
    }

    drop(server);
    let killed = Instant::now();
    client.send(peer, "still there?", 0)?;
    assert_eq!(client.wait(PROMISED)?.result, Err(Failure::PeerLost));
    let time_left = PROMISED.saturating_sub(killed.elapsed());
    assert_eq!(watcher.wait_until(time_left, Core::next_peer_event)?.cause, Failure::PeerLost);
    Ok(())
}

#[test]
fn a_forked_child_that_drops_the_endpoints_leaves_its_parents_transfer_alone() -> Result<()> {
    let (client, server, peer) = loopback()?;
    client.send(peer, pattern(0, 4 << 20), 0)?;
    server.wait_until(PATIENCE, |core| core.peek(Selector::UNTAGGED))?;
    server.receive(Selector::UNTAGGED, vec![0u8; 4 << 20], 0)?;
    // SAFETY: the child only drops the endpoints, which takes no lock but the allocator's, and
    // the C library makes that one safe across a fork.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop((client, server));
        // SAFETY: it ends the child without running any of the parent's handlers.
        unsafe { nix::libc::_exit(0) }
    };
    assert_eq!(waitpid(child, None)?, WaitStatus::Exited(child, 0));
    next(&client, Kind::Send)?;
    assert!(next_bytes(&server, Kind::Receive)? == pattern(0, 4 << 20));
    exercise(&client, &server)
}
