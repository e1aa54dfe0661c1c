//! Filling a datagram with records, and remembering how to do so again.

use super::Operations;
use super::op::{Flags, Op, OpId, Role, Stage};
use super::peer::Exchange;
use super::piece::Sources;
use super::ring::Ring;
use crate::Pool;
use crate::fault::{Checked, Fault};
use crate::storage::{Indexed, PeerIndex, Storage};
use crate::transport::Packed;
use crate::wire::record::{Head, Lane, Signals};

/// A datagram that is full but for this much is padded, since segmentation offload sends only
/// datagrams of one size in a batch.
const MAX_PADDING: usize = 128;

/// What a datagram holds, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Manifest {
    pub(super) signals: Signals,
    /// The last pieces of `count` operations, chained through their slots from `first`. Each
    /// starts at its operation's `done`.
    pub(super) first: Option<OpId>,
    pub(super) count: u16,
    /// A piece of an operation that goes on in a later datagram.
    pub(super) unfinished: Option<OpId>,
    unfinished_start: u64,
    unfinished_len: u16,
}

impl Manifest {
    /// The same lone piece, `count` pieces further on.
    pub(super) fn advanced(self, count: u16) -> Self {
        let skipped = u64::from(count) * u64::from(self.unfinished_len);
        Self { unfinished_start: self.unfinished_start + skipped, ..self }
    }
}

struct Packer<'a> {
    room: &'a mut [u8],
    capacity: usize,
    manifest: &'a mut Manifest,
    last: Option<OpId>,
    span: usize,
    prompt: bool,
    full: bool,
}

impl<'a> Packer<'a> {
    #[inline]
    fn new(manifest: &'a mut Manifest, mut room: &'a mut [u8], signals: Signals) -> Checked<Self> {
        let capacity = room.len();
        let signalled = !signals.is_empty();
        if signalled {
            signals.put(&mut room, 0)?;
        }
        manifest.signals = signals;
        Ok(Self {
            room,
            capacity,
            manifest,
            last: None,
            span: signalled.into(),
            prompt: false,
            full: false,
        })
    }

    #[inline]
    fn end_with(&mut self, id: OpId, start: u64, len: usize) {
        self.manifest.unfinished = Some(id);
        (self.manifest.unfinished_start, self.manifest.unfinished_len) = (start, len as u16);
        self.span += len;
        self.full = true;
    }

    /// Ends the datagram with the next `len` bytes of an operation that has more.
    #[inline]
    fn advance<S: Storage>(&mut self, id: OpId, op: &mut Op<S>, len: usize) {
        self.end_with(id, op.done, len);
        op.done += len as u64;
    }

    /// Adds as much of what an operation has left as fits.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn add<S: Storage>(
        &mut self,
        id: OpId,
        op: &mut Op<S>,
        sources: &mut Sources<'_, S>,
    ) -> Checked<Progress> {
        let (start, end) = (op.done, op.end());
        let Some(len) = sources.write_piece(id, op, start, end, &mut self.room)? else {
            self.full = true;
            return Ok(Progress::None);
        };
        if start + (len as u64) < end {
            self.advance(id, op, len);
            return Ok(Progress::Partial);
        }
        self.prompt |= !(matches!(op.role, Role::Send) && op.flags.contains(Flags::QUIET));
        self.span += len.max(1);
        self.manifest.count += 1;
        Ok(Progress::Finished)
    }

    /// Adds the transmit at the head of `lane`, and those that may follow it at once.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn add_run<S: Storage>(
        &mut self,
        slots: &mut [Op<S>],
        exchange: &mut Exchange,
        sources: &mut Sources<'_, S>,
        lane: Lane,
        first: OpId,
    ) -> Checked {
        let uncontested = exchange.is_uncontested(lane);
        let (mut id, mut op, mut last) = (first, slots.at_mut(first)?, None);
        loop {
            let progress = self.add(id, op, sources)?;
            if progress != Progress::None {
                exchange.start(lane, op)?;
            }
            if progress != Progress::Finished {
                break;
            }
            (last, id) = (Some(id), op.links.next.ok_or(Fault::Broken)?);
            op = slots.at_mut(id)?;
            if id == first || !uncontested || !exchange.may_follow(lane, op) {
                break;
            }
        }
        let Some(last) = last else { return Ok(()) };
        exchange.outbound.of(lane).queue.remove_through(slots, last)?;
        self.chain(slots, first, last)
    }

    /// Puts finished operations, linked from `first` to `last`, at the end of the manifest's chain.
    #[inline]
    fn chain<S: Storage>(&mut self, slots: &mut [Op<S>], first: OpId, last: OpId) -> Checked {
        match self.last.replace(last) {
            Some(before) => slots.at_mut(before)?.links.next = Some(first),
            None => self.manifest.first = Some(first),
        }
        Ok(())
    }

    #[inline]
    fn pad(&mut self) {
        if self.full && (1..=MAX_PADDING).contains(&self.room.len()) {
            core::mem::take(&mut self.room).fill(0);
        }
    }

    #[inline]
    fn finish(self) -> Packed<OpId> {
        let len = self.capacity - self.room.len();
        let (span, unfinished) = (self.span as u16, self.manifest.unfinished);
        Packed { len, span, prompt: self.prompt, unfinished }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    None,
    Partial,
    /// Its last piece is in this datagram.
    Finished,
}

