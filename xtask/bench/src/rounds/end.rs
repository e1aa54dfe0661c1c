//! One end's operations during one point: posting them, and checking what they bring.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muslin_hosted::element::{AtomicOp, Conversion, Layout, Narrowing, Scalar};
use muslin_hosted::{
    Access, Buffer, Completion, Config, Endpoint, Key, Kind, Memory, PeerId, Selector, Target,
    WindowOptions,
};
use muslin_perf::pattern;

use super::PATIENCE;
use super::buffers::{self, Pool, WARM_BYTES};
use super::plan::{BATCH, Point, Test};
use crate::FOREIGN;

/// The tag of signals, which no wildcard takes, and the context of their receives.
const SIGNAL: u64 = 1 << 63;

/// Up to this size, a copy costs less than a completion.
const INJECTED_BYTES: usize = muslin_core::CHUNK_BYTES;

/// What stays the same from one point to the next.
#[derive(Clone, Copy)]
pub struct Session<'e> {
    pub endpoint: &'e Endpoint,
    pub peer: PeerId,
    pub test: Test,
    pub verify: bool,
}

pub struct End<'e> {
    session: Session<'e>,
    size: usize,
    /// The places for operations in the server's window.
    slots: usize,
    /// That window: our own, or else the peer's.
    window: Key,
    conversion: Option<Arc<Conversion>>,
    outgoing: Pool,
    incoming: Pool,
    /// The messages that a buffer of `incoming` takes, and the room for each.
    per_buffer: usize,
    stride: usize,
    /// Messages that are expected, that have a receive, and that have come.
    expected: usize,
    posted: usize,
    received: usize,
    transmits: usize,
    signals: usize,
}

impl<'e> End<'e> {
    /// Allocates all that the point needs at this end, and opens the server's window.
    pub fn new(session: Session<'e>, point: Point, is_server: bool) -> Result<Self> {
        let (Session { test, verify, .. }, size) = (session, point.size);
        let (per_buffer, stride) = match test {
            Test::Multi => {
                let stride = size.max(1).next_multiple_of(Config::HOSTED.alignment);
                (1 << (WARM_BYTES / stride).clamp(1, BATCH).ilog2(), stride)
            }
            _ => (1, size),
        };
        let outgoing = if is_server && !test.is_echoed() {
            Pool::new()
        } else if test.is_one_sided() {
            buffers::own(test, point, size, 1, 2)
        } else if verify || point.cold_bytes > 0 {
            // An unexpected message's buffer may not come back until the whole round has been sent.
            buffers::own(test, point, size, 1, test.round_length())
        } else {
            buffers::shared(test, size)
        };
        let receives = if is_server { !test.has_window() } else { test.is_echoed() };
        let mut end = Self {
            session,
            size,
            slots: buffers::slots(point, if verify { test.round_length() } else { 1 }),
            window: Key(0),
            conversion: None,
            outgoing,
            incoming: if receives {
                buffers::own(test, point, stride, per_buffer, 2)
            } else {
                Pool::new()
            },
            per_buffer,
            stride,
            expected: 0,
            posted: 0,
            received: 0,
            transmits: 0,
            signals: 0,
        };
        if is_server && test.has_window() {
            end.open_window()?;
        }
        Ok(end)
    }

    fn open_window(&mut self) -> Result<()> {
        let Session { endpoint, test, verify, .. } = self.session;
        let mut memory = vec![1_u8; (self.slots * self.size).max(1)];
        for (slot, bytes) in (0..).zip(memory.chunks_mut(self.size.max(1))).filter(|_| verify) {
            match test {
                Test::Fetch | Test::Accumulate => bytes.fill(0),
                Test::Read | Test::TypedRead => pattern::fill(slot, bytes),
                _ => {}
            }
        }
        let mut options = WindowOptions::READ_WRITE;
        if test.is_typed() {
            options = options.layout(Layout::of(Scalar::U64).with_order(FOREIGN));
        }
        self.window = endpoint.open_window(memory, options)?;
        Ok(())
    }

    pub fn window(&self) -> Key {
        self.window
    }

