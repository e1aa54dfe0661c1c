//! The target's side of RMA and atomics: checking a peer's access, and carrying it out.

use super::op::{Flags, Op, OpId, Role, Shape, Stage, Verb};
use super::peer::Verdict;
use super::unpack::Outcome;
use super::window::Window;
use super::{Key, Operations, PeerId, WindowOptions};
use crate::capabilities::{ATOMICS, LAYOUTS};
use crate::element::{AtomicOp, Description, Layout, MAX_PACKED, Scalar};
use crate::fault::{Checked, Fault, require};
use crate::storage::{Indexed, Storage};
use crate::wire::record::{self, AccessFields};
use crate::{Buffer, Failure, Pool};

/// An access that has passed every check.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) verb: Verb,
    pub(super) shape: Shape,
    /// Bytes into the window.
    pub(super) offset: usize,
    pub(super) count: u64,
}

impl Grant {
    #[inline]
    fn of<S: Storage>(service: &Op<S>) -> Checked<Self> {
        let Role::Service(verb) = service.role else { return Err(Fault::Broken) };
        Ok(Self {
            verb,
            shape: service.shape,
            offset: service.place as usize,
            count: service.count,
        })
    }

    #[inline]
    pub(super) fn request_len(&self) -> u64 {
        self.count * u64::from(self.shape.element) * self.shape.operands(self.verb) as u64
    }

    #[inline]
    pub(super) fn reply_len(&self) -> u64 {
        if self.verb.returns_data() { self.count * u64::from(self.shape.element) } else { 0 }
    }

    /// Whether `payload` can follow the first `done` bytes of the request.
    #[inline]
    fn takes(&self, done: u64, payload: &[u8]) -> bool {
        let granule = self.shape.granule();
        payload.len() as u64 <= self.request_len() - done
            && (granule == 1 || payload.len().is_multiple_of(granule))
    }
}

impl WindowOptions {
    #[inline]
    pub(super) fn layout_for(&self, shape: Shape) -> Option<&Layout> {
        self.layout.as_ref().filter(|_| LAYOUTS && shape.typed)
    }

    #[inline]
    fn shape_of(&self, verb: Verb, fields: &AccessFields) -> Result<Shape, Failure> {
        let mut shape = Shape { typed: fields.layout.get() != 0, ..Shape::BYTES };
        if shape.typed {
            let layout =
                self.layout_for(shape).filter(|layout| layout.fingerprint() == fields.layout.get());
            let missing = if LAYOUTS { Failure::WrongLayout } else { Failure::Unsupported };
            shape.element = layout.ok_or(missing)?.packed_size().get() as u16;
        }
        if matches!(verb, Verb::Atomic | Verb::Fetch) {
            let op = AtomicOp::from_code(fields.atomic)
                .filter(|_| ATOMICS)
                .ok_or(Failure::Unsupported)?;
            let supported = if let Some(layout) = self.layout_for(shape) {
                layout.supports(op)
            } else {
                let scalar = Scalar::from_code(fields.scalar).ok_or(Failure::Unsupported)?;
                (shape.scalar, shape.element) = (Some(scalar), scalar.size() as u16);
                op.supports(scalar)
            };
            if !supported || (verb == Verb::Atomic && op.must_fetch()) {
                return Err(Failure::Unsupported);
            }
            shape.atomic = Some(op);
        }
        Ok(shape)
    }

    /// Turns a displacement and a count into bytes, by this window's unit, layout and size.
    #[inline]
    pub(super) fn grant(
        &self,
        memory: &impl Buffer,
        verb: Verb,
        fields: &AccessFields,
    ) -> Result<Grant, Failure> {
        if verb == Verb::Describe {
            return Ok(Grant {
                verb,
                shape: Shape::BYTES,
                offset: 0,
                count: Description::ENCODED_LEN as u64,
            });
        }
        let shape = self.shape_of(verb, fields)?;
        let writes = shape.operands(verb) > 0;
        if (writes && !self.writable) || (verb.returns_data() && !self.readable) {
            return Err(Failure::NoRight);
        }
        let (layout, count) = (self.layout_for(shape), fields.count.get());
        let extent =
            layout.map_or(count.checked_mul(shape.element.into()), |layout| layout.extent(count));
        let offset = fields.displacement.get().checked_mul(self.unit_bytes().into());
        let offset = offset.filter(|offset| {
            extent
                .and_then(|extent| offset.checked_add(extent))
                .is_some_and(|end| end <= memory.len() as u64)
        });
        let offset = offset.ok_or(Failure::OutOfRange)? as usize;

        let address = || memory.address().unwrap_or(0).wrapping_add(offset);
        let aligned = match layout {
            Some(layout) => {
                offset.is_multiple_of(layout.stride())
                    && (shape.atomic.is_none() || layout.is_aligned_at(address()))
            }
            None => shape.scalar.is_none_or(|scalar| address().is_multiple_of(scalar.size())),
        };
        if aligned { Ok(Grant { verb, shape, offset, count }) } else { Err(Failure::Misaligned) }
    }

