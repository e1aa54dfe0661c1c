//! `fi_atomic(3)`: plain, fetching and comparing atomics.

use muslin_hosted::Limit;

use super::Endpoint;
use super::post::Manner;
use super::rma::Remote;
use crate::abi::*;
use crate::atomic::{Atomic, Form, compwritevalid, readwritevalid, writevalid};
use crate::boundary::{Handle, entries, required};
use crate::error::{Errno, Result, ensure};
use crate::info::TABLE;
use crate::memory::{Parts, Spans, lent};
use crate::port::Side::Transmit;

pub static OPS: AtomicOps = table!(AtomicOps {
    write,
    writev,
    writemsg,
    inject,
    readwrite,
    readwritev,
    readwritemsg,
    compwrite,
    compwritev,
    compwritemsg,
    writevalid,
    readwritevalid,
    compwritevalid,
});

/// The place that a message names, if it has room for `len` bytes.
fn remote_of(msg: &AtomicMsg, atomic: Atomic, len: usize) -> Result<Remote> {
    // SAFETY: the count is the one that came with it.
    let Some([there]) = (unsafe { msg.rma_iov.get(msg.rma_iov_count) }) else {
        return Err(Errno::INVAL);
    };
    ensure(atomic.bytes(there.count) >= len, Errno::INVAL)?;
    Ok(Remote { peer: msg.addr, offset: there.addr, key: there.key })
}

/// The elements in an array of `fi_ioc`.
macro_rules! elements {
    ($atomic:ident, $ioc:expr, $count:expr) => {
        // SAFETY: libfabric's data calls lend their memory until the operation ends.
        unsafe { Spans::of_elements(&$ioc, $count, $atomic.scalar.size()) }?
    };
}

impl Endpoint {
    /// A fetch, whose `operands` (none, the values, or those and the ones to compare) are copied.
    fn fetch<P: Parts>(
        &self,
        atomic: Atomic,
        operands: &[P],
        result: P,
        remote: Remote,
        manner: Manner,
    ) -> Result {
        ensure(!manner.has(FI_REMOTE_CQ_DATA), Errno::BADFLAGS)?;
        ensure(operands.iter().all(|operand| operand.total() == result.total()), Errno::INVAL)?;
        ensure(result.total() <= TABLE.limit(Limit::FetchBytes), Errno::MSGSIZE)?;
        let operands = [0, 1].map(|position| operands.get(position).map_or(&[][..], P::parts));
        self.post(|port| {
            let target = remote.target(port.state)?;
            let buffer = port.state.scatter(result.parts(), &operands, manner.is_quiet());
            let answer =
                port.core.fetch(target, atomic.op, atomic.scalar, buffer, manner.pooled_options());
            port.state.entries.atomics_posted += u64::from(answer.is_ok());
            port.posted(answer)
        })
    }
}

type Ep = Handle<Endpoint>;

