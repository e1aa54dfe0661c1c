//! libfabric's own `fi_info` and `fi_pingpong`.

use crate::{LIMIT, Library};
use anyhow::{Context, Result};
use muslin_fabric::Counters;
use muslin_rig::{Namespace, Pair, Process};
use std::net::Ipv4Addr;
use std::process::Command;

/// Where `fi_pingpong` exchanges addresses, by TCP.
const CONTROL_PORT: u16 = 47592;

fn fi_info(library: Library, arguments: &[&str]) -> Result<String> {
    let mut command = library.command(&Namespace::new()?, "fi_info")?;
    command.args(arguments);
    Ok(Process::spawn(command)?.finish(LIMIT)?.stdout)
}

#[test]
fn fi_info_lists_the_provider_in_libfabric_1_and_2() -> Result<()> {
    assert!(fi_info(Library::Bundled, &["--version"])?.contains("libfabric: 2."));
    for library in Library::BOTH {
        let caps = "FI_MSG|FI_TAGGED|FI_RMA|FI_ATOMIC|FI_MULTI_RECV|FI_DIRECTED_RECV|FI_FENCE";
        let listing = fi_info(library, &["-p", "muslin", "-c", caps])?;
        assert!(listing.contains("provider: muslin\n"), "{listing}");
        assert!(listing.contains("type: FI_EP_RDM"), "{listing}");
    }
    Ok(())
}

#[test]
fn fi_info_describes_the_variables() -> Result<()> {
    for library in Library::BOTH {
        let listing = fi_info(library, &["-e"])?;
        for name in ["FI_MUSLIN_LINK", "FI_MUSLIN_ADDR"] {
            assert!(listing.contains(&format!("# {name}: String")), "no {name} in {listing}");
        }
    }
    Ok(())
}

/// `fi_pingpong` with its data checks, at every size that it knows.
fn fi_pingpong(host: &Namespace, mode: &str) -> Result<Command> {
    let mut command = Library::System.command(host, "fi_pingpong")?;
    command.args(["-p", "muslin", "-e", "rdm", "-c", "-I", "2", "-S", "all", "-m", mode]);
    command.envs(Counters::LOGGING);
    Ok(command)
}

fn both_finish([client, server]: [Process; 2]) -> Result<()> {
    let client = client.finish(LIMIT).with_context(|| format!("with the server {server}"))?;
    for output in [client, server.finish(LIMIT)?] {
        assert!(output.stdout.contains("\n1m "), "it never reached 1 MiB: {output:?}");
        let counters = &Counters::in_log(&output.stderr, 1)?[0];
        assert!(counters["sends"] > 50 && counters["receives"] > 50, "{counters:?}");
    }
    Ok(())
}

fn over_udp(mode: &str) -> Result<()> {
    let pair = Pair::veth()?;
    let server = Process::spawn(fi_pingpong(pair.server.namespace(), mode)?)?;
    pair.server.namespace().wait_for_listener(CONTROL_PORT)?;
    let mut client = fi_pingpong(pair.client.namespace(), mode)?;
    client.arg(Pair::SERVER.to_string());
    both_finish([Process::spawn(client)?, server])
}

/// Two taps on a bridge. The control connection uses the host's loopback.
fn over_dpdk_tap(mode: &str) -> Result<()> {
    let host = Namespace::new()?;
    let bridge = host.bridge("switch")?;
    let end = |tap: &str, address: Ipv4Addr| {
        let mut command = fi_pingpong(&host, mode)?;
        command.env("FI_MUSLIN_LINK", format!("dpdk:net_tap0,iface={tap}"));
        command.env("FI_MUSLIN_ADDR", address.to_string());
        anyhow::Ok(command)
    };
    let server = Process::spawn(end("server", Pair::SERVER)?)?;
    host.wait_for_listener(CONTROL_PORT)?;
    let mut client = end("client", Pair::CLIENT)?;
    client.arg("127.0.0.1");
    let client = Process::spawn(client)?;
    bridge.attach("server")?;
    bridge.attach("client")?;
    both_finish([client, server])
}

#[test]
fn fi_pingpong_passes_messages_over_udp() -> Result<()> {
    over_udp("msg")
}

#[test]
fn fi_pingpong_passes_tagged_messages_over_udp() -> Result<()> {
    over_udp("tagged")
}

#[test]
fn fi_pingpong_passes_messages_between_hosts_that_have_only_ipv6() -> Result<()> {
    let pair = Pair::ipv6_veth()?;
    let mut server = fi_pingpong(pair.server.namespace(), "msg")?;
    server.arg("-6");
    let server = Process::spawn(server)?;
    pair.server.namespace().wait_for_listener(CONTROL_PORT)?;
    let mut client = fi_pingpong(pair.client.namespace(), "msg")?;
    client.args(["-6", &Pair::SERVER_V6.to_string()]);
    both_finish([Process::spawn(client)?, server])
}

#[test]
fn a_dpdk_link_with_an_ipv6_address_is_refused_with_the_reason() -> Result<()> {
    let mut command = Library::System.command(&Namespace::new()?, "fi_info")?;
    command.env("FI_MUSLIN_LINK", "dpdk:net_null0").env("FI_MUSLIN_ADDR", "fd77::1");
    let output = Process::spawn(command)?.wait(LIMIT)?;
    assert!(!output.status.success() && output.stderr.contains("IPv4"), "{output:?}");
    Ok(())
}

#[test]
fn fi_pingpong_passes_messages_over_a_dpdk_tap() -> Result<()> {
    over_dpdk_tap("msg")
}

#[test]
fn fi_pingpong_passes_tagged_messages_over_a_dpdk_tap() -> Result<()> {
    over_dpdk_tap("tagged")
}
