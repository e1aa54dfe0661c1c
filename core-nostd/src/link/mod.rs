//! What carries datagrams: the [`Link`] under an endpoint, and the [`Nic`] under an Ethernet link.

mod ethernet;
mod nic;

pub use ethernet::{
    Ethernet, EthernetConfig, EthernetCounters, EthernetError, FrameQueue, KeepForeign, NicShare,
    ShareError, SharedNic,
};
pub use nic::{Checksum, Frame, Nic, NicInfo, Verdict};

use crate::{Address, Instant};

/// The UDP payload that every link and path must carry: IPv4's 576 bytes, less the headers.
pub const MIN_DATAGRAM: usize = 548;

/// The largest UDP payload that is ever sent: a 9000-byte MTU, less the headers.
pub const MAX_DATAGRAM: usize = 8972;

/// A link's note of how to reach a peer, such as the next hop's MAC address.
///
/// The endpoint keeps one for each peer, so a link needs no table that grows with them. It takes
/// the hop of each datagram that proves to be the peer's, and doubts it when the peer goes quiet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(target_os = "none", repr(align(4)))]
pub struct Hop(pub [u8; 6]);

impl Hop {
    /// The link has to find the way itself.
    pub const UNKNOWN: Self = Self([0; 6]);
}

/// A peer's address and the way to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// The far end.
    pub address: Address,
    /// The link's note for it.
    pub hop: Hop,
}

/// Why a link gave no room for a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_os = "none", repr(u32))]
pub enum Blocked {
    /// No buffer is free for any destination. The endpoint tries again at its next poll.
    Busy,
    /// The link is looking for this destination; others may work. The endpoint retries on a timer.
    Resolving,
    /// The link can never reach this destination: there is no route, or it lacks the IP version.
    Unreachable,
}

/// Moves bursts of datagrams, which are written and read in the link's own memory.
///
/// A link may lose, repeat and reorder datagrams, but delivers none that is damaged. One sent to
/// the link's own address comes back through [`receive`](Link::receive). No call blocks.
pub trait Link {
    /// The address at which peers reach this link.
    fn local_address(&self) -> Address;

    /// The largest datagram that it sends or receives, from [`MIN_DATAGRAM`] to [`MAX_DATAGRAM`].
    fn max_datagram(&self) -> usize;

    /// The largest datagram that it can send to `to`. Asked for each connection, and before
    /// each repeat of its handshake, so a link may look for a route here.
    fn max_datagram_to(&mut self, to: &Address) -> usize {
        let _ = to;
        self.max_datagram()
    }

    /// How many bytes of full datagrams can wait between two polls without loss. A peer keeps no
    /// more than this in flight.
    fn receive_capacity(&self) -> usize;

    /// Hands one bounded burst of arrivals to `deliver`. Returns how many frames or datagrams it
    /// took from the device, whoever they were for: 0 means that it is safe to sleep.
    fn receive(&mut self, now: Instant, deliver: impl FnMut(&Path, &mut [u8])) -> usize;

    /// Lends room for one datagram along `path`, of at least `max_datagram_to` bytes, and may fill
    /// in the hop. Without a [`commit`](Link::commit), the next call lends the room again.
    fn reserve(&mut self, path: &mut Path) -> Result<&mut [u8], Blocked>;

    /// The peer along `path` has gone quiet, perhaps because the hop is out of date.
    fn doubt(&mut self, path: &mut Path) {
        path.hop = Hop::UNKNOWN;
    }

    /// Queues the first `len` bytes of the room last reserved.
    fn commit(&mut self, len: usize);

    /// Reserves and commits up to `count` datagrams. `write` fills each room and gives its length, or
    /// none to stop. It exists for speed alone: a link may queue fewer, and the rest then go singly.
    #[inline]
    fn queue_many(
        &mut self,
        path: &mut Path,
        count: usize,
        mut write: impl FnMut(&mut [u8]) -> Option<usize>,
    ) -> Result<(), Blocked> {
        for _ in 0..count {
            let Some(len) = write(self.reserve(path)?) else { break };
            self.commit(len);
        }
        Ok(())
    }

    /// Starts everything queued on its way. Returns false if the device left some for a later
    /// call. Called at every poll, so it must cost next to nothing when idle.
    fn flush(&mut self) -> bool;
}
