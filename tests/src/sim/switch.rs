//! The switch: frames in flight, and the faults that befall them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use muslin_core::Instant;

use super::faults::Faults;
use super::frame::{packet_offset, udp_payload_range};

/// A socket of the switch. Each device gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(pub(super) usize);

/// A frame on its way to one port, as a filter sees it.
#[derive(Clone, Copy, Debug)]
pub struct Transit<'a> {
    /// The sender.
    pub from: Port,
    /// The receiver.
    pub to: Port,
    /// From the Ethernet header on.
    pub frame: &'a [u8],
}

/// A frame as it entered the switch, before any fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Captured {
    /// When it was sent.
    pub at: Instant,
    /// The sender.
    pub from: Port,
    /// From the Ethernet header on.
    pub frame: Vec<u8>,
}

/// What has become of frames so far. After `sent`, a broadcast counts once for each receiver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Entered the switch.
    pub sent: u64,
    /// The bytes of those.
    pub sent_bytes: u64,
    /// Reached a device's receive ring.
    pub delivered: u64,
    /// Sent on twice.
    pub duplicated: u64,
    /// Held back.
    pub reordered: u64,
    /// Sent on with a bit flipped.
    pub corrupted: u64,
    /// Dropped at random, singly or in a burst.
    pub lost: u64,
    /// Dropped by the filter.
    pub filtered: u64,
    /// Dropped at a partition.
    pub partitioned: u64,
    /// Dropped as too long for the path or the receiver.
    pub too_long: u64,
    /// Dropped by a bottleneck's full queue.
    pub queue_full: u64,
    /// Dropped by a full receive ring.
    pub ring_full: u64,
    /// Dropped because either end had no carrier, or no device has the MAC address.
    pub unconnected: u64,
}

impl Stats {
    /// How many frames were dropped, for whatever reason.
    pub fn dropped(&self) -> u64 {
        self.lost
            + self.filtered
            + self.partitioned
            + self.too_long
            + self.queue_full
            + self.ring_full
            + self.unconnected
    }
}

/// A frame bound for one port.
pub(super) struct Arrival {
    pub bytes: Vec<u8>,
    /// A device that checks checksums would find this one right.
    pub sound: bool,
}

/// The switch's side of a device.
pub(super) struct Socket {
    pub carrier: bool,
    pub max_frame: usize,
    pub ring_frames: usize,
    pub ring: VecDeque<Arrival>,
    /// When the bottleneck before this port will have sent all that it holds.
    pub drained_at: Instant,
}

/// What one frame's fate leaves for the next in the same direction.
#[derive(Default)]
struct Direction {
    burst_left: u32,
    last_arrival: Instant,
}

