//! Servers that are absent, dead, busy or unable, and clients that die.

use anyhow::Result;
use muslin_hosted::Endpoint;
use muslin_rig::Namespace;

use crate::support::{PATIENCE, assert_fails, serve, start, verified_run};

const ENDLESS: &str = "perf 127.0.0.1 --size 8 --iters 1000G";

#[test]
fn an_absent_server_is_an_error() -> Result<()> {
    let host = Namespace::new()?;
    for client in [start(&host, ENDLESS)?, start(&host, "ping 127.0.0.1")?] {
        assert_fails(client, 1, "127.0.0.1:7515: the peer never answered");
    }
    Ok(())
}

#[test]
fn a_missing_route_is_not_blamed_on_the_server() -> Result<()> {
    assert_fails(start(&Namespace::new()?, "ping 10.9.9.9")?, 1, "no route");
    Ok(())
}

#[test]
fn an_endpoint_that_is_no_benchmark_server_is_an_error() -> Result<()> {
    let host = Namespace::new()?;
    let _bystander = host.run(|| Endpoint::bind("127.0.0.1:7515"))?;
    assert_fails(start(&host, ENDLESS)?, 1, "does not reply as `muslin perf`");
    Ok(())
}

#[test]
fn a_server_killed_during_a_run_is_an_error() -> Result<()> {
    let mut clients = Vec::new();
    for test in ["latency", "stream", "request", "read"] {
        let host = Namespace::new()?;
        let server = serve(&host, "")?;
        clients.push(start(&host, &format!("{ENDLESS} --test {test}"))?);
        server.wait_for_output("Serving", PATIENCE)?;
        assert!(!server.exits_within(std::time::Duration::from_millis(100))?);
    }
    clients.into_iter().for_each(|client| assert_fails(client, 1, "the peer stopped answering"));
    Ok(())
}

#[test]
fn a_second_client_is_turned_away_until_the_first_has_died() -> Result<()> {
    let host = Namespace::new()?;
    let server = serve(&host, "")?;
    let first = start(&host, &format!("{ENDLESS} --test request"))?;
    server.wait_for_output("Serving", PATIENCE)?;
    assert_fails(start(&host, ENDLESS)?, 1, "busy with another client");
    drop(first);
    server.wait_for_output("Lost the client", PATIENCE)?;
    verified_run(&host, "127.0.0.1", "stream", 100)?;
    server.finish(PATIENCE).map(drop)
}

#[test]
fn a_refused_client_is_told_why_and_does_not_count() -> Result<()> {
    let host = Namespace::new()?;
    let server = serve(&host, "")?;
    assert_fails(start(&host, "perf 127.0.0.1 --test atomic --size 8k")?, 1, "up to 4096 bytes");
    assert_fails(start(&host, "perf 127.0.0.1 --test read --size 4EiB")?, 1, "no memory");
    verified_run(&host, "127.0.0.1", "atomic", 8)?;
    server.finish(PATIENCE).map(drop)
}

#[test]
fn an_address_that_cannot_be_used_is_an_error() -> Result<()> {
    let host = Namespace::new()?;
    let _server = serve(&host, "")?;
    assert_fails(start(&host, "perf")?, 1, "in use");
    assert_fails(start(&host, "perf --addr 10.77.0.1")?, 1, "10.77.0.1:7515");
    assert_fails(start(&host, "ping 0.0.0.0")?, 1, "cannot be a peer's address");
    Ok(())
}
