//! The endpoint's address table.

use core::time::Duration;

use super::Endpoint;
use crate::link::Link;
use crate::storage::{PeerIndex, Storage};
use crate::transport::{Applicant, Interest, State};
use crate::{Address, Error, Failure, PeerId, Pool, Services, Traffic};

/// Where a peer's connection stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerState {
    /// There is none. The next operation makes one.
    Idle,
    /// The handshake is under way.
    Connecting,
    /// It is made.
    Connected,
}

/// What is known of a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerInfo {
    /// Where it is.
    pub address: Address,
    /// Whether the application added it.
    pub trusted: bool,
    /// Its connection.
    pub state: PeerState,
    /// What it serves, once connected.
    pub services: Services,
    /// The largest datagram sent to it, once connected.
    pub max_datagram: usize,
    /// How many datagrams may be in flight to it.
    pub window: usize,
    /// How many of [`Config::packets`](crate::Config::packets) it holds.
    pub packets: usize,
    /// The smoothed round trip, once measured.
    pub round_trip: Option<Duration>,
}

/// The end of a peer's connection. The next operation makes a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerEvent {
    /// Whose.
    pub peer: PeerId,
    /// Why: it was lost, it restarted, it closed, or it was never reached.
    pub cause: Failure,
}

impl<L: Link, S: Storage> Endpoint<L, S> {
    /// Adds a peer, which may then use this endpoint's windows. Nothing is sent yet. An address
    /// that is in the table already, as a stranger or not, keeps its id.
    pub fn add_peer(&mut self, address: impl Into<Address>) -> Result<PeerId, Error> {
        let address = address.into();
        if address.port() == 0 || address.ip().is_unspecified() || address.ip().is_multicast() {
            return Err(Error::BadAddress(address));
        }
        let admitted = match self.transport.find(&address) {
            None => self.transport.admit(address, Applicant::Added),
            known => Ok(known),
        };
        let peer = self.counted(admitted)?.ok_or(self.config().full(Pool::Peers))?;
        self.transport.records.set_trusted(peer, true)?;
        Ok(self.transport.records.peer_id(peer)?)
    }

    /// Removes a peer: its connection ends at once, and its transmits and the receives that name
    /// it are cancelled. Early messages from it can still be received, and keep its slot till then
    /// unless the table fills.
    pub fn remove_peer(&mut self, peer: PeerId) -> Result<(), Error> {
        self.set_trusted(peer, false)?;
        let cancelled = self.transport.records.cancel_receives(Some(peer));
        let dismissed = self.transport.dismiss(peer.slot, Interest::None);
        self.counted(cancelled.and(dismissed))
    }

    /// Makes a stranger an added peer, or the reverse, without disturbing its connection. An idle
    /// stranger's slot may be reclaimed.
    pub fn set_trusted(&mut self, peer: PeerId, trusted: bool) -> Result<(), Error> {
        Ok(self.transport.records.set_trusted(self.slot_of(peer)?, trusted)?)
    }

    /// While `watched`, connects to the peer and checks that it lives even when nothing is
    /// outstanding. The watch ends with the connection, in a [`PeerEvent`].
    pub fn watch(&mut self, peer: PeerId, watched: bool) -> Result<(), Error> {
        Ok(self.transport.records.set_watched(self.slot_of(peer)?, watched)?)
    }

    /// The peer or stranger at `address`, if it is in the table.
    pub fn find_peer(&self, address: impl Into<Address>) -> Option<PeerId> {
        self.transport.records.peer_id(self.transport.find(&address.into())?).ok()
    }

    /// What is known of a peer.
    pub fn peer(&self, peer: PeerId) -> Result<PeerInfo, Error> {
        let slot = self.slot_of(peer)?;
        let connection = self.transport.connection(slot)?;
        Ok(PeerInfo {
            address: connection.path.address,
            trusted: self.transport.records.is_trusted(slot)?,
            state: match connection.state {
                State::Vacant | State::Idle => PeerState::Idle,
                State::Connecting => PeerState::Connecting,
                State::Open | State::Closing => PeerState::Connected,
            },
            services: Services::from_bits_retain(connection.remote_services()),
            max_datagram: connection.max_datagram(),
            window: connection.window(),
            packets: connection.packets(),
            round_trip: connection.round_trip_nanos().map(Duration::from_nanos),
        })
    }

    /// Every peer and stranger in the table.
    pub fn peers(&self) -> impl Iterator<Item = PeerId> {
        self.transport.peers().filter_map(|slot| self.transport.records.peer_id(slot).ok())
    }

    /// The traffic of a peer's connections since it entered the table, without their handshakes,
    /// if [`Config::peer_traffic`](crate::Config::peer_traffic) is set.
    pub fn peer_traffic(&self, peer: PeerId) -> Option<&Traffic> {
        self.transport.meter.of(self.slot_of(peer).ok()?)
    }

    /// Takes the news that a connection has ended. A peer keeps only its latest.
    #[inline]
    pub fn next_peer_event(&mut self) -> Option<PeerEvent> {
        let notice = self.transport.next_notice();
        let (slot, cause) = self.counted(notice).ok()??;
        Some(PeerEvent { peer: self.transport.records.peer_id(slot).ok()?, cause })
    }

    /// How many transmits to `peer`, or to anyone, have not finished, quiet ones included. To
    /// flush, poll until it is 0.
    #[inline]
    pub fn unfinished(&self, peer: Option<PeerId>) -> usize {
        // A peer's transmits ended when it left the table.
        let slot = peer.map(|peer| self.slot_of(peer)).transpose();
        slot.and_then(|slot| Ok(self.transport.records.transmits(slot)?)).unwrap_or(0)
    }

    #[inline]
    fn slot_of(&self, peer: PeerId) -> Result<PeerIndex, Error> {
        self.transport.records.knows(peer).then_some(peer.slot).ok_or(Error::UnknownPeer)
    }
}
