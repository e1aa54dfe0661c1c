//! The address table: which slot stands for which peer.

use super::connection::{Connection, State};
use super::{Interest, Records, Transport};
use crate::fault::{Checked, Fault};
use crate::link::{Hop, Path};
use crate::storage::{Id, Indexed, PeerIndex, Storage, Table};
use crate::{Address, Failure, Instant};

/// Who wants a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Applicant {
    /// It may take any stranger's slot that has no work, and search the whole table for one.
    Added,
    /// It may take a slot whose peer has left or has long been quiet, and search a little.
    Stranger,
}

/// Bounds the work that one datagram can cause.
const STRANGER_SWEEP: usize = 64;

/// Moves a cursor one slot on, round a table of `len`.
pub(super) fn advance(cursor: &mut usize, len: usize) -> PeerIndex {
    *cursor = if *cursor + 1 < len { *cursor + 1 } else { 0 };
    Id::new(*cursor)
}

impl<S: Storage, R: Records> Transport<S, R> {
    #[inline]
    fn hash(&self, address: &Address) -> u64 {
        address.words().into_iter().fold(0, |hash, word| self.addresses.mix(hash, word))
    }

    #[inline]
    pub(crate) fn find(&self, address: &Address) -> Option<PeerIndex> {
        let mut cursor = self.addresses.head(self.hash(address)).get();
        while let Some(peer) = cursor {
            let connection = self.connections.get(peer.index())?;
            if connection.path.address == *address {
                break;
            }
            cursor = connection.next_in_bucket;
        }
        cursor
    }

    /// Walks the table.
    pub(crate) fn vacant_peers(&self) -> usize {
        self.connections.capacity() - self.peers().count()
    }

    /// Gives `address` the lowest vacant slot, or none if the table is full.
    pub(crate) fn admit(
        &mut self,
        address: Address,
        applicant: Applicant,
    ) -> Checked<Option<PeerIndex>> {
        // Tidying as strangers come keeps a stream of them from touching the whole table.
        if applicant == Applicant::Stranger {
            self.reclaim(4, Interest::None, |connection, quiet| {
                connection.state == State::Idle && quiet
            })?;
        }
        if self.first_vacant()?.is_none() {
            match applicant {
                Applicant::Added => self.reclaim(usize::MAX, Interest::Mentioned, |_, _| true)?,
                Applicant::Stranger => {
                    self.reclaim(STRANGER_SWEEP, Interest::Mentioned, |connection, quiet| {
                        connection.state == State::Idle || quiet
                    })?
                }
            }
        }
        let Some(peer) = self.first_vacant()? else { return Ok(None) };
        let connection = self.connections.at_mut(peer)?;
        connection.path = Path { address, hop: Hop::UNKNOWN };
        connection.state = State::Idle;
        connection.local_tag = 0;
        connection.heard_at = self.now.ticks();
        let hash = self.hash(&address);
        self.addresses.chain(&mut self.connections, hash, peer)?;
        self.records.renew(peer)?;
        self.meter.renew(peer)?;
        Ok(Some(peer))
    }

    /// Ends the peer's connection, and frees its slot if it is of no more than `most` interest.
    pub(crate) fn dismiss(&mut self, peer: PeerIndex, most: Interest) -> Checked {
        self.end(peer, Failure::Cancelled)?;
        self.take_notice(peer)?;
        if self.records.interest(peer)? <= most {
            let connection = self.connections.at_mut(peer)?;
            connection.state = State::Vacant;
            let address = connection.path.address;
            let hash = self.hash(&address);
            self.addresses.unchain(&mut self.connections, hash, peer)?;
            self.lowest_vacant = self.lowest_vacant.min(peer.index());
            self.records.renew(peer)?;
        }
        Ok(())
    }

    fn first_vacant(&mut self) -> Checked<Option<PeerIndex>> {
        while self.connections.get(self.lowest_vacant).is_some_and(|c| c.state != State::Vacant) {
            self.lowest_vacant += 1;
        }
        if self.lowest_vacant == self.connections.len() {
            if self.connections.len() == self.connections.capacity() {
                return Ok(None);
            }
            self.connections.push(Connection::default()).map_err(|_| Fault::Broken)?;
            self.timers.grow()?;
            self.keyring.grow()?;
        }
        Ok(Some(Id::new(self.lowest_vacant)))
    }

    /// Looks at up to `effort` slots, and frees the first of no more than `most` interest that
    /// `expendable` accepts, given whether its peer has been quiet for the idle timeout.
    fn reclaim(
        &mut self,
        effort: usize,
        most: Interest,
        expendable: fn(&Connection, bool) -> bool,
    ) -> Checked {
        let idle_ticks = Instant::from_nanos(self.idle_timeout_nanos).ticks();
        for _ in 0..effort.min(self.connections.len()) {
            let peer = advance(&mut self.sweep, self.connections.len());
            let connection = self.connections.at(peer)?;
            let quiet = self.now.ticks().wrapping_sub(connection.heard_at) >= idle_ticks;
            if connection.state != State::Vacant
                && connection.session.sent.is_empty()
                && expendable(connection, quiet)
                && self.records.interest(peer)? <= most
            {
                self.meter.total.peers_reclaimed += 1;
                return self.dismiss(peer, most);
            }
        }
        Ok(())
    }
}
