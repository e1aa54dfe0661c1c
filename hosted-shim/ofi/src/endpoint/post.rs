//! What every data call does: turning its flags and memory into the core's terms.

use std::sync::atomic::Ordering;

use muslin_hosted::{Level, Limit, Options, Source};

use super::Endpoint;
use crate::abi::*;
use crate::error::{Errno, Result, ensure, known_flags};
use crate::info::{TABLE, TX_FLAGS};
use crate::memory::{Memory, Parts};
use crate::port::{Locked, Side, State, relax};

/// Flags that name the operation itself, which some programs pass and which say nothing new.
pub const REDUNDANT_FLAGS: u64 =
    FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE;

/// How an operation is to be done and reported.
#[derive(Clone, Copy)]
pub struct Manner {
    /// With `FI_COMPLETION` if, and only if, success is reported.
    pub flags: u64,
    pub context: Context,
    data: u64,
}

impl Manner {
    /// That of the `inject` calls.
    pub const INJECT: Self = Self { flags: FI_INJECT, context: 0, data: 0 };

    #[inline]
    pub fn with_data(self, data: u64) -> Self {
        Self { flags: self.flags | FI_REMOTE_CQ_DATA, data, ..self }
    }

    /// For an operation to which `flags` do not apply.
    #[inline]
    pub fn without(self, flags: u64) -> Self {
        Self { flags: self.flags & !flags, ..self }
    }

    #[inline]
    pub fn has(self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    #[inline]
    pub fn is_quiet(self) -> bool {
        !self.has(FI_COMPLETION)
    }

    /// The options of an operation whose buffer, if it has one, comes back to the pool.
    #[inline]
    pub fn pooled_options(self) -> Options {
        let mut options = Options::new(self.context as u64);
        if self.has(FI_REMOTE_CQ_DATA) {
            options = options.data(self.data);
        }
        if self.has(FI_FENCE) {
            options = options.fence();
        }
        if self.has(FI_MORE) {
            options = options.more();
        }
        options.level(if self.has(FI_MATCH_COMPLETE) { Level::Matched } else { Level::Delivered })
    }

    #[inline]
    fn options(self) -> Options {
        if self.is_quiet() { self.pooled_options().quiet() } else { self.pooled_options() }
    }

    /// `memory` as a buffer that the operation keeps until it ends.
    #[inline(always)]
    pub fn buffer(self, state: &mut State, memory: &impl Parts) -> (Memory, Options) {
        match memory.single() {
            Some(span) => (Memory::Span(span), self.options()),
            None => (state.scatter(memory.parts(), &[], self.is_quiet()), self.pooled_options()),
        }
    }

    /// `memory` as what a transmit sends, which `FI_INJECT` copies.
    #[inline(always)]
    pub fn source<'a>(
        self,
        state: &mut State,
        memory: &'a impl Parts,
    ) -> Result<(Source<'a, Memory>, Options)> {
        if !self.has(FI_INJECT) {
            let (buffer, options) = self.buffer(state, memory);
            return Ok((Source::Buffer(buffer), options));
        }
        Ok(match memory.parts() {
            [] => (Source::Inject(&[]), self.options()),
            [only] => (Source::Inject(only.as_slice()), self.options()),
            parts => {
                ensure(memory.total() <= TABLE.limit(Limit::InjectBytes), Errno::MSGSIZE)?;
                (
                    Source::Buffer(state.scatter(&[], &[parts], self.is_quiet())),
                    self.pooled_options(),
                )
            }
        })
    }
}

impl Endpoint {
    #[inline]
    pub(super) fn defaults(&self, side: Side) -> u64 {
        self.default_flags[side as usize].load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn manner(&self, side: Side, flags: u64, context: Context) -> Manner {
        Manner {
            flags: flags | self.forced_flags[side as usize].load(Ordering::Relaxed),
            context,
            data: 0,
        }
    }

    /// The manner of a call that takes no flags.
    #[inline]
    pub fn usual(&self, side: Side, context: Context) -> Manner {
        self.manner(side, self.defaults(side), context)
    }

    /// The manner of a transmit that brings its own flags.
    #[inline]
    pub fn flagged(&self, flags: u64, context: Context, data: u64) -> Result<Manner> {
        known_flags(flags, TX_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE | REDUNDANT_FLAGS)?;
        Ok(Manner { data, ..self.manner(Side::Transmit, flags, context) })
    }

    /// Runs `post` under the lock. A refusal polls, which sends what `FI_MORE` held back and makes
    /// room for the caller's next try.
    ///
    /// All of this is inlined into each entry, where most of the flags are constants.
    #[inline(always)]
    pub fn post(&self, post: impl FnOnce(&mut Locked<'_>) -> Result) -> Result {
        let (posted, idle) = self.port()?.with(
            #[inline(always)]
            |port| {
                let posted = post(port);
                (posted, posted.is_err() && port.catch_up())
            },
        );
        relax(idle);
        posted
    }
}
