//! `fabric_perf`'s tests on the Rust API: the same rounds, points and figures.
//!
//! Every call is one of [`Endpoint`]'s own, which takes the lock, and none says that more follow.

mod buffers;
mod end;
mod plan;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use muslin_hosted::link::{AnyLink, LinkAddress, LinkSpec};
use muslin_hosted::{Config, Endpoint, Key, read_key_file};
use serde_json::{Value, json};

use self::buffers::Ballast;
use self::end::{End, Session};
use self::plan::{Point, Test};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Role {
    Server,
    Client,
}

/// Start both ends with the same test and points.
#[derive(clap::Args)]
pub struct Arguments {
    role: Role,
    /// Each is SIZE,ITERATIONS or SIZE,ITERATIONS,COLD_BYTES
    #[arg(required = true)]
    points: Vec<Point>,
    /// An empty directory, in which the ends find each other
    #[arg(long)]
    exchange: PathBuf,
    /// `udp`, or `dpdk:` and device arguments
    #[arg(long, default_value_t)]
    link: LinkSpec,
    /// This end's address
    #[arg(long)]
    addr: LinkAddress,
    /// Encrypt and authenticate with the key in this file
    #[arg(long)]
    key_file: Option<PathBuf>,
    #[arg(long)]
    test: Test,
    /// Check every byte
    #[arg(long)]
    verify: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { role, test, verify, .. } = *arguments;
    let key = arguments.key_file.as_ref().map(read_key_file).transpose()?;
    let start = Instant::now();
    let link = AnyLink::open(&arguments.link, arguments.addr)?;
    let endpoint = Endpoint::new(link, &Config { key, ..Config::HOSTED })?;
    let opening = start.elapsed();

    let mut meetings = 0..;
    let mut meet = |card: &str| meet(arguments, &endpoint, meetings.next().unwrap_or(0), card);
    let address: LinkAddress = meet(&endpoint.address().to_string())?.parse()?;
    let session =
        Session { endpoint: &endpoint, peer: endpoint.add_peer(address.address())?, test, verify };
    let (mut ballast, mut lines) = (Ballast::default(), Vec::new());
    for &point in &arguments.points {
        let mut end = End::new(session, point, role == Role::Server)?;
        let key = Key(meet(&end.window().0.to_string())?.parse()?);
        let mut rounds = point.rounds(test).peekable();
        match role {
            Role::Server => expect_round(&mut end, test, rounds.peek())?,
            Role::Client => end.aim_at(key)?,
        }
        ballast.evict(point.cold_bytes);
        meet("")?;
        match role {
            Role::Client => lines.push(measure(&mut end, test, point)?),
            Role::Server if test.is_one_sided() => end.drain()?,
            Role::Server => {
                while let Some(round) = rounds.next() {
                    server_round(&mut end, test, round, rounds.peek())?;
                }
            }
        }
        // Neither end may stop retransmitting while the other still waits.
        meet("")?;
        if role == Role::Server && test.has_window() {
            endpoint.close_window(end.window())?;
        }
        // The last multi-receive buffer's release.
        while endpoint.wait(Duration::ZERO).is_ok() {}
    }
    let start = Instant::now();
    drop(endpoint);
    let closing = start.elapsed();
    for mut line in lines {
        line["open_us"] = micros(opening).into();
        line["close_us"] = micros(closing).into();
        println!("{line}");
    }
    Ok(())
}

/// Publishes `card`, and drives the endpoint until the peer has published its own.
fn meet(arguments: &Arguments, endpoint: &Endpoint, meeting: u32, card: &str) -> Result<String> {
    let path = |role| arguments.exchange.join(format!("{role:?}.{meeting}"));
    let other = if arguments.role == Role::Server { Role::Client } else { Role::Server };
    fs::write(path(arguments.role), format!("{card}\n"))?;
    let start = Instant::now();
    loop {
        let theirs = fs::read_to_string(path(other)).unwrap_or_default();
        if let Some(whole) = theirs.strip_suffix('\n') {
            return Ok(whole.into());
        }
        ensure!(start.elapsed() < PATIENCE, "the peer has not written {:?}", path(other));
        endpoint.lock().progress();
    }
}

/// Returns when the round's small message was answered, if that is what the test times.
fn client_round(end: &mut End, test: Test, round: Range<usize>) -> Result<Option<Instant>> {
    if test.is_echoed() {
        end.expect(round.len())?;
    }
    if !test.is_ping_pong() && !test.is_one_sided() {
        end.expect_signal()?;
    }
    if test == Test::Mixed {
        end.expect_signal()?;
    }
    end.transmit(round)?;
    // A message never overtakes a write, so this arrives behind them.
    if test.is_signalled() {
        end.send_signal()?;
    }
    let answered = (test == Test::Mixed).then(|| end.await_signals(1).map(|()| Instant::now()));
    end.drain()?;
    answered.transpose()
}

/// Posts a round's receives. This precedes the answer to the round before, so none comes early.
fn expect_round(end: &mut End, test: Test, round: Option<&Range<usize>>) -> Result<()> {
    let Some(round) = round else { return Ok(()) };
    if test.is_signalled() || test.is_one_sided() {
        end.expect_signal()?;
    }
    if test.has_window() || test == Test::Unexpected { Ok(()) } else { end.expect(round.len()) }
}

fn server_round(
    end: &mut End,
    test: Test,
    round: Range<usize>,
    next: Option<&Range<usize>>,
) -> Result<()> {
    end.await_signals(0)?;
    match test {
        Test::Mixed => end.send_signal()?,
        Test::Unexpected => end.expect(round.len())?,
        Test::Duplex => {
            // The client's first message shows that its receives are posted.
            end.await_messages(round.start + 1)?;
            end.transmit(round.clone())?;
        }
        _ => {}
    }
    if !test.has_window() {
        end.await_messages(round.end)?;
    }
    end.check_window(round.clone())?;
    expect_round(end, test, next)?;
    if test.is_ping_pong() { end.transmit(round) } else { end.send_signal() }?;
    end.await_transmits()
}

fn measure(end: &mut End, test: Test, point: Point) -> Result<Value> {
    let mut times = Vec::with_capacity(point.iterations / test.round_length() + 1);
    let (mut first, mut total, mut last) = (None, Duration::ZERO, Instant::now());
    for round in point.rounds(test) {
        let is_timed = round.start >= point.warm_up();
        let answered_at = client_round(end, test, round)?;
        let now = Instant::now();
        first.get_or_insert(now - last);
        if is_timed {
            times.push(answered_at.unwrap_or(now) - last);
            total += now - last;
        }
        last = now;
    }
    if test.is_one_sided() {
        end.send_signal()?;
    }
    times.sort();
    let share = if test.is_ping_pong() { 0.5 } else { 1.0 };
    let rate = point.iterations as f64 / total.as_secs_f64();
    Ok(json!({
        "size": point.size,
        "iters": point.iterations,
        "p50_us": share * micros(times[times.len() / 2]),
        "p99_us": share * micros(times[times.len() * 99 / 100]),
        "mean_us": share * micros(times.iter().sum()) / times.len() as f64,
        "msgs_per_s": rate,
        "mb_per_s": rate * point.size as f64 / 1e6,
        "first_us": first.map(micros),
    }))
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
