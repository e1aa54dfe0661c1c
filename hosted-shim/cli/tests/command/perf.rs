//! Benchmarks and pings that succeed.

use anyhow::Result;
use muslin_perf::Test;
use muslin_rig::{Namespace, Pair};

use crate::support::{PATIENCE, objects, serve, start, succeed, verified_run};

#[test]
fn every_test_is_verified_at_odd_sizes_over_udp() -> Result<()> {
    let pair = Pair::veth()?;
    for test in Test::ALL {
        let sizes: &[u64] = match test {
            Test::Atomic => &[0, 1, 6, 8, 12, 4095],
            _ => &[0, 1, 33, 257, 4097, 300_001],
        };
        for &size in sizes {
            let server = serve(pair.server.namespace(), "")?;
            verified_run(pair.client.namespace(), "10.77.0.1", test.name(), size)?;
            server.finish(PATIENCE)?;
        }
    }
    Ok(())
}

#[test]
fn verified_runs_survive_loss() -> Result<()> {
    let (pair, bridge) = Pair::bridged()?;
    pair.skip_arp()?;
    bridge.drop_per_thousand(30)?;
    for test in Test::ALL {
        let server = serve(pair.server.namespace(), "")?;
        verified_run(pair.client.namespace(), "10.77.0.1", test.name(), 3001)?;
        server.finish(PATIENCE)?;
    }
    Ok(())
}

#[cfg(feature = "dpdk")]
#[test]
fn runs_are_verified_over_memif() -> Result<()> {
    let host = Namespace::new()?;
    for (test, size) in [("latency", 8), ("request", 77), ("write", 1_000_003), ("atomic", 8)] {
        let directory = tempfile::tempdir()?;
        let link = format!("--link dpdk:net_memif0,socket={}/memif", directory.path().display());
        let server = serve(&host, &format!("{link},role=server --addr 10.77.0.1/24"))?;
        verified_run(&host, &format!("10.77.0.1 {link},role=client --addr 10.77.0.2"), test, size)?;
        server.finish(PATIENCE)?;
    }
    Ok(())
}

#[test]
fn without_a_size_one_visit_sweeps_up_to_the_servers_limit() -> Result<()> {
    let host = Namespace::new()?;
    for test in Test::ALL {
        let server = serve(&host, "")?;
        let reports = objects(&host, &format!("perf 127.0.0.1 --test={test} --iters=9"))?;
        let sizes: Vec<_> = reports.iter().filter_map(|report| report["size"].as_u64()).collect();
        let last = if test == Test::Atomic { 12 } else { 20 };
        assert_eq!(sizes, Vec::from_iter((0..=last).map(|power| 1 << power)), "{test}");
        server.finish(PATIENCE)?;
    }
    Ok(())
}

#[test]
fn names_sizes_and_counts_work_as_people_write_them() -> Result<()> {
    let host = Namespace::new()?;
    for (listen, client, size, iters) in [
        ("--addr 127.0.0.1:9000", "localhost:9000 --size 64k --iters 3", 65536, 3),
        ("--link UDP", "localhost --test WRITE --size 1MiB --iters 2", 1 << 20, 2),
        ("--addr ::1", "::1 --test Stream --size 8B --iters 20k --depth 100", 8, 20_000),
    ] {
        let server = serve(&host, listen)?;
        let reports = objects(&host, &format!("perf {client}"))?;
        assert_eq!((&reports[0]["size"], &reports[0]["iters"]), (&size.into(), &iters.into()));
        server.finish(PATIENCE)?;
    }
    Ok(())
}

#[test]
fn the_table_ends_with_the_counters() -> Result<()> {
    let host = Namespace::new()?;
    let server = serve(&host, "--addr 127.0.0.1:9000")?;
    assert!(server.stderr().contains("127.0.0.1:9000"), "{server}");
    let output = succeed(&host, "perf 127.0.0.1:9000 --size 8")?;
    for expected in ["p99 µs", " retransmissions=", "\ndrops:", ":9000 round_trip="] {
        assert!(output.stdout.contains(expected), "{output:?}");
    }
    assert_eq!(output.stderr, "", "progress is only for a terminal");
    assert_eq!(server.finish(PATIENCE)?.stdout, "");
    Ok(())
}

#[test]
fn a_ping_describes_the_server_and_is_not_its_client() -> Result<()> {
    let pair = Pair::veth()?;
    let (server, host) = (serve(pair.server.namespace(), "")?, pair.client.namespace());
    let answer = &objects(host, "ping 10.77.0.1")?[0];
    assert_eq!(answer["mtu"], 1472);
    assert_eq!(answer["protocol_version"], muslin_core::PROTOCOL_VERSION);
    assert_eq!(answer["services"], serde_json::json!(["atomics", "layouts"]));
    assert!(answer["round_trip_us"].as_f64() > Some(0.0));
    assert!(succeed(host, "ping 10.77.0.1")?.stdout.contains("10.77.0.1:7515 answers"));
    verified_run(host, "10.77.0.1", "latency", 8)?;
    server.finish(PATIENCE).map(drop)
}

#[test]
fn a_ping_that_had_to_be_repeated_is_answered_and_timed() -> Result<()> {
    let host = Namespace::new()?;
    let server = serve(&host, "")?;
    server.pause()?;
    let ping = start(&host, "ping 127.0.0.1 --verbose")?;
    ping.wait_for_output("opened an endpoint", PATIENCE)?;
    assert!(!ping.exits_within(std::time::Duration::from_millis(300))?);
    server.resume()?;
    assert!(ping.finish(PATIENCE)?.stdout.contains("round trip"));
    Ok(())
}
