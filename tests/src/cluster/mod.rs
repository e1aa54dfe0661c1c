//! Endpoints on a simulated network, and the loop that drives them on its clock.
//!
//! An endpoint is polled only when frames wait for it, when it has just been called, or when its
//! deadline has come. So a deadline that is too late shows as a stall.
//!
//! ```
//! use muslin_core::{Config, Selector};
//! use muslin_tests::cluster::Cluster;
//!
//! let mut cluster = Cluster::new(7, 2, Config::FIRMWARE);
//! let server = cluster.introduce(0, 1);
//! cluster[0].send(server, "hello", 1).unwrap();
//! cluster[1].receive(Selector::UNTAGGED, vec![0u8; 64], 2).unwrap();
//! assert_eq!(cluster.wait(1, 2).bytes(), b"hello");
//! ```

mod host;

use std::ops::{Index, IndexMut};
use std::time::Duration;

use fastrand::Rng;
pub use host::{Done, Endpoint, Host, HostSpec};
use muslin_core::{Address, Config, Instant, PeerId};

use crate::sim::{Network, NicSpec, Port};

/// How much virtual time [`Cluster::run_until`] allows.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The least time between two polls of a host, so that a busy one does not stop the clock.
const POLL_NANOS: u64 = 250;

/// Hosts numbered from 0. Indexing gives a host's endpoint.
///
/// When it is dropped, or a host is killed, it checks that no endpoint has broken an invariant or
/// seen the protocol broken. If a test panics, it prints the seed.
pub struct Cluster {
    /// The network between them.
    pub network: Network,
    /// Whether the test forges datagrams, so that endpoints may see the protocol broken.
    pub expects_violations: bool,
    hosts: Vec<Host>,
    seed: u64,
    entropy: Rng,
}

impl Cluster {
    /// `hosts` alike hosts that do not know each other yet, on a perfect network.
    pub fn new(seed: u64, hosts: usize, config: Config) -> Self {
        let mut cluster = Self {
            network: Network::new(seed),
            expects_violations: false,
            hosts: Vec::new(),
            seed,
            entropy: Rng::with_seed(!seed),
        };
        for _ in 0..hosts {
            cluster.add(config);
        }
        cluster
    }

    /// Adds a host with a default link and device, and returns its number.
    pub fn add(&mut self, config: Config) -> usize {
        self.add_with(config, |_| {})
    }

    /// The same, once `adjust` has changed what it likes.
    pub fn add_with(&mut self, config: Config, adjust: impl FnOnce(&mut HostSpec)) -> usize {
        let number = self.hosts.len();
        let mut spec = HostSpec { config, link: Network::config(number), nic: NicSpec::default() };
        adjust(&mut spec);
        self.hosts.push(Host::start(&self.network, spec, self.entropy.u128(..)));
        number
    }

    /// Every host, by number.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// A host, to see what it has collected.
    pub fn host(&self, host: usize) -> &Host {
        &self.hosts[host]
    }

    /// A host, to pause it, set its clock, or take what it has collected.
    pub fn host_mut(&mut self, host: usize) -> &mut Host {
        &mut self.hosts[host]
    }

    /// A host's address.
    pub fn address(&self, host: usize) -> Address {
        self.hosts[host].spec.link.address
    }

    /// Where a host is plugged in. A restart changes it.
    pub fn port(&self, host: usize) -> Port {
        self.hosts[host].port
    }

    /// Adds `peer` to the address table of `host`, if it is not there yet, and returns its id.
    pub fn introduce(&mut self, host: usize, peer: usize) -> PeerId {
        let address = self.address(peer);
        self[host].add_peer(address).unwrap_or_else(|error| panic!("host {host}: {error}"))
    }

    /// Sets whether a host's completions are taken after each poll, and has it polled.
    pub fn set_collecting(&mut self, host: usize, collects: bool) {
        let host = &mut self.hosts[host];
        (host.collects, host.was_called) = (collects, true);
    }

