//! Measures how an endpoint's costs grow with its peers and with its waiting messages.
//!
//! The peers are real endpoints in this thread, joined by memory, so that no system call hides the
//! cost of the tables. The small and the large case take turns, and each figure is a median.

mod messages;
mod peers;

use std::time::Instant;

use muslin_core::{Config, Tables};
use muslin_hosted::Heap;
use muslin_pipe::{ADDRESSES, Joined};
use serde_json::json;

use crate::timing::median;

const TURNS: usize = 15;

pub fn run() -> anyhow::Result<()> {
    let mut servers = [1, 10_000].map(peers::server_with);
    let idle = alternate(&mut servers, peers::idle_poll_nanos);
    let latency = alternate(&mut servers, peers::latency_nanos);
    let mut backlogs = [1000, 100_000].map(|count| (Ends::new(&Config::HOSTED), count));
    let unmatched = alternate(&mut backlogs, |(ends, count)| messages::unmatched(ends, *count));
    let posted = alternate(&mut backlogs, |(ends, count)| messages::posted(ends, *count));
    let search = alternate(&mut backlogs, |(ends, count)| messages::other_senders(ends, *count));
    let figures = json!({
        "idle_poll_ns_few": idle[0], "idle_poll_ns_many": idle[1],
        "latency_ns_few": latency[0], "latency_ns_many": latency[1],
        "unmatched_ns_few": unmatched[0], "unmatched_ns_many": unmatched[1],
        "posted_ns_few": posted[0], "posted_ns_many": posted[1],
        "search_ns_few": search[0], "search_ns_many": search[1],
    });
    println!("{figures}");
    Ok(())
}

/// The median of `measure` for each case.
fn alternate<T>(cases: &mut [T; 2], measure: impl Fn(&mut T) -> f64) -> [f64; 2] {
    let turns = [(); TURNS].map(|()| cases.each_mut().map(&measure));
    [0, 1].map(|case| median(turns.map(|turn| turn[case]).into()))
}

/// The nanoseconds that `work` takes for each of its `count` steps.
fn nanos_each(count: u64, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / count as f64
}

type End = muslin_core::Endpoint<muslin_pipe::Pipe, Heap<[u8; 8]>>;

const SERVER: usize = 0;
const CLIENT: usize = 1;

/// A server and a client, on a clock that moves a microsecond with each poll.
struct Ends {
    joined: Joined<Heap<[u8; 8]>>,
    now: muslin_core::Instant,
}

impl Ends {
    fn new(config: &Config) -> Self {
        let tables = || Tables::allocate(config).expect("there is memory");
        Self { joined: Joined::new(config, 1472, tables), now: muslin_core::Instant::ZERO }
    }

    fn end(&mut self, end: usize) -> &mut End {
        &mut self.joined.ends[end]
    }

    /// Polls one end, and carries what it has sent to the other.
    fn poll(&mut self, end: usize) {
        self.now = self.now.plus_nanos(1000);
        let [from, to] = self.joined.ends.get_disjoint_mut([end, 1 - end]).expect("they differ");
        from.poll(self.now);
        let sent = from.link_mut().outbox.drain(..);
        to.link_mut().inbox.extend(sent.map(|datagram| (ADDRESSES[end], datagram)));
    }

    /// Polls until all that was sent has been acknowledged.
    fn flush(&mut self) {
        while self.joined.ends.iter().any(|end| end.unfinished(None) > 0) {
            self.poll(CLIENT);
            self.poll(SERVER);
        }
    }
}
