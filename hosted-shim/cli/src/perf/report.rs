//! What the client prints: results on stdout, and progress on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use hdrhistogram::Histogram;
use muslin_core::Instant;
use muslin_perf::{Plan, Test};
use serde_json::json;

/// A timed round that the server has confirmed.
pub struct Measurement {
    pub plan: Plan,
    pub depth: u64,
    pub operations: u64,
    pub elapsed: Duration,
    /// How long each operation took.
    pub nanos: Histogram<u64>,
}

/// A table with a row for each measurement, or a line of JSON for each.
pub struct Report<'o, W> {
    out: &'o mut W,
    json: bool,
    has_heading: bool,
}

impl<'o, W: Write> Report<'o, W> {
    pub fn new(out: &'o mut W, json: bool) -> Self {
        Self { out, json, has_heading: false }
    }

    pub fn add(&mut self, measurement: &Measurement) -> io::Result<()> {
        let Measurement { plan, depth, operations, elapsed, ref nanos } = *measurement;
        let Plan { test, size, verify } = plan;
        let per_us = if test == Test::Latency { 2e3 } else { 1e3 };
        let [p50, p99] = [0.5, 0.99].map(|share| nanos.value_at_quantile(share) as f64 / per_us);
        let mean = nanos.mean() / per_us;
        let rate = operations as f64 / elapsed.as_secs_f64();
        let megabytes = rate * size as f64 / 1e6;
        if self.json {
            let line = json!({
                "test": test.name(),
                "size": size,
                "iters": operations,
                "depth": depth,
                "verified": verify,
                "seconds": elapsed.as_secs_f64(),
                "p50_us": p50,
                "p99_us": p99,
                "mean_us": mean,
                "msgs_per_s": rate,
                "mb_per_s": megabytes,
            });
            return writeln!(self.out, "{line}");
        }
        if !std::mem::replace(&mut self.has_heading, true) {
            self.heading(plan)?;
        }
        let times = format!("{p50:>11.2} {p99:>11.2} {mean:>11.2}");
        writeln!(self.out, "{size:>10} {operations:>11} {times} {rate:>12.0} {megabytes:>10.2}")
    }

    fn heading(&mut self, Plan { test, verify, .. }: Plan) -> io::Result<()> {
        let times = match test {
            Test::Latency => "half a round trip",
            Test::Atomic => "a round trip",
            _ => "from posting to completion, with many outstanding",
        };
        let verified = if verify { ", every byte verified" } else { "" };
        writeln!(self.out, "{test}{verified}; times are {times}")?;
        writeln!(
            self.out,
            "{:>10} {:>11} {:>11} {:>11} {:>11} {:>12} {:>10}",
            "bytes", "iters", "p50 µs", "p99 µs", "mean µs", "msgs/s", "MB/s"
        )
    }

    /// Ends a table with the client's counters, for its whole visit.
    pub fn finish(self, counters: &muslin_hosted::Report) -> io::Result<()> {
        if self.json { Ok(()) } else { writeln!(self.out, "\n{counters}") }
    }
}

/// A line on a terminal that says how far a long round has come, and is wiped at its end.
pub struct Progress {
    plan: Plan,
    total: u64,
    due: Instant,
    shown: bool,
}

impl Progress {
    const INTERVAL: Duration = Duration::from_millis(500);
    const WIPE: &str = "\r\x1b[K";

    pub fn new(plan: Plan, total: u64, now: Instant) -> Self {
        let due = if io::stderr().is_terminal() { now + Self::INTERVAL } else { Instant::NEVER };
        Self { plan, total, due, shown: false }
    }

    #[inline]
    pub fn show(&mut self, done: u64, now: Instant) {
        if now >= self.due {
            let Self { plan: Plan { test, size, .. }, total, .. } = *self;
            let percent = done as f64 / total as f64 * 100.0;
            eprint!("{}{test}, {size} bytes: {done} of {total} ({percent:.0}%)", Self::WIPE);
            (self.due, self.shown) = (now + Self::INTERVAL, true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown {
            eprint!("{}", Self::WIPE);
        }
    }
}
