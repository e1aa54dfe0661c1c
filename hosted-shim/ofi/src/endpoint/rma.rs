//! `fi_rma(3)`: every variant is a case of one access.

use std::sync::Arc;

use muslin_hosted::element::Conversion;
use muslin_hosted::{Access, Key, Target};

use super::Endpoint;
use super::post::Manner;
use crate::abi::*;
use crate::boundary::{Handle, entries, required};
use crate::error::{Errno, Result, ensure};
use crate::memory::{Parts, Spans, lent, lent_parts};
use crate::port::Side::Transmit;
use crate::port::State;

pub static OPS: RmaOps =
    table!(RmaOps { read, readv, readmsg, write, writev, writemsg, inject, writedata, injectdata });

/// A place in a peer's region, as the calls name it.
#[derive(Clone, Copy)]
pub struct Remote {
    pub peer: u64,
    pub offset: u64,
    pub key: u64,
}

impl Remote {
    #[inline]
    pub fn target(self, state: &State) -> Result<Target> {
        Ok(Target::new(state.peer(self.peer)?, Key(self.key)).at(self.offset))
    }
}

impl Endpoint {
    /// An access with one buffer, which it sends, fills, or both.
    #[inline(always)]
    pub fn access(
        &self,
        access: Access<Arc<Conversion>>,
        memory: impl Parts,
        remote: Remote,
        manner: Manner,
    ) -> Result {
        let fills = matches!(access, Access::Read | Access::Get(_) | Access::GetAccumulate(..));
        let manner = if fills { manner.without(FI_INJECT | FI_REMOTE_CQ_DATA) } else { manner };
        let is_atomic = matches!(
            access,
            Access::Atomic(..) | Access::Accumulate(..) | Access::GetAccumulate(..)
        );
        self.post(
            #[inline(always)]
            |port| {
                let target = remote.target(port.state)?;
                let (source, options) = manner.source(port.state, &memory)?;
                let answer = port.core.post_access(target, access, source, options);
                port.state.entries.atomics_posted += u64::from(is_atomic && answer.is_ok());
                port.posted(answer)
            },
        )
    }

    fn access_flagged(
        &self,
        access: Access<Arc<Conversion>>,
        msg: Option<&RmaMsg>,
        flags: u64,
    ) -> Result {
        let msg = required(msg)?;
        let memory: Spans = lent_parts!(msg.msg_iov, msg.iov_count);
        // SAFETY: the count is the one that came with it.
        let Some([there]) = (unsafe { msg.rma_iov.get(msg.rma_iov_count) }) else {
            return Err(Errno::INVAL);
        };
        ensure(there.len >= memory.total(), Errno::INVAL)?;
        let remote = Remote { peer: msg.addr, offset: there.addr, key: there.key };
        self.access(access, memory, remote, self.flagged(flags, msg.context, msg.data)?)
    }
}

type Ep = Handle<Endpoint>;

entries! {
    fn read(
        ep: Ep,
        start: *mut u8,
        len: usize,
        _: Unused,
        peer: u64,
        offset: u64,
        key: u64,
        context: Context,
    ) {
        let remote = Remote { peer, offset, key };
        ep.access(Access::Read, lent!(start, len), remote, ep.usual(Transmit, context))
    }

    fn readv(
        ep: Ep,
        iov: Array<Iovec>,
        _: Unused,
        count: usize,
        peer: u64,
        offset: u64,
        key: u64,
        context: Context,
    ) {
        let remote = Remote { peer, offset, key };
        ep.access(Access::Read, lent_parts!(iov, count), remote, ep.usual(Transmit, context))
    }

    fn readmsg(ep: Ep, msg: Option<&RmaMsg>, flags: u64) {
        ep.access_flagged(Access::Read, msg, flags)
    }

    fn write(
        ep: Ep,
        start: *mut u8,
        len: usize,
        _: Unused,
        peer: u64,
        offset: u64,
        key: u64,
        context: Context,
    ) {
        let remote = Remote { peer, offset, key };
        ep.access(Access::Write, lent!(start, len), remote, ep.usual(Transmit, context))
    }

    fn writev(
        ep: Ep,
        iov: Array<Iovec>,
        _: Unused,
        count: usize,
        peer: u64,
        offset: u64,
        key: u64,
        context: Context,
    ) {
        let remote = Remote { peer, offset, key };
        ep.access(Access::Write, lent_parts!(iov, count), remote, ep.usual(Transmit, context))
    }

    fn writemsg(ep: Ep, msg: Option<&RmaMsg>, flags: u64) {
        ep.access_flagged(Access::Write, msg, flags)
    }

    fn inject(ep: Ep, start: *mut u8, len: usize, peer: u64, offset: u64, key: u64) {
        ep.access(Access::Write, lent!(start, len), Remote { peer, offset, key }, Manner::INJECT)
    }

    fn writedata(
        ep: Ep,
        start: *mut u8,
        len: usize,
        _: Unused,
        data: u64,
        peer: u64,
        offset: u64,
        key: u64,
        context: Context,
    ) {
        let manner = ep.usual(Transmit, context).with_data(data);
        ep.access(Access::Write, lent!(start, len), Remote { peer, offset, key }, manner)
    }

    fn injectdata(ep: Ep, start: *mut u8, len: usize, data: u64, peer: u64, offset: u64, key: u64) {
        let manner = Manner::INJECT.with_data(data);
        ep.access(Access::Write, lent!(start, len), Remote { peer, offset, key }, manner)
    }
}