type Filter = Box<dyn FnMut(&Transit<'_>) -> bool>;

pub(super) struct Switch {
    pub now: Instant,
    pub sockets: Vec<Socket>,
    /// The devices that are plugged in.
    pub by_mac: BTreeMap<[u8; 6], Port>,
    pub faults: Faults,
    pub faults_between: BTreeMap<(Port, Port), Faults>,
    pub severed: BTreeSet<(Port, Port)>,
    pub drop_if: Option<Filter>,
    pub capture: Option<Vec<Captured>>,
    pub stats: Stats,
    /// Frame buffers for reuse.
    pub spare: Vec<Vec<u8>>,
    rng: Rng,
    directions: BTreeMap<(Port, Port), Direction>,
    /// By time of arrival, then by order of departure.
    in_flight: BTreeMap<(Instant, u64), (Port, Arrival)>,
    departures: u64,
}

impl Switch {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Instant::ZERO,
            sockets: Vec::new(),
            by_mac: BTreeMap::new(),
            faults: Faults::default(),
            faults_between: BTreeMap::new(),
            severed: BTreeSet::new(),
            drop_if: None,
            capture: None,
            stats: Stats::default(),
            spare: Vec::new(),
            rng: Rng::with_seed(seed),
            directions: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            departures: 0,
        }
    }

    pub fn next_arrival(&self) -> Option<Instant> {
        self.in_flight.first_key_value().map(|(&(at, _), _)| at)
    }

    /// Moves the frames that are due into their receive rings.
    pub fn land(&mut self) {
        while let Some(first) = self.in_flight.first_entry().filter(|at| at.key().0 <= self.now) {
            let (to, arrival) = first.remove();
            self.enter_ring(to, arrival);
        }
    }

    pub fn enter_ring(&mut self, to: Port, arrival: Arrival) {
        let socket = &mut self.sockets[to.0];
        let reason = if !socket.carrier {
            &mut self.stats.unconnected
        } else if arrival.bytes.len() > socket.max_frame {
            &mut self.stats.too_long
        } else if socket.ring.len() >= socket.ring_frames {
            &mut self.stats.ring_full
        } else {
            self.stats.delivered += 1;
            return socket.ring.push_back(arrival);
        };
        *reason += 1;
        self.spare.push(arrival.bytes);
    }

    /// Takes a frame from a device.
    pub fn transmit(&mut self, from: Port, frame: &[u8]) {
        self.stats.sent += 1;
        self.stats.sent_bytes += frame.len() as u64;
        if let Some(capture) = &mut self.capture {
            capture.push(Captured { at: self.now, from, frame: frame.to_vec() });
        }
        if self.sockets[from.0].carrier {
            self.forward(from, frame);
        } else {
            self.stats.unconnected += 1;
        }
    }

    /// Sends `frame` towards the ports that its destination names, but never back to `from`.
    pub fn forward(&mut self, from: Port, frame: &[u8]) {
        let mac: &[u8; 6] = frame.first_chunk().expect("a frame starts with its destination");
        if mac[0] & 1 == 1 {
            let others: Vec<_> = self.by_mac.values().copied().filter(|&to| to != from).collect();
            for to in others {
                self.carry(Transit { from, to, frame });
            }
        } else if let Some(&to) = self.by_mac.get(mac).filter(|&&to| to != from) {
            self.carry(Transit { from, to, frame });
        } else {
            self.stats.unconnected += 1;
        }
    }

    fn carry(&mut self, transit: Transit<'_>) {
        let faults = *self.faults_between.get(&(transit.from, transit.to)).unwrap_or(&self.faults);
        let Some(on_time) = self.arrival_time(&transit, &faults) else { return };
        if self.happens(faults.duplication) {
            self.stats.duplicated += 1;
            let late = on_time + self.up_to(faults.reorder_delay);
            self.launch(&transit, &faults, late);
        }
        let mut at = on_time;
        if self.happens(faults.reordering) {
            self.stats.reordered += 1;
            at = at + self.up_to(faults.reorder_delay);
        }
        self.launch(&transit, &faults, at);
    }

    /// When the frame arrives unless it is held back, or none if it is dropped.
    fn arrival_time(&mut self, transit: &Transit<'_>, faults: &Faults) -> Option<Instant> {
        let &Transit { from, to, frame } = transit;
        let reason = if self.severed.contains(&(from, to)) {
            &mut self.stats.partitioned
        } else if self.drop_if.as_mut().is_some_and(|drop_if| drop_if(transit)) {
            &mut self.stats.filtered
        } else if faults.path_mtu.is_some_and(|mtu| frame.len() > packet_offset(frame) + mtu) {
            &mut self.stats.too_long
        } else if self.is_in_burst((from, to), faults) || self.happens(faults.loss) {
            &mut self.stats.lost
        } else if let Some(departure) = self.leave_queue(transit, faults) {
            return Some(self.add_jitter((from, to), faults, departure + faults.delay));
        } else {
            &mut self.stats.queue_full
        };
        *reason += 1;
        None
    }

    fn is_in_burst(&mut self, ends: (Port, Port), faults: &Faults) -> bool {
        let Some(burst) = faults.burst_loss else { return false };
        let starts = self.happens(burst.chance);
        let left = &mut self.directions.entry(ends).or_default().burst_left;
        if *left == 0 && starts {
            *left = burst.frames;
        }
        let is_lost = *left > 0;
        *left = left.saturating_sub(1);
        is_lost
    }

    /// When the frame has passed any bottleneck, or none if its queue is full.
    fn leave_queue(&mut self, transit: &Transit<'_>, faults: &Faults) -> Option<Instant> {
        let Some(bottleneck) = faults.bottleneck else { return Some(self.now) };
        let drained_at = &mut self.sockets[transit.to.0].drained_at;
        let departure = self.now.max(*drained_at) + bottleneck.time_for(transit.frame.len());
        (departure <= self.now + bottleneck.time_for(bottleneck.queue_bytes)).then(|| {
            *drained_at = departure;
            departure
        })
    }

    fn add_jitter(&mut self, ends: (Port, Port), faults: &Faults, earliest: Instant) -> Instant {
        if faults.jitter.is_zero() {
            return earliest;
        }
        let at = earliest + self.up_to(faults.jitter);
        let last = &mut self.directions.entry(ends).or_default().last_arrival;
        *last = at.max(*last);
        *last
    }

    fn launch(&mut self, transit: &Transit<'_>, faults: &Faults, at: Instant) {
        let mut bytes = self.spare.pop().unwrap_or_default();
        transit.frame.clone_into(&mut bytes);
        let mut sound = true;
        if self.happens(faults.corruption)
            && let Some(payload) = udp_payload_range(&bytes).filter(|range| !range.is_empty())
        {
            // Drawn as a u32, so that a seed means the same on 32-bit machines.
            let index = self.rng.u32(payload.start as u32..payload.end as u32) as usize;
            bytes[index] ^= 1 << self.rng.u8(..8);
            self.stats.corrupted += 1;
            sound = false;
        }
        self.departures += 1;
        self.in_flight.insert((at, self.departures), (transit.to, Arrival { bytes, sound }));
    }

    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_nanos(self.rng.u64(..=most.as_nanos() as u64))
    }
}
