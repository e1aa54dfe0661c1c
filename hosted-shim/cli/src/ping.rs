//! `muslin ping`: a handshake and nothing more, so any endpoint answers and no application notices.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use muslin_core::PROTOCOL_VERSION;
use muslin_hosted::PeerState;
use serde_json::json;

use crate::network::{Local, ServerName};

const EXAMPLES: &str = "\
Examples:
  muslin ping node7
  muslin ping 10.77.0.1:7515 --link dpdk:net_tap0,iface=mus0 --addr 10.77.0.2";

/// Say whether an endpoint answers, and what it offers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Its HOST[:PORT]; the port defaults to 7515
    server: ServerName,

    #[command(flatten)]
    local: Local,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let (endpoint, peer, address) = arguments.local.connect(&arguments.server)?;
    // The core times no handshake that it had to repeat, so the round trip is taken here: from
    // the challenge, which is answered at once, to the welcome.
    let (started_at, mut challenged_at) = (Instant::now(), None);
    // The core gives up on a silent peer by itself.
    let answer = endpoint.wait_until(Duration::MAX, |core| {
        if let Some(event) = core.next_peer_event().filter(|event| event.peer == peer) {
            return Some(Err(event.cause));
        }
        let info = core.peer(peer).ok()?;
        if info.state == PeerState::Connected {
            return Some(Ok((info, challenged_at.unwrap_or(started_at).elapsed())));
        }
        if core.traffic().datagrams_received > 0 {
            challenged_at.get_or_insert_with(Instant::now);
        }
        None
    })?;
    let (info, round_trip) = answer.with_context(|| format!("cannot reach {address}"))?;

    let mtu = info.max_datagram;
    let round_trip_us = round_trip.as_nanos() as f64 / 1e3;
    let services: Vec<_> =
        info.services.iter_names().map(|(name, _)| name.to_lowercase()).collect();
    if arguments.json {
        let answer = json!({
            "address": address.to_string(),
            "protocol_version": PROTOCOL_VERSION,
            "mtu": mtu,
            "services": services,
            "round_trip_us": round_trip_us,
        });
        return Ok(writeln!(out, "{answer}")?);
    }
    let services = if services.is_empty() { "none".into() } else { services.join(", ") };
    writeln!(out, "{address} answers")?;
    writeln!(out, "  protocol version   {PROTOCOL_VERSION}")?;
    writeln!(out, "  MTU                {mtu} bytes of UDP payload")?;
    writeln!(out, "  optional services  {services}")?;
    Ok(writeln!(out, "  round trip         {round_trip_us:.1} µs")?)
}