    /// Learns the key of the server's window.
    pub fn aim_at(&mut self, window: Key) -> Result<()> {
        let Session { endpoint, peer, test, .. } = self.session;
        self.window = window;
        if test.is_typed() {
            let native = Layout::of(Scalar::U64);
            let view = endpoint.open_typed(peer, window, native, Narrowing::Refuse)?;
            self.conversion = Some(Arc::clone(view.conversion()));
        }
        Ok(())
    }

    pub fn expect_signal(&mut self) -> Result<()> {
        self.session.endpoint.receive(Selector::tag(SIGNAL), vec![0_u8; 8], SIGNAL)?;
        self.signals += 1;
        Ok(())
    }

    pub fn send_signal(&self) -> Result<()> {
        self.session.endpoint.inject_tagged(self.session.peer, SIGNAL, &[0; 8])?;
        Ok(())
    }

    /// Posts receives for `count` more messages, as far as there are buffers.
    pub fn expect(&mut self, count: usize) -> Result<()> {
        let Session { endpoint, test, .. } = self.session;
        self.expected += count;
        while self.posted < self.expected
            && let Some(buffer) = self.incoming.pop_front()
        {
            let (number, count) =
                (self.posted as u64, self.per_buffer.min(self.expected - self.posted));
            match test {
                Test::Multi => {
                    let mut buffer = buffer.into_vec::<u8>().ok().context("it is a vector")?;
                    buffer.resize(count * self.stride, 1);
                    endpoint.receive_multi(Selector::UNTAGGED, buffer, self.size, number)
                }
                Test::Wildcard => {
                    endpoint.receive(Selector::tag(0).ignoring(u32::MAX.into()), buffer, number)
                }
                _ if test.is_tagged() => endpoint.receive(Selector::tag(number), buffer, number),
                _ => endpoint.receive(Selector::UNTAGGED, buffer, number),
            }?;
            self.posted += count;
        }
        Ok(())
    }

    /// Posts whatever the test does with data from this end.
    pub fn transmit(&mut self, operations: Range<usize>) -> Result<()> {
        for number in operations {
            self.until(|end| !end.outgoing.is_empty())?;
            let mut buffer = self.outgoing.pop_front().context("no buffer is idle")?;
            if self.session.verify {
                let mut bytes = vec![0; self.size];
                match self.session.test {
                    Test::Fetch | Test::Accumulate => bytes = sums(1, self.size),
                    Test::Read | Test::TypedRead => {}
                    _ => pattern::fill(number as u64, &mut bytes),
                }
                buffer.write(0, &bytes);
            }
            self.post(number, buffer)?;
        }
        Ok(())
    }

    fn post(&mut self, number: usize, buffer: Memory) -> Result<()> {
        let Session { endpoint, peer, test, .. } = self.session;
        let unit = if test.is_typed() { 8 } else { 1 };
        let displacement = number % self.slots * self.size / unit;
        let (target, number) =
            (Target::new(peer, self.window).at(displacement as u64), number as u64);
        let small = buffer.bytes().filter(|bytes| bytes.len() <= INJECTED_BYTES);
        if let Some(bytes) = small.filter(|_| test == Test::Write || !test.has_window()) {
            match test {
                Test::Write => endpoint.inject_write(target, bytes),
                _ if test.is_tagged() => endpoint.inject_tagged(peer, number, bytes),
                _ => endpoint.inject(peer, bytes),
            }?;
            self.outgoing.push_back(buffer);
            return Ok(());
        }
        let access = match (test, self.conversion.clone()) {
            (Test::TypedWrite, Some(conversion)) => Some(Access::Put(conversion)),
            (Test::TypedRead, Some(conversion)) => Some(Access::Get(conversion)),
            (Test::Write, _) => Some(Access::Write),
            (Test::Read, _) => Some(Access::Read),
            (Test::Fetch, _) => Some(Access::Fetch(AtomicOp::Sum, Scalar::U64)),
            (Test::Accumulate, _) => Some(Access::Atomic(AtomicOp::Sum, Scalar::U64)),
            _ => None,
        };
        match access {
            Some(access) => endpoint.access(target, access, buffer, number),
            None if test.is_tagged() => endpoint.send_tagged(peer, number, buffer, number),
            None => endpoint.send(peer, buffer, number),
        }?;
        self.transmits += 1;
        Ok(())
    }

