//! Runs the C programs: the tests in `api/`, and the provider's examples.

use crate::{LIMIT, Library};
use anyhow::{Context, Result, anyhow};
use muslin_fabric::{Provider, c_files};
use muslin_rig::{Namespace, Output, Process, wait_until};
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

include!(concat!(env!("OUT_DIR"), "/api.rs"));

/// The command that runs the C test or case `name`.
fn case(library: Library, host: &Namespace, name: &str) -> Result<Command> {
    static PROGRAM: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| Provider::installed()?.compile("api", &c_files("tests/fabric/api")?));
    let program = PROGRAM.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let mut command = library.command(host, program)?;
    command.arg(name);
    Ok(command)
}

/// Runs the C test `name` with each library at once, each on a host of its own.
fn passes(name: &str) {
    let start = |library| Process::spawn(case(library, &Namespace::new()?, name)?);
    for (library, process) in Library::BOTH.map(|library| (library, start(library))) {
        if let Err(error) = process.and_then(|process| process.finish(LIMIT)) {
            panic!("with the {library:?} libfabric: {error:#}");
        }
    }
}

fn run_case(host: &Namespace, name: &str, variables: &[(&str, &str)]) -> Result<Output> {
    let mut command = case(Library::System, host, name)?;
    command.envs(variables.iter().copied());
    Process::spawn(command)?.finish(LIMIT)
}

#[test]
fn every_example_runs() -> Result<()> {
    for source in c_files("hosted-shim/ofi/examples")? {
        let name = format!("example-{}", source.file_stem().context("no name")?.display());
        let program = Provider::installed()?.compile(&name, &[source])?;
        for library in Library::BOTH {
            Process::spawn(library.command(&Namespace::new()?, &program)?)?.finish(LIMIT)?;
        }
    }
    Ok(())
}

#[test]
fn loading_and_asking_start_no_thread_and_open_no_device() -> Result<()> {
    let host = Namespace::new()?;
    let dpdk = [("FI_MUSLIN_LINK", "dpdk:net_tap0,iface=mus0"), ("FI_MUSLIN_ADDR", "10.77.0.1")];
    run_case(&host, "getinfo_leaves_no_trace", &[])?;
    run_case(&host, "getinfo_leaves_no_trace", &dpdk).map(drop)
}

#[test]
fn a_wrong_variable_is_named_and_no_other_link_is_tried() -> Result<()> {
    let wrong: [(&str, &[_]); 7] = [
        ("FI_MUSLIN_LINK", &[("FI_MUSLIN_LINK", "carrier-pigeon")]),
        ("FI_MUSLIN_LINK", &[("FI_MUSLIN_LINK", "dpdk:")]),
        ("FI_MUSLIN_ADDR", &[("FI_MUSLIN_LINK", "dpdk:net_null0")]),
        ("FI_MUSLIN_ADDR", &[("FI_MUSLIN_ADDR", "10.77.0.300")]),
        ("FI_MUSLIN_ADDR", &[("FI_MUSLIN_ADDR", "127.0.0.1:99999")]),
        ("10.77.0.9", &[("FI_MUSLIN_ADDR", "10.77.0.9")]),
        (
            "net_nonesuch0",
            &[("FI_MUSLIN_LINK", "dpdk:net_nonesuch0"), ("FI_MUSLIN_ADDR", "10.77.0.1")],
        ),
    ];
    let host = Namespace::new()?;
    for (culprit, variables) in wrong {
        let Output { stderr, .. } = run_case(&host, "no_endpoint_opens", variables)?;
        assert!(stderr.contains(culprit), "{variables:?} gave no word of {culprit}: {stderr:?}");
    }
    Ok(())
}

#[test]
fn variables_may_have_spaces_and_capitals() -> Result<()> {
    let variables = [("FI_MUSLIN_LINK", " UDP\n"), ("FI_MUSLIN_ADDR", " 127.0.0.7 ")];
    let output = run_case(&Namespace::new()?, "two_endpoints_talk", &variables)?;
    assert_eq!(output.stdout, "127.0.0.7 127.0.0.7\n");
    Ok(())
}

#[test]
fn processes_on_one_host_each_claim_a_device_from_the_list() -> Result<()> {
    let host = Namespace::new()?;
    host.veth("first", &host, "second")?;
    let start = |name| {
        let mut command = case(Library::System, &host, name)?;
        let devices = "dpdk:net_af_packet0,iface=first;dpdk:net_af_packet1,iface=second";
        command.env("FI_MUSLIN_LINK", devices).env("FI_MUSLIN_ADDR", "10.77.0.1;10.77.0.2");
        Process::spawn(command)
    };
    let first = start("an_endpoint_stays_open")?;
    first.wait_for_output("at 10.77.0.1", LIMIT)?;
    let second = start("an_endpoint_stays_open")?;
    second.wait_for_output("at 10.77.0.2", LIMIT)?;
    let third = start("no_endpoint_opens")?.finish(LIMIT)?;
    assert!(third.stderr.contains("FI_MUSLIN_LINK"), "{third:?}");

    drop(first);
    start("an_endpoint_stays_open")?.wait_for_output("at 10.77.0.1", LIMIT)
}

#[test]
fn frames_on_a_tap_do_not_interrupt_the_programs_system_calls() -> Result<()> {
    let host = Namespace::new()?;
    let mut command = case(Library::System, &host, "sleeps_are_not_interrupted")?;
    command.env("FI_MUSLIN_LINK", "dpdk:net_tap0,iface=mus0").env("FI_MUSLIN_ADDR", "10.77.0.1");
    let sleeper = Process::spawn(command)?;
    sleeper.wait_for_output("open", LIMIT)?;
    let tap = host.interface("mus0");
    tap.add_address("10.77.0.2/24")?;
    let socket = host.run(|| UdpSocket::bind("10.77.0.2:0"))?;
    wait_until("frames to cross the tap", LIMIT, || {
        socket.send_to(&[0; 1000], "10.77.0.1:9")?;
        Ok(tap.bytes_sent()? > 20_000)
    })
    // The tap goes when the sleeper, interrupted, exits.
    .with_context(|| sleeper.to_string())
}

#[test]
fn no_thread_of_any_link_takes_a_signal_that_the_program_blocks() -> Result<()> {
    let dpdk = [("FI_MUSLIN_LINK", "dpdk:net_tap0,iface=mus0"), ("FI_MUSLIN_ADDR", "10.77.0.1")];
    for variables in [&[][..], &dpdk] {
        run_case(&Namespace::new()?, "a_blocked_signal_waits_for_the_program", variables)?;
    }
    Ok(())
}

#[test]
fn unconfigured_endpoints_talk_on_a_host_with_idle_bridges_and_down_links() -> Result<()> {
    let host = Namespace::new()?;
    host.bridge("idle")?.interface().add_address("172.17.0.1/16")?;
    let [down, _] = host.veth("down0", &host, "down1")?;
    down.add_address("192.168.9.1/24")?;
    down.down()?;
    let ends = host.veth("eth0", &Namespace::new()?, "eth0")?;
    ends[0].add_address("10.77.0.1/24")?;
    host.tool("ip", &["route", "add", "default", "dev", "eth0"])?;
    assert_eq!(run_case(&host, "two_endpoints_talk", &[])?.stdout, "10.77.0.1 10.77.0.1\n");
    Ok(())
}
