//! Two endpoints joined directly, for tests that need their own storage or the bare datagrams.

use std::time::Duration;

use muslin_core::link::{Blocked, Link, Path};
use muslin_core::{Address, Config, Endpoint, Instant, PeerId, Seed, Storage, Tables};

/// Where the two ends are.
pub const ADDRESSES: [Address; 2] =
    [Address::v4([10, 0, 0, 1], 7515), Address::v4([10, 0, 0, 2], 7515)];

/// The time from one round of polls to the next.
const ROUND: Duration = Duration::from_micros(1);

/// Longer than a delayed acknowledgement or a first retransmission waits.
const QUIET: Duration = Duration::from_millis(2);

/// A link whose datagrams are carried by hand.
pub struct Pipe {
    /// What the next poll receives, and from where.
    pub inbox: Vec<(Address, Vec<u8>)>,
    /// What has been sent.
    pub outbox: Vec<Vec<u8>>,
    address: Address,
    room: Vec<u8>,
}

impl Link for Pipe {
    fn local_address(&self) -> Address {
        self.address
    }

    fn max_datagram(&self) -> usize {
        self.room.len()
    }

    fn receive_capacity(&self) -> usize {
        256 << 10
    }

    fn receive(&mut self, _: Instant, mut deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        let count = self.inbox.len();
        for (address, mut datagram) in self.inbox.drain(..) {
            deliver(&Path { address, ..Path::default() }, &mut datagram);
        }
        count
    }

    fn reserve(&mut self, _: &mut Path) -> Result<&mut [u8], Blocked> {
        Ok(&mut self.room)
    }

    fn commit(&mut self, len: usize) {
        self.outbox.push(self.room[..len].to_vec());
    }

    fn flush(&mut self) -> bool {
        true
    }
}

/// Two endpoints with fixed seeds, each of which has added the other.
pub struct Joined<S: Storage> {
    /// The endpoints.
    pub ends: [Endpoint<Pipe, S>; 2],
    /// What each end calls the other.
    pub peers: [PeerId; 2],
    now: Instant,
}

impl<S: Storage> Joined<S> {
    /// Makes both ends from `config` and what `tables` gives, with datagrams up to `max_datagram`.
    pub fn new(config: &Config, max_datagram: usize, tables: impl Fn() -> Tables<S>) -> Self {
        let mut ends = [0, 1].map(|end| {
            let room = vec![0xa5; max_datagram];
            let pipe = Pipe { inbox: vec![], outbox: vec![], address: ADDRESSES[end], room };
            Endpoint::new(pipe, config, tables(), Seed::from_entropy([end as u8; 16])).unwrap()
        });
        let peers = [0, 1].map(|end| ends[end].add_peer(ADDRESSES[1 - end]).unwrap());
        Self { ends, peers, now: Instant::ZERO }
    }

    /// Runs until nothing more is sent.
    pub fn settle(&mut self) {
        self.settle_with(|_, _| true);
    }

    /// The same, but shows `carries` each datagram and its sender, and drops it on false.
    pub fn settle_with(&mut self, mut carries: impl FnMut(usize, &[u8]) -> bool) {
        let mut until = self.now + QUIET;
        while self.now < until {
            self.now = self.now + ROUND;
            for from in [0, 1] {
                self.ends[from].poll(self.now);
                for datagram in std::mem::take(&mut self.ends[from].link_mut().outbox) {
                    until = self.now + QUIET;
                    if carries(from, &datagram) {
                        self.ends[1 - from].link_mut().inbox.push((ADDRESSES[from], datagram));
                    }
                }
            }
        }
    }
}
