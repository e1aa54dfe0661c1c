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
const AT_FIRST: Duration = Duration::from_secs(3);
/// BBR measures the path afresh every ten seconds, and its share then changes by several times.
const WHOLE: Duration = Duration::from_secs(20);

/// Waits for more of a flow's bytes, and says how many came.
type Flow = Box<dyn FnMut() -> Result<usize> + Send>;

pub fn run() -> Result<()> {
    // A host may have been set to another congestion control, such as BBR.
    let name = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control")?;
    let name = name.trim();
    let [beside_cubic, cubic] = shares(AT_FIRST, |pair| Ok([muslin(pair)?, tcp(pair, "cubic")?]))?;
    let [beside_default, default] = shares(WHOLE, |pair| Ok([muslin(pair)?, tcp(pair, name)?]))?;
    let [_, without_muslin] = shares(AT_FIRST, |pair| Ok([tcp(pair, "cubic")?, tcp(pair, name)?]))?;
    let figures = json!({
        "muslin_beside_cubic": beside_cubic.whole, "cubic": cubic.whole,
        "muslin_beside_default": beside_default.whole, "default": default.whole,
        "default_at_first": default.at_first,
        "default_at_first_beside_cubic": without_muslin.at_first,
        "default_name": name,
    });
    println!("{figures}");
    Ok(())
}

/// The part of the bottleneck's rate that a flow delivered.
struct Share {
    at_first: f64,
    whole: f64,
}

fn shares(time: Duration, start: impl FnOnce(&Pair) -> Result<[Flow; 2]>) -> Result<[Share; 2]> {
    let (pair, bridge) = Pair::bridged()?;
    let shaper =
        format!("qdisc add dev server root tbf rate {MEGABITS}mbit burst 32kb limit {QUEUE}");
    bridge.interface().namespace().tool("tc", &shaper.split(' ').collect::<Vec<_>>())?;
    let threads = start(&pair)?.map(|flow| thread::spawn(move || share(flow, time)));
    let [first, second] = threads.map(|thread| thread.join().expect("it does not panic"));
    Ok([first?, second?])
}

fn share(mut flow: Flow, time: Duration) -> Result<Share> {
    let (start, mut first_bytes, mut bytes) = (Instant::now(), 0, 0);
    loop {
        let delivered = flow()?;
        match start.elapsed().checked_sub(WARM_UP) {
            None => {}
            Some(elapsed) if elapsed >= time => break,
            Some(elapsed) => {
                bytes += delivered;
                first_bytes += if elapsed < AT_FIRST { delivered } else { 0 };
            }
        }
    }
    let of = |bytes: usize, time: Duration| bytes as f64 * 8e-6 / time.as_secs_f64() / MEGABITS;
    Ok(Share { at_first: of(first_bytes, AT_FIRST), whole: of(bytes, time) })
}

fn tcp(pair: &Pair, control: &str) -> Result<Flow> {
    let listener = pair.server.namespace().run(|| TcpListener::bind((Pair::SERVER, 0)))?;
    let mut sender = pair.client.namespace().run(|| TcpStream::connect(listener.local_addr()?))?;
    let (mut receiver, _) = listener.accept()?;
    rustix::net::sockopt::set_tcp_congestion(&sender, control)?;
    // It ends when the receiver is dropped.
    thread::spawn(move || while sender.write_all(&[7; BLOCK]).is_ok() {});
    Ok(Box::new(move || Ok(receiver.read(&mut [0; BLOCK])?)))
}

fn muslin(pair: &Pair) -> Result<Flow> {
    let target = pair.server.namespace().run(|| Endpoint::bind(&Pair::SERVER.to_string()))?;
    let initiator = pair.client.namespace().run(|| Endpoint::bind(&Pair::CLIENT.to_string()))?;
    target.add_peer(initiator.address())?;
    let key = target.open_window(vec![0u8; BLOCK], WindowOptions::READ_WRITE)?;
    let window = Target::new(initiator.add_peer(target.address())?, key);
    let block: Arc<[u8]> = vec![7; BLOCK].into();
    (0..DEPTH).try_for_each(|_| initiator.write(window, block.clone(), 0).map(drop))?;
    Ok(Box::new(move || {
        let _serving = &target;
        initiator.wait(Duration::from_secs(30))?.result?;
        initiator.write(window, block.clone(), 0)?;
        Ok(BLOCK)
    }))
}