    /// Carries out the part of a request that follows its first `done` bytes. Old values go to
    /// `fetched`.
    #[inline]
    pub(super) fn apply(
        &self,
        memory: &mut impl Buffer,
        grant: &Grant,
        done: u64,
        payload: &[u8],
        fetched: &mut impl Buffer,
    ) -> Checked {
        let layout = self.layout_for(grant.shape);
        let atomic = grant.shape.atomic.filter(|_| ATOMICS);
        if layout.is_none() && atomic.is_none() {
            memory.write(grant.offset + done as usize, payload);
            return Ok(());
        }
        let element = usize::from(grant.shape.element);
        let stride = layout.map_or(element, Layout::stride);
        let first = done.checked_div(grant.shape.granule() as u64).ok_or(Fault::Broken)? as usize;
        let Some(op) = atomic else {
            layout.ok_or(Fault::Broken)?.scatter(memory, grant.offset + first * stride, payload);
            return Ok(());
        };

        let count = match op.operands() {
            0 => grant.count as usize,
            _ => payload.len().checked_div(grant.shape.granule()).ok_or(Fault::Broken)?,
        };
        // A plain array of one type goes in runs, of as many as `old` holds if they are fetched.
        let scalar = layout.map_or(grant.shape.scalar, Layout::sole_scalar);
        let order = layout.map_or(self.order, Layout::order);
        let fetches = grant.verb.returns_data();
        let step = match scalar {
            Some(scalar) if fetches => MAX_PACKED / element.max(scalar.size()),
            Some(_) => count,
            None => 1,
        };
        let (mut old, mut index) = ([0; MAX_PACKED], 0);
        while index < count {
            let len = step.min(count - index) * element;
            let values =
                |index: usize| payload.get(index * element..index * element + len).unwrap_or(&[]);
            let (operands, seconds) = (values(index), values(count + index));
            let old = old.get_mut(..if fetches { len } else { 0 }).ok_or(Fault::Broken)?;
            let offset = grant.offset + (first + index) * stride;
            match (scalar, layout) {
                (Some(scalar), _) => {
                    op.apply_scalars(scalar, order, memory, offset, operands, seconds, old)
                }
                (None, Some(layout)) => op.apply(layout, memory, offset, operands, seconds, old),
                (None, None) => return Err(Fault::Broken),
            }
            fetched.write((first + index) * element, old);
            index += step;
        }
        Ok(())
    }

    /// Makes the part of a read's reply that starts at `start`.
    #[inline]
    pub(super) fn reply(&self, memory: &impl Buffer, grant: &Grant, start: u64, out: &mut [u8]) {
        if grant.verb == Verb::Describe {
            self.write_description(memory.len(), start as usize, out);
        } else if let Some(layout) = self.layout_for(grant.shape) {
            layout.gather(
                memory,
                grant.offset + start as usize / layout.packed_size() * layout.stride(),
                out,
            );
        } else {
            memory.read(grant.offset + start as usize, out);
        }
    }

    /// Out of line, to keep the description off the stack of every other reply.
    #[inline(never)]
    fn write_description(&self, size: usize, start: usize, out: &mut [u8]) {
        self.describe(size).encode().read(start, out);
    }
}

impl<B: Buffer> Window<B> {
    #[inline]
    fn grant(&self, verb: Verb, fields: &AccessFields) -> Result<Grant, Failure> {
        self.options.grant(self.memory.as_ref().ok_or(Failure::BadKey)?, verb, fields)
    }

    #[inline]
    fn apply(
        &mut self,
        grant: &Grant,
        done: u64,
        payload: &[u8],
        fetched: &mut impl Buffer,
    ) -> Checked {
        self.options.apply(
            self.memory.as_mut().ok_or(Fault::Broken)?,
            grant,
            done,
            payload,
            fetched,
        )
    }

