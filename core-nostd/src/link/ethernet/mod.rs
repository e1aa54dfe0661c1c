//! The adaptor that makes a [`Link`] of any [`Nic`]: UDP over IPv4 over Ethernet.

mod checksum;
mod config;
mod control;
mod counters;
mod datagram;
mod foreign;
mod headers;
mod neighbours;
mod queue;
mod shared;

use core::mem::replace;
use core::net::IpAddr;
use core::ops::Range;

pub use config::{EthernetConfig, EthernetError};
pub use counters::EthernetCounters;
pub use foreign::KeepForeign;
pub use queue::FrameQueue;
pub use shared::{NicShare, ShareError, SharedNic};

use self::config::Station;
use self::control::Control;
use self::counters::Outcome;
use self::datagram::{Destination, Heading};
use self::headers::{Envelope, IP_AND_UDP};
use super::{Blocked, Frame, Hop, Link, MIN_DATAGRAM, Nic, Path, Verdict};
use crate::{Address, Instant};

/// Room for two datagrams from the link to itself: one of data and its acknowledgement.
const LOOPBACK_BYTES: usize = 2 * (queue::OVERHEAD + MIN_DATAGRAM);

/// A [`Link`] over the Ethernet device `N`, whose traffic is ordinary routable UDP over IPv4.
///
/// It resolves and answers ARP, answers pings of up to 1500 bytes, and neither sends nor takes IP
/// fragments. A [`Hop`] is the next hop's MAC address, taken from the frames that a peer sends, so
/// ARP is needed only to speak first.
///
/// Frames that are not its own go back to the device as [`Verdict::Foreign`]. Wrap the device in
/// [`KeepForeign`] to run another IP stack on them, and in [`SharedNic`] to run several links.
#[cfg_attr(target_os = "none", repr(C))]
pub struct Ethernet<N> {
    offloads_checksum: bool,
    reserved: Reserved,
    station: Station,
    counters: EthernetCounters,
    control: Control,
    loopback: FrameQueue<[u8; LOOPBACK_BYTES]>,
    nic: N,
}

/// Where the room last lent is.
#[derive(Clone, Copy)]
enum Reserved {
    Nowhere,
    Loopback,
    Device(Destination),
}

impl<N: Nic> Ethernet<N> {
    /// Puts `nic` on the network that `config` describes. The first flush announces its address.
    ///
    /// # Errors
    /// If `config` contradicts itself or asks for more than the device can do.
    pub fn new(nic: N, config: EthernetConfig) -> Result<Self, EthernetError> {
        let info = nic.info();
        let station = Station::new(&config, &info)?;
        Ok(Self {
            nic,
            offloads_checksum: info.offloads_checksum,
            reserved: Reserved::Nowhere,
            counters: EthernetCounters::default(),
            control: Control::new(&station),
            loopback: FrameQueue::new([0; LOOPBACK_BYTES]),
            station,
        })
    }

    /// What the link has dropped or handed on so far.
    pub fn counters(&self) -> &EthernetCounters {
        &self.counters
    }

    /// The device.
    pub fn nic(&self) -> &N {
        &self.nic
    }

    /// The device, on which the application may send frames of its own. Any room that the link
    /// has lent is withdrawn.
    pub fn nic_mut(&mut self) -> &mut N {
        self.reserved = Reserved::Nowhere;
        &mut self.nic
    }

    /// Closes the link and returns its device.
    pub fn into_nic(self) -> N {
        self.nic
    }

    #[inline]
    fn headers_len(&self) -> usize {
        Envelope::len(self.station.vlan) + IP_AND_UDP
    }

    /// Where in a frame a datagram can be.
    #[inline]
    fn payload(&self) -> Range<usize> {
        self.headers_len()..self.headers_len() + self.station.max_datagram
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    fn commit_frame(&mut self, heading: &Heading) -> Option<()> {
        let left = self.station.encode(self.nic.reserve()?, heading, self.offloads_checksum)?;
        self.nic.commit(self.headers_len() + heading.len, left);
        Some(())
    }

    #[inline]
    fn try_commit(&mut self, len: usize) -> Option<()> {
        match &self.reserved {
            Reserved::Device(to) => self.commit_frame(&self.station.heading(to, len)),
            Reserved::Loopback if len <= MIN_DATAGRAM => self.loopback.commit(len).map(drop),
            Reserved::Loopback | Reserved::Nowhere => None,
        }
    }
}

impl<N: Nic> Link for Ethernet<N> {
    fn local_address(&self) -> Address {
        self.station.address()
    }

