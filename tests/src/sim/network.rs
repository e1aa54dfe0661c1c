//! A test's controls over the simulated network.

use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use muslin_core::link::{Ethernet, EthernetConfig};
use muslin_core::{Address, Instant};

use super::faults::Faults;
use super::nic::{NicSpec, SimNic};
use super::switch::{Arrival, Captured, Port, Socket, Stats, Switch, Transit};

/// A handle on one switch and its clock. Clones refer to the same network.
///
/// The same seed and the same calls give the same frames at the same times.
#[derive(Clone)]
pub struct Network(Rc<RefCell<Switch>>);

impl Network {
    /// An empty network with the default [`Faults`], at time zero.
    pub fn new(seed: u64) -> Self {
        Self(Rc::new(RefCell::new(Switch::new(seed))))
    }

    pub(super) fn switch(&self) -> RefMut<'_, Switch> {
        self.0.borrow_mut()
    }

    /// The settings of host `number`: 10.0.0.1/16 for host 0 and so on, at the default port.
    pub fn config(number: usize) -> EthernetConfig {
        let ip = Ipv4Addr::from_bits(0x0a00_0001 + number as u32);
        let address = Address::new(ip.into(), Address::DEFAULT_PORT);
        EthernetConfig { prefix: 16, ..EthernetConfig::new(address) }
    }

    /// A link with the [settings](Self::config) of host `number`, on a new default device.
    ///
    /// To replace a host, drop its link and ask for the same number again.
    pub fn host(&self, number: usize) -> Ethernet<SimNic> {
        self.host_with(Self::config(number), NicSpec::default())
    }

    /// A link with `config`, on a new device of the kind `spec`.
    ///
    /// # Panics
    /// If the link refuses `config`.
    pub fn host_with(&self, config: EthernetConfig, spec: NicSpec) -> Ethernet<SimNic> {
        Ethernet::new(self.plug(spec), config).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Plugs a new device into a new port.
    pub fn plug(&self, spec: NicSpec) -> SimNic {
        let port = Port(self.switch().sockets.len());
        let [a, b, c, d] = (port.0 as u32).to_be_bytes();
        let mac = spec.mac.unwrap_or([0x02, 0x51, a, b, c, d]);
        self.switch().sockets.push(Socket {
            carrier: true,
            max_frame: spec.max_frame,
            ring_frames: spec.receive_frames,
            ring: VecDeque::new(),
            drained_at: Instant::ZERO,
        });
        let replaced = self.switch().by_mac.insert(mac, port);
        if let Some(replaced) = replaced {
            self.unplug(replaced);
        }
        SimNic::new(self.clone(), port, mac, spec)
    }

    /// Cuts off the device at `port` for good, and empties its receive ring.
    pub fn unplug(&self, port: Port) {
        let mut switch = self.switch();
        switch.by_mac.retain(|_, plugged| *plugged != port);
        switch.sockets[port.0].carrier = false;
        switch.sockets[port.0].ring.clear();
    }

    /// Takes the link at `port` down or up. While it is down, frames to and from it are dropped.
    pub fn set_carrier(&self, port: Port, is_up: bool) {
        self.switch().sockets[port.0].carrier = is_up;
    }

    /// The virtual time.
    pub fn now(&self) -> Instant {
        self.switch().now
    }

    /// When the next frame in flight arrives. Those that [have arrived](Self::waiting) do not count.
    pub fn next_event(&self) -> Option<Instant> {
        self.switch().next_arrival()
    }

    /// Moves the clock forward to `time`, if that is later, and lands the frames that are due.
    pub fn advance_to(&self, time: Instant) {
        let mut switch = self.switch();
        switch.now = switch.now.max(time);
        switch.land();
    }

    /// Moves the clock forward by `duration`.
    pub fn advance(&self, duration: Duration) {
        self.advance_to(self.now() + duration);
    }

    /// How many frames wait in the receive ring at `port`.
    pub fn waiting(&self, port: Port) -> usize {
        self.switch().sockets[port.0].ring.len()
    }

    /// Sets the faults in every direction, replacing any that a direction had of its own.
    pub fn set_faults(&self, faults: Faults) {
        let mut switch = self.switch();
        switch.faults = faults;
        switch.faults_between.clear();
    }

    /// Sets the faults on the way from `from` to `to`, but not on the way back.
    pub fn set_faults_between(&self, from: Port, to: Port, faults: Faults) {
        self.switch().faults_between.insert((from, to), faults);
    }

    /// Drops what is sent from now on between the two sides, in both directions.
    pub fn partition(&self, left: &[Port], right: &[Port]) {
        let pairs = left.iter().flat_map(|&a| right.iter().flat_map(move |&b| [(a, b), (b, a)]));
        self.switch().severed.extend(pairs);
    }

    /// Ends every partition.
    pub fn heal(&self) {
        self.switch().severed.clear();
    }

    /// Drops the frames that `filter` chooses, in place of any earlier filter. It must not call
    /// the network.
    pub fn drop_if(&self, filter: impl FnMut(&Transit<'_>) -> bool + 'static) {
        self.switch().drop_if = Some(Box::new(filter));
    }

    /// Removes the filter.
    pub fn clear_filter(&self) {
        self.switch().drop_if = None;
    }

    /// Starts to record every frame that is sent.
    pub fn start_capture(&self) {
        self.switch().capture = Some(Vec::new());
    }

    /// Stops recording, and returns the frames in the order sent.
    pub fn take_capture(&self) -> Vec<Captured> {
        self.switch().capture.take().unwrap_or_default()
    }

    /// Sends a recorded frame again through the present faults, even if its sender is gone.
    pub fn replay(&self, captured: &Captured) {
        self.switch().forward(captured.from, &captured.frame);
    }

    /// Puts any bytes straight into the receive ring at `to`. No device vouches for them.
    pub fn inject(&self, to: Port, frame: &[u8]) {
        self.switch().enter_ring(to, Arrival { bytes: frame.to_vec(), sound: false });
    }

    /// What has become of frames so far.
    pub fn stats(&self) -> Stats {
        self.switch().stats
    }
}