    #[inline]
    pub(super) fn write_reply<S: Storage>(
        &self,
        service: &Op<S>,
        start: u64,
        out: &mut [u8],
    ) -> Checked {
        let memory = self.memory.as_ref().ok_or(Fault::Broken)?;
        self.options.reply(memory, &Grant::of(service)?, start, out);
        Ok(())
    }
}

impl<S: Storage> Operations<S> {
    pub(super) fn on_access(
        &mut self,
        peer: PeerId,
        access: &record::Access,
        payload: &[u8],
    ) -> Checked<Outcome> {
        let fields = &access.fields;
        let Some(verb) = Verb::from_code(fields.verb) else {
            return Ok(Outcome::failed(Failure::Unsupported));
        };
        require(access.data.is_none() || !verb.returns_data())?;
        let trusted = self.peers.at(peer.slot)?.trusted || self.config.key.is_some();
        // A stranger is not told which keys exist.
        let Some(window) =
            self.windows.get_mut(Key(fields.key.get())).filter(|w| trusted || w.options.public)
        else {
            self.ledger.counters.remote.add(verb.returns_data(), false);
            return Ok(Outcome::failed(if trusted {
                Failure::BadKey
            } else {
                Failure::NotTrusted
            }));
        };
        let grant = window.grant(verb, fields).and_then(|grant| {
            let too_long = verb == Verb::Fetch && grant.reply_len() > self.config.max_copy as u64;
            if too_long { Err(Failure::TooLong) } else { Ok(grant) }
        });
        if let Ok(grant) = grant {
            if verb.returns_data()
                || access.data.is_some()
                || payload.len() as u64 != grant.request_len()
            {
                return self.begin_service(peer, access, grant, payload);
            }
            // Most accesses end here, without a slot.
            window.apply(&grant, 0, payload, &mut [0; 0])?;
        }
        window.counts.add(verb.returns_data(), grant.is_ok());
        self.ledger.counters.remote.add(verb.returns_data(), grant.is_ok());
        Ok(grant.map_or_else(Outcome::failed, |_| Outcome::Complete))
    }

    /// Reserves all that the access needs before any of it takes effect.
    fn begin_service(
        &mut self,
        peer: PeerId,
        access: &record::Access,
        grant: Grant,
        payload: &[u8],
    ) -> Checked<Outcome> {
        let pool = if access.data.is_some() { Pool::Events } else { Pool::Services };
        let saved = if grant.verb == Verb::Fetch { grant.reply_len() } else { 0 };
        if self.vacant(pool) == 0 || !self.chunks.has_room(saved, 0) {
            return Ok(Outcome::Refused(Verdict::NO_SLOT));
        }
        let (id, op) =
            self.ledger.take(&mut self.slots, pool, Role::Service(grant.verb), Stage::Landing)?;
        (op.peer, op.label, op.counterpart) =
            (Some(peer), access.fields.key.get(), access.fields.slot.get());
        (op.shape, op.place, op.count) = (grant.shape, grant.offset as u64, grant.count);
        (op.len, op.wanted) = (grant.request_len(), grant.reply_len());
        op.set_data(access.data);
        op.flags.insert(Flags::SILENT);
        if saved > 0 {
            self.chunks.keep(&mut op.payload, saved as usize, &[])?;
        }
        self.bind(id)?;
        self.serve(id, payload)
    }

    /// Takes the next piece of a peer's access.
    pub(super) fn serve(&mut self, id: OpId, payload: &[u8]) -> Checked<Outcome> {
        let op = self.slots.at_mut(id)?;
        let grant = Grant::of(op)?;
        require(grant.takes(op.done, payload))?;
        let Some(window) = self.windows.serving(op) else {
            self.fail(id, Failure::BadKey)?;
            return Ok(Outcome::failed(Failure::BadKey));
        };
        if !matches!(grant.verb, Verb::Read | Verb::Describe) {
            window.apply(&grant, op.done, payload, &mut self.chunks.open(&mut op.payload))?;
        }
        op.done += payload.len() as u64;
        if op.done < op.len {
            return Ok(Outcome::Partial(id));
        }
        if grant.verb.returns_data() {
            (op.stage, op.done) = (Stage::Streaming, 0);
            let exchange = &mut self.peers.at_mut(op.peer()?.slot)?.exchange;
            let queue =
                if grant.verb == Verb::Read { &mut exchange.bulk } else { &mut exchange.urgent };
            queue.push(&mut self.slots, id)?;
        } else {
            op.flags.set(Flags::SILENT, !op.flags.contains(Flags::HAS_DATA));
            self.finish(id)?;
        }
        Ok(Outcome::Complete)
    }
}
