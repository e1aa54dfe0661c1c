//! What an Ethernet link did not deliver, by reason.

/// Counts of the frames that an [`Ethernet`](super::Ethernet) link dropped or handed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct EthernetCounters {
    /// Handed on: for another host, VLAN, port or protocol, or not to be recognised.
    pub foreign: u64,
    /// Cut short, or with lengths that contradict each other.
    pub malformed: u64,
    /// With a wrong IPv4, UDP or ICMP checksum.
    pub bad_checksum: u64,
    /// From an address that no peer can have, such as a multicast one or the link's own.
    pub bad_source: u64,
    /// The first fragments of datagrams and pings. Later ones name no port, so they are foreign.
    pub fragments: u64,
    /// Datagrams longer than the MTU allows.
    pub oversized: u64,
    /// ARP requests and pings whose answer found no room.
    pub unanswered: u64,
    /// Datagrams committed without a reservation, or beyond it.
    pub unsent: u64,
    /// ARP packets in which another device claimed this link's IP address.
    pub address_conflicts: u64,
}

/// Why a frame yields no datagram.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Answered,
    Foreign,
    Malformed,
    BadChecksum,
    BadSource,
    Fragment,
    Oversized,
    Unanswered,
}

impl EthernetCounters {
    pub(super) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Answered => return,
            Outcome::Foreign => &mut self.foreign,
            Outcome::Malformed => &mut self.malformed,
            Outcome::BadChecksum => &mut self.bad_checksum,
            Outcome::BadSource => &mut self.bad_source,
            Outcome::Fragment => &mut self.fragments,
            Outcome::Oversized => &mut self.oversized,
            Outcome::Unanswered => &mut self.unanswered,
        } += 1;
    }
}
