//! Where packets wait that arrived beyond a gap, so that only what was lost is sent again.

use core::num::NonZeroU16;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned, native_endian as native};

use crate::buffer::copy;
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{Storage, Table};
use crate::wire::datagram::{MAX_RANGES, Range};
use crate::wire::{Serial, put};

/// A cell's index plus one.
type Cell = NonZeroU16;

/// What a cell starts with. The packet's records follow.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Label {
    /// The next cell, or 0.
    next: native::U16,
    start: native::U32,
    end: native::U32,
    len: native::U16,
}

impl Label {
    fn next(&self) -> Option<Cell> {
        Cell::new(self.next.get())
    }

    fn set_next(&mut self, next: Option<Cell>) {
        self.next.set(next.map_or(0, Cell::get));
    }

    fn start(&self) -> Serial {
        Serial(self.start.get())
    }

    fn end(&self) -> Serial {
        Serial(self.end.get())
    }
}

/// One connection's waiting packets, in stream order, none overlapping.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Held {
    first: Option<Cell>,
    last: Option<Cell>,
    count: u16,
}

impl Held {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }
}

/// A pool of datagram-sized cells, shared by all connections.
pub(super) struct Reorder<S: Storage> {
    bytes: S::Table<u8>,
    cell_len: usize,
    cells_made: u16,
    free: Option<Cell>,
    vacant: usize,
}

impl<S: Storage> Reorder<S> {
    pub(super) fn new(bytes: S::Table<u8>, max_records_len: usize) -> Self {
        let cell_len = size_of::<Label>() + max_records_len;
        let vacant = bytes.capacity().checked_div(cell_len).unwrap_or(0).min(u16::MAX.into());
        Self { bytes, cell_len, cells_made: 0, free: None, vacant }
    }

    /// Keeps a packet, unless it overlaps one that is held or the connection has had its share.
    pub(super) fn hold(
        &mut self,
        held: &mut Held,
        (start, end): (Serial, Serial),
        records: &[u8],
    ) -> Checked<bool> {
        let fits = records.len() + size_of::<Label>() <= self.cell_len;
        if !fits || self.vacant * 3 <= held.count.into() {
            return Ok(false);
        }
        let (mut before, mut after) = (None, held.first);
        if let Some(last) = held.last
            && !start.precedes(self.cell(last)?.0.end())
        {
            (before, after) = (held.last, None);
        }
        while let Some(cell) = after {
            let (label, _) = self.cell(cell)?;
            if !label.start().precedes(end) {
                break;
            }
            if start.precedes(label.end()) {
                return Ok(false);
            }
            (before, after) = (after, label.next());
        }

        let cell = self.take()?;
        let (label, room) = self.cell(cell)?;
        label.start.set(start.0);
        label.end.set(end.0);
        label.len.set(copy(room, records) as u16);
        label.set_next(after);
        match before {
            Some(before) => self.cell(before)?.0.set_next(Some(cell)),
            None => held.first = Some(cell),
        }
        if after.is_none() {
            held.last = Some(cell);
        }
        held.count += 1;
        Ok(true)
    }

    /// Gives up the packet that starts at `position`, with its end, and any before it.
    pub(super) fn take_at(
        &mut self,
        held: &mut Held,
        position: Serial,
    ) -> Checked<Option<(Serial, &[u8])>> {
        while let Some(cell) = held.first {
            let label = *self.cell(cell)?.0;
            if position.precedes(label.start()) {
                break;
            }
            self.release_first(held)?;
            if label.start() == position {
                let records = self.cell(cell)?.1.get(..usize::from(label.len.get()));
                return Ok(Some((label.end(), records.ok_or(Fault::Broken)?)));
            }
        }
        Ok(None)
    }

    pub(super) fn clear(&mut self, held: &mut Held) -> Checked {
        while !held.is_empty() {
            self.release_first(held)?;
        }
        Ok(())
    }

    /// Writes the last [`MAX_RANGES`] ranges that are held, and returns how many there were. The
    /// sender has heard of earlier ones before.
    pub(super) fn report(&mut self, held: &Held, room: &mut &mut [u8]) -> Checked<u8> {
        let (mut total, mut cursor) = (0usize, held.first);
        while self.next_range(&mut cursor)?.is_some() {
            total += 1;
        }
        let skipped = total.saturating_sub(MAX_RANGES.into());
        cursor = held.first;
        for index in 0..total {
            let range = self.next_range(&mut cursor)?.ok_or(Fault::Broken)?;
            if index >= skipped {
                put(room, range)?;
            }
        }
        Ok((total - skipped) as u8)
    }

    /// Takes the run of adjacent packets at `cursor`.
    fn next_range(&mut self, cursor: &mut Option<Cell>) -> Checked<Option<Range>> {
        let mut range: Option<Range> = None;
        while let Some(cell) = *cursor {
            let label = *self.cell(cell)?.0;
            let range = range
                .get_or_insert(Range { start: label.start().into(), end: label.start().into() });
            if Serial::from(range.end) != label.start() {
                break;
            }
            (range.end, *cursor) = (label.end().into(), label.next());
        }
        Ok(range)
    }

    fn take(&mut self) -> Checked<Cell> {
        decrement(&mut self.vacant)?;
        if let Some(cell) = self.free {
            self.free = self.cell(cell)?.0.next();
            return Ok(cell);
        }
        for _ in 0..self.cell_len {
            self.bytes.push(0).map_err(|_| Fault::Broken)?;
        }
        self.cells_made += 1;
        Cell::new(self.cells_made).ok_or(Fault::Broken)
    }

    /// The cell's records stay readable until the next `hold`.
    fn release_first(&mut self, held: &mut Held) -> Checked {
        let cell = held.first.ok_or(Fault::Broken)?;
        let free = self.free.replace(cell);
        let (label, _) = self.cell(cell)?;
        held.first = label.next();
        held.last = held.first.and(held.last);
        label.set_next(free);
        self.vacant += 1;
        decrement(&mut held.count)
    }

    fn cell(&mut self, cell: Cell) -> Checked<(&mut Label, &mut [u8])> {
        let start = usize::from(cell.get() - 1) * self.cell_len;
        let bytes = self.bytes.get_mut(start..start + self.cell_len).ok_or(Fault::Broken)?;
        Label::mut_from_prefix(bytes).map_err(|_| Fault::Broken)
    }
}