    fn max_datagram(&self) -> usize {
        self.station.max_datagram
    }

    fn max_datagram_to(&mut self, to: &Address) -> usize {
        if *to == self.local_address() { MIN_DATAGRAM } else { self.max_datagram() }
    }

    fn receive_capacity(&self) -> usize {
        self.nic.info().receive_frames.saturating_mul(self.max_datagram())
    }

    // On bare metal its frame must not lie under all that a poll sends.
    #[cfg_attr(not(target_os = "none"), inline)]
    #[cfg_attr(target_os = "none", inline(never))]
    fn receive(&mut self, now: Instant, mut deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        let Self { nic, station, counters, control, loopback, reserved, .. } = self;
        control.now = now;
        *reserved = Reserved::Nowhere;
        let mut taken = nic.receive(|Frame { bytes, checksum_verified }| {
            let outcome = match Envelope::open(bytes) {
                Some((envelope, packet)) if station.owns(&envelope, packet) => {
                    match station.decode(&envelope, packet, checksum_verified) {
                        Ok((path, payload)) => {
                            deliver(&path, payload);
                            return Verdict::Consumed;
                        }
                        Err(outcome) => outcome,
                    }
                }
                _ => control.receive(station, bytes, counters),
            };
            core::hint::cold_path();
            counters.count(outcome);
            if matches!(outcome, Outcome::Foreign) { Verdict::Foreign } else { Verdict::Consumed }
        });
        if !loopback.is_empty() {
            let path = Path { address: station.address(), hop: Hop(station.mac) };
            while let Some(payload) = loopback.pop() {
                deliver(&path, payload);
                taken += 1;
            }
        }
        // Answers go ahead of the endpoint's datagrams, which could keep the device full for ever.
        if control.has_answers() {
            control.send_answers(nic);
        }
        taken
    }

    #[inline]
    fn reserve(&mut self, path: &mut Path) -> Result<&mut [u8], Blocked> {
        self.reserved = Reserved::Nowhere;
        let IpAddr::V4(ip) = path.address.ip() else { return Err(Blocked::Unreachable) };
        let (ip, port) = (ip.octets(), path.address.port().into());
        if ip == self.station.ip && port == self.station.port {
            let room = self.loopback.reserve(MIN_DATAGRAM).ok_or(Blocked::Busy)?;
            self.reserved = Reserved::Loopback;
            return Ok(room);
        }
        if path.hop == Hop::UNKNOWN {
            path.hop = Hop(self.control.resolve(&self.station, &mut self.nic, ip)?);
        }
        let payload = self.payload();
        let room =
            self.nic.reserve().and_then(|room| room.get_mut(payload)).ok_or(Blocked::Busy)?;
        self.reserved = Reserved::Device(Destination { mac: path.hop.0, ip, port });
        Ok(room)
    }

    #[inline]
    fn commit(&mut self, len: usize) {
        if self.try_commit(len).is_none() {
            self.counters.unsent += 1;
        }
        self.reserved = Reserved::Nowhere;
    }

    /// Works out the headers once. Datagrams to itself are left to go one by one.
    #[inline]
    fn queue_many(
        &mut self,
        path: &mut Path,
        count: usize,
        mut write: impl FnMut(&mut [u8]) -> Option<usize>,
    ) -> Result<(), Blocked> {
        self.reserve(path)?;
        let Reserved::Device(to) = replace(&mut self.reserved, Reserved::Nowhere) else {
            return Ok(());
        };
        let (payload, mut heading) = (self.payload(), self.station.heading(&to, 0));
        for _ in 0..count {
            let room = self.nic.reserve().and_then(|frame| frame.get_mut(payload.clone()));
            let Some(len) = write(room.ok_or(Blocked::Busy)?) else { break };
            if len != heading.len {
                heading = self.station.heading(&to, len);
            }
            self.counters.unsent += u64::from(self.commit_frame(&heading).is_none());
        }
        Ok(())
    }

    #[inline]
    fn flush(&mut self) -> bool {
        if self.control.has_answers() {
            self.reserved = Reserved::Nowhere;
            self.control.send_answers(&mut self.nic);
        }
        // What waits in the loopback needs another poll too, and no device would wake the caller.
        self.nic.flush() && !self.control.has_answers() && self.loopback.is_empty()
    }
}
