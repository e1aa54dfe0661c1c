//! `fi_atomic(3)`: plain, fetching and comparing atomics, and the queries of which are valid.

use std::sync::Arc;

use muslin_hosted::element::{AtomicOp, Conversion, Scalar};
use muslin_hosted::{Access, Limit};

use super::Endpoint;
use super::post::Manner;
use super::rma::Remote;
use crate::abi::*;
use crate::boundary::{Handle, Out, entries, required};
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

/// The scalar of an `fi_datatype`.
pub fn scalar_of(datatype: u32) -> Result<Scalar> {
    Ok(match datatype {
        FI_INT8 => Scalar::I8,
        FI_UINT8 => Scalar::U8,
        FI_INT16 => Scalar::I16,
        FI_UINT16 => Scalar::U16,
        FI_INT32 => Scalar::I32,
        FI_UINT32 => Scalar::U32,
        FI_INT64 => Scalar::I64,
        FI_UINT64 => Scalar::U64,
        FI_FLOAT => Scalar::F32,
        FI_DOUBLE => Scalar::F64,
        _ => return Err(Errno::OPNOTSUPP),
    })
}

/// The three families of calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    Fetch,
    Compare,
}

impl Form {
    /// The operation of an `fi_op`, if calls of this form take it.
    pub fn op(self, op: u32) -> Result<AtomicOp> {
        Ok(match (self, op) {
            (Self::Compare, FI_CSWAP) => AtomicOp::CompareSwap,
            (Self::Compare, FI_CSWAP_NE) => AtomicOp::CompareSwapNe,
            (Self::Compare, FI_CSWAP_LE) => AtomicOp::CompareSwapLe,
            (Self::Compare, FI_CSWAP_LT) => AtomicOp::CompareSwapLt,
            (Self::Compare, FI_CSWAP_GE) => AtomicOp::CompareSwapGe,
            (Self::Compare, FI_CSWAP_GT) => AtomicOp::CompareSwapGt,
            (Self::Compare, FI_MSWAP) => AtomicOp::MaskedSwap,
            (Self::Compare, _) => return Err(Errno::OPNOTSUPP),
            (Self::Fetch, FI_ATOMIC_READ) => AtomicOp::Read,
            (_, FI_MIN) => AtomicOp::Min,
            (_, FI_MAX) => AtomicOp::Max,
            (_, FI_SUM) => AtomicOp::Sum,
            (_, FI_PROD) => AtomicOp::Product,
            (_, FI_LOR) => AtomicOp::LogicalOr,
            (_, FI_LAND) => AtomicOp::LogicalAnd,
            (_, FI_BOR) => AtomicOp::BitOr,
            (_, FI_BAND) => AtomicOp::BitAnd,
            (_, FI_LXOR) => AtomicOp::LogicalXor,
            (_, FI_BXOR) => AtomicOp::BitXor,
            (_, FI_ATOMIC_WRITE) => AtomicOp::Write,
            _ => return Err(Errno::OPNOTSUPP),
        })
    }

    fn of(self, datatype: u32, op: u32) -> Result<Atomic> {
        let (op, scalar) = (self.op(op)?, scalar_of(datatype)?);
        ensure(TABLE.supports_atomic(op, scalar), Errno::OPNOTSUPP).map(|()| Atomic { op, scalar })
    }

    fn limits(self, datatype: u32, op: u32) -> Result<AtomicAttr> {
        let size = self.of(datatype, op)?.scalar.size();
        // Plain atomics have no limit, but programs size their buffers by this one.
        Ok(AtomicAttr { count: TABLE.limit(Limit::FetchBytes) / size, size })
    }

    fn valid(self, datatype: u32, op: u32, count: Out<usize>) -> Result {
        required(count)?.write(self.limits(datatype, op)?.count);
        Ok(())
    }
}

/// The operation of a fetch that works in place, and how many values `count` operands make with
/// those to compare.
pub fn fetching(op: u32, count: usize) -> Result<(AtomicOp, usize)> {
    let comparing = Form::Compare.op(op).map(|op| (op, count.saturating_mul(2)));
    comparing.or_else(|_| Ok((Form::Fetch.op(op)?, count)))
}

/// An operation, and a type that it applies to.
#[derive(Clone, Copy)]
struct Atomic {
    op: AtomicOp,
    scalar: Scalar,
}

impl Atomic {
    fn plain(self) -> Access<Arc<Conversion>> {
        Access::Atomic(self.op, self.scalar)
    }

    fn bytes(self, count: usize) -> usize {
        count.saturating_mul(self.scalar.size())
    }

    /// The operand of a fetch. `FI_ATOMIC_READ` has none, and what it passes is not looked at.
    fn operand<P>(self, lend: impl FnOnce() -> Result<P>) -> Result<Option<P>> {
        (self.op != AtomicOp::Read).then(lend).transpose()
    }

    /// The place that a message names, if it has room for `len` bytes.
    fn remote(self, msg: &AtomicMsg, len: usize) -> Result<Remote> {
        // SAFETY: the count is the one that came with it.
        let Some([there]) = (unsafe { msg.rma_iov.get(msg.rma_iov_count) }) else {
            return Err(Errno::INVAL);
        };
        ensure(self.bytes(there.count) >= len, Errno::INVAL)?;
        Ok(Remote { peer: msg.addr, offset: there.addr, key: there.key })
    }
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
        ep.access(atomic.plain(), memory, atomic.remote(msg, memory.total())?, manner)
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
        ep.fetch(atomic, operand.as_slice(), result, atomic.remote(msg, result.total())?, manner)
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
        ep.fetch(atomic, &operands, result, atomic.remote(msg, result.total())?, manner)
    }

    fn writevalid(_: Ep, datatype: u32, op: u32, count: Out<usize>) {
        Form::Plain.valid(datatype, op, count)
    }

    fn readwritevalid(_: Ep, datatype: u32, op: u32, count: Out<usize>) {
        Form::Fetch.valid(datatype, op, count)
    }

    fn compwritevalid(_: Ep, datatype: u32, op: u32, count: Out<usize>) {
        Form::Compare.valid(datatype, op, count)
    }

    pub fn query_atomic(_: Unused, datatype: u32, op: u32, attr: Out<AtomicAttr>, flags: u64) {
        let form = match flags {
            0 => Form::Plain,
            FI_FETCH_ATOMIC => Form::Fetch,
            FI_COMPARE_ATOMIC => Form::Compare,
            _ if flags & FI_TAGGED != 0 => return Err(Errno::OPNOTSUPP),
            _ => return Err(Errno::BADFLAGS),
        };
        required(attr)?.write(form.limits(datatype, op)?);
        Ok(())
    }
}