    /// Waits until no more than `left` signals are outstanding.
    pub fn await_signals(&mut self, left: usize) -> Result<()> {
        self.until(|end| end.signals <= left)
    }

    /// Waits until `count` messages have come in all.
    pub fn await_messages(&mut self, count: usize) -> Result<()> {
        self.until(|end| end.received >= count)
    }

    pub fn await_transmits(&mut self) -> Result<()> {
        self.until(|end| end.transmits == 0)
    }

    /// Waits until every message has come, and every buffer is back.
    pub fn drain(&mut self) -> Result<()> {
        self.until(|end| end.received == end.expected && end.transmits + end.signals == 0)
    }

    fn until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let Session { endpoint, test, .. } = self.session;
        let patience = if test == Test::Blocking { PATIENCE } else { Duration::ZERO };
        let (mut idle_polls, mut idle_since) = (0_u64, None);
        while !done(self) {
            match endpoint.wait(patience) {
                Ok(completion) => self.complete(completion)?,
                Err(timed_out) if test == Test::Blocking => return Err(timed_out.into()),
                // The clock is read rarely, to keep it out of the latency.
                Err(_) if idle_polls % 65_536 < 65_535 => idle_polls += 1,
                Err(_) => {
                    idle_polls += 1;
                    let idle = idle_since.get_or_insert_with(Instant::now).elapsed();
                    ensure!(idle < PATIENCE, "the peer has gone silent");
                }
            }
        }
        Ok(())
    }

    fn complete(&mut self, completion: Completion<Memory>) -> Result<()> {
        completion.result?;
        if completion.context == SIGNAL {
            self.signals -= 1;
            return Ok(());
        }
        if self.session.verify {
            self.check(&completion)?;
        }
        if matches!(completion.kind, Kind::Receive | Kind::Message) {
            self.received += 1;
        }
        if matches!(completion.kind, Kind::Receive | Kind::Message | Kind::Released) {
            self.incoming.extend(completion.buffer);
            return self.expect(0);
        }
        self.outgoing.extend(completion.buffer);
        self.transmits -= 1;
        Ok(())
    }

    fn check(&self, completion: &Completion<Memory>) -> Result<()> {
        let number = completion.context as usize;
        let bytes = || completion.buffer.as_ref().map(Memory::to_vec).unwrap_or_default();
        match completion.kind {
            Kind::Receive => self.check_pattern(number, bytes()),
            Kind::Message => {
                let number = number + completion.offset / self.stride;
                self.check_pattern(number, self.session.endpoint.lock().view(completion)?.into())
            }
            Kind::Read => self.check_pattern(number % self.slots, bytes()),
            Kind::Fetch => check_sums(number / self.slots, &bytes()),
            _ => Ok(()),
        }
    }

    /// Checks what `operations` have left in our window, if that is asked for.
    pub fn check_window(&self, operations: Range<usize>) -> Result<()> {
        let Session { endpoint, test, verify, .. } = self.session;
        for number in operations.filter(|_| verify && test.changes_window()) {
            let mut bytes = vec![0; self.size];
            endpoint.lock().window(self.window)?.read(number % self.slots * self.size, &mut bytes);
            match test {
                Test::Accumulate => check_sums(number / self.slots + 1, &bytes),
                _ => self.check_pattern(number, bytes),
            }?;
        }
        Ok(())
    }

    fn check_pattern(&self, number: usize, mut bytes: Vec<u8>) -> Result<()> {
        if self.session.test.is_typed() {
            bytes.chunks_mut(8).for_each(<[u8]>::reverse);
        }
        let wrong = pattern::first_difference(number as u64, &bytes);
        ensure!(wrong.is_none() && bytes.len() == self.size, "operation {number} is wrong");
        Ok(())
    }
}

/// What `size` bytes of counters hold after `adds`. Each has an operand of its own.
fn sums(adds: usize, size: usize) -> Vec<u8> {
    (1..=size / 8).flat_map(|operand| ((adds * operand) as u64).to_ne_bytes()).collect()
}

fn check_sums(adds: usize, bytes: &[u8]) -> Result<()> {
    ensure!(bytes == sums(adds, bytes.len()), "a sum of {adds} adds is wrong");
    Ok(())
}
