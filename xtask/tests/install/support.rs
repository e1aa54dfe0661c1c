//! Building as a user would, and the transfer with which a check ends.

use anyhow::{Result, ensure};
use muslin_rig::{Namespace, Output, Pair, Process};
use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(60);
const BUILDING: Duration = Duration::from_secs(1200);
const TARGET_DIRECTORY: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/install");

/// Keeps the other checks out while it is open, since their products have the same names.
pub fn take_turn() -> Result<File> {
    let turn = File::create(Path::new(TARGET_DIRECTORY).with_extension("lock"))?;
    turn.lock()?;
    Ok(turn)
}

/// A command whose builds are the quickest there are, and share their dependencies.
pub fn builder(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).envs([
        ("CARGO_TARGET_DIR", TARGET_DIRECTORY),
        ("CARGO_INCREMENTAL", "0"),
        ("CARGO_PROFILE_DEV_OPT_LEVEL", "0"),
        ("CARGO_PROFILE_DEV_DEBUG", "false"),
    ]);
    command
}

/// Runs `command` with `arguments`, which must succeed, and returns its standard output.
pub fn run(mut command: Command, arguments: &[&dyn AsRef<OsStr>]) -> Result<String> {
    command.args(arguments);
    Ok(Process::spawn(command)?.finish(BUILDING)?.stdout)
}

/// The same for a command that must fail.
pub fn refused(command: Command) -> Result<Output> {
    let output = Process::spawn(command)?.wait(BUILDING)?;
    ensure!(!output.status.success(), "it succeeded: {output:?}");
    Ok(output)
}

/// Sends checked megabytes between two hosts, each running what `muslin` gives. With `dpdk`, the
/// client is on a DPDK link.
pub fn transfer(muslin: impl Fn(&Namespace) -> Command, dpdk: bool) -> Result<()> {
    let pair = Pair::veth()?;
    let mut server = muslin(pair.server.namespace());
    server.arg("perf");
    let server = Process::spawn(server)?;
    pair.server.namespace().wait_for_listener(7515)?;

    let mut client = muslin(pair.client.namespace());
    client.args(["perf", &Pair::SERVER.to_string(), "--verify", "--json"]);
    client.args(["--test=stream", "--size=100000", "--iters=20"]);
    if dpdk {
        pair.server.send_finished_frames()?;
        client.args(["--link=dpdk:net_af_packet0,iface=eth0", "--addr=10.77.0.3"]);
    }
    let report = Process::spawn(client)?.finish(PATIENCE)?.stdout;
    let rate = serde_json::from_str::<serde_json::Value>(&report)?["mb_per_s"].as_f64();
    ensure!(rate > Some(0.0), "the server confirmed nothing: {report}");
    server.finish(PATIENCE).map(drop)
}
