//! Messages, matching, multi-receive, RMA and atomics, over a transport that loses nothing.
//!
//! Operations become records in `pack`, and are told their fate in `lanes`. Records become
//! effects in `unpack`, `arrival` and `service`. Every operation ends in `completion`.

mod access;
mod arrival;
mod completion;
mod direct;
mod lanes;
mod ledger;
mod matching;
mod multi;
mod op;
mod pack;
mod payload;
mod peer;
mod piece;
mod receive;
mod request;
mod ring;
mod service;
mod teardown;
mod transmit;
mod unpack;
mod window;

pub use completion::{Completion, Kind};
pub(crate) use matching::EarlyLists;
pub(crate) use op::Op;
pub(crate) use pack::Manifest;
pub(crate) use payload::Chunk;
pub(crate) use peer::Peer;
pub use request::{
    Access, Claim, Envelope, Key, Level, Options, PeerId, Selector, Source, Target, Ticket,
};
pub(crate) use ring::Ring;
pub(crate) use transmit::Queued;
pub use window::WindowOptions;
pub(crate) use window::{Window, WindowKind};

use self::ledger::Ledger;
use self::matching::Matcher;
use self::op::{Flags, OpId, Stage};
use self::payload::Chunks;
use self::window::Windows;
use crate::fault::{Checked, Fault, decrement};
use crate::secret::Secret;
use crate::storage::{Buckets, Head, Indexed, PeerIndex, Peers, Queue, Storage, Table};
use crate::transport::{Interest, Packed, Records};
use crate::wire::datagram::Receipt;
use crate::{Config, Error, Failure, Pool};

/// The operations' share of an endpoint's tables.
pub(crate) struct OperationTables<S: Storage> {
    pub(crate) slots: S::Table<Op<S>>,
    pub(crate) peers: S::Table<Peer>,
    pub(crate) posted: S::Table<Ring>,
    pub(crate) early: S::Table<EarlyLists>,
    pub(crate) chunks: S::Table<Chunk>,
    pub(crate) windows: S::Table<Window<S::Buffer>>,
    pub(crate) keys: S::Table<Head<WindowKind>>,
}

#[cfg_attr(target_os = "none", repr(C))]
pub(crate) struct Operations<S: Storage> {
    pub(crate) closing: bool,
    slots: S::Table<Op<S>>,
    peers: S::Table<Peer>,
    /// Peers with something new to send.
    woken: Queue<Peers>,
    chunks: Chunks<S>,
    pub(crate) ledger: Ledger,
    matcher: Matcher<S>,
    /// Peers that wait for an invitation, how many, and how many of them have yet to hear of the
    /// last change in what there is room for.
    refused: Queue<Peers, 1>,
    refused_count: usize,
    invitations_owed: usize,
    pub(crate) windows: Windows<S>,
    pub(crate) config: Config,
}

impl<S: Storage> Operations<S> {
    pub(crate) fn new(tables: OperationTables<S>, config: &Config, mut secret: Secret) -> Self {
        let posted = Buckets::new(tables.posted, secret.draw());
        let early = Buckets::new(tables.early, secret.draw());
        Self {
            config: *config,
            ledger: Ledger::new(config),
            closing: false,
            slots: tables.slots,
            chunks: Chunks::new(tables.chunks),
            matcher: Matcher::new(posted, early, config.hashed_tag_bits),

            peers: tables.peers,
            woken: Queue::default(),
            refused: Queue::default(),
            refused_count: 0,
            invitations_owed: 0,
            windows: Windows::new(tables.windows, tables.keys, secret),
        }
    }

    /// The free slots of any pool but that of peers, which is the transport's.
    #[inline]
    pub(crate) fn vacant(&self, pool: Pool) -> usize {
        match (self.ledger.vacant(pool), pool) {
            (Some(vacant), _) => vacant,
            (None, Pool::Windows) => self.windows.vacant(),
            (None, _) => self.chunks.vacant(),
        }
    }

    /// Frees a slot, and returns the application's buffer if it held one.
    fn free_slot(&mut self, id: OpId) -> Checked<Option<S::Buffer>> {
        self.ledger.release(id, self.slots.at_mut(id)?, &mut self.chunks)
    }

    /// The slot of an operation that has not been freed.
    #[inline]
    fn redeem(&self, ticket: Ticket) -> Option<&Op<S>> {
        self.slots
            .get(ticket.slot.index())
            .filter(|op| op.order == ticket.order && op.stage != Stage::Vacant)
    }

