//! Sending and receiving through any link.

use std::time::Duration;

use muslin_core::Address;
use muslin_core::link::{Blocked, Ethernet, EthernetConfig, Hop, Link, Nic, Path, Verdict};
use muslin_tests::sim::{Network, NicSpec, SimNic};

use crate::frames::{HOST_MAC, PEER_MAC};

pub type Host = Ethernet<SimNic>;

/// Longer than the default wire's delay.
pub const STEP: Duration = Duration::from_micros(10);

pub fn pattern(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.u8(..)).collect()
}

/// The way to an address that has to be resolved.
pub fn unknown(address: Address) -> Path {
    Path { address, hop: Hop::UNKNOWN }
}

/// The way to `host` without ARP.
pub fn direct(host: &Host) -> Path {
    Path { address: host.local_address(), hop: host.nic().hop() }
}

pub fn queue(link: &mut impl Link, mut path: Path, payload: &[u8]) -> Result<(), Blocked> {
    link.reserve(&mut path)?[..payload.len()].copy_from_slice(payload);
    link.commit(payload.len());
    Ok(())
}

pub fn send(link: &mut impl Link, path: Path, payload: &[u8]) -> Result<(), Blocked> {
    let queued = queue(link, path, payload);
    link.flush();
    queued
}

/// Lets frames arrive, then polls `link` until it is idle, and returns its datagrams.
pub fn poll(network: &Network, link: &mut impl Link) -> Vec<(Path, Vec<u8>)> {
    network.advance(STEP);
    let mut arrived = Vec::new();
    while link.receive(network.now(), |path, bytes| arrived.push((*path, bytes.to_vec()))) > 0 {
        link.flush();
    }
    link.flush();
    arrived
}

pub fn payloads(network: &Network, link: &mut impl Link) -> Vec<Vec<u8>> {
    poll(network, link).into_iter().map(|(_, payload)| payload).collect()
}

/// Host 0, and a bare device whose frames the test writes and reads itself.
pub struct Bench {
    pub network: Network,
    pub host: Host,
    pub peer: SimNic,
}

impl Bench {
    pub fn new() -> Self {
        Self::with(Network::config(0), NicSpec::default())
    }

    /// The host has announced itself already, and nothing is in flight.
    pub fn with(config: EthernetConfig, spec: NicSpec) -> Self {
        let network = Network::new(0);
        let mut host = network.host_with(config, NicSpec { mac: Some(HOST_MAC), ..spec });
        host.flush();
        let peer =
            network.plug(NicSpec { mac: Some(PEER_MAC), max_frame: 9018, ..NicSpec::default() });
        Self { network, host, peer }
    }

    /// Gives the host `frame`, and returns the datagrams that it delivers.
    pub fn feed(&mut self, frame: &[u8]) -> Vec<Vec<u8>> {
        self.network.inject(self.host.nic().port(), frame);
        payloads(&self.network, &mut self.host)
    }

    /// The frames that have reached the peer since the last call.
    pub fn heard(&mut self) -> Vec<Vec<u8>> {
        self.network.advance(STEP);
        let mut frames = Vec::new();
        while self.network.waiting(self.peer.port()) > 0 {
            self.peer.receive(|frame| {
                frames.push(frame.bytes.to_vec());
                Verdict::Consumed
            });
        }
        frames
    }
}
