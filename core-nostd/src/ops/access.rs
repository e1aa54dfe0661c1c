//! The initiator's side of RMA and atomics: checking a request, and converting its bytes.

use core::ops::Deref;

use super::op::{Flags, Op, Role, Shape, Verb};
use super::payload::Chunks;
use super::{Access, Operations, Options, Queued, Source, Target};
use crate::buffer::{ReadOnly, copy};
use crate::capabilities::{ATOMICS, LAYOUTS};
use crate::element::{AtomicOp, ByteOrder, Conversion, Description, MAX_PACKED, Scalar};
use crate::fault::{Checked, Fault};
use crate::storage::Storage;
use crate::wire::record;
use crate::{Buffer, Error, Failure, Refused};

impl<C> Access<C> {
    #[inline]
    fn split(self) -> (Verb, Option<AtomicOp>, Option<Scalar>, Option<C>) {
        match self {
            Self::Write => (Verb::Write, None, None, None),
            Self::Read => (Verb::Read, None, None, None),
            Self::Describe => (Verb::Describe, None, None, None),
            Self::Atomic(op, scalar) => (Verb::Atomic, Some(op), Some(scalar), None),
            Self::Fetch(op, scalar) => (Verb::Fetch, Some(op), Some(scalar), None),
            Self::Put(conversion) => (Verb::Write, None, None, Some(conversion)),
            Self::Get(conversion) => (Verb::Read, None, None, Some(conversion)),
            Self::Accumulate(op, conversion) => (Verb::Atomic, Some(op), None, Some(conversion)),
            Self::GetAccumulate(op, conversion) => (Verb::Fetch, Some(op), None, Some(conversion)),
        }
    }

    #[inline]
    pub(super) fn plan(self) -> (Verb, Shape, Option<C>)
    where
        C: Deref<Target = Conversion>,
    {
        let (verb, atomic, scalar, conversion) = self.split();
        let element = match &conversion {
            Some(conversion) => conversion.remote().packed_size().get(),
            None => scalar.map_or(1, Scalar::size),
        };
        let shape = Shape { element: element as u16, typed: conversion.is_some(), scalar, atomic };
        (verb, shape, conversion)
    }
}

/// What an access does, wherever its window is.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub(super) verb: Verb,
    pub(super) shape: Shape,
    pub(super) conversion: Option<&'a Conversion>,
}

