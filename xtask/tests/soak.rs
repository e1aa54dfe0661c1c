//! `cargo xtask soak`, run as a user runs it.

use anyhow::Result;
use muslin_rig::{Output, Process};
use std::process::Command;
use std::time::Duration;

fn soak(duration: &str) -> Result<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.args(["soak", duration]);
    Process::spawn(command)?.wait(Duration::from_secs(900))
}

#[test]
fn five_seconds_of_loss_pauses_and_kills_lose_nothing() -> Result<()> {
    let Output { status, stdout, stderr } = soak(" 5S\n")?;
    assert!(status.success(), "{stdout}{stderr}");
    for what in ["operations succeeded", "messages were checked"] {
        let count = stdout.lines().find_map(|line| line.strip_suffix(what)).expect(what);
        assert!(count.trim().parse::<u64>()? > 50, "{stdout}");
    }
    Ok(())
}

#[test]
fn a_duration_without_a_unit_is_a_wrong_call() -> Result<()> {
    let Output { status, stderr, .. } = soak("20")?;
    assert!(status.code() == Some(2) && stderr.contains("unit"), "{stderr}");
    Ok(())
}