entries! {
    fn write(
        ep: Ep,
        start: *mut u8,
        count: usize,
        _: Unused,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
        context: Context,
    ) {
        let (atomic, remote) = (Form::Plain.of(datatype, op)?, Remote { peer, offset, key });
        ep.access(
            atomic.plain(),
            lent!(start, atomic.bytes(count)),
            remote,
            ep.usual(Transmit, context),
        )
    }

    fn writev(
        ep: Ep,
        ioc: Array<Ioc>,
        _: Unused,
        count: usize,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
        context: Context,
    ) {
        let (atomic, remote) = (Form::Plain.of(datatype, op)?, Remote { peer, offset, key });
        ep.access(
            atomic.plain(),
            elements!(atomic, ioc, count),
            remote,
            ep.usual(Transmit, context),
        )
    }

    fn writemsg(ep: Ep, msg: Option<&AtomicMsg>, flags: u64) {
        let msg = required(msg)?;
        let atomic = Form::Plain.of(msg.datatype, msg.op)?;
        let memory = elements!(atomic, msg.msg_iov, msg.iov_count);
        let manner = ep.flagged(flags, msg.context, msg.data)?;
        ep.access(atomic.plain(), memory, remote_of(msg, atomic, memory.total())?, manner)
    }

    fn inject(
        ep: Ep,
        start: *mut u8,
        count: usize,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
    ) {
        let (atomic, remote) = (Form::Plain.of(datatype, op)?, Remote { peer, offset, key });
        ep.access(atomic.plain(), lent!(start, atomic.bytes(count)), remote, Manner::INJECT)
    }

    fn readwrite(
        ep: Ep,
        start: *mut u8,
        count: usize,
        _: Unused,
        result: *mut u8,
        _: Unused,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
        context: Context,
    ) {
        let (atomic, remote) = (Form::Fetch.of(datatype, op)?, Remote { peer, offset, key });
        let len = atomic.bytes(count);
        let operand = atomic.operand(|| Ok(lent!(start, len)))?;
        ep.fetch(
            atomic,
            operand.as_slice(),
            lent!(result, len),
            remote,
            ep.usual(Transmit, context),
        )
    }

    fn readwritev(
        ep: Ep,
        ioc: Array<Ioc>,
        _: Unused,
        count: usize,
        results: Array<Ioc>,
        _: Unused,
        result_count: usize,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
        context: Context,
    ) {
        let (atomic, remote) = (Form::Fetch.of(datatype, op)?, Remote { peer, offset, key });
        let operand = atomic.operand(|| Ok(elements!(atomic, ioc, count)))?;
        let result = elements!(atomic, results, result_count);
        ep.fetch(atomic, operand.as_slice(), result, remote, ep.usual(Transmit, context))
    }

    fn readwritemsg(
        ep: Ep,
        msg: Option<&AtomicMsg>,
        results: Array<Ioc>,
        _: Unused,
        result_count: usize,
        flags: u64,
    ) {
        let msg = required(msg)?;
        let atomic = Form::Fetch.of(msg.datatype, msg.op)?;
        let operand = atomic.operand(|| Ok(elements!(atomic, msg.msg_iov, msg.iov_count)))?;
        let result = elements!(atomic, results, result_count);
        let manner = ep.flagged(flags, msg.context, msg.data)?;
        ep.fetch(atomic, operand.as_slice(), result, remote_of(msg, atomic, result.total())?, manner)
    }

    fn compwrite(
        ep: Ep,
        start: *mut u8,
        count: usize,
        _: Unused,
        compare: *mut u8,
        _: Unused,
        result: *mut u8,
        _: Unused,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
        context: Context,
    ) {
        let (atomic, remote) = (Form::Compare.of(datatype, op)?, Remote { peer, offset, key });
        let len = atomic.bytes(count);
        let operands = [lent!(start, len), lent!(compare, len)];
        ep.fetch(atomic, &operands, lent!(result, len), remote, ep.usual(Transmit, context))
    }

    fn compwritev(
        ep: Ep,
        ioc: Array<Ioc>,
        _: Unused,
        count: usize,
        compares: Array<Ioc>,
        _: Unused,
        compare_count: usize,
        results: Array<Ioc>,
        _: Unused,
        result_count: usize,
        peer: u64,
        offset: u64,
        key: u64,
        datatype: u32,
        op: u32,
        context: Context,
    ) {
        let (atomic, remote) = (Form::Compare.of(datatype, op)?, Remote { peer, offset, key });
        let operands = [elements!(atomic, ioc, count), elements!(atomic, compares, compare_count)];
        let result = elements!(atomic, results, result_count);
        ep.fetch(atomic, &operands, result, remote, ep.usual(Transmit, context))
    }

    fn compwritemsg(
        ep: Ep,
        msg: Option<&AtomicMsg>,
        compares: Array<Ioc>,
        _: Unused,
        compare_count: usize,
        results: Array<Ioc>,
        _: Unused,
        result_count: usize,
        flags: u64,
    ) {
        let msg = required(msg)?;
        let atomic = Form::Compare.of(msg.datatype, msg.op)?;
        let operands = [
            elements!(atomic, msg.msg_iov, msg.iov_count),
            elements!(atomic, compares, compare_count),
        ];
        let result = elements!(atomic, results, result_count);
        let manner = ep.flagged(flags, msg.context, msg.data)?;
        ep.fetch(atomic, &operands, result, remote_of(msg, atomic, result.total())?, manner)
    }
}
