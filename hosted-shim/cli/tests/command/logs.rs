//! `--verbose` and `RUST_LOG`.

use anyhow::Result;
use muslin_rig::{Namespace, Process};

use crate::support::{MUSLIN, PATIENCE, serve, succeed};

#[test]
fn connections_and_their_ends_are_logged_only_on_request() -> Result<()> {
    let host = Namespace::new()?;
    let server = serve(&host, "--verbose")?;
    assert_eq!(succeed(&host, "ping 127.0.0.1")?.stderr, "");
    server.wait_for_output("ended: the peer closed its endpoint", PATIENCE)?;

    let mut ping = host.command(MUSLIN);
    ping.args(["ping", "127.0.0.1"]).env("RUST_LOG", "info");
    let log = Process::spawn(ping)?.finish(PATIENCE)?.stderr;
    let expected = [
        "opened an endpoint",
        "connected to 127.0.0.1:7515",
        "closed the connection to 127.0.0.1:7515",
        "closed the endpoint",
    ];
    assert_eq!(log.lines().count(), expected.len(), "{log}");
    assert!(log.lines().zip(expected).all(|(line, words)| line.contains(words)), "{log}");
    Ok(())
}
