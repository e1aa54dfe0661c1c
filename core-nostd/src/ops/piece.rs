//! Writing one record of an operation.

use super::op::{Flags, Op, OpId, Role, Stage, Verb};
use super::payload::Chunks;
use super::window::Windows;
use crate::fault::{Checked, Fault};
use crate::storage::Storage;
use crate::wire::record::{Body, Data, Head, Message, More, Pull};
use crate::{Buffer, Failure};

/// A smaller piece is not worth a record of its own, unless it is the last.
const MIN_PIECE: usize = 64;

/// Writes `head` and returns the place for as much of `remaining` as fits, if enough does.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn begin<'a>(
    room: &mut &'a mut [u8],
    head: &impl Head,
    remaining: u64,
    granule: usize,
) -> Checked<Option<&'a mut [u8]>> {
    let Some(space) = room.len().checked_sub(head.len()) else { return Ok(None) };
    let len = if remaining <= space as u64 {
        remaining as usize
    } else if space < MIN_PIECE.max(granule) {
        return Ok(None);
    } else if granule == 1 {
        space
    } else {
        space - space.checked_rem(granule).ok_or(Fault::Broken)?
    };
    head.put(room, len).map(Some)
}

impl<S: Storage> Op<S> {
    #[inline]
    fn message_head(&self, body: Body) -> Message {
        Message { tag: self.tag(), data: self.data(), body, apart: self.is_apart() }
    }
}

/// Where payloads come from, besides an operation's own buffer.
pub(super) struct Sources<'a, S: Storage> {
    pub(super) chunks: &'a mut Chunks<S>,
    pub(super) windows: &'a mut Windows<S>,
}

impl<S: Storage> Sources<'_, S> {
    /// Writes a record with as much of the payload from `start` to `end` as fits, and returns how
    /// much that is, or none if no record fits.
    #[inline(always)]
    pub(super) fn write_piece(
        &mut self,
        id: OpId,
        op: &mut Op<S>,
        start: u64,
        end: u64,
        room: &mut &mut [u8],
    ) -> Checked<Option<usize>> {
        let plain = matches!((op.role, op.stage, start), (Role::Send, Stage::Offered, 0))
            && !op.flags.contains(Flags::ANNOUNCE);
        let head = op.message_head(Body::Whole);
        if !plain || end != op.len || head.len() as u64 + end > room.len() as u64 {
            // A copy of `room` goes out of line, so that the original can stay in registers.
            let mut rest = core::mem::take(room);
            let written = self.write_other_piece(id, op, start, end, &mut rest);
            *room = rest;
            return written;
        }
        self.chunks.open(&mut op.payload).read(0, head.put(room, end as usize)?);
        Ok(Some(end as usize))
    }

    /// [`write_any_piece`](Self::write_any_piece), kept out of the loop that packs small messages.
    #[inline(never)]
    fn write_other_piece(
        &mut self,
        id: OpId,
        op: &mut Op<S>,
        start: u64,
        end: u64,
        room: &mut &mut [u8],
    ) -> Checked<Option<usize>> {
        self.write_any_piece(id, op, start, end, room)
    }

    /// [`write_piece`](Self::write_piece) for anything but a whole message.
    #[inline(always)]
    pub(super) fn write_any_piece(
        &mut self,
        id: OpId,
        op: &mut Op<S>,
        start: u64,
        end: u64,
        room: &mut &mut [u8],
    ) -> Checked<Option<usize>> {
        let remaining = end.checked_sub(start).ok_or(Fault::Broken)?;
        let reads_window = matches!(op.role, Role::Service(Verb::Read | Verb::Describe));
        let window = if reads_window { self.windows.serving(op) } else { None };
        let failed = reads_window && window.is_none();
        let out = match (op.stage, op.role) {
            (Stage::Offered, Role::Send) if start == 0 => {
                let (len, slot) = (op.len, id.to_wire());
                let body = if op.flags.contains(Flags::ANNOUNCE) {
                    Body::Announced { len, slot }
                } else {
                    Body::Partial { len }
                };
                begin(room, &op.message_head(body), remaining, 1)
            }
            (Stage::Offered, Role::Access(verb)) if start == 0 => {
                begin(room, &op.access_head(verb, id.to_wire()), remaining, op.shape.granule())
            }
            (Stage::Offered, _) => {
                begin(room, &More(op.role.lane()), remaining, op.shape.granule())
            }
            (Stage::Streaming, _) => begin(
                room,
                &Data { slot: op.counterpart, failed },
                remaining,
                op.shape.element.into(),
            ),
            (Stage::Pulling, _) => {
                let (send_slot, receive_slot) = (op.counterpart.into(), id.to_wire().into());
                begin(room, &Pull { send_slot, receive_slot, len: op.wanted.into() }, 0, 1)
            }
            _ => Err(Fault::Broken),
        };
        let Some(out) = out? else { return Ok(None) };
        match (window, op.role) {
            _ if failed => {
                // The reply must keep its length, or the stream would have a hole.
                out.fill(0);
                op.failure = Some(Failure::BadKey);
            }
            _ if out.is_empty() => {}
            (Some(window), _) => window.write_reply(op, start, out)?,
            (None, Role::Access(_)) => op.write_request(self.chunks, start, out)?,
            (None, _) => self.chunks.open(&mut op.payload).read(start as usize, out),
        }
        Ok(Some(out.len()))
    }
}
