//! What the operations keep for each peer.

use super::PeerId;
use super::op::OpId;
use super::ring::Ring;
use crate::Failure;
use crate::fault::{Checked, Fault};
use crate::storage::{Linked, PeerIndex, Peers};
use crate::wire::datagram::Receipt;
use crate::wire::record::{Lane, Signals};

/// Bounds a lane's operations in flight, so that 16-bit counts cannot be mistaken.
pub(super) const MAX_ALLOWANCE: u16 = i16::MAX.unsigned_abs();

/// What a receiver made of a lane's last operation, as its code on the wire. Unless it was
/// accepted, the lane is closed: its records are dropped until the sender resumes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Verdict(u8);

impl Verdict {
    pub(super) const ACCEPTED: Self = Self(0);
    /// Offer it again when invited.
    pub(super) const NO_SLOT: Self = Self(1);
    /// Announce it, and keep its bytes until they are pulled.
    pub(super) const NO_BYTES: Self = Self(2);
    /// Offer it again, behind the refused access that it must not overtake.
    pub(super) const OVERTOOK: Self = Self(3);

    /// Fail it, and offer the later ones again.
    pub(super) const fn failed(why: Failure) -> Self {
        Self(why.code())
    }

    pub(super) fn failure(self) -> Checked<Option<Failure>> {
        if self.0 <= Self::OVERTOOK.0 {
            Ok(None)
        } else {
            Failure::from_code(self.0).ok_or(Fault::Violation).map(Some)
        }
    }
}

/// The receiving end of a lane, which every acknowledgement reports.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    /// Operations accepted whole, modulo 2^16.
    pub(super) accepted: u16,
    pub(super) verdict: Verdict,
}

impl Standing {
    #[inline]
    pub(super) fn read(receipt: Receipt, lane: Lane) -> Self {
        let ((Lane::Messages, [low, high, verdict, ..])
        | (Lane::Accesses, [.., low, high, verdict])) = (lane, receipt);
        Self { accepted: u16::from_le_bytes([low, high]), verdict: Verdict(verdict) }
    }

    #[inline]
    pub(super) fn any_closed(receipt: Receipt) -> bool {
        Lane::BOTH.iter().any(|&lane| !Self::read(receipt, lane).is_open())
    }

    #[inline]
    pub(super) fn is_open(self) -> bool {
        self.verdict == Verdict::ACCEPTED
    }
}

#[derive(Debug, Default)]
pub(super) struct Inbound {
    pub(super) standing: Standing,
    /// The operation that `More` records continue.
    pub(super) landing: Option<OpId>,
}

#[derive(Debug)]
pub(super) struct Outbound {
    /// Waiting to be sent. Only the first can be partly sent.
    pub(super) queue: Ring,
    /// Refused, and to be sent before the queue once the lane resumes.
    pub(super) returned: Ring,
    pub(super) accepted: u16,
    /// Started, and not yet accepted or refused.
    pub(super) in_flight: u16,
    /// The limit on `in_flight`. A refusal lowers it, so that a slow receiver is not flooded.
    pub(super) allowance: u16,
    /// Why the receiver closed the lane, as far as we know.
    pub(super) verdict: Verdict,
    /// The receiver may have room again.
    pub(super) invited: bool,
}

impl Default for Outbound {
    fn default() -> Self {
        Self {
            queue: Ring::default(),
            returned: Ring::default(),
            accepted: 0,
            in_flight: 0,
            allowance: MAX_ALLOWANCE,
            verdict: Verdict::ACCEPTED,
            invited: false,
        }
    }
}

impl Outbound {
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.verdict == Verdict::ACCEPTED
    }
}

/// One `T` for each lane.
#[derive(Debug, Default)]
pub(super) struct Lanes<T> {
    pub(super) messages: T,
    pub(super) accesses: T,
}

impl<T> Lanes<T> {
    #[inline]
    pub(super) fn of(&mut self, lane: Lane) -> &mut T {
        match lane {
            Lane::Messages => &mut self.messages,
            Lane::Accesses => &mut self.accesses,
        }
    }
}

/// The part of a [`Peer`] that ends with its connection.
#[derive(Debug, Default)]
#[cfg_attr(target_os = "none", repr(C))]
pub(super) struct Exchange {
    pub(super) outbound: Lanes<Outbound>,
    pub(super) inbound: Lanes<Inbound>,
    /// Pulls and fetched values, which go before everything else.
    pub(super) urgent: Ring,
    /// Pulled messages and read replies, which take turns with the lanes.
    pub(super) bulk: Ring,
    pub(super) bulk_first: bool,
    /// To be sent.
    pub(super) signals: Signals,

    /// Our transmits that are unfinished, and those of them that have started.
    pub(super) transmits: u32,
    pub(super) started: u32,
    /// Started plain reads. No more start at the type's limit.
    pub(super) reads: u16,
    /// Fenced messages that have not started.
    pub(super) fences: u32,
    /// Other operations that cannot end without the peer.
    pub(super) awaited: u32,
}

impl Exchange {
    #[inline]
    pub(super) fn has_output(&self) -> bool {
        !(self.outbound.messages.queue.is_empty()
            && self.outbound.accesses.queue.is_empty()
            && self.urgent.is_empty()
            && self.bulk.is_empty()
            && self.signals.is_empty())
    }

    #[inline]
    pub(super) fn receipt(&self) -> Receipt {
        let (messages, accesses) = (self.inbound.messages.standing, self.inbound.accesses.standing);
        let ([a, b], [c, d]) = (messages.accepted.to_le_bytes(), accesses.accepted.to_le_bytes());
        [a, b, messages.verdict.0, c, d, accesses.verdict.0]
    }
}

#[derive(Debug, Default)]
#[cfg_attr(target_os = "none", repr(C))]
pub(crate) struct Peer {
    pub(super) generation: u32,
    /// The application added it, so it may touch windows and fill the pool of early messages.
    pub(super) trusted: bool,
    /// The application wants to know if it dies.
    pub(super) watched: bool,
    pub(super) woken: bool,
    pub(super) refused: bool,
    next_woken: Option<PeerIndex>,
    next_refused: Option<PeerIndex>,
    /// Early messages from it and receives that name it, which keep its slot from being reused
    /// while others are free.
    pub(super) mentions: u32,
    pub(super) exchange: Exchange,
}

impl Peer {
    #[inline]
    pub(super) fn id(&self, slot: PeerIndex) -> PeerId {
        PeerId { slot, generation: self.generation }
    }
}

impl Linked<Peers> for Peer {
    #[inline]
    fn link(&mut self) -> &mut Option<PeerIndex> {
        &mut self.next_woken
    }
}

impl Linked<Peers, 1> for Peer {
    fn link(&mut self) -> &mut Option<PeerIndex> {
        &mut self.next_refused
    }
}
