//! The server's side of one run.

use muslin_core::link::Link;
use muslin_core::{
    Buffer, Completion, Endpoint, Feature, Key, Kind, Limit, Options, PeerId, Refused, Source,
    Storage, WindowOptions,
};

use crate::protocol::{REQUEST_TAG, Terms, data_from};
use crate::{Plan, Refusal, Supply, Test, is_injected, pattern};

/// The context of a run's operations.
pub(crate) const CONTEXT: u64 = REQUEST_TAG + 2;

/// A stream of messages up to this size goes into multi-receive buffers.
const SMALL_BYTES: usize = 4096;
const MULTI_BYTES: usize = 256 << 10;
const MULTI_BUFFERS: usize = 4;

/// The receives for larger messages hold this much together: enough to cover a round trip, and
/// little enough to stay in cache.
const POSTED_BYTES: usize = 4 << 20;
const MAX_POSTED: usize = 64;

/// The most places in the window for verified writes.
const MAX_PLACES: usize = 16;

pub(crate) struct Run<B> {
    client: PeerId,
    test: Test,
    size: usize,
    verify: bool,
    tag: Option<u64>,
    window: Option<Key>,
    places: usize,
    /// The supply's buffers that are in the endpoint or in `echo`, not counting the window.
    borrowed: usize,
    /// Messages, or verified writes, that have come.
    seen: u64,
    answered: u64,
    /// A ping for whose echo the endpoint had no room yet.
    echo: Option<B>,
    /// 0 when the numbers that came are `0..seen`, in any order.
    balance: u64,
    fault: Option<Refusal>,
    stopped: bool,
}

