//! `muslin perf`: its arguments, and the runs that they ask for.

mod client;
mod flow;
mod memory;
mod report;
mod server;
mod spin;
mod stopwatch;

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use muslin_perf::{Plan, Refusal, Test};
use parse_size::ByteSuffix;

use self::client::{Client, Length};
use self::report::Report;
use crate::network::{Local, ServerName};

/// Each size of a sweep is twice the last, up to this.
const SWEEP_END: u64 = 1 << 20;

/// How long a run lasts without `--iters`, alone and in a sweep.
const RUN_TIME: Duration = Duration::from_secs(1);
const SWEEP_RUN_TIME: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Tests:
  latency  Ping-pong; the times are half a round trip
  stream   One-way messages
  request  Many requests outstanding into multi-receive buffers, each answered with 8 bytes
  write    RMA writes
  read     RMA reads
  atomic   Fetch-adds, one at a time; the times are a whole round trip

Examples:
  muslin perf                                Serve one client on port 7515
  muslin perf node7                          Latency at every size up to 1 MiB
  muslin perf node7 --test write --size 1MiB --iters 5000 --verify
  muslin perf --link dpdk:0000:3b:00.0 --addr 10.77.0.1/24
  muslin perf 10.77.0.1 --link dpdk:0000:3b:00.0 --addr 10.77.0.2 --test stream --size 8 --json";

/// Measure latency and throughput to SERVER, or without one, serve one client
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The server's HOST[:PORT]; the port defaults to 7515
    server: Option<ServerName>,

    #[command(flatten)]
    local: Local,

    /// What to measure
    #[arg(long, requires = "server", default_value = "latency", ignore_case = true, value_parser = tests())]
    test: Test,

    /// Bytes in each operation, as in 8, 64k or 1MiB [default: each power of two up to 1 MiB]
    #[arg(long, requires = "server", value_name = "BYTES", value_parser = size)]
    size: Option<u64>,

    /// Operations to time, after a warm-up [default: a second's worth; in a sweep, a fifth of that]
    #[arg(long, requires = "server", value_name = "N", value_parser = count::<{ 1 << 60 }>)]
    iters: Option<u64>,

    /// Operations outstanding, except in `latency` and `atomic` [default: 4 MiB, from 2 to 4096]
    #[arg(long, requires = "server", value_name = "N", value_parser = count::<{ 1 << 16 }>)]
    depth: Option<u64>,

    /// Check every byte at both ends, which slows the run
    #[arg(long, requires = "server")]
    verify: bool,

    /// Print one JSON object for each size, on a line of its own
    #[arg(long, requires = "server")]
    json: bool,
}

fn tests() -> impl TypedValueParser<Value = Test> {
    PossibleValuesParser::new(Test::ALL.map(Test::name)).try_map(|name| {
        let test = Test::ALL.into_iter().find(|test| name.eq_ignore_ascii_case(test.name()));
        test.ok_or("no such test")
    })
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|_| "write a number of bytes, as in 8, 64k or 1MiB")
}

fn count<const MAX: u64>(text: &str) -> Result<u64, String> {
    let count =
        parse_size::Config::new().with_byte_suffix(ByteSuffix::Deny).parse_size(text.trim());
    let count = count.ok().filter(|count| (1..=MAX).contains(count));
    count.ok_or_else(|| format!("write a number from 1 to {MAX}, as in 500 or 10k"))
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let Arguments { test, size, iters, depth, verify, json, .. } = *arguments;
    let Some(server) = &arguments.server else { return server::serve(&arguments.local) };
    let (sizes, time) = match size {
        Some(size) => (vec![size], RUN_TIME),
        None => ((0..=SWEEP_END.ilog2()).map(|power| 1 << power).collect(), SWEEP_RUN_TIME),
    };
    let length = iters.map_or(Length::About(time), Length::Operations);

    let mut client = Client::connect(&arguments.local, server)?;
    let mut report = Report::new(out, json);
    for (index, size) in sizes.into_iter().enumerate() {
        match client.measure(Plan { test, size, verify }, length, depth) {
            Ok(measurement) => report.add(&measurement)?,
            Err(error) => match error.downcast_ref() {
                Some(refusal @ Refusal::TooLarge { .. }) if index > 0 => {
                    eprintln!("The sweep ends at the server's limit: {refusal}.");
                    break;
                }
                _ => return Err(error),
            },
        }
    }
    Ok(report.finish(&client.counters())?)
}
