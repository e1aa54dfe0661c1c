//! Running the command on a host of its own.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use muslin_rig::{Namespace, Output, Process};
use serde_json::Value;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const MUSLIN: &str = env!("CARGO_BIN_EXE_muslin");

/// Starts `muslin` with the words of `line`.
pub fn start(host: &Namespace, line: &str) -> Result<Process> {
    let mut command = host.command(MUSLIN);
    command.args(line.split_whitespace());
    Process::spawn(command)
}

/// Starts a benchmark server with these options, and waits until it listens.
pub fn serve(host: &Namespace, options: &str) -> Result<Process> {
    let server = start(host, &format!("perf {options}"))?;
    server.wait_for_output("Listening on", PATIENCE)?;
    Ok(server)
}

/// Runs `muslin`, which must succeed.
pub fn succeed(host: &Namespace, line: &str) -> Result<Output> {
    start(host, line)?.finish(PATIENCE)
}

/// Runs `muslin` with `--json`, and returns the object on each line.
pub fn objects(host: &Namespace, line: &str) -> Result<Vec<Value>> {
    let output = succeed(host, &format!("{line} --json"))?;
    Ok(output.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// Saves a new key as `name` in `directory`, and returns the option that names it.
pub fn key_file(host: &Namespace, directory: &Path, name: &str) -> Result<String> {
    let file = directory.join(name);
    std::fs::write(&file, succeed(host, "keygen")?.stdout)?;
    Ok(format!("--key-file {}", file.display()))
}

/// Waits for a process that must print no result, and end with `status` and `cause`.
#[track_caller]
pub fn assert_fails(process: Process, status: i32, cause: &str) {
    let call = process.to_string();
    let output = process.wait(PATIENCE).unwrap();
    assert_eq!(output.status.code(), Some(status), "{call}: {output:?}");
    assert!(output.stderr.contains(cause), "{call}: expected {cause:?} in {output:?}");
    assert_eq!(output.stdout, "", "{call}");
}

/// Does one verified run of 50 operations, and checks its report.
pub fn verified_run(host: &Namespace, server: &str, test: &str, size: u64) -> Result<()> {
    let line = format!("perf {server} --test {test} --size {size} --iters 50 --verify");
    let [report] = &objects(host, &line)?[..] else { panic!("{line}: not one object") };
    let figure =
        |name: &str| report[name].as_f64().unwrap_or_else(|| panic!("no {name}: {report}"));
    assert_eq!((&report["test"], &report["size"]), (&test.into(), &size.into()));
    assert_eq!((&report["iters"], &report["verified"]), (&50.into(), &true.into()));
    assert!(0.0 < figure("p50_us") && figure("p50_us") <= figure("p99_us"), "{report}");
    assert!(0.0 < figure("mean_us") && figure("mean_us") < 1.01e6 * figure("seconds"), "{report}");
    assert!((figure("msgs_per_s") * figure("seconds") - 50.0).abs() < 1e-6, "{report}");
    let bytes = figure("mb_per_s") * 1e6 * figure("seconds");
    assert!((bytes - 50.0 * size as f64).abs() < 1e-3, "{report}");
    Ok(())
}
