//! Access to a window whose memory is at hand, by the code that serves a peer's.

use core::ops::Deref;

use super::access::Plan;
use super::op::Verb;
use super::service::Grant;
use super::{Access, Options, WindowOptions};
use crate::element::{Conversion, Layout};
use crate::fault::{Checked, Fault};
use crate::{Buffer, Error, Failure};

/// What is converted passes through a block of stack, which stays in the first-level cache. A few
/// words take a small one, which is quicker to clear.
const BLOCK: usize = 4096;
const SMALL_BLOCK: usize = 16;

impl WindowOptions {
    /// Carries out `access` at once on `memory`, which is that of a window with these options, such
    /// as a mapping of another process's.
    ///
    /// Checks, conversions and atomics are those of an access over a link, with `max_copy` for
    /// [`Config::max_copy`](crate::Config::max_copy). The outer error is what would have refused
    /// that access, and the inner one what would have failed it.
    #[inline]
    pub fn perform<C: Deref<Target = Conversion>>(
        &self,
        memory: &mut impl Buffer,
        displacement: u64,
        access: Access<C>,
        buffer: &mut impl Buffer,
        max_copy: usize,
    ) -> Result<Result<(), Failure>, Error> {
        let (verb, shape, conversion) = access.plan();
        let plan = Plan { verb, shape, conversion: conversion.as_deref() };
        let count = plan.check(buffer, Options::new(0), max_copy)?;
        let grant = match self.grant(memory, verb, &plan.fields(0, 0, displacement, count as u64)) {
            Ok(grant) => grant,
            Err(failure) => return Ok(Err(failure)),
        };
        let verbatim =
            plan.conversion.is_none_or(|c| c.local() == c.remote() && c.local().is_dense());
        if verbatim
            && verb == Verb::Write
            && let Some(bytes) = buffer.bytes()
        {
            self.apply(memory, &grant, 0, bytes, &mut [0; 0])?;
        } else if verbatim
            && verb == Verb::Read
            && let Some(out) = buffer.bytes_mut()
        {
            self.reply(memory, &grant, 0, out);
        } else if count.max(1).saturating_mul(shape.granule()) <= SMALL_BLOCK {
            return Ok(self.relay::<SMALL_BLOCK>(memory, grant, plan, buffer)?);
        } else {
            return Ok(self.relay::<BLOCK>(memory, grant, plan, buffer)?);
        }
        Ok(Ok(()))
    }

    /// Passes request and reply through `N` bytes at a time, as if those were datagrams.
    fn relay<const N: usize>(
        &self,
        memory: &mut impl Buffer,
        whole: Grant,
        plan: Plan<'_>,
        buffer: &mut impl Buffer,
    ) -> Checked<Result<(), Failure>> {
        let (mut request, mut reply, mut outcome) = ([0; N], [0; N], Ok(()));
        let step = N.checked_div(plan.shape.granule()).filter(|&step| step > 0);
        let (step, count) = (step.ok_or(Fault::Broken)?, whole.count as usize);
        let mut first = 0;
        while first < count {
            let (before, part) = self.cut(whole, first, step.min(count - first));
            let request = request.get_mut(..part.request_len() as usize).ok_or(Fault::Broken)?;
            let mut reply = reply.get_mut(..part.reply_len() as usize).ok_or(Fault::Broken)?;
            if matches!(plan.verb, Verb::Read | Verb::Describe) {
                self.reply(memory, &whole, before.reply_len(), reply);
            } else {
                plan.write_request(buffer, count, before.request_len(), request)?;
                self.apply(memory, &part, 0, request, &mut reply)?;
            }
            if plan.verb.returns_data() {
                outcome = outcome.and(plan.store_reply(buffer, before.reply_len(), reply)?);
            }
            first += step;
        }
        Ok(outcome)
    }

    /// The first `first` elements of `whole`, and the `count` after them.
    #[inline]
    fn cut(&self, whole: Grant, first: usize, count: usize) -> (Grant, Grant) {
        let stride =
            self.layout_for(whole.shape).map_or(whole.shape.element.into(), Layout::stride);
        let offset = whole.offset + first * stride;
        (Grant { count: first as u64, ..whole }, Grant { offset, count: count as u64, ..whole })
    }
}
