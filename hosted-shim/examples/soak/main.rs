//! One node of `cargo xtask soak`: it sends checked work to every other node, and checks theirs.
//!
//! It runs until it is killed, printing its totals as lines of JSON, or until a check fails.

mod inflow;
mod message;
mod outflow;

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use muslin_hosted::link::{AnyLink, LinkAddress, LinkSpec};
use muslin_hosted::{Config, Endpoint, Kind, Target, WindowOptions};
use serde_json::json;

use inflow::Inflow;
use outflow::{Outflow, REGION_BYTES, WINDOW};

/// The time between two batches, which keeps a node light on the processor.
const PACE: Duration = Duration::from_millis(100);

/// Small tables, so that all of their memory is soon touched and a leaked slot soon missed.
const CONFIG: Config = Config {
    transmits: 128,
    receives: 64,
    early: 16,
    services: 32,
    packets: 1024,
    chunks: 512,
    reorder_bytes: 256 << 10,
    peer_timeout: Duration::from_secs(1),
    peers: 8,
    ..Config::FIRMWARE
};

#[derive(Parser)]
struct Arguments {
    /// The link to open
    #[arg(long)]
    link: LinkSpec,
    /// This node's place among the addresses
    #[arg(long)]
    number: usize,
    /// Every node's address
    addresses: Vec<LinkAddress>,
}

fn main() -> Result<()> {
    let Arguments { link, number, addresses } = Arguments::parse();
    let own = addresses.get(number).context("the node's number has no address")?;
    let link = AnyLink::open(&link, own.or_default_port())?;
    let life = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;

    // The other nodes are calling already. One that was heard first would find no window, and would
    // take a slot out of the order of `flows`.
    let (endpoint, flows) = Endpoint::prepared(link, &CONFIG, |core| {
        let memory = vec![1u64; addresses.len() * REGION_BYTES / 8];
        core.open_window(memory, WindowOptions::READ_WRITE.key(WINDOW))?;
        let others = addresses.iter().filter(|&address| address != own);
        let flow = |address: &LinkAddress| {
            let peer = core.add_peer(address.or_default_port().address())?;
            let region = Target::new(peer, WINDOW).at((number * REGION_BYTES) as u64);
            Ok((Outflow::new(life, region), Inflow::new(core, peer)?))
        };
        others.map(flow).collect::<Result<Vec<_>>>()
    })?;
    let mut flows = flows?;

    let mut rng = Rng::with_seed(life);
    for turn in 0.. {
        let next_turn = Instant::now() + PACE;
        while let Some(left) = next_turn.checked_duration_since(Instant::now())
            && let Ok(done) = endpoint.wait(left)
        {
            let peer = done.peer.context("a completion names no peer")?;
            let (outflow, inflow) = &mut flows[peer.index()];
            match done.kind {
                Kind::Receive => inflow.complete(&endpoint, done)?,
                _ => outflow.complete(done)?,
            }
        }

        // Under one lock, no connection can end unseen before or within the batch.
        let mut core = endpoint.lock();
        while let Some(event) = core.next_peer_event() {
            flows[event.peer.index()].0.note_disconnection();
        }
        let peers = flows.len();
        flows[turn % peers].0.take_turn(&mut core, &mut rng)?;
        let traffic = *core.traffic();
        drop(core);

        ensure!(traffic.broken_invariants + traffic.violations == 0, "{traffic:?}");
        if turn % 5 == 0 {
            let totals = json!({
                "batches": flows.iter().map(|(flow, _)| flow.batches).collect::<Vec<_>>(),
                "operations": flows.iter().map(|(flow, _)| flow.succeeded).sum::<u64>(),
                "failed": flows.iter().map(|(flow, _)| flow.failed).sum::<u64>(),
                "messages": flows.iter().map(|(_, flow)| flow.checked).sum::<u64>(),
                "retransmissions": traffic.retransmissions,
            });
            println!("{totals}");
        }
    }
    Ok(())
}
