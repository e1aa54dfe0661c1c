//! What a link can do with no protocol at all: the reference for muslin's benchmarks.
//!
//! ```text
//! muslin-bench raw-floor [--link LINK] [--addr ADDRESS]
//! muslin-bench raw-floor SERVER [--link LINK] [--addr ADDRESS] --test latency|stream|bulk
//!     [--size BYTES] --iters N
//! ```
//!
//! The server serves one client and exits. The client prints one JSON object, which counts only
//! what the server received. Nothing is sent again, so loss lowers a rate and fails `latency`.

mod wire;

use std::hint::black_box;
use std::mem::take;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use muslin_hosted::link::{AnyLink, LinkAddress, LinkSpec};
use serde_json::json;
use wire::{Datagrams, HEADER, Wire};

const SMALL: usize = 8;
const BULK: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

// The kinds of packet.
/// A ping or its echo, or the last piece of one.
const PING: u8 = 1;
const DATA: u8 = 2;
/// Asks how many packets and bytes of data have arrived, or answers that.
const COUNT: u8 = 3;
const BYE: u8 = 4;
/// An earlier piece of a ping or echo.
const PIECE: u8 = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The server's address, which raw frames ignore; without one, be the server
    server: Option<LinkAddress>,
    /// `udp`, or `dpdk:` and device arguments
    #[arg(long, default_value_t)]
    link: LinkSpec,
    /// On DPDK, send UDP datagrams with their checksums, as muslin does, rather than bare frames
    #[arg(long)]
    datagrams: bool,
    /// This end's address, for datagrams
    #[arg(long, default_value_t)]
    addr: LinkAddress,
    #[arg(long, value_enum, ignore_case = true, default_value = "latency")]
    test: Test,
    /// The bytes of a ping
    #[arg(long, default_value_t = SMALL as u32, value_parser = clap::value_parser!(u32).range(1..=BULK as i64))]
    size: u32,
    /// Round trips, packets, or mebibytes
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    iters: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Test {
    /// Ping-pong; the times are half a round trip
    Latency,
    /// 8-byte packets one way; the times are the sender's, for each packet
    Stream,
    /// Full packets one way, copied once on each side; a message is 1 MiB
    Bulk,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    match &arguments.link {
        LinkSpec::Dpdk(device) if !arguments.datagrams => {
            take_part(wire::Frames::new(muslin_nic::dpdk::Dpdk::open(device)?), arguments)
        }
        link => {
            let own = arguments.addr;
            let own = if arguments.server.is_none() { own.or_default_port() } else { own };
            let peer = arguments.server.unwrap_or_default().or_default_port().address();
            take_part(Datagrams::new(AnyLink::open(link, own)?, peer), arguments)
        }
    }
}

fn take_part(mut wire: impl Wire, arguments: &Arguments) -> Result<()> {
    if arguments.server.is_none() {
        eprintln!("listening");
        return serve(&mut wire);
    }
    println!("{}", measure(&mut wire, arguments)?);
    // One may be lost, and nothing answers it.
    for _ in 0..3 {
        wire.send(BYE, &[]);
        wire.flush();
    }
    // A memif's rings vanish with this process.
    std::thread::sleep(Duration::from_millis(100));
    Ok(())
}

/// Copies what arrives, end to end.
struct Inbox {
    bytes: Vec<u8>,
    end: usize,
}

impl Inbox {
    fn new() -> Self {
        Self { bytes: vec![0; BULK], end: 0 }
    }

    #[inline]
    fn add(&mut self, payload: &[u8]) {
        if self.end + payload.len() > BULK {
            self.end = 0;
        }
        self.bytes[self.end..][..payload.len()].copy_from_slice(payload);
        self.end += payload.len();
    }
}

fn serve(wire: &mut impl Wire) -> Result<()> {
    let (source, mut inbox) = (vec![1u8; BULK], Inbox::new());
    let (mut packets, mut bytes, mut piece) = (0u64, 0u64, 0);
    loop {
        let mut request = None;
        wire.receive(|kind, payload| {
            match kind {
                DATA => (packets, bytes) = (packets + 1, bytes + payload.len() as u64),
                PIECE => {}
                _ => request = Some(kind),
            }
            inbox.add(payload);
        });
        black_box(&mut inbox.bytes);
        match request {
            Some(PING) => send_ping(wire, &source[..take(&mut inbox.end)], piece)?,
            Some(COUNT) => {
                (piece, inbox.end) = (wire.max_packet() - HEADER, 0);
                wire.send(COUNT, [packets, bytes].map(u64::to_le_bytes).as_flattened());
            }
            Some(BYE) => return Ok(()),
            _ => continue,
        };
        wire.flush();
    }
}

