//! Which slots are free, which are complete, and what has been counted.
//!
//! It stands apart from the table of slots, so that a hot loop can hold both at once.

use super::op::{Flags, Op, OpId, Ops, Role, Stage, Verb};
use super::payload::{Chunks, Payload};
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{FreeList, Indexed, Queue, Storage, Table};
use crate::{Config, Counters, Pool};

#[cfg_attr(target_os = "none", repr(C))]
pub(crate) struct Ledger {
    /// Something that was refused might be accepted now.
    pub(super) room_changed: bool,
    /// One table serves all five pools of operations; `vacant` keeps each to its share.
    free: FreeList<Ops>,
    vacant: [usize; 5],
    pub(super) completed: Queue<Ops>,
    /// Unfinished transmits to all peers.
    pub(super) transmits: usize,
    pub(super) last_order: u64,
    pub(crate) counters: Counters,
}

impl Ledger {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            counters: Counters::default(),
            free: FreeList::default(),
            vacant: [
                config.transmits,
                config.receives,
                config.early,
                config.events,
                config.services,
            ],
            last_order: 0,
            completed: Queue::default(),
            transmits: 0,
            room_changed: false,
        }
    }

    /// The free slots of a pool, if it is one of operations.
    #[inline]
    pub(super) fn vacant(&self, pool: Pool) -> Option<usize> {
        self.vacant.get(pool as usize).copied()
    }

    /// Takes a slot from a pool that has one.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn take<'a, S: Storage>(
        &mut self,
        table: &'a mut impl Table<Op<S>>,
        pool: Pool,
        role: Role,
        stage: Stage,
    ) -> Checked<(OpId, &'a mut Op<S>)> {
        decrement(self.vacant.get_mut(pool as usize).ok_or(Fault::Broken)?)?;
        self.last_order += 1;
        let (id, op) = self.free.take(table)?;
        // A vacant slot owns nothing, so there is nothing to drop.
        core::mem::forget(core::mem::replace(
            op,
            Op { pool, role, stage, order: self.last_order, ..Op::default() },
        ));
        Ok((id, op))
    }

    /// Frees a slot, and returns the application's buffer if it held one.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn release<S: Storage>(
        &mut self,
        id: OpId,
        op: &mut Op<S>,
        chunks: &mut Chunks<S>,
    ) -> Checked<Option<S::Buffer>> {
        *self.vacant.get_mut(op.pool as usize).ok_or(Fault::Broken)? += 1;
        self.free.release(id, op);
        self.room_changed = true;
        op.stage = Stage::Vacant;
        if op.shape.typed {
            op.conversion = None;
        }
        match op.payload {
            Payload::None | Payload::Inline(_) | Payload::Share { .. } => Ok(None),
            _ => chunks.release(op.payload.take()),
        }
    }

    /// Counts an operation that has ended and is in no queue, and reports or frees it.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn conclude<S: Storage>(
        &mut self,
        slots: &mut [Op<S>],
        chunks: &mut Chunks<S>,
        id: OpId,
    ) -> Checked {
        let op = slots.at_mut(id)?;
        let succeeded = op.failure.is_none();
        match op.role {
            _ if op.is_apart() => {}
            Role::Send => self.counters.sends.add(succeeded),
            Role::Receive | Role::Arrival if op.flags.contains(Flags::SILENT) => {}
            Role::Receive | Role::Arrival => self.counters.receives.add(succeeded),
            Role::Access(Verb::Describe) | Role::Service(Verb::Describe) | Role::MultiBuffer => {}
            Role::Access(verb) if verb.returns_data() => self.counters.reads.add(succeeded),
            Role::Access(_) => self.counters.writes.add(succeeded),
            Role::Service(verb) => self.counters.remote.add(verb.returns_data(), succeeded),
        }
        if op.flags.contains(Flags::SILENT) || (succeeded && op.flags.contains(Flags::QUIET)) {
            return self.release(id, op, chunks).map(drop);
        }
        op.stage = Stage::Complete;
        if op.is_apart() { Ok(()) } else { self.completed.push(slots, id) }
    }
}
