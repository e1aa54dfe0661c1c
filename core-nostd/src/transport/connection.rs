//! What the transport keeps for each peer, and for each packet in flight.

use super::congestion::Congestion;
use super::reorder::Held;
use super::rtt::RoundTrip;
use super::timers::Due;
use crate::link::Path;
use crate::storage::{Id, Linked, PeerIndex, Peers, Queue};
use crate::wire::Serial;
use crate::wire::datagram::stream_tag;
use crate::{Failure, Instant};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    /// The slot stands for no peer.
    #[default]
    Vacant,
    Idle,
    Connecting,
    Open,
    /// Nothing more is consumed, so that the acknowledgement in `CLOSE` is final.
    Closing,
}

/// How soon the peer is owed an acknowledgement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AckOwed {
    #[default]
    None,
    /// When the connection's timer next fires.
    Lazily,
    /// Once the application has had a chance to answer.
    Promptly,
    Now,
}

#[derive(Debug, Default)]
#[cfg_attr(target_os = "none", repr(C))]
pub(crate) struct Connection {
    pub(crate) state: State,
    /// Why the last connection ended, until the application has been told.
    pub(crate) notice: Option<Failure>,
    pub(super) in_ready_queue: bool,
    /// When the peer was last heard, in the wrapping ticks of [`Instant::ticks`].
    pub(super) heard_at: u16,
    pub(super) session: Session,
    next_ready: Option<PeerIndex>,
    pub(super) next_in_bucket: Option<PeerIndex>,
    /// Our name for the connection. It outlives it, so that an old cookie cannot open another.
    pub(super) local_tag: u32,
    pub(crate) path: Path,
}

/// The part of a [`Connection`] that starts afresh each time it is made.
#[derive(Debug, Default)]
#[cfg_attr(target_os = "none", repr(C))]
pub(super) struct Session {
    pub(super) remote_services: u8,
    /// Rounds in a row that lost only large packets.
    pub(super) large_losses: u8,
    /// `retry_at` ends the wait for packets that later ones overtook.
    pub(super) has_suspects: bool,
    /// Packets went out between two polls, so their time is not known yet.
    pub(super) unstamped: bool,
    /// Timeouts in a row.
    pub(super) timeouts: u8,
    /// What an unauthenticated datagram said of the connection since the peer was last heard.
    pub(super) rumour: Option<Failure>,
    /// A timeout calls for a `HELLO`, a `CLOSE` or a bare request for acknowledgement.
    pub(super) probe_owed: bool,
    /// A timeout lets one packet be sent again whatever the window.
    pub(super) resend_allowed: bool,
    pub(super) unacknowledged: u8,
    pub(super) ack: AckOwed,

    /// The largest datagram that both ends take, and the largest that the path seems to.
    pub(super) agreed_datagram: u16,
    pub(super) max_datagram: u16,
    /// How many packets are in `sent`.
    pub(super) unconsumed: u16,
    /// How many of them are on their way, and how many wait to be sent again.
    pub(super) in_flight: u16,
    pub(super) lost: u16,
    pub(super) congestion: Congestion,

    /// The tag in the datagrams that we send. While connecting, the cookie that the peer sent.
    pub(super) sending_tag: u32,
    pub(super) remote_instance: u32,

    pub(super) next_number: Serial,
    pub(super) send_position: Serial,
    /// The latest of our packet numbers that the peer has seen.
    pub(super) echoed: Serial,
    /// Packets that the peer has not consumed, in stream order.
    pub(super) sent: Queue<Packets>,
    pub(super) rtt: RoundTrip,
    pub(super) retry_at: Option<Due>,

    pub(super) receive_position: Serial,
    pub(super) latest_seen: Serial,
    pub(super) held: Held,
}

impl Session {
    /// Moves a packet to `fate`, keeping the counts true. A train can only be settled.
    #[inline]
    pub(super) fn set_fate<M>(&mut self, packet: &mut Packet<M>, fate: Fate) {
        let flying = |fate| u16::from(matches!(fate, Fate::InFlight | Fate::Suspect));
        let lost = |fate| u16::from(fate == Fate::Lost);
        let count = 1 + packet.followers();
        self.in_flight = self.in_flight + count * flying(fate) - count * flying(packet.fate);
        self.lost = self.lost + lost(fate) - lost(packet.fate);
        packet.fate = fate;
    }
}

impl Connection {
    /// The peer's name for an open connection.
    #[inline]
    pub(super) fn remote_tag(&self) -> u32 {
        // Mixing the same sender in again takes it out.
        stream_tag(self.session.sending_tag, self.local_tag)
    }

    /// The tag in the datagrams of an open connection that are for us.
    #[inline]
    pub(super) fn receiving_tag(&self) -> u32 {
        stream_tag(self.local_tag, self.remote_tag())
    }
}

impl Linked<Peers> for Connection {
    fn link(&mut self) -> &mut Option<PeerIndex> {
        &mut self.next_ready
    }
}

impl Linked<Peers, 1> for Connection {
    fn link(&mut self) -> &mut Option<PeerIndex> {
        &mut self.next_in_bucket
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Packets {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(target_os = "none", repr(u32))]
pub(super) enum Fate {
    /// The peer has it, or it has not been sent yet.
    #[default]
    Settled,
    InFlight,
    /// A later packet arrived first.
    Suspect,
    Lost,
}

/// A packet that the peer has not consumed. Sent again, it keeps its place under a new number.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Packet<M> {
    pub(super) next: Option<Id<Packets>>,
    pub(super) position: Serial,
    pub(super) span: u16,
    pub(super) len: u16,
    pub(super) number: Serial,
    pub(super) fate: Fate,
    /// Its times are good enough to measure the round trip.
    pub(super) timed: bool,
    /// It went out after the last poll, which its times are still those of.
    pub(super) unstamped: bool,
    pub(super) resent: bool,
    /// How many more it stands for, if it leads a [train](super::train).
    pub(super) followers: u8,
    pub(super) first_sent_at: Instant,
    pub(super) sent_at: Instant,
    pub(super) manifest: M,
}

impl<M> Packet<M> {
    #[inline]
    pub(super) fn end(&self) -> Serial {
        self.position.plus(self.span)
    }
}

impl<M> Linked<Packets> for Packet<M> {
    fn link(&mut self) -> &mut Option<Id<Packets>> {
        &mut self.next
    }
}
