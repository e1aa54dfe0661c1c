//! Measures how muslin and a kernel TCP flow share a bottleneck: a `tbf` queue on a bridge's port.
//!
//! It makes its own network, so it needs the privilege that `cargo xtask bench` arranges.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use muslin_hosted::{Endpoint, Target, WindowOptions};
use muslin_rig::Pair;
use serde_json::json;

const MEGABITS: f64 = 200.0;
/// 10 ms at that rate.
const QUEUE: &str = "250kb";
const BLOCK: usize = 64 << 10;
/// Enough writes under way to fill the queue many times, if muslin would.
const DEPTH: usize = 64;
const WARM_UP: Duration = Duration::from_secs(1);
const MEASURED: Duration = Duration::from_secs(3);

pub fn run() -> Result<()> {
    let [beside_cubic, cubic] = shares(Some("cubic"))?;
    // A host may have been set to another, such as BBR, which does not yield to loss.
    let [beside_default, default] = shares(None)?;
    let name = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control")?;
    let figures = json!({
        "muslin_beside_cubic": beside_cubic, "cubic": cubic,
        "muslin_beside_default": beside_default, "default": default, "default_name": name.trim(),
    });
    println!("{figures}");
    Ok(())
}

/// muslin's share and TCP's, with that congestion control or else the host's.
fn shares(control: Option<&str>) -> Result<[f64; 2]> {
    let (pair, bridge) = Pair::bridged()?;
    let shaper =
        format!("qdisc add dev server root tbf rate {MEGABITS}mbit burst 32kb limit {QUEUE}");
    bridge.interface().namespace().tool("tc", &shaper.split(' ').collect::<Vec<_>>())?;
    let (server, client) = (pair.server.namespace(), pair.client.namespace());

    let listener = server.run(|| TcpListener::bind((Pair::SERVER, 0)))?;
    let mut sender = client.run(|| TcpStream::connect(listener.local_addr()?))?;
    let (mut receiver, _) = listener.accept()?;
    control.map(|name| rustix::net::sockopt::set_tcp_congestion(&sender, name)).transpose()?;

    let target = server.run(|| Endpoint::bind(&Pair::SERVER.to_string()))?;
    let initiator = client.run(|| Endpoint::bind(&Pair::CLIENT.to_string()))?;
    target.add_peer(initiator.address())?;
    let key = target.open_window(vec![0u8; BLOCK], WindowOptions::READ_WRITE)?;
    let window = Target::new(initiator.add_peer(target.address())?, key);
    let block: Arc<[u8]> = vec![7; BLOCK].into();
    (0..DEPTH).try_for_each(|_| initiator.write(window, block.clone(), 0).map(drop))?;

    // It ends when the receiver is dropped.
    thread::spawn(move || while sender.write_all(&[7; BLOCK]).is_ok() {});
    let start = Instant::now();
    let tcp = thread::spawn(move || share(start, || Ok(receiver.read(&mut [0; BLOCK])?)));
    let muslin = share(start, || {
        initiator.wait(Duration::from_secs(30))?.result?;
        initiator.write(window, block.clone(), 0)?;
        Ok(BLOCK)
    })?;
    Ok([muslin, tcp.join().expect("it does not panic")?])
}

/// The part of the bottleneck's rate that a flow delivers, of which `next` waits for more bytes.
fn share(start: Instant, mut next: impl FnMut() -> Result<usize>) -> Result<f64> {
    let mut bytes = 0;
    loop {
        let delivered = next()?;
        match start.elapsed().checked_sub(WARM_UP) {
            None => {}
            Some(elapsed) if elapsed < MEASURED => bytes += delivered,
            Some(_) => return Ok(bytes as f64 * 8.0 / MEASURED.as_secs_f64() / (MEGABITS * 1e6)),
        }
    }
}