impl<B: Buffer + 'static> Run<B> {
    /// Posts the receives, or opens the window, that `plan` needs.
    pub(crate) fn start<L: Link, S: Storage<Buffer = B>>(
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
        client: PeerId,
        Plan { test, size, verify }: Plan,
        tag: Option<u64>,
    ) -> Result<Self, Refusal> {
        let capabilities = endpoint.capabilities();
        let (feature, limit) = match test {
            Test::Latency | Test::Stream | Test::Request => {
                (Feature::Messages, Limit::MessageBytes)
            }
            Test::Write => (Feature::Write, Limit::MessageBytes),
            Test::Read => (Feature::Read, Limit::MessageBytes),
            Test::Atomic => (Feature::FetchAtomic, Limit::FetchBytes),
        };
        if !capabilities.supports(feature) {
            return Err(Refusal::Unsupported);
        }
        let limit = capabilities.limit(limit).min(supply.max_size()) as u64;
        if size > limit {
            return Err(Refusal::TooLarge { limit });
        }
        let mut run = Self {
            client,
            test,
            size: size as usize,
            verify,
            tag,
            window: None,
            places: 1,
            borrowed: 0,
            seen: 0,
            answered: 0,
            echo: None,
            balance: 0,
            fault: None,
            stopped: false,
        };
        match feature {
            Feature::Messages => run.post_receives(endpoint, supply),
            _ => run.open_window(endpoint, supply),
        }
        if run.borrowed == 0 && run.window.is_none() { Err(Refusal::NoRoom) } else { Ok(run) }
    }

    pub(crate) fn terms(&self) -> Terms {
        Terms { tag: self.tag, key: self.window.unwrap_or(Key(0)), places: self.places as u64 }
    }

    #[inline]
    fn uses_multi_receive(&self) -> bool {
        self.test == Test::Request || (self.test == Test::Stream && self.size <= SMALL_BYTES)
    }

    fn post_receives<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
    ) {
        let mut len = self.size;
        if self.uses_multi_receive() {
            len = (len + endpoint.config().alignment).max(MULTI_BYTES.min(supply.max_size()));
        }
        let count = match self.test {
            Test::Latency => 2,
            _ if self.size <= SMALL_BYTES => MULTI_BUFFERS,
            _ => (POSTED_BYTES / len).clamp(2, MAX_POSTED),
        };
        for _ in 0..count {
            let Some(buffer) = supply.take(len) else { break };
            self.borrowed += 1;
            self.post(endpoint, supply, buffer);
        }
    }

    /// The client is a stranger, so the key alone lets it in, and into this window alone.
    fn open_window<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
    ) {
        if self.test == Test::Write && self.verify {
            self.places =
                (supply.max_size().min(POSTED_BYTES) / self.size.max(1)).clamp(1, MAX_PLACES);
        }
        let Some(mut memory) = supply.take((self.size * self.places).max(1)) else { return };
        let bytes = memory.bytes_mut().unwrap_or_default();
        let rights = match self.test {
            Test::Write => WindowOptions::WRITE_ONLY,
            Test::Read => {
                pattern::fill(pattern::WINDOW, bytes);
                WindowOptions::READ_ONLY
            }
            _ => {
                bytes.fill(0);
                WindowOptions::READ_WRITE
            }
        };
        match endpoint.open_window(memory, rights.open_to_all()) {
            Ok(key) => self.window = Some(key),
            Err(refused) => refused.buffer.into_iter().for_each(|memory| supply.give(memory)),
        }
    }

    /// Posts a borrowed buffer for the next messages, or else gives it back.
    #[inline]
    fn post<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
        buffer: B,
    ) {
        let selector = data_from(self.client, self.tag);
        let posted = if self.stopped {
            return self.give_back(supply, Some(buffer));
        } else if self.uses_multi_receive() {
            endpoint.receive_multi(selector, buffer, self.size, CONTEXT)
        } else {
            endpoint.receive(selector, buffer, CONTEXT)
        };
        if let Err(refused) = posted {
            self.give_back(supply, refused.buffer);
        }
    }

    #[cold]
    fn give_back(&mut self, supply: &mut impl Supply<B>, buffer: Option<B>) {
        buffer.into_iter().for_each(|buffer| supply.give(buffer));
        self.borrowed -= 1;
        if self.borrowed == 0 {
            self.fault.get_or_insert(Refusal::NoRoom);
        }
    }

    /// Whether `completion` belongs to this run.
    #[inline]
    pub(crate) fn owns(&self, completion: &Completion<B>) -> bool {
        completion.context == CONTEXT
            || (self.window.is_some() && completion.window() == self.window)
    }

    #[inline]
    pub(crate) fn complete<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
        completion: &mut Completion<B>,
    ) {
        // The other failures are a cancellation, or the end of the connection, of which the server
        // is told by an event.
        let arrived = matches!(completion.kind, Kind::Message | Kind::Receive | Kind::RemoteWrite)
            && (completion.result.is_ok() || completion.overflow > 0);
        if arrived {
            if self.verify || completion.len != self.size || completion.overflow > 0 {
                self.check(endpoint, completion);
            }
            self.seen += 1;
        }
        let Some(buffer) = completion.buffer.take() else { return };
        if completion.result.is_err() {
            self.give_back(supply, Some(buffer));
        } else if arrived && self.test == Test::Latency && self.echo.is_none() && !self.stopped {
            self.send_echo(endpoint, supply, buffer);
        } else {
            self.post(endpoint, supply, buffer);
        }
    }

    #[inline(never)]
    fn check<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &Endpoint<L, S>,
        completion: &Completion<B>,
    ) {
        let number = completion.data.unwrap_or(self.seen);
        let change = pattern::scramble(number).wrapping_sub(pattern::scramble(self.seen));
        self.balance = self.balance.wrapping_add(change);
        let holder = match completion.window() {
            Some(key) => endpoint.window(key).ok(),
            None => completion.buffer.as_ref().or_else(|| endpoint.multi_buffer(completion)),
        };
        let bytes = holder
            .and_then(|holder| holder.bytes()?.get(completion.offset..)?.get(..completion.len))
            .filter(|bytes| bytes.len() == self.size && completion.overflow == 0);
        self.fault = self.fault.or(match bytes {
            None => Some(Refusal::WrongLength { number }),
            Some(bytes) => pattern::first_difference(number, bytes)
                .map(|offset| Refusal::WrongByte { number, offset: offset as u64 }),
        });
    }

    #[inline]
    fn send_echo<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
        ping: B,
    ) {
        let options = Options::new(CONTEXT);
        if let Some(bytes) = ping.bytes().filter(|_| is_injected(self.size, endpoint.config())) {
            match endpoint.post_send(self.client, self.tag, Source::Inject(bytes), options.quiet())
            {
                Ok(_) => self.post(endpoint, supply, ping),
                Err(_) => self.echo = Some(ping),
            }
        } else {
            match endpoint.post_send(self.client, self.tag, Source::Buffer(ping), options) {
                Ok(_) => {}
                Err(Refused { buffer: None, .. }) => self.give_back(supply, None),
                Err(Refused { buffer, .. }) => self.echo = buffer,
            }
        }
    }

    /// Sends what is owed to the client, as far as the endpoint has room.
    #[inline]
    pub(crate) fn answer<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
    ) {
        if let Some(ping) = self.echo.take() {
            self.send_echo(endpoint, supply, ping);
        }
        if !matches!(self.test, Test::Request | Test::Write) {
            return;
        }
        let options = Options::new(CONTEXT).quiet().more();
        while self.answered < self.seen {
            let answer = Source::Inject(&self.answered.to_le_bytes());
            if endpoint.post_send(self.client, self.tag, answer, options).is_err() {
                break;
            }
            self.answered += 1;
        }
    }

    /// Why the run cannot go on, if it cannot.
    #[inline]
    pub(crate) fn fault(&self) -> Option<Refusal> {
        self.fault
    }

    /// The verdict on the run so far, once `count` operations have been seen.
    pub(crate) fn confirm<L: Link, S: Storage<Buffer = B>>(
        &self,
        endpoint: &Endpoint<L, S>,
        count: u64,
    ) -> Option<Result<u64, Refusal>> {
        let seen = match self.window.and_then(|key| endpoint.window_counts(key).ok()) {
            Some(accesses) if self.test != Test::Write => accesses.reads.done,
            Some(accesses) if !self.verify => accesses.writes.done,
            _ => self.seen,
        };
        if seen < count {
            return None;
        }
        let counters = self.window.filter(|_| self.test == Test::Atomic && self.verify);
        let counters =
            counters.and_then(|key| endpoint.window(key).ok()?.bytes()?.get(..self.size));
        Some(match counters.and_then(|bytes| pattern::first_wrong_counter(count, bytes)) {
            Some(offset) => Err(Refusal::WrongSum { offset: offset as u64 }),
            None if seen != count || self.balance != 0 => Err(Refusal::Miscounted),
            None => Ok(seen),
        })
    }

    /// Takes nothing more from the client. Posted buffers come back by their completions.
    pub(crate) fn stop<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        supply: &mut impl Supply<B>,
    ) {
        self.stopped = true;
        if let Some(ping) = self.echo.take() {
            self.give_back(supply, Some(ping));
        }
        if let Some(memory) = self.window.and_then(|key| endpoint.close_window(key).ok()) {
            supply.give(memory);
        }
        while endpoint.find(CONTEXT).is_some_and(|ticket| endpoint.cancel(ticket)) {}
        // Early messages would keep their slots, and the client's, for ever.
        let selector = data_from(self.client, self.tag);
        while endpoint.claim(selector).is_some_and(|claim| endpoint.discard(claim).is_ok()) {}
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Whether the supply has all of its buffers back.
    pub(crate) fn is_over(&self) -> bool {
        self.stopped && self.borrowed == 0
    }
}
