//! `muslin keygen` and `--key-file`.

use std::fs;

use anyhow::Result;
use muslin_perf::Test;
use muslin_rig::Namespace;

use crate::support::{
    PATIENCE, assert_fails, key_file, objects, serve, start, succeed, verified_run,
};

#[test]
fn every_test_is_verified_with_a_key() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let key = key_file(&host, directory.path(), "key")?;
    for test in Test::ALL {
        let server = serve(&host, &key)?;
        let size = if test == Test::Atomic { 8 } else { 300_001 };
        verified_run(&host, &format!("127.0.0.1 {key}"), test.name(), size)?;
        server.finish(PATIENCE)?;
    }
    Ok(())
}

#[test]
fn a_wrong_missing_or_unexpected_key_is_named() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let key = key_file(&host, directory.path(), "key")?;
    let other = key_file(&host, directory.path(), "other")?;
    let _servers = [serve(&host, &key)?, serve(&host, "--addr 127.0.0.1:7516")?];
    for command in ["ping", "perf"] {
        for (arguments, cause) in [
            (format!("127.0.0.1 {other}"), "the peer has a different key"),
            ("127.0.0.1".into(), "the peer requires a key"),
            (format!("127.0.0.1:7516 {key}"), "the peer has none"),
        ] {
            assert_fails(start(&host, &format!("{command} {arguments}"))?, 1, cause);
        }
    }
    Ok(())
}

#[test]
fn a_key_works_however_it_was_saved() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let option = key_file(&host, directory.path(), "key")?;
    let _server = serve(&host, &option)?;
    let file = directory.path().join("key");
    let key = fs::read_to_string(&file)?.trim().to_owned();
    let utf16 = || format!("\u{feff}{key}\r\n").encode_utf16().collect::<Vec<_>>().into_iter();
    for saved in [
        key.clone().into_bytes(),
        format!("{}\r\n", key.to_uppercase()).into(),
        format!("\u{feff}{key}\r\n").into(),
        format!("\n\t {key} \n\n").into(),
        format!("{}\n{}\n", &key[..60], &key[60..]).into(),
        utf16().flat_map(u16::to_le_bytes).collect(),
        utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        fs::write(&file, saved)?;
        let answer = &objects(&host, &format!("ping 127.0.0.1 {option}"))?[0];
        assert!(answer["services"].as_array().unwrap().contains(&"keyed".into()), "{answer}");
    }
    Ok(())
}

#[test]
fn a_file_that_is_not_a_key_is_an_error_that_does_not_show_it() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let (key, file) = (succeed(&host, "keygen")?.stdout, directory.path().join("key"));
    let serve = || start(&host, &format!("perf --key-file {}", file.display()));
    assert_fails(serve()?, 1, "No such file");
    for contents in ["", "\n", "a password", &key[1..], &key[2..], &key.repeat(2)] {
        fs::write(&file, contents)?;
        let process = serve()?;
        process.wait_for_output("does not hold 64 hexadecimal digits", PATIENCE)?;
        assert!(!process.stderr().contains(&key[8..24]));
        assert_fails(process, 1, "muslin keygen");
    }
    Ok(())
}
