//! `muslin perf` against the reference appliance, under QEMU.

use anyhow::Result;
use muslin_emulator::{APPLIANCES, Device, Image, PATIENCE, Site};
use muslin_perf::Test;
use muslin_rig::Process;
use std::fs;
use std::path::Path;
use std::process::Command;

const MUSLIN: &str = env!("CARGO_BIN_EXE_muslin");
const MIB: usize = 1 << 20;

fn start(mut muslin: Command, test: Test, size: usize, iterations: usize) -> Result<Process> {
    muslin.args([&Site::BOARD.ip().to_string(), "--test", test.name(), "--verify", "--json"]);
    muslin.args(["--size", &size.to_string(), "--iters", &iterations.to_string()]);
    Process::spawn(muslin)
}

fn over_udp(site: &Site) -> Command {
    let mut muslin = site.host.command(MUSLIN);
    muslin.arg("perf");
    muslin
}

/// Runs every test at each size, or at the most that one atomic operation can fetch.
fn run_all(client: impl Fn() -> Command, sizes: &[usize]) -> Result<()> {
    for test in Test::ALL {
        for &size in sizes {
            let size = if test == Test::Atomic { size.min(4096) } else { size };
            let iterations = (MIB / size).clamp(2, 50);
            let report = start(client(), test, size, iterations)?.finish(PATIENCE)?.stdout;
            let report: serde_json::Value = serde_json::from_str(&report)?;
            assert!(report["msgs_per_s"].as_f64() > Some(0.0), "{test} at {size}: {report}");
        }
    }
    Ok(())
}

#[test]
fn it_serves_udp_clients_one_after_another() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        run_all(|| over_udp(&site), &[1, 1473, 70_001, MIB])?;
    }
    Ok(())
}

#[cfg(feature = "dpdk")]
#[test]
fn it_serves_dpdk_clients_one_after_another() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        let over_dpdk = || {
            let link = format!("dpdk:net_af_packet0,iface={}", site.bare_host.name());
            let mut muslin = site.bare_host.namespace().command(MUSLIN);
            muslin.args(["perf", "--link", &link, "--addr", "10.77.0.3"]);
            muslin
        };
        run_all(over_dpdk, &[64, MIB])?;
    }
    Ok(())
}

#[test]
fn with_a_key_it_serves_its_holders_and_tells_the_others_why_not() -> Result<()> {
    let key = std::array::from_fn(|index| 0xa0 + index as u8);
    let site = Site::new((Image::ApplianceKeyed(key), Device::VIRTIO))?;
    let directory = tempfile::tempdir()?;
    let (right, wrong) = (directory.path().join("right"), directory.path().join("wrong"));
    fs::write(&right, key.map(|byte| format!("{byte:02x}")).concat())?;
    fs::write(&wrong, "5a".repeat(32))?;
    let holding = |file: &Path| {
        let mut muslin = over_udp(&site);
        muslin.arg("--key-file").arg(file);
        muslin
    };

    for (client, cause) in [
        (over_udp(&site), "the peer requires a key"),
        (holding(&wrong), "the peer has a different key"),
    ] {
        let ended = start(client, Test::Request, 64, 2)?.wait(PATIENCE)?;
        assert_eq!(ended.status.code(), Some(1), "{ended:?}");
        assert!(ended.stderr.contains(cause), "{ended:?}");
    }
    run_all(|| holding(&right), &[64, 300_000])
}

#[test]
fn every_test_passes_through_5_percent_loss() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        site.switch.drop_per_thousand(50)?;
        run_all(|| over_udp(&site), &[64, 300_000])?;
    }
    Ok(())
}

#[test]
fn a_reset_in_mid_transfer_fails_the_client_clearly_and_the_next_one_is_served() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        let client = start(over_udp(&site), Test::Stream, MIB, 1_000_000)?;
        site.guest.wait_for_log("perf: began", PATIENCE)?;
        let site = site.reset()?;

        let ended = client.wait(PATIENCE)?;
        assert_eq!(ended.status.code(), Some(1), "{ended:?}");
        // It is lost instead if a busy machine takes longer to boot than the client waits.
        let causes = ["the peer restarted", "the peer stopped answering"];
        assert!(causes.iter().any(|cause| ended.stderr.contains(cause)), "{ended:?}");
        start(over_udp(&site), Test::Stream, MIB, 2)?.finish(PATIENCE)?;
    }
    Ok(())
}

#[test]
fn a_client_that_dies_frees_it_for_the_next() -> Result<()> {
    let site = Site::new(APPLIANCES[0])?;
    let client = start(over_udp(&site), Test::Request, MIB, 1_000_000)?;
    site.guest.wait_for_log("perf: began", PATIENCE)?;
    drop(client);
    site.guest.wait_for_log("perf: lost a client", PATIENCE)?;
    start(over_udp(&site), Test::Request, MIB, 2)?.finish(PATIENCE)?;
    println!("{}", site.guest.log()?);
    Ok(())
}