impl Plan<'_> {
    /// Makes every check that needs no window, and returns the count of elements.
    #[inline]
    pub(super) fn check(
        &self,
        source: &impl Buffer,
        options: Options,
        max_copy: usize,
    ) -> Result<usize, Error> {
        self.check_form(source, options)?;
        self.count_elements(source, max_copy)
    }

    /// Refuses what this build cannot do, and what makes no sense.
    #[inline]
    fn check_form(&self, source: &impl Buffer, options: Options) -> Result<(), Error> {
        let Self { verb, shape, .. } = *self;
        let unsupported = if shape.atomic.is_some() && !ATOMICS {
            "atomics need the `atomics` feature of muslin-core"
        } else if shape.typed && !LAYOUTS {
            "typed access needs the `layouts` feature of muslin-core"
        } else if verb == Verb::Atomic && shape.atomic.is_some_and(AtomicOp::must_fetch) {
            "an atomic read, compare or masked swap returns values, so it must be a fetch"
        } else if shape.granule() > MAX_PACKED {
            "a compare or masked swap takes records of at most 128 bytes"
        } else if !verb.returns_data() {
            return Ok(());
        } else if options.flags.contains(Flags::HAS_DATA) {
            "a read or fetch cannot carry remote data"
        } else {
            return if source.is_writable() { Ok(()) } else { Err(Error::ReadOnly) };
        };
        Err(Error::Unsupported(unsupported))
    }

    /// How many elements `source` stands for, if all of them can be sent.
    #[inline]
    fn count_elements(&self, source: &impl Buffer, max_copy: usize) -> Result<usize, Error> {
        let (Self { verb, shape, conversion }, len) = (*self, source.len());
        if verb == Verb::Describe {
            let needed = Description::ENCODED_LEN;
            return if len < needed {
                Err(Error::BufferTooSmall { len, needed })
            } else {
                Ok(needed)
            };
        }
        let conversion = conversion.filter(|_| LAYOUTS);
        let (values, local_size) =
            match (conversion, shape.scalar.filter(|_| ATOMICS).map(Scalar::size)) {
                (Some(conversion), _) => {
                    (conversion.local().count_in(len), conversion.local().stride())
                }
                (None, Some(size)) => {
                    (len.checked_div(size).filter(|_| len.is_multiple_of(size)), size)
                }
                (None, None) => return Ok(len),
            };
        let paired = shape.operands(verb) == 2;
        let values = values.filter(|values| !paired || values.is_multiple_of(2));
        let values =
            values.ok_or(Error::PartialElement { len, element: local_size << u8::from(paired) })?;
        let count = values >> u8::from(paired);

        if let Some(op) = shape.atomic {
            let mut scalars = conversion
                .iter()
                .flat_map(|c| c.remote().fields())
                .map(|f| f.scalar)
                .chain(shape.scalar);
            if let Some(scalar) = scalars.find(|&scalar| !op.supports(scalar)) {
                return Err(Error::InvalidAtomic { op, scalar });
            }
        }
        let fetched = count.saturating_mul(shape.element.into());
        if verb == Verb::Fetch && fetched > max_copy {
            return Err(Error::TooLongToFetch { len: fetched, limit: max_copy });
        }
        if let Some(conversion) = conversion.filter(|_| shape.operands(verb) > 0) {
            conversion.check(source, values)?;
        }
        Ok(count)
    }

    /// Its conversion, and the byte order of its elements on the wire.
    #[inline]
    fn converting(&self) -> Option<(&Conversion, ByteOrder)> {
        let conversion = self.conversion.filter(|_| LAYOUTS)?;
        Some((
            conversion,
            if self.shape.atomic.is_some() {
                ByteOrder::Little
            } else {
                conversion.remote().order()
            },
        ))
    }

    #[inline]
    pub(super) fn fields(
        &self,
        slot: u32,
        key: u64,
        displacement: u64,
        count: u64,
    ) -> record::AccessFields {
        record::AccessFields {
            verb: self.verb as u8,
            atomic: self.shape.atomic.map_or(0, AtomicOp::code),
            scalar: self.shape.scalar.map_or(0, Scalar::code),
            reserved: 0,
            slot: slot.into(),
            layout: self.conversion.map_or(0, |c| c.remote().fingerprint()).into(),
            key: key.into(),
            displacement: displacement.into(),
            count: count.into(),
        }
    }

    /// Writes the part that starts at `offset` of a request for `count` elements. With two
    /// operands, a piece holds the first of each of its elements, and then the second of each.
    #[inline]
    pub(super) fn write_request(
        &self,
        memory: &impl Buffer,
        count: usize,
        offset: u64,
        out: &mut [u8],
    ) -> Checked {
        let (conversion, scalar) = (self.converting(), self.shape.scalar.filter(|_| ATOMICS));
        if conversion.is_none() && scalar.is_none() {
            memory.read(offset as usize, out);
            return Ok(());
        }
        let first = offset.checked_div(self.shape.granule() as u64).ok_or(Fault::Broken)? as usize;
        let paired = self.shape.granule() != usize::from(self.shape.element);
        let (operands, seconds) =
            out.split_at_mut_checked(out.len() >> u8::from(paired)).ok_or(Fault::Broken)?;
        for (first, out) in [(first, operands), (first + count, seconds)] {
            match (conversion, scalar) {
                _ if out.is_empty() => {}
                (Some((conversion, order)), _) => conversion.pack(memory, first, order, out),
                (None, Some(scalar)) => {
                    memory.read(first * scalar.size(), out);
                    scalar.swap_to_little(out);
                }
                (None, None) => return Err(Fault::Broken),
            }
        }
        Ok(())
    }

    /// Stores the part of the reply that follows its first `done` bytes.
    #[inline]
    pub(super) fn store_reply(
        &self,
        buffer: &mut impl Buffer,
        done: u64,
        bytes: &[u8],
    ) -> Checked<Result<(), Failure>> {
        let offset = done as usize;
        match (self.converting(), self.shape.scalar) {
            (Some((conversion, order)), _) => {
                let first = done.checked_div(self.shape.element.into()).ok_or(Fault::Broken)?;
                if conversion.unpack(bytes, order, buffer, first as usize).is_err() {
                    return Ok(Err(Failure::DoesNotFit));
                }
            }
            (None, Some(scalar)) if ByteOrder::NATIVE != ByteOrder::Little => {
                for (index, value) in bytes.chunks_exact(scalar.size().max(1)).enumerate() {
                    let mut word = [0; 8];
                    let word = word.get_mut(..value.len()).ok_or(Fault::Broken)?;
                    copy(word, value);
                    scalar.swap_to_little(word);
                    buffer.write(offset + index * value.len(), word);
                }
            }
            (None, _) => buffer.write(offset, bytes),
        }
        Ok(Ok(()))
    }
}

