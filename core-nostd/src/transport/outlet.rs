//! Writing one datagram into the link.

use super::connection::{AckOwed, Fate, Packet, Session};
use super::keyring::Keyring;
use super::meter::Meter;
use super::{Packed, Records, Transport};
use crate::Instant;
use crate::fault::{Checked, Fault};
use crate::link::{Blocked, Link, MIN_DATAGRAM, Path};
use crate::storage::{PeerIndex, Storage};
use crate::wire::datagram::{Greeting, HEADER_LEN, Header, Receipt, kind};
use crate::wire::{VERSION, put};

/// Why a connection's turn ended early.
pub(super) enum Stop {
    /// There is more to send in the next turn.
    TurnOver,
    Link(Blocked),
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Blocked> for Stop {
    fn from(blocked: Blocked) -> Self {
        Self::Link(blocked)
    }
}

/// A datagram of a connection that is being written, in the link's memory.
pub(super) struct Draft<'a> {
    bytes: &'a mut [u8],
    /// What is kept free at the end, for sealing.
    overhead: usize,
}

impl<'a> Draft<'a> {
    /// Room for a datagram of up to `len` bytes.
    #[inline]
    pub(super) fn reserve<S: Storage>(
        link: &'a mut impl Link,
        path: &mut Path,
        len: usize,
        keyring: &Keyring<S>,
    ) -> Result<Self, Stop> {
        Ok(Self::new(link.reserve(path)?, len, keyring)?)
    }

    /// The same in `room` that the link has lent.
    #[inline]
    pub(super) fn new<S: Storage>(
        room: &'a mut [u8],
        len: usize,
        keyring: &Keyring<S>,
    ) -> Checked<Self> {
        Ok(Self { bytes: room.get_mut(..len).ok_or(Fault::Broken)?, overhead: keyring.overhead() })
    }

    /// The room for ranges or records.
    #[inline]
    pub(super) fn body(&mut self) -> Checked<&mut [u8]> {
        let end = self.bytes.len().wrapping_sub(self.overhead);
        self.bytes.get_mut(HEADER_LEN..end).ok_or(Fault::Broken)
    }

    /// Adds the header to `body_len` bytes of body and seals them. Returns the length to commit.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn finish<S: Storage>(
        self,
        header: Header,
        body_len: usize,
        keyring: &mut Keyring<S>,
        peer: PeerIndex,
    ) -> Checked<usize> {
        let datagram =
            self.bytes.get_mut(..HEADER_LEN + body_len + self.overhead).ok_or(Fault::Broken)?;
        put(&mut &mut *datagram, header)?;
        keyring.seal(peer, datagram)?;
        Ok(datagram.len())
    }
}

#[inline]
pub(super) fn commit<S: Storage>(
    link: &mut impl Link,
    meter: &mut Meter<S>,
    peer: PeerIndex,
    len: usize,
) {
    link.commit(len);
    meter.count(peer, |traffic| traffic.add_sent(1, len));
}

impl Session {
    /// Sends the largest datagrams that both ends and the route take.
    #[cold]
    pub(super) fn size_datagrams(&mut self, link: &mut impl Link, path: &Path) {
        let route_limit = link.max_datagram_to(&path.address).max(MIN_DATAGRAM);
        self.max_datagram = route_limit.min(self.agreed_datagram.into()) as u16;
    }

    /// The next packet's header, which settles any acknowledgement that needs no ranges.
    #[inline]
    pub(super) fn header(&mut self, kind: u8, receipt: Receipt) -> Header {
        let header = Header {
            version: VERSION,
            kind,
            tag: self.sending_tag.into(),
            number: self.next_number.into(),
            span: 0.into(),
            position: self.send_position.into(),
            acknowledged: self.receive_position.into(),
            echo: self.latest_seen.into(),
            receipt,
            ranges: 0,
            ranges_omitted: u8::from(!self.held.is_empty()),
        };
        self.next_number = self.next_number.plus(1);
        if self.held.is_empty() {
            self.settle_ack();
        }
        header
    }

    #[inline]
    pub(super) fn settle_ack(&mut self) {
        (self.ack, self.unacknowledged) = (AckOwed::None, 0);
    }

    /// With `in_flight` packets on their way, the count at which one next asks for an
    /// acknowledgement. Asking at half the window keeps it open while the answer travels.
    #[inline]
    pub(super) fn next_prompt(&self, in_flight: u16) -> u16 {
        let window = self.congestion.window();
        if in_flight < window / 2 { window / 2 } else { window }
    }

    /// Notes in `packet` that `packed` is on its way, and returns the header for it.
    #[inline]
    pub(super) fn launch<M, T>(
        &mut self,
        packet: &mut Packet<M>,
        packed: &Packed<T>,
        receipt: Receipt,
        now: Instant,
    ) -> Header {
        (packet.span, packet.number, packet.sent_at) = (packed.span, self.next_number, now);
        self.set_fate(packet, Fate::InFlight);
        let prompt = packed.prompt
            || packet.resent
            || self.in_flight >= self.next_prompt(self.in_flight - 1);
        let header = self.header(if prompt { kind::STREAM_PROMPT } else { kind::STREAM }, receipt);
        Header { span: packed.span.into(), position: packet.position.into(), ..header }
    }
}

impl<S: Storage, R: Records> Transport<S, R> {
    /// `prover` is the connection whose keys a `HELLO` or `WELCOME` proves.
    pub(super) fn send_greeting(
        &mut self,
        link: &mut impl Link,
        path: &mut Path,
        greeting: Greeting,
        prover: Option<PeerIndex>,
    ) -> Result<(), Stop> {
        let mut room = link.reserve(path)?;
        let capacity = room.len();
        put(&mut room, greeting)?;
        if let Some(proof) =
            prover.map(|peer| self.keyring.prove(peer, &greeting)).transpose()?.flatten()
        {
            put(&mut room, proof)?;
        }
        let len = capacity - room.len();
        link.commit(len);
        self.meter.total.add_sent(1, len);
        Ok(())
    }

    /// Sends the answers that belong to no connection's turn.
    pub(super) fn send_greetings(&mut self, link: &mut impl Link) {
        while let Some(&(mut path, greeting)) = self.greetings.front() {
            let prover = self.find(&path.address).filter(|_| greeting.kind == kind::WELCOME);
            match self.send_greeting(link, &mut path, greeting, prover) {
                Err(Stop::Link(Blocked::Busy)) => {
                    self.blocked = true;
                    return;
                }
                Err(Stop::Fault(fault)) => self.count(Err(fault)),
                _ => {}
            }
            self.greetings.pop_front();
        }
    }
}
