//! The client's visit to a server: starting runs, warming up, and having each round confirmed.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdrhistogram::Histogram;
use muslin_hosted::{
    Address, Buffer, Completion, Core, Endpoint, Memory, PeerId, PeerState, Report, Selector,
};
use muslin_perf::protocol::{CONTROL_BYTES, REPLY_TAG, REQUEST_TAG, Reply, Request};
use muslin_perf::{Plan, Refusal, Test};

use super::flow::Flow;
use super::report::{Measurement, Progress};
use super::spin;
use super::stopwatch::Stopwatch;
use crate::network::{Local, ServerName};

/// The context of the receive for replies.
const REPLY: u64 = u64::MAX;

/// A little longer than the core takes to give up on a peer, since its reason is the better one.
const REPLY_TIME: Duration = Duration::from_millis(9200);

/// How long a finished or failed client waits for the server to take its leave.
const LINGER: Duration = Duration::from_millis(500);

/// The warm-up doubles its rounds until one lasts this long, or is as long as the timed one.
const WARM_UP: Duration = Duration::from_millis(20);

/// How long the timed round is.
#[derive(Clone, Copy)]
pub enum Length {
    Operations(u64),
    About(Duration),
}

pub struct Client {
    endpoint: Endpoint,
    server: PeerId,
    address: Address,
    /// Whether the server counts us as its client.
    accepted: bool,
}

impl Client {
    pub fn connect(local: &Local, server: &ServerName) -> Result<Self> {
        let (endpoint, server, address) = local.connect(server)?;
        endpoint.receive(Selector::tag(REPLY_TAG).from(server), vec![0u8; CONTROL_BYTES], REPLY)?;
        Ok(Self { endpoint, server, address, accepted: false })
    }

    /// Does one run. A [`Refusal`] can be had from the error by downcasting.
    pub fn measure(
        &mut self,
        plan: Plan,
        length: Length,
        depth: Option<u64>,
    ) -> Result<Measurement> {
        let address = self.address;
        let terms = match self.ask(Request::Start(plan)) {
            Ok(Reply::Ready(terms)) => terms,
            Ok(Reply::Refused(why)) => {
                return Err(
                    anyhow!(why).context(format!("the server at {address} refused the run"))
                );
            }
            Ok(_) => bail!("the server at {address} replied out of turn"),
            Err(error) => return Err(error.context(format!("no benchmark server at {address}"))),
        };
        self.accepted = true;
        let flow = Flow::new(plan, terms, self.server, depth)?;
        self.run(plan, flow, length).with_context(|| format!("the run with {address} failed"))
    }

    fn run(&self, plan: Plan, mut flow: Flow, length: Length) -> Result<Measurement> {
        let mut count = 1;
        let operations = loop {
            let (elapsed, _) = self.round(plan, &mut flow, count)?;
            match length {
                // Large buffers come in twos, and the first use of each is mostly page faults.
                _ if count == 1 => count = 2,
                Length::Operations(all) if elapsed >= WARM_UP || count * 2 > all => break all,
                Length::About(time) if elapsed >= WARM_UP => {
                    break (count as f64 * time.div_duration_f64(elapsed)).ceil() as u64;
                }
                _ => count *= 2,
            }
        };
        let (elapsed, nanos) = self.round(plan, &mut flow, operations)?;
        let depth = flow.depth();
        flow.finish(&mut self.endpoint.lock());
        Ok(Measurement { plan, depth, operations, elapsed, nanos })
    }

    /// Does `count` operations and has them confirmed. Returns the time of all, and of each.
    fn round(&self, plan: Plan, flow: &mut Flow, count: u64) -> Result<(Duration, Histogram<u64>)> {
        let mut stopwatch = Stopwatch::new(flow.depth() as usize)?;
        let (mut ended, end) = (flow.posted(), flow.posted() + count);
        let started_at = {
            let mut core = self.endpoint.lock();
            core.progress();
            core.now()
        };
        let mut progress = Progress::new(plan, count, started_at);
        let mut step = |core: &mut Core, now| -> Result<bool> {
            while let Some(mut completion) = core.next_completion() {
                if completion.context == REPLY {
                    return Err(objection(self.read_reply(core, completion)?));
                }
                flow.complete(core, &mut completion)?;
            }
            let newly_ended = flow.ended(core).saturating_sub(ended);
            let newly_posted = flow.post(core, end)?;
            // The rest is done while those are on their way.
            ended += newly_ended;
            stopwatch.stop(newly_ended, now);
            stopwatch.start(newly_posted, now);
            progress.show(count - (end - ended), now);
            self.check_connection(core)?;
            // A buffer can come back after its answer, and the next round needs it.
            Ok(ended == end && core.unfinished(None) == 0)
        };
        let mut ended_at = spin::until(&self.endpoint, |core| {
            let now = core.now();
            step(core, now).map(|over| over.then_some(now)).transpose()
        })?;
        drop(progress);

        match self.ask(Request::Confirm(end))? {
            Reply::Confirmed(seen) => ensure!(seen == end, Refusal::Miscounted),
            other => return Err(objection(other)),
        }
        // Only in a stream can an operation end before the server has seen it.
        if plan.test == Test::Stream {
            ended_at = self.endpoint.lock().now();
        }
        Ok((Duration::from_nanos(ended_at.nanos_since(started_at)), stopwatch.into_times()))
    }

    fn ask(&self, request: Request) -> Result<Reply> {
        self.endpoint.inject_tagged(self.server, REQUEST_TAG, &request.encode())?;
        let reply = self.endpoint.wait_until(REPLY_TIME, |core| {
            while let Some(completion) = core.next_completion() {
                match completion.result {
                    Ok(()) if completion.context == REPLY => {
                        return Some(self.read_reply(core, completion));
                    }
                    Err(failure) if request != Request::Leave => return Some(Err(failure.into())),
                    _ => {}
                }
            }
            self.check_connection(core).err().map(Err)
        });
        reply
            .map_err(|_| anyhow!("an endpoint is there, but it does not reply as `muslin perf`"))?
    }

    /// Reads a reply, and posts its buffer for the next.
    #[cold]
    fn read_reply(&self, core: &mut Core, completion: Completion<Memory>) -> Result<Reply> {
        completion.result?;
        let buffer = completion.buffer.context("a reply came without its buffer")?;
        let reply = buffer.bytes().and_then(|bytes| Reply::decode(bytes.get(..completion.len)?));
        core.receive(Selector::tag(REPLY_TAG).from(self.server), buffer, REPLY)?;
        reply.context("its reply makes no sense; the two ends may be different versions of muslin")
    }

    #[inline]
    fn check_connection(&self, core: &mut Core) -> Result<()> {
        match core.next_peer_event() {
            Some(event) if event.peer == self.server => Err(event.cause.into()),
            _ => Ok(()),
        }
    }

    pub fn counters(&self) -> Report {
        Report::of(&self.endpoint.lock())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let server = self.endpoint.lock().peer(self.server);
        if self.accepted && server.is_ok_and(|server| server.state == PeerState::Connected) {
            // The results stand, whatever becomes of the server now.
            let _farewell = self.ask(Request::Leave);
        }
        self.endpoint.close(LINGER);
    }
}

/// The error for a reply that interrupts a run.
fn objection(reply: Reply) -> anyhow::Error {
    match reply {
        Reply::Refused(why) => anyhow!("the server gave up: {why}"),
        _ => anyhow!("the server replied out of turn"),
    }
}
