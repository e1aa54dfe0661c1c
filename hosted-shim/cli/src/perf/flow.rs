//! The client's side of one run: keeping operations outstanding, and checking what comes back.

use anyhow::{Context, Result, bail, ensure};
use muslin_hosted::element::AtomicOp;
use muslin_hosted::{
    Access, Buffer, Completion, Config, Core, Kind, Memory, Options, PeerId, Source, Target,
};
use muslin_perf::protocol::{ANSWER_BYTES, Terms, data_from};
use muslin_perf::{Plan, Refusal, Test, is_injected, pattern};

use super::memory::allocate;

/// By default this much is outstanding: enough to cover a round trip, and little enough to stay in
/// cache.
const OUTSTANDING_BYTES: u64 = 4 << 20;
const MAX_DEPTH: u64 = 4096;

/// The most operations posted between two polls, so that the other end has work meanwhile.
const BATCH: u64 = 512;

/// One inbox takes what comes while the other is being posted again.
const INBOXES: usize = 2;

/// The context of an inbox. An operation's is its number.
const INBOX: u64 = u64::MAX - 1;

/// Where the bytes of an operation come from.
enum Payload {
    /// The same bytes every time, copied.
    Injected(Vec<u8>),
    /// The same bytes every time, lent to all operations at once.
    Shared(&'static [u8]),
    /// A buffer for each outstanding operation; these are the idle ones.
    Own(Vec<Memory>),
}

pub struct Flow {
    test: Test,
    size: usize,
    verify: bool,
    terms: Terms,
    server: PeerId,
    depth: u64,
    payload: Payload,
    /// Buffers for echoes or answers that are waiting to be posted.
    inboxes: Vec<Memory>,
    posted: u64,
    /// Echoes or answers that have come, if operations end with one.
    answers: Option<u64>,
}

impl Flow {
    /// Allocates all that the run needs.
    pub fn new(plan: Plan, terms: Terms, server: PeerId, depth: Option<u64>) -> Result<Self> {
        let (Plan { test, verify, .. }, size) = (plan, usize::try_from(plan.size)?);
        let wanted = depth.unwrap_or((OUTSTANDING_BYTES / plan.size.max(1)).clamp(2, MAX_DEPTH));
        let depth = match test {
            Test::Latency | Test::Atomic => 1,
            Test::Write if verify => wanted.min(terms.places),
            _ => wanted,
        };
        let inbox_bytes = match test {
            Test::Latency => Some(size),
            Test::Request => Some(ANSWER_BYTES * depth.max(MAX_DEPTH) as usize),
            Test::Write if verify => Some(ANSWER_BYTES * MAX_DEPTH as usize),
            _ => None,
        };
        let buffers = |count: usize, len| -> Result<Vec<Memory>> {
            (0..count).map(|_| Ok(allocate(len)?.into())).collect()
        };
        let payload = if matches!(test, Test::Read | Test::Atomic) {
            Payload::Own(buffers(depth as usize, size)?)
        } else if is_injected(size, &Config::HOSTED) {
            Payload::Injected(first_message(size)?)
        } else if verify {
            Payload::Own(buffers(depth as usize, size)?)
        } else {
            // A run is most of the life of the process.
            Payload::Shared(first_message(size)?.leak())
        };
        let inboxes = inbox_bytes.map_or(Ok(Vec::new()), |len| buffers(INBOXES, len))?;
        let answers = inbox_bytes.map(|_| 0);
        Ok(Self { test, size, verify, terms, server, depth, payload, inboxes, posted: 0, answers })
    }

    /// The most operations outstanding.
    pub fn depth(&self) -> u64 {
        self.depth
    }

    /// The operations posted since the run began.
    #[inline]
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// How many of them have ended.
    #[inline]
    pub fn ended(&self, core: &Core) -> u64 {
        self.answers.unwrap_or_else(|| self.posted.saturating_sub(core.unfinished(None) as u64))
    }

    /// Posts as many operations as there is room for, up to number `end`. Returns how many.
    #[inline]
    pub fn post(&mut self, core: &mut Core, end: u64) -> Result<u64> {
        let first = self.posted;
        let mut end = end.min(self.ended(core) + self.depth).min(first + BATCH);
        if let Payload::Own(idle) = &self.payload {
            end = end.min(first + idle.len() as u64);
        }
        if self.test == Test::Stream || self.test == Test::Request {
            self.post_messages(core, end)?;
        }
        while self.posted < end {
            self.post_one(core)?;
            self.posted += 1;
        }
        // Only now, so that a ping does not wait for it.
        self.post_inboxes(core)?;
        Ok(self.posted - first)
    }

