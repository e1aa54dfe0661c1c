//! What an endpoint counts.

/// Operations of one kind that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Count {
    /// Those that succeeded.
    pub done: u64,
    /// Those that failed or were cancelled.
    pub failed: u64,
}

impl Count {
    #[inline]
    pub(crate) fn add(&mut self, succeeded: bool) {
        if succeeded {
            self.done += 1;
        } else {
            self.failed += 1;
        }
    }
}

/// Peers' accesses, to one window or to all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RemoteCounts {
    /// Writes and plain atomics, once applied.
    pub writes: Count,
    /// Reads and fetching atomics, once the peer has the result.
    pub reads: Count,
}

impl RemoteCounts {
    #[inline]
    pub(crate) fn add(&mut self, returns_data: bool, succeeded: bool) {
        if returns_data { &mut self.reads } else { &mut self.writes }.add(succeeded);
    }
}

/// Every operation that has ended, whether or not its completion is reported or taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Counters {
    /// Sends.
    pub sends: Count,
    /// Receives, and messages in multi-receive buffers.
    pub receives: Count,
    /// Writes and plain atomics.
    pub writes: Count,
    /// Reads and fetching atomics.
    pub reads: Count,
    /// Peers' accesses to the endpoint's windows.
    pub remote: RemoteCounts,
    /// Times that a peer was slowed down for lack of room.
    pub refusals: u64,
}

/// What the endpoint has put on its link, and taken from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Traffic {
    /// Datagrams sent, of every kind.
    pub datagrams_sent: u64,
    /// Their UDP payload.
    pub bytes_sent: u64,
    /// Datagrams received, dropped ones included.
    pub datagrams_received: u64,
    /// Their UDP payload.
    pub bytes_received: u64,
    /// Datagrams whose records had been sent before.
    pub retransmissions: u64,
    /// Times that a peer did not answer in time, and was probed.
    pub timeouts: u64,
    /// Times that a path turned out to need smaller datagrams.
    pub mtu_reductions: u64,
    /// Datagrams that were not muslin's, or were cut short.
    pub dropped_malformed: u64,
    /// Datagrams for a connection that does not exist, and handshakes that are out of date.
    pub dropped_stray: u64,
    /// Datagrams on a keyed connection that were forged, replayed or very late.
    pub dropped_unauthentic: u64,
    /// Datagrams whose records had been consumed already.
    pub dropped_duplicate: u64,
    /// Datagrams that could not be held beyond a gap, or answered, and that come again.
    pub dropped_for_room: u64,
    /// Connections made.
    pub connections: u64,
    /// Connections that peers asked for in vain.
    pub connections_refused: u64,
    /// Idle strangers whose slots were taken back.
    pub peers_reclaimed: u64,
    /// Connections ended because the peer broke the protocol.
    pub violations: u64,
    /// Times that muslin found a fault in itself. It should stay 0.
    pub broken_invariants: u64,
}

impl Traffic {
    #[inline]
    pub(crate) fn add_sent(&mut self, count: u16, len: usize) {
        self.datagrams_sent += u64::from(count);
        self.bytes_sent += u64::from(count) * len as u64;
    }

    #[inline]
    pub(crate) fn add_received(&mut self, len: usize) {
        self.datagrams_received += 1;
        self.bytes_received += len as u64;
    }
}
