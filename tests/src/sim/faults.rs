//! What can go wrong between two ports.

use std::time::Duration;

/// The faults on the way from one port to another. Chances are for each frame, from 0 to 1.
///
/// The default is a perfect wire with a delay of 5 µs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Faults {
    /// The chance that a frame is lost.
    pub loss: f64,
    /// Losses of several frames in a row.
    pub burst_loss: Option<BurstLoss>,
    /// The chance that a frame arrives twice. The copy is late, as a reordered frame is.
    pub duplication: f64,
    /// The chance that a frame is held back, so that later ones overtake it.
    pub reordering: f64,
    /// The longest that a reordered frame or a copy is held back.
    pub reorder_delay: Duration,
    /// The chance that one bit of a UDP payload is flipped, which its checksum always catches.
    pub corruption: f64,
    /// The least time that a frame takes.
    pub delay: Duration,
    /// The most that is added to `delay` at random. It keeps frames in order.
    pub jitter: Duration,
    /// The longest IP packet that passes. Longer ones vanish, with no ICMP message.
    pub path_mtu: Option<usize>,
    /// A rate limit before the receiver. All senders that have one share its queue.
    pub bottleneck: Option<Bottleneck>,
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            loss: 0.0,
            burst_loss: None,
            duplication: 0.0,
            reordering: 0.0,
            reorder_delay: Duration::from_micros(50),
            corruption: 0.0,
            delay: Duration::from_micros(5),
            jitter: Duration::ZERO,
            path_mtu: None,
            bottleneck: None,
        }
    }
}

/// Losses of consecutive frames in one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BurstLoss {
    /// The chance that a frame starts a burst.
    pub chance: f64,
    /// How many frames a burst takes.
    pub frames: u32,
}

/// A switch port that sends at a fixed rate, and drops what its queue cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bottleneck {
    /// The rate, counting each frame from its Ethernet header on.
    pub bits_per_second: u64,
    /// The most that can wait, the frame being sent included.
    pub queue_bytes: usize,
}

impl Bottleneck {
    /// How long `bytes` take to leave.
    pub(super) fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_nanos((bytes as u64 * 8_000_000_000).div_ceil(self.bits_per_second))
    }
}