    /// The checks that every post starts with.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn check_post(&self, pool: Pool, peer: Option<PeerId>) -> Result<(), Error> {
        if self.closing {
            Err(Error::Closing)
        } else if peer.is_some_and(|peer| !self.knows(peer)) {
            Err(Error::UnknownPeer)
        } else if self.vacant(pool) == 0 {
            Err(self.config.full(pool))
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(crate) fn knows(&self, peer: PeerId) -> bool {
        self.peers.get(peer.index()).is_some_and(|known| known.generation == peer.generation)
    }

    pub(crate) fn peer_id(&self, peer: PeerIndex) -> Checked<PeerId> {
        Ok(self.peers.at(peer)?.id(peer))
    }

    pub(crate) fn is_trusted(&self, peer: PeerIndex) -> Checked<bool> {
        Ok(self.peers.at(peer)?.trusted)
    }

    pub(crate) fn set_trusted(&mut self, peer: PeerIndex, trusted: bool) -> Checked {
        self.peers.at_mut(peer)?.trusted = trusted;
        // A stranger's quota may have been what held it back.
        self.ledger.room_changed = true;
        Ok(())
    }

    pub(crate) fn set_watched(&mut self, peer: PeerIndex, watched: bool) -> Checked {
        self.peers.at_mut(peer)?.watched = watched;
        self.wake(peer).map(drop)
    }

    /// Unfinished transmits to one peer, or to all.
    pub(crate) fn transmits(&self, peer: Option<PeerIndex>) -> Checked<usize> {
        peer.map_or(Ok(self.ledger.transmits), |peer| {
            Ok(self.peers.at(peer)?.exchange.transmits as usize)
        })
    }

    /// Whether the transport has something to collect.
    #[inline]
    pub(crate) fn needs_poll(&self) -> bool {
        !self.woken.is_empty()
            || self.invitations_owed > 0
            || (self.ledger.room_changed && self.refused_count > 0)
    }

    /// Tells the transport to ask for this peer's records. True if it had not been told yet.
    #[inline]
    fn wake(&mut self, peer: PeerIndex) -> Checked<bool> {
        let asleep = !core::mem::replace(&mut self.peers.at_mut(peer)?.woken, true);
        if asleep {
            self.woken.push(&mut self.peers, peer)?;
        }
        Ok(asleep)
    }

    /// Notes that an operation cannot end without its peer, whose death must then be noticed.
    #[inline]
    fn bind(&mut self, id: OpId) -> Checked {
        let op = self.slots.at_mut(id)?;
        if !op.flags.contains(Flags::BOUND) {
            op.flags.insert(Flags::BOUND);
            self.peers.at_mut(op.peer()?.slot)?.exchange.awaited += 1;
        }
        Ok(())
    }

    #[inline]
    fn unbind(&mut self, id: OpId) -> Checked {
        let op = self.slots.at_mut(id)?;
        if op.flags.contains(Flags::BOUND) {
            op.flags.remove(Flags::BOUND);
            decrement(&mut self.peers.at_mut(op.peer()?.slot)?.exchange.awaited)?;
        }
        Ok(())
    }
}

impl<S: Storage> Records for Operations<S> {
    type Manifest = Manifest;
    type Transfer = OpId;

    #[inline]
    fn next_woken(&mut self) -> Checked<Option<PeerIndex>> {
        let peer = self.woken.pop(&mut self.peers)?;
        if let Some(peer) = peer {
            self.peers.at_mut(peer)?.woken = false;
        }
        Ok(peer)
    }

    #[inline]
    fn has_output(&self, peer: PeerIndex) -> bool {
        self.peers.get(peer.index()).is_some_and(|peer| peer.exchange.has_output())
    }

    #[inline]
    fn pack(
        &mut self,
        peer: PeerIndex,
        manifest: &mut Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<OpId>> {
        self.pack_new(peer, manifest, room)
    }

    #[inline]
    fn middles(&self, peer: PeerIndex, id: OpId, room: usize) -> Checked<u64> {
        self.pieces_alone(peer, id, room)
    }

    #[inline(always)]
    fn pack_middle(
        &mut self,
        id: OpId,
        manifest: &mut Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<OpId>> {
        self.pack_piece(id, manifest, room)
    }

    fn advanced(manifest: Manifest, count: u16) -> Manifest {
        manifest.advanced(count)
    }

    fn repack(
        &mut self,
        rest: &mut Manifest,
        manifest: &mut Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<OpId>> {
        self.pack_again(rest, manifest, room)
    }

    #[inline]
    fn delivered(&mut self, peer: PeerIndex, manifest: Manifest, receipt: Receipt) -> Checked {
        self.on_delivered(peer, manifest, receipt)
    }

    #[inline]
    fn consume(&mut self, peer: PeerIndex, records: &[u8]) -> Checked {
        self.unpack(peer, records)
    }

    #[inline]
    fn receipt(&self, peer: PeerIndex) -> Checked<Receipt> {
        Ok(self.peers.at(peer)?.exchange.receipt())
    }

    #[inline]
    fn may_answer(&self) -> bool {
        self.has_completion()
    }

    fn interest(&self, peer: PeerIndex) -> Checked<Interest> {
        let Peer { trusted, watched, mentions, exchange, .. } = self.peers.at(peer)?;
        Ok(if exchange.transmits > 0 {
            Interest::Owed
        } else if exchange.awaited > 0 || *watched {
            Interest::Awaited
        } else if *trusted {
            Interest::Remembered
        } else if *mentions > 0 {
            Interest::Mentioned
        } else {
            Interest::None
        })
    }

    fn disconnected(&mut self, peer: PeerIndex, why: Failure) -> Checked {
        self.fail_all_with(peer, why)
    }

    fn renew(&mut self, peer: PeerIndex) -> Checked {
        if peer.index() == self.peers.len() {
            self.peers.push(Peer::default()).map_err(|_| Fault::Broken)?;
        }
        // Its early messages stay, from a peer that is no longer known.
        self.cancel_receives(Some(self.peer_id(peer)?))?;
        let peer = self.peers.at_mut(peer)?;
        (peer.generation, peer.mentions) = (peer.generation.wrapping_add(1), 0);
        Ok(())
    }
}
