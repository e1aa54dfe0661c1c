//! Counting traffic, for the endpoint and, if it is asked for, for each peer.

use crate::Traffic;
use crate::capabilities::PEER_TRAFFIC;
use crate::fault::{Checked, Fault};
use crate::storage::{PeerIndex, Storage, Table};

pub(crate) struct Meter<S: Storage> {
    pub(crate) total: Traffic,
    /// Without [`Config::peer_traffic`](crate::Config::peer_traffic), it has no capacity.
    peers: S::Table<Traffic>,
}

impl<S: Storage> Meter<S> {
    pub(super) fn new(peers: S::Table<Traffic>) -> Self {
        Self { total: Traffic::default(), peers }
    }

    /// Starts from nothing for the new holder of a slot. Slots are first used in order.
    pub(super) fn renew(&mut self, peer: PeerIndex) -> Checked {
        if PEER_TRAFFIC && self.peers.capacity() > 0 {
            match self.peers.get_mut(peer.index()) {
                Some(traffic) => *traffic = Traffic::default(),
                None => self.peers.push(Traffic::default()).map_err(|_| Fault::Broken)?,
            }
        }
        Ok(())
    }

    pub(crate) fn of(&self, peer: PeerIndex) -> Option<&Traffic> {
        self.peers.get(peer.index())
    }

    /// Counts something in the total and for `peer`.
    #[inline]
    pub(super) fn count(&mut self, peer: PeerIndex, add: impl Fn(&mut Traffic)) {
        add(&mut self.total);
        self.attribute(peer, add);
    }

    /// Counts for `peer` what is in the total already.
    #[inline]
    pub(super) fn attribute(&mut self, peer: PeerIndex, add: impl Fn(&mut Traffic)) {
        if PEER_TRAFFIC && let Some(traffic) = self.peers.get_mut(peer.index()) {
            add(traffic);
        }
    }
}