impl<S: Storage> Operations<S> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn post_access(
        &mut self,
        target: Target,
        access: Access<S::Shared<Conversion>>,
        source: Source<'_, S::Buffer>,
        options: Options,
    ) -> Result<Queued, Refused<S::Buffer>> {
        let (verb, shape, conversion) = access.plan();
        let (plan, element) =
            (Plan { verb, shape, conversion: conversion.as_deref() }, usize::from(shape.element));
        let checked = self.check_transmit(target.peer, &source).and_then(|_| match &source {
            Source::Buffer(buffer) => plan.check(buffer, options, self.config.max_copy),
            Source::Inject(bytes) => plan.check(&ReadOnly(bytes), options, self.config.max_copy),
        });
        let count = match checked {
            Ok(count) => count as u64,
            Err(error) => return Err(Refused { error, buffer: source.into_buffer() }),
        };
        let queued = self.queue_transmit(target.peer, Role::Access(verb), source, options, |op| {
            op.flags.remove(Flags::ANNOUNCE);
            (op.label, op.place, op.count) = (target.key.0, target.displacement, count);
            op.len = count * (element * shape.operands(verb)) as u64;
            op.wanted = if verb.returns_data() { count * element as u64 } else { 0 };
            (op.shape, op.conversion) = (shape, conversion);
        });
        queued.map_err(Refused::from_fault)
    }
}

impl<S: Storage> Op<S> {
    #[inline]
    pub(super) fn access_head(&self, verb: Verb, slot: u32) -> record::Access {
        let plan = Plan { verb, shape: self.shape, conversion: self.conversion.as_deref() };
        record::Access {
            fields: plan.fields(slot, self.label, self.place, self.count),
            data: self.data(),
        }
    }

    /// Writes the part of the request that starts at `offset`.
    #[inline]
    pub(super) fn write_request(
        &mut self,
        chunks: &mut Chunks<S>,
        offset: u64,
        out: &mut [u8],
    ) -> Checked {
        let Role::Access(verb) = self.role else { return Err(Fault::Broken) };
        let plan = Plan { verb, shape: self.shape, conversion: self.conversion.as_deref() };
        plan.write_request(&chunks.open(&mut self.payload), self.count as usize, offset, out)
    }

    /// Stores the next part of the reply.
    #[inline]
    pub(super) fn store_reply(&mut self, bytes: &[u8]) -> Checked {
        let Role::Access(verb) = self.role else { return Err(Fault::Broken) };
        let plan = Plan { verb, shape: self.shape, conversion: self.conversion.as_deref() };
        if let Err(failure) = plan.store_reply(self.payload.buffer()?, self.done, bytes)? {
            self.failure = Some(failure);
        }
        Ok(())
    }
}
