//! `--verify` against a relay that changes one byte. The kernel gives the datagram a good checksum.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::Result;
use muslin_perf::pattern;
use muslin_rig::{Namespace, Process};

use crate::support::{PATIENCE, assert_fails, serve, start};

#[derive(Clone, Copy, PartialEq)]
enum Toward {
    Server,
    Client,
}

/// Runs `test` through the relay, and returns the server and the client once that has exited.
fn spoiled_run(test: &str, toward: Toward) -> Result<[Process; 2]> {
    let host = Namespace::new()?;
    let server_address: SocketAddr = "127.0.0.1:7515".parse()?;
    let server = serve(&host, "")?;
    let relay = host.run(|| UdpSocket::bind("127.0.0.1:9000"))?;
    relay.set_read_timeout(Some(Duration::from_millis(10)))?;
    let line = format!("perf 127.0.0.1:9000 --test {test} --size 1000 --iters 20 --verify");
    let client = start(&host, &line)?;

    let (mut datagram, mut client_address, mut spoiled) = ([0; 1 << 16], server_address, false);
    let started = std::time::Instant::now();
    while !client.exits_within(Duration::ZERO)? && started.elapsed() < PATIENCE {
        let Ok((len, from)) = relay.recv_from(&mut datagram) else { continue };
        let (direction, to) = if from == server_address {
            (Toward::Client, client_address)
        } else {
            client_address = from;
            (Toward::Server, server_address)
        };
        // Only the run's own data is this long.
        if direction == toward && len > 1000 && !std::mem::replace(&mut spoiled, true) {
            datagram[500] ^= 0x10;
        }
        relay.send_to(&datagram[..len], to)?;
    }
    assert!(spoiled, "{test}: no data passed: {client}");
    Ok([server, client])
}

#[test]
fn the_server_catches_a_wrong_byte_and_both_ends_fail() -> Result<()> {
    let mut ends = Vec::new();
    for test in ["stream", "request", "write"] {
        ends.push((spoiled_run(test, Toward::Server)?, "of operation 0 is wrong"));
    }
    ends.push((spoiled_run("atomic", Toward::Server)?, "the final sum at byte"));
    for (processes, cause) in ends {
        processes.into_iter().for_each(|process| assert_fails(process, 1, cause));
    }
    Ok(())
}

#[test]
fn the_client_catches_a_wrong_byte() -> Result<()> {
    for test in ["latency", "read", "atomic"] {
        let [_server, client] = spoiled_run(test, Toward::Client)?;
        assert_fails(client, 1, "of operation 0 is wrong");
    }
    Ok(())
}

#[test]
fn a_change_to_any_byte_of_a_pattern_is_found_at_its_offset() {
    for len in 0..=33 {
        let mut message = vec![0; len];
        pattern::fill(7, &mut message);
        assert_eq!(pattern::first_difference(7, &message), None);
        assert_eq!(pattern::first_difference(8, &message).is_some(), len > 0);
        for offset in 0..len {
            message[offset] ^= 1;
            assert_eq!(pattern::first_difference(7, &message), Some(offset));
            message[offset] ^= 1;
        }
    }
}