fn measure(wire: &mut impl Wire, arguments: &Arguments) -> Result<serde_json::Value> {
    const PACKETS_PER_SAMPLE: usize = 1024;
    let (test, iters, size) = (arguments.test, arguments.iters as usize, arguments.size as usize);
    count(wire)?;
    let (source, mut inbox) = (vec![1u8; BULK], Inbox::new());
    let payload = wire.max_packet() - HEADER;
    let mut ping = |wire: &mut _| ping(wire, &source[..size], payload, &mut inbox);
    for _ in 0..(iters / 10).min(1000) {
        ping(wire)?;
    }
    let per_step = if matches!(test, Test::Stream) { PACKETS_PER_SAMPLE } else { 1 };
    let mut micros = Vec::with_capacity(iters.div_ceil(per_step));

    let start = Instant::now();
    let mut last = start;
    for done in (0..iters).step_by(per_step) {
        let messages = per_step.min(iters - done);
        match test {
            Test::Latency => ping(wire)?,
            Test::Stream => (0..messages).try_for_each(|_| send(wire, DATA, &[1; SMALL]))?,
            Test::Bulk => source.chunks(payload).try_for_each(|part| send(wire, DATA, part))?,
        }
        let shares = if matches!(test, Test::Latency) { 2 } else { messages };
        let now = Instant::now();
        micros.push((now - last).as_secs_f64() * 1e6 / shares as f64);
        last = now;
    }
    let [packets, bytes] = count(wire)?.map(|count| count as f64);
    let seconds = start.elapsed().as_secs_f64();

    let (messages, size) = match test {
        Test::Latency => (iters as f64, size),
        Test::Stream => (packets, SMALL),
        Test::Bulk => (bytes / BULK as f64, BULK),
    };
    micros.sort_by(f64::total_cmp);
    Ok(json!({
        "p50_us": micros[micros.len() / 2],
        "p99_us": micros[micros.len() * 99 / 100],
        "mean_us": micros.iter().sum::<f64>() / micros.len() as f64,
        "msgs_per_s": messages / seconds,
        "mb_per_s": messages * size as f64 / seconds / 1e6,
        "received_share": messages / iters as f64,
    }))
}

/// Repeats `done` until it holds, reading the clock too seldom to slow a short wait.
#[inline]
fn spin(mut done: impl FnMut() -> bool) -> Result<()> {
    let mut since = None;
    while !(0..1024).any(|_| done()) {
        ensure!(
            since.get_or_insert_with(Instant::now).elapsed() < PATIENCE,
            "the server is silent"
        );
    }
    Ok(())
}

#[inline]
fn send(wire: &mut impl Wire, kind: u8, payload: &[u8]) -> Result<()> {
    if wire.send(kind, payload) { Ok(()) } else { spin(|| wire.send(kind, payload)) }
}

fn send_ping(wire: &mut impl Wire, bytes: &[u8], piece: usize) -> Result<()> {
    let mut rest = bytes;
    while let Some((first, later @ [_, ..])) = rest.split_at_checked(piece) {
        send(wire, PIECE, first)?;
        rest = later;
    }
    send(wire, PING, rest)
}

fn ping(wire: &mut impl Wire, bytes: &[u8], piece: usize, inbox: &mut Inbox) -> Result<()> {
    send_ping(wire, bytes, piece)?;
    inbox.end = 0;
    spin(|| {
        let mut answered = false;
        wire.flush();
        wire.receive(|kind, payload| {
            answered |= kind == PING;
            if kind != COUNT {
                inbox.add(payload);
            }
        });
        answered
    })?;
    ensure!(black_box(inbox).end >= bytes.len(), "a piece of the ping or its echo was lost");
    Ok(())
}

/// Asks until the server says how many packets and bytes of data it has had.
fn count(wire: &mut impl Wire) -> Result<[u64; 2]> {
    let (mut answer, mut next_try) = (None, Instant::now());
    spin(|| {
        if Instant::now() >= next_try && wire.send(COUNT, &[]) {
            next_try = Instant::now() + Duration::from_millis(2);
        }
        wire.flush();
        wire.receive(|kind, payload| {
            if let (COUNT, ([packets, bytes, ..], _)) = (kind, payload.as_chunks()) {
                answer = Some([*packets, *bytes].map(u64::from_le_bytes));
            }
        });
        answer.is_some()
    })?;
    Ok(answer.unwrap_or_default())
}
