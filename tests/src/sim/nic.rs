//! A simulated device, which also checks that its user keeps to the [`Nic`] contract.

use std::collections::VecDeque;

use muslin_core::link::{Checksum, Frame, Hop, Nic, NicInfo, Verdict};

use super::frame::finish_udp_checksum;
use super::network::Network;
use super::switch::Port;

/// What kind of device to [plug in](Network::plug). The default is a roomy one with no offloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NicSpec {
    /// Its MAC address, or none for a new one. A device that has it already is unplugged.
    pub mac: Option<[u8; 6]>,
    /// The longest frame that it sends and receives.
    pub max_frame: usize,
    /// How many frames its receive ring holds.
    pub receive_frames: usize,
    /// The most frames that one `receive` hands over.
    pub receive_burst: usize,
    /// How many frames can be committed and not yet sent.
    pub transmit_frames: usize,
    /// The most frames that one `flush` sends.
    pub transmit_burst: usize,
    /// Whether it finishes UDP checksums, and vouches for those of frames that were not corrupted.
    pub offloads_checksum: bool,
}

impl NicSpec {
    /// The default, for use in constants.
    pub const ROOMY: Self = Self {
        mac: None,
        max_frame: 1514,
        receive_frames: 1024,
        receive_burst: 32,
        transmit_frames: 256,
        transmit_burst: usize::MAX,
        offloads_checksum: false,
    };
}

impl Default for NicSpec {
    fn default() -> Self {
        Self::ROOMY
    }
}

/// A device on a [`Network`]. Dropping it unplugs it.
pub struct SimNic {
    network: Network,
    port: Port,
    mac: [u8; 6],
    spec: NicSpec,
    /// Keeps its old contents, as a real buffer does.
    room: Vec<u8>,
    is_reserved: bool,
    committed: VecDeque<Vec<u8>>,
    foreign: u64,
}

impl SimNic {
    pub(super) fn new(network: Network, port: Port, mac: [u8; 6], spec: NicSpec) -> Self {
        let (room, committed) = (vec![0xa5; spec.max_frame], VecDeque::new());
        Self { network, port, mac, spec, room, is_reserved: false, committed, foreign: 0 }
    }

    /// Where it is plugged in.
    pub fn port(&self) -> Port {
        self.port
    }

    /// The hop by which other links reach it without ARP.
    pub fn hop(&self) -> Hop {
        Hop(self.mac)
    }

    /// How many frames were handed back as [`Verdict::Foreign`].
    pub fn foreign(&self) -> u64 {
        self.foreign
    }
}

impl Nic for SimNic {
    fn info(&self) -> NicInfo {
        let NicSpec { max_frame, receive_frames, offloads_checksum, .. } = self.spec;
        NicInfo { mac: self.mac, max_frame, receive_frames, offloads_checksum }
    }

    fn link_up(&mut self) -> bool {
        self.network.switch().sockets[self.port.0].carrier
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let count = self.network.waiting(self.port).min(self.spec.receive_burst);
        for _ in 0..count {
            // The switch is not borrowed during `deliver`, which may then use the network.
            let next = self.network.switch().sockets[self.port.0].ring.pop_front();
            let Some(mut arrival) = next else { break };
            let checksum_verified = arrival.sound && self.spec.offloads_checksum;
            let verdict = deliver(Frame { bytes: &mut arrival.bytes, checksum_verified });
            self.foreign += u64::from(verdict == Verdict::Foreign);
            self.network.switch().spare.push(arrival.bytes);
        }
        count
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        self.is_reserved = self.committed.len() < self.spec.transmit_frames;
        self.is_reserved.then_some(&mut self.room)
    }

    fn commit(&mut self, len: usize, checksum: Checksum) {
        assert!(
            std::mem::take(&mut self.is_reserved),
            "a frame was committed with no room reserved"
        );
        assert!(len <= self.spec.max_frame, "a frame of {len} bytes is too long for the device");
        let mut frame = self.network.switch().spare.pop().unwrap_or_default();
        self.room[..len].clone_into(&mut frame);
        if let Checksum::Udp { ip_offset } = checksum {
            assert!(self.spec.offloads_checksum, "this device finishes no checksums");
            finish_udp_checksum(&mut frame[ip_offset.into()..]);
        }
        self.committed.push_back(frame);
    }

    fn flush(&mut self) -> bool {
        let mut switch = self.network.switch();
        for frame in self.committed.drain(..self.committed.len().min(self.spec.transmit_burst)) {
            switch.transmit(self.port, &frame);
            switch.spare.push(frame);
        }
        self.committed.is_empty()
    }
}

impl Drop for SimNic {
    fn drop(&mut self) {
        self.network.unplug(self.port);
    }
}
