//! `cargo xtask demo`, run as a user runs it.

use anyhow::Result;
use muslin_rig::{Output, Process};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use tempfile::tempdir;

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

/// Runs the demo in `directory`, under the programs and arguments of `wrapper`.
fn demo(wrapper: &[&str], directory: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Output> {
    // The builds for the two links put their programs in one place.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut command = Command::new("env");
    command.args(wrapper).args([XTASK, "demo", "--debug"]).args(arguments).current_dir(directory);
    Process::spawn(command)?.wait(Duration::from_secs(900))
}

/// Checks a report against the file, whose digest another program gives.
#[track_caller]
fn assert_reports(output: &Output, file: &Path) {
    let Output { status, stdout, stderr } = output;
    assert!(status.success(), "{stdout}{stderr}");
    let digest = Command::new("sha256sum").stdin(fs::File::open(file).unwrap()).output().unwrap();
    let digest = str::from_utf8(&digest.stdout[..64]).unwrap();
    let size = fs::metadata(file).unwrap().len();
    for verb in ["pulled", "served"] {
        let start = format!("{verb} {size} bytes at ");
        let reported = stdout.lines().any(|line| line.contains(&start) && line.ends_with(digest));
        assert!(reported, "{stdout}");
    }
    // Three clients' requests and farewells, and one request for each piece.
    let requests = 3 * 10_001 + size / (4 << 20) + 1;
    let read = format!("read {requests} requests in place, each aligned to 64 bytes");
    assert!(stdout.contains(&read), "{stdout}");
}

fn contents(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

#[test]
fn a_file_of_several_pieces_crosses_taps_with_every_process_on_one_core() -> Result<()> {
    let directory = tempdir()?;
    let (file, copy) = (directory.path().join("a file"), directory.path().join("copy"));
    fs::write(&file, contents((8 << 20) + 1))?;
    // The build may use every core.
    assert_reports(&demo(&[], directory.path(), &["a file"])?, &file);
    let core = muslin_rig::allowed_cores()?[0].to_string();
    let output = demo(&["taskset", "-c", &core], directory.path(), &["a file", "--out", "copy"])?;
    assert_reports(&output, &file);
    assert!(output.stdout.contains("net_tap") && fs::read(copy)? == fs::read(file)?);
    Ok(())
}

#[test]
fn with_no_file_it_pulls_a_real_one() -> Result<()> {
    let output = demo(&[], tempdir()?.path(), &["--link", " UDP"])?;
    assert_reports(&output, Path::new(env!("CARGO")));
    Ok(())
}

#[test]
fn odd_names_and_sizes_are_copied_over_what_was_there() -> Result<()> {
    let directory = tempdir()?;
    for (name, len) in [(&b"-empty"[..], 0), (b"caf\xe9 $(x)", 4 << 20)] {
        let (name, copy) = (OsStr::from_bytes(name), directory.path().join("-copy"));
        fs::write(directory.path().join(name), contents(len))?;
        fs::write(&copy, "old")?;
        let arguments = [name, "--link=udp".as_ref(), "--out".as_ref(), "-copy".as_ref()];
        assert_reports(&demo(&[], directory.path(), &arguments)?, &copy);
        assert!(fs::read(copy)? == contents(len));
    }
    assert_eq!(fs::read_dir(&directory)?.count(), 3);
    Ok(())
}

#[test]
fn a_copy_onto_the_file_itself_loses_nothing() -> Result<()> {
    let directory = tempdir()?;
    let file = directory.path().join("file");
    fs::write(&file, contents(1000))?;
    symlink("file", directory.path().join("alias"))?;
    for out in ["--out=file", "--out=alias"] {
        assert_reports(&demo(&[], directory.path(), &["file", out, "--link=udp"])?, &file);
        assert_eq!(fs::read(&file)?, contents(1000));
    }
    Ok(())
}

#[test]
fn a_full_disk_at_the_server_is_named_as_the_cause() -> Result<()> {
    let output = demo(&[], tempdir()?.path(), &["--link=udp", "--out=/dev/full"])?;
    assert!(output.stderr.contains("No space left"), "{}", output.stderr);
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}

#[test]
fn a_bad_call_names_its_cause_and_changes_nothing() -> Result<()> {
    let directory = tempdir()?;
    let (kept, secret) = (directory.path().join("kept"), directory.path().join("secret"));
    fs::write(&kept, "precious")?;
    fs::write(&secret, "")?;
    fs::set_permissions(secret, fs::Permissions::from_mode(0o000))?;
    for (arguments, status, cause) in [
        (["absent", "--out=kept"], 1, "No such file"),
        (["secret", "--out=kept"], 1, "Permission denied"),
        ([".", "--out=kept"], 1, "is a directory"),
        (["kept", "--out=."], 1, "is a directory"),
        (["kept", "--out=absent/copy"], 1, "cannot write"),
        (["--fast", "--out=kept"], 2, "--fast"),
        (["kept", "--link=pigeon"], 2, "pigeon"),
    ] {
        // In a user namespace of its own, not even root may read everything.
        let output = demo(&["unshare", "--user"], directory.path(), &arguments)?;
        assert!(output.stderr.contains(cause), "{arguments:?}: {}", output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments:?}");
    }
    assert_eq!((fs::read(kept)?, fs::read_dir(&directory)?.count()), (b"precious".into(), 2));
    Ok(())
}
