//! Trains: the middle of a long transfer, as datagrams that are all alike and share one slot.
//!
//! A train is its first packet and a count of followers, each with the next number and the next
//! span of the stream. It is sent and acknowledged in one step. For any other fate, packets are
//! uncoupled from its front, into slots that were set aside when it left.

use super::connection::{Connection, Packet, Packets, Session};
use super::keyring::Keyring;
use super::outlet::{Draft, Stop};
use super::{Records, Transport};
use crate::fault::{Checked, ensure};
use crate::link::Link;
use crate::storage::{Id, Indexed, PeerIndex, Slab, Storage};
use crate::wire::Serial;
use crate::wire::datagram::{Header, kind};

/// Firmware would rather have the flash.
pub(super) const HAS_TRAINS: bool = cfg!(not(target_os = "none"));

impl<M> Packet<M> {
    #[inline]
    pub(super) fn followers(&self) -> u16 {
        if HAS_TRAINS { self.followers.into() } else { 0 }
    }

    /// How many of its datagrams end at or before `position`, which the first does.
    #[inline]
    pub(super) fn datagrams_before(&self, position: Serial) -> u16 {
        match self.followers() {
            0 => 1,
            all => (position.since(self.position) / u32::from(self.span.max(1)))
                .min(u32::from(all) + 1) as u16,
        }
    }
}

impl<S: Storage, M: Default> Slab<S, Packets, Packet<M>> {
    /// Frees a packet's slot, and those that were set aside for its followers.
    #[inline]
    pub(super) fn retire(&mut self, id: Id<Packets>) -> Checked {
        if HAS_TRAINS {
            self.give_up(self.at(id)?.followers().into())?;
        }
        self.release(id)
    }
}

impl Session {
    /// Leaves only the first `count` datagrams in the packet `id`. The rest come right behind it.
    #[inline(always)]
    pub(super) fn uncouple<S: Storage, R: Records>(
        &mut self,
        packets: &mut Slab<S, Packets, Packet<R::Manifest>>,
        id: Id<Packets>,
        count: u16,
    ) -> Checked {
        if !HAS_TRAINS || packets.at(id)?.followers() < count {
            return Ok(());
        }
        self.cut_train::<S, R>(packets, id, count)
    }

    #[inline(never)]
    fn cut_train<S: Storage, R: Records>(
        &mut self,
        packets: &mut Slab<S, Packets, Packet<R::Manifest>>,
        id: Id<Packets>,
        count: u16,
    ) -> Checked {
        let front = packets.at_mut(id)?;
        let rest = Packet {
            position: front.position.plus(count * front.span),
            number: front.number.plus(count),
            followers: (front.followers() - count) as u8,
            manifest: R::advanced(front.manifest, count),
            ..*front
        };
        front.followers = (count - 1) as u8;
        packets.give_up(1)?;
        let (rest_id, slot) = packets.take()?;
        *slot = rest;
        self.sent.insert(packets, Some(id), rest_id)
    }
}

/// A middle piece that has just been sent, and that others can follow.
pub(super) struct Train<T> {
    pub(super) id: Id<Packets>,
    pub(super) header: Header,
    /// The room that it was given.
    pub(super) len: usize,
    pub(super) transfer: T,
}

impl<T: Copy> Train<T> {
    /// Writes the datagram that is `place` behind the first into `room`, and returns its length.
    #[inline(always)]
    fn write<S: Storage>(
        &self,
        place: u16,
        room: &mut [u8],
        records: &mut impl Records<Transfer = T>,
        keyring: &mut Keyring<S>,
        peer: PeerIndex,
    ) -> Checked<usize> {
        let mut draft = Draft::new(room, self.len, keyring)?;
        let packed = records.pack_middle(self.transfer, &mut Default::default(), draft.body()?)?;
        ensure(packed.span == self.header.span.get())?;
        let header = Header {
            kind: kind::STREAM,
            number: Serial::from(self.header.number).plus(place).into(),
            position: Serial::from(self.header.position).plus(place * packed.span).into(),
            ..self.header
        };
        draft.finish(header, packed.len, keyring, peer)
    }
}

impl<S: Storage, R: Records> Transport<S, R> {
    /// Sends up to `count` followers, and says how many the link took.
    #[inline(never)]
    pub(super) fn send_followers(
        &mut self,
        link: &mut impl Link,
        peer: PeerIndex,
        train: Train<R::Transfer>,
        count: u16,
    ) -> Result<u16, Stop> {
        let Connection { path, session, .. } = self.connections.at_mut(peer)?;
        let (mut sent, mut written) = (0, Ok(0));
        let queued = link.queue_many(
            path,
            count.into(),
            #[inline(always)]
            |room| {
                written = train.write(sent + 1, room, &mut self.records, &mut self.keyring, peer);
                sent += u16::from(written.is_ok());
                written.ok()
            },
        );
        self.packets.set_aside(sent.into());
        let first = self.packets.at_mut(train.id)?;
        first.followers = sent as u8;
        session.next_number = session.next_number.plus(sent);
        session.send_position = session.send_position.plus(sent * first.span);
        session.in_flight += sent;
        session.unconsumed += sent;
        self.meter.count(peer, |traffic| traffic.add_sent(sent, first.len.into()));
        written?;
        queued?;
        Ok(sent)
    }
}