impl<S: Storage> Operations<S> {
    /// How often an operation that the last datagram left unfinished will fill `room` bytes again, if
    /// it has nothing to take turns with. Nearly all of a long transfer is spared the scheduling so.
    #[inline]
    pub(super) fn pieces_alone(&self, peer: PeerIndex, id: OpId, room: usize) -> Checked<u64> {
        let (op, Exchange { outbound, bulk, .. }) =
            (self.slots.at(id)?, &self.peers.at(peer)?.exchange);
        let alone = if op.stage == Stage::Offered {
            bulk.is_empty()
        } else {
            outbound.messages.queue.is_empty() && outbound.accesses.queue.is_empty()
        };
        let left = if alone { op.end() - op.done } else { 0 };
        Ok(left.saturating_sub(1) / room.max(1) as u64)
    }

    /// Fills a datagram with a piece that is neither the first nor the last.
    #[inline(always)]
    pub(super) fn pack_piece(
        &mut self,
        id: OpId,
        manifest: &mut Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<OpId>> {
        let (op, mut packer) =
            (self.slots.at_mut(id)?, Packer::new(manifest, room, Signals::empty())?);
        let mut sources = Sources { chunks: &mut self.chunks, windows: &mut self.windows };
        let len = sources.write_any_piece(id, op, op.done, op.end(), &mut packer.room)?;
        packer.advance(id, op, len.ok_or(Fault::Broken)?);
        packer.pad();
        Ok(packer.finish())
    }

    #[inline(never)]
    pub(super) fn pack_new(
        &mut self,
        peer: PeerIndex,
        manifest: &mut Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<OpId>> {
        let exchange = &mut self.peers.at_mut(peer)?.exchange;
        let mut packer = Packer::new(manifest, room, core::mem::take(&mut exchange.signals))?;
        exchange.bulk_first ^= true;
        let bulk_first = exchange.bulk_first;

        self.pack_replies(peer, &mut packer, |exchange| &mut exchange.urgent)?;
        if bulk_first {
            self.pack_replies(peer, &mut packer, |exchange| &mut exchange.bulk)?;
        }
        self.pack_lanes(peer, &mut packer)?;
        self.pack_replies(peer, &mut packer, |exchange| &mut exchange.bulk)?;

        packer.pad();
        // Slots that are running out, and a close, wait even for what is sent quietly.
        packer.prompt |= packer.manifest.count > 0
            && (self.closing || self.vacant(Pool::Transmits) <= self.config.transmits / 2);
        Ok(packer.finish())
    }

    #[inline]
    fn pack_replies(
        &mut self,
        peer: PeerIndex,
        packer: &mut Packer<'_>,
        queue: impl Fn(&mut Exchange) -> &mut Ring,
    ) -> Checked {
        while !packer.full
            && let Some(id) = queue(&mut self.peers.at_mut(peer)?.exchange).head()
        {
            if self.add_alone(packer, id)? == Progress::Finished {
                queue(&mut self.peers.at_mut(peer)?.exchange).remove(&mut self.slots, id)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn pack_lanes(&mut self, peer: PeerIndex, packer: &mut Packer<'_>) -> Checked {
        let (slots, exchange) = (&mut *self.slots, &mut self.peers.at_mut(peer)?.exchange);
        let mut sources = Sources { chunks: &mut self.chunks, windows: &mut self.windows };
        while !packer.full
            && let Some((lane, first)) = exchange.next_offer(slots)?
        {
            // Each lane gets a loop of its own, in which it is a constant.
            match lane {
                Lane::Messages => {
                    packer.add_run(slots, exchange, &mut sources, Lane::Messages, first)?
                }
                Lane::Accesses => {
                    packer.add_run(slots, exchange, &mut sources, Lane::Accesses, first)?
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn add_alone(&mut self, packer: &mut Packer<'_>, id: OpId) -> Checked<Progress> {
        let mut sources = Sources { chunks: &mut self.chunks, windows: &mut self.windows };
        let progress = packer.add(id, self.slots.at_mut(id)?, &mut sources)?;
        if progress == Progress::Finished {
            packer.chain(&mut self.slots, id, id)?;
        }
        Ok(progress)
    }

    pub(super) fn pack_again(
        &mut self,
        rest: &mut Manifest,
        manifest: &mut Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<OpId>> {
        let mut packer = Packer::new(manifest, room, core::mem::take(&mut rest.signals))?;
        while rest.count > 0 && !packer.full {
            let id = rest.first.ok_or(Fault::Broken)?;
            if self.add_alone(&mut packer, id)? == Progress::Finished {
                (rest.first, rest.count) = (self.slots.at(id)?.links.next, rest.count - 1);
            }
        }
        if let Some(id) = rest.unfinished.filter(|_| !packer.full) {
            let start = rest.unfinished_start;
            let mut sources = Sources { chunks: &mut self.chunks, windows: &mut self.windows };
            let end = start + u64::from(rest.unfinished_len);
            if let Some(len) =
                sources.write_piece(id, self.slots.at_mut(id)?, start, end, &mut packer.room)?
            {
                packer.end_with(id, start, len);
                rest.unfinished_start += len as u64;
                rest.unfinished_len -= len as u16;
            }
        }
        Ok(packer.finish())
    }
}