    /// Small unverified messages, without the choices that `post_one` makes for each.
    #[inline]
    fn post_messages(&mut self, core: &mut Core, end: u64) -> Result<()> {
        if let (Payload::Injected(bytes), false) = (&self.payload, self.verify) {
            let options = Options::new(0).quiet().more();
            for _ in self.posted..end {
                core.post_send(self.server, self.terms.tag, Source::Inject(bytes), options)?;
            }
            self.posted = self.posted.max(end);
        }
        Ok(())
    }

    #[inline]
    fn post_one(&mut self, core: &mut Core) -> Result<()> {
        let Self { test, size, verify, terms, server, posted: number, .. } = *self;
        let mut options = Options::new(number);
        let mut target = Target::new(server, terms.key);
        if self.depth > 1 {
            options = options.more();
        }
        if verify && !matches!(test, Test::Read | Test::Atomic) {
            options = options.data(number);
            target = target.at(number % terms.places * size as u64);
        }
        // Before a read, this wipes out what the last one brought.
        let prepare = |bytes: &mut [u8]| match test {
            Test::Atomic => pattern::fill_counters(1, bytes),
            _ if verify => pattern::fill(number, bytes),
            _ => {}
        };
        let (source, options) = match &mut self.payload {
            Payload::Injected(bytes) => {
                prepare(bytes);
                (Source::Inject(bytes), options.quiet())
            }
            Payload::Shared(bytes) => (Source::Buffer((*bytes).into()), options.quiet()),
            Payload::Own(idle) => {
                let mut buffer = idle.pop().context("no buffer is idle")?;
                prepare(buffer.bytes_mut().unwrap_or_default());
                (Source::Buffer(buffer), options)
            }
        };
        match test {
            Test::Latency | Test::Stream | Test::Request => {
                core.post_send(server, terms.tag, source, options)
            }
            Test::Write => core.post_access(target, Access::Write, source, options),
            Test::Read => core.post_access(target, Access::Read, source, options),
            Test::Atomic => {
                let add = Access::Fetch(AtomicOp::Sum, pattern::counter(size));
                core.post_access(target, add, source, options)
            }
        }?;
        Ok(())
    }

    #[inline]
    fn post_inboxes(&mut self, core: &mut Core) -> Result<()> {
        let selector = data_from(self.server, self.terms.tag);
        while let Some(inbox) = self.inboxes.pop() {
            match self.test {
                Test::Latency => core.receive(selector, inbox, INBOX),
                _ => core.receive_multi(selector, inbox, ANSWER_BYTES, INBOX),
            }?;
        }
        Ok(())
    }

    /// Takes the completion of an operation or an inbox.
    #[inline]
    pub fn complete(&mut self, core: &Core, completion: &mut Completion<Memory>) -> Result<()> {
        completion.result?;
        if self.verify {
            self.check(core, completion)?;
        }
        if let (Kind::Receive | Kind::Message, Some(answers)) = (completion.kind, &mut self.answers)
        {
            *answers += 1;
            ensure!(*answers <= self.posted, Refusal::Miscounted);
        }
        match &mut self.payload {
            _ if completion.buffer.is_none() => {}
            _ if completion.context == INBOX => self.inboxes.extend(completion.buffer.take()),
            Payload::Own(idle) => idle.extend(completion.buffer.take()),
            _ => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn check(&self, core: &Core, completion: &Completion<Memory>) -> Result<()> {
        let number = self.answers.unwrap_or(completion.context);
        let bytes = completion.buffer.as_ref().and_then(Buffer::bytes).unwrap_or_default();
        let wrong = match completion.kind {
            Kind::Receive => pattern::first_difference(number, bytes),
            Kind::Read => pattern::first_difference(pattern::WINDOW, bytes),
            Kind::Fetch => pattern::first_wrong_counter(number, bytes),
            Kind::Message if core.view(completion)? == number.to_le_bytes() => return Ok(()),
            Kind::Message => bail!("verification failed: answer {number} is wrong"),
            _ => return Ok(()),
        };
        ensure!(completion.len == self.size, Refusal::WrongLength { number });
        wrong.map_or(Ok(()), |offset| bail!(Refusal::WrongByte { number, offset: offset as u64 }))
    }

    /// Takes the inboxes out of the endpoint, so that none takes a message of the next run.
    pub fn finish(self, core: &mut Core) {
        while core.find(INBOX).is_some_and(|ticket| core.cancel(ticket)) {}
        while core.next_completion().is_some() {}
    }
}

/// Every page is written, since those that are not would all be the kernel's one page of zeros.
fn first_message(size: usize) -> Result<Vec<u8>> {
    let mut bytes = allocate(size)?;
    pattern::fill(0, &mut bytes);
    Ok(bytes)
}
