//! Wrong calls, help and completions.

use anyhow::Result;
use muslin_rig::Namespace;

use crate::support::{assert_fails, start, succeed};

#[test]
fn a_wrong_call_ends_with_status_2_and_names_what_is_wrong() -> Result<()> {
    let host = Namespace::new()?;
    for (line, cause) in [
        ("", "Usage"),
        ("measure", "measure"),
        ("ping", "<SERVER>"),
        ("info --link tcp", "unknown link"),
        ("info --link dpdk:", "needs a device"),
        ("info --json --markdown", "--markdown"),
        ("perf --test stream", "<SERVER>"),
        ("perf --addr 10.77.0.1/33", "prefix"),
        ("perf 127.0.0.256", "not an IP address"),
        ("perf 127.0.0.1:65536", "port"),
        ("perf localhost:http", "port"),
        ("perf 127.0.0.1 --test fast", "latency, stream, request, write, read, atomic"),
        ("perf 127.0.0.1 --size big", "64k"),
        ("perf 127.0.0.1 --size=-1", "64k"),
        ("perf 127.0.0.1 --size 99999999999999999999", "64k"),
        ("perf 127.0.0.1 --iters 0", "from 1"),
        ("perf 127.0.0.1 --depth 1M", "to 65536"),
    ] {
        assert_fails(start(&host, line)?, 2, cause);
    }
    Ok(())
}

#[test]
fn every_help_has_an_example() -> Result<()> {
    let host = Namespace::new()?;
    for command in ["", "info", "perf", "ping", "keygen", "completions"] {
        let help = succeed(&host, &format!("{command} --help"))?.stdout;
        let (_, examples) = help.split_once("\nExample").expect(&help);
        assert!(examples.contains(&format!("muslin {command}")), "{help}");
    }
    Ok(())
}

#[test]
fn bash_completes_the_name_of_a_test() -> Result<()> {
    let host = Namespace::new()?;
    let script = succeed(&host, "completions bash")?.stdout;
    let typing = "COMP_WORDS=(muslin perf --test re); COMP_CWORD=3; _muslin muslin re --test";
    let offered =
        host.tool("bash", &["-c", &format!("{script}\n{typing}; echo ${{COMPREPLY[*]}}")])?;
    assert_eq!(offered.trim(), "request read");
    Ok(())
}