    /// Ends a host without a word to its peers.
    pub fn kill(&mut self, host: usize) {
        self.check(host);
        self.hosts[host].endpoint = None;
    }

    /// Kills a host if it lives, and starts it afresh at the same address.
    pub fn restart(&mut self, host: usize) {
        self.kill(host);
        self.hosts[host] = Host::start(&self.network, self.hosts[host].spec, self.entropy.u128(..));
    }

    /// Moves the clock to the next event and polls the hosts that are due. If there is none by
    /// `limit`, moves the clock there and returns false.
    pub fn step(&mut self, limit: Instant) -> bool {
        let Self { network, hosts, .. } = self;
        let due = hosts.iter().map(|host| host.due(network)).chain(network.next_event()).min();
        let next = due.unwrap_or(Instant::NEVER).max(network.now().plus_nanos(POLL_NANOS));
        network.advance_to(next.min(limit));
        if next <= limit {
            for host in hosts.iter_mut().filter(|host| host.due(network) <= next) {
                host.poll(network);
            }
        }
        next <= limit
    }

    /// Runs until `is_done` or for `duration`, and returns whether it was done.
    #[must_use]
    pub fn run_within(
        &mut self,
        duration: Duration,
        mut is_done: impl FnMut(&Self) -> bool,
    ) -> bool {
        let limit = self.network.now() + duration;
        while !is_done(self) {
            if !self.step(limit) {
                return is_done(self);
            }
        }
        true
    }

    /// Runs until `is_done`.
    ///
    /// # Panics
    /// If that takes longer than [`PATIENCE`].
    #[track_caller]
    pub fn run_until(&mut self, is_done: impl FnMut(&Self) -> bool) {
        assert!(self.run_within(PATIENCE, is_done), "stalled for {PATIENCE:?}");
    }

    /// Runs for `duration`.
    pub fn run_for(&mut self, duration: Duration) {
        let limit = self.network.now() + duration;
        while self.step(limit) {}
    }

    /// Runs until `host` has a completion with `context`, and takes the oldest such.
    #[track_caller]
    pub fn wait(&mut self, host: usize, context: u64) -> Done {
        let mut found = None;
        self.run_until(|cluster| {
            found = cluster.hosts[host].completions.iter().position(|done| done.context == context);
            found.is_some()
        });
        self.hosts[host].completions.remove(found.expect("the run ended when it was found"))
    }

    /// Runs until `host` has `count` completions, and takes the oldest `count`.
    #[track_caller]
    pub fn take(&mut self, host: usize, count: usize) -> Vec<Done> {
        self.run_until(|cluster| cluster.hosts[host].completions.len() >= count);
        self.hosts[host].completions.drain(..count).collect()
    }

    fn check(&self, host: usize) {
        let Some(traffic) = self.hosts[host].endpoint.as_ref().map(Endpoint::traffic) else {
            return;
        };
        let seed = self.seed;
        assert_eq!(traffic.broken_invariants, 0, "seed {seed}: host {host} broke an invariant");
        assert!(
            traffic.violations == 0 || self.expects_violations,
            "seed {seed}: host {host} saw the protocol broken"
        );
    }
}

impl Index<usize> for Cluster {
    type Output = Endpoint;

    #[track_caller]
    fn index(&self, host: usize) -> &Endpoint {
        self.hosts[host].endpoint.as_ref().expect("the host was killed")
    }
}

impl IndexMut<usize> for Cluster {
    #[track_caller]
    fn index_mut(&mut self, host: usize) -> &mut Endpoint {
        let host = &mut self.hosts[host];
        host.was_called = true;
        host.endpoint.as_mut().expect("the host was killed")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, at {:?}", self.seed, self.network.now());
        } else {
            (0..self.hosts.len()).for_each(|host| self.check(host));
        }
    }
}
