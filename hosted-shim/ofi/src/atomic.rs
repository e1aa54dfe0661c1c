//! libfabric's atomic operations and types in muslin's terms, and the queries of which are valid.

use std::sync::Arc;

use muslin_hosted::element::{AtomicOp, Conversion, Scalar};
use muslin_hosted::{Access, Limit};

use crate::abi::*;
use crate::boundary::{Out, entries, required};
use crate::error::{Errno, Result, ensure};
use crate::info::TABLE;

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

    /// What a call of this form asks for, if the table has it.
    pub fn of(self, datatype: u32, op: u32) -> Result<Atomic> {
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
pub struct Atomic {
    pub op: AtomicOp,
    pub scalar: Scalar,
}

impl Atomic {
    pub fn plain(self) -> Access<Arc<Conversion>> {
        Access::Atomic(self.op, self.scalar)
    }

    pub fn bytes(self, count: usize) -> usize {
        count.saturating_mul(self.scalar.size())
    }

    /// The operand of a fetch. `FI_ATOMIC_READ` has none, and what it passes is not looked at.
    pub fn operand<P>(self, lend: impl FnOnce() -> Result<P>) -> Result<Option<P>> {
        (self.op != AtomicOp::Read).then(lend).transpose()
    }
}

entries! {
    pub fn writevalid(_: Unused, datatype: u32, op: u32, count: Out<usize>) {
        Form::Plain.valid(datatype, op, count)
    }

    pub fn readwritevalid(_: Unused, datatype: u32, op: u32, count: Out<usize>) {
        Form::Fetch.valid(datatype, op, count)
    }

    pub fn compwritevalid(_: Unused, datatype: u32, op: u32, count: Out<usize>) {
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
