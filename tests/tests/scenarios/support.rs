//! The cast and props that the scenarios share.

use std::sync::Arc;
use std::time::Duration;

use muslin_core::element::{Conversion, Layout, Narrowing};
use muslin_core::{
    Access, Buffer, Config, Failure, PeerId, Pool, Selector, SharedKey, Target, WindowOptions,
};
use muslin_hosted::Memory;
use muslin_tests::cluster::{Cluster, Done};
use muslin_tests::sim::{Bottleneck, Faults};

pub const A: usize = 0;
pub const B: usize = 1;
pub const C: usize = 2;

pub const MIB: usize = 1 << 20;

/// Within this, an absent or dead peer must give an error.
pub const TEN_SECONDS: Duration = Duration::from_secs(10);

/// Tables that no scenario fills by accident.
pub const ROOMY: Config = Config {
    peers: 8,
    windows: 8,
    transmits: 2048,
    receives: 2048,
    early: 2048,
    events: 256,
    services: 64,
    packets: 1024,
    chunks: 4096,
    reorder_bytes: MIB,
    max_copy: 4096,
    max_eager: 64 << 10,
    ..Config::HOSTED
};

pub const KEYED: Config = Config { key: Some(SharedKey::from_bytes([7; 32])), ..ROOMY };

pub type AnyAccess = Access<Arc<Conversion>>;

/// Hosts that have all added each other, and `A`'s name for `B`.
pub fn acquainted(hosts: usize, config: Config) -> (Cluster, PeerId) {
    let mut cluster = Cluster::new(1, hosts, config);
    for host in 0..hosts {
        for peer in (0..hosts).filter(|&peer| peer != host) {
            cluster.introduce(host, peer);
        }
    }
    let b = cluster.introduce(A, B);
    (cluster, b)
}

/// `len` bytes with no short period, which differ for each `seed`.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

pub fn zeros(len: usize) -> Vec<u8> {
    vec![0; len]
}

/// The elements in a completion's buffer.
pub fn elements<T: muslin_hosted::Element>(done: Done) -> Vec<T> {
    done.completion.buffer.expect("the buffer came back").into_vec().expect("it kept its type")
}

pub fn conversion(local: Layout, remote: Layout) -> Arc<Conversion> {
    Arc::new(Conversion::new(local, remote, Narrowing::Refuse).unwrap())
}

/// A wire on which a mebibyte takes 8 ms, so that a test can act in the middle of it.
pub fn slow_wire() -> Faults {
    let bottleneck = Bottleneck { bits_per_second: 1_000_000_000, queue_bytes: 4 * MIB };
    Faults { bottleneck: Some(bottleneck), ..Faults::default() }
}

/// Steps that many scenarios take.
pub trait Steps {
    /// Runs for long enough that a few mebibytes arrive on a sound wire.
    fn settle(&mut self);
    /// Runs until `host` has been sent part of a long transfer.
    fn run_into_transfer(&mut self, host: usize);
    /// Waits for the completion with `context`, which must be a success.
    fn succeed(&mut self, host: usize, context: u64) -> Done;
    /// Receives a message of up to `len` bytes.
    fn receive(&mut self, host: usize, selector: Selector, len: usize) -> Done;
    /// Sends `message`, and checks that it arrives whole and that both ends are told.
    fn deliver(&mut self, from: usize, to: usize, message: &[u8]);
    /// Opens a window at `B`, and gives `A`'s way to it.
    fn expose(&mut self, memory: impl Into<Memory>, options: WindowOptions) -> Target;
    /// What that window holds.
    fn contents(&self, target: Target) -> Vec<u8>;
    /// Performs an access from `host`, and gives what its buffer then holds.
    fn perform(
        &mut self,
        host: usize,
        target: Target,
        access: AnyAccess,
        buffer: Vec<u8>,
    ) -> Result<Vec<u8>, Failure>;
    /// Checks that `host` holds no operation and has no completion left over.
    fn assert_idle(&mut self, host: usize);
}

/// The context of the operations that [`Steps`] posts.
const STEP: u64 = u64::MAX;

impl Steps for Cluster {
    fn settle(&mut self) {
        self.run_for(Duration::from_millis(100));
    }

    #[track_caller]
    fn run_into_transfer(&mut self, host: usize) {
        let part = self[host].traffic().bytes_received + 100_000;
        self.run_until(|cluster| cluster[host].traffic().bytes_received > part);
    }

    #[track_caller]
    fn succeed(&mut self, host: usize, context: u64) -> Done {
        let done = self.wait(host, context);
        assert_eq!(done.result, Ok(()), "{:?} at host {host}", done.kind);
        done
    }

    #[track_caller]
    fn receive(&mut self, host: usize, selector: Selector, len: usize) -> Done {
        self[host].receive(selector, zeros(len), STEP - 1).unwrap();
        self.succeed(host, STEP - 1)
    }

    #[track_caller]
    fn deliver(&mut self, from: usize, to: usize, message: &[u8]) {
        let peer = self.introduce(from, to);
        self[from].send_tagged(peer, STEP, message.to_vec(), STEP).unwrap();
        let received = self.receive(to, Selector::tag(STEP), message.len());
        assert!(received.bytes() == message, "a message of {} bytes changed", message.len());
        self.succeed(from, STEP);
    }

    fn expose(&mut self, memory: impl Into<Memory>, options: WindowOptions) -> Target {
        Target::new(self.introduce(A, B), self[B].open_window(memory, options).unwrap())
    }

    fn contents(&self, target: Target) -> Vec<u8> {
        self[B].window(target.key).unwrap().to_vec()
    }

    #[track_caller]
    fn perform(
        &mut self,
        host: usize,
        target: Target,
        access: AnyAccess,
        buffer: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let len = buffer.len();
        self[host].access(target, access, buffer, STEP).unwrap();
        let done = self.wait(host, STEP);
        assert_eq!(done.buffer.as_ref().map(Buffer::len), Some(len), "the buffer comes back");
        done.result.map(|()| done.bytes())
    }

    #[track_caller]
    fn assert_idle(&mut self, host: usize) {
        self.settle();
        let left = &self.host(host).completions;
        assert!(left.is_empty(), "host {host} has a completion too many: {left:?}");
        let endpoint = &self[host];
        use Pool::{Chunks, Early, Events, Receives, Services, Transmits};
        for pool in [Transmits, Receives, Early, Events, Services, Chunks] {
            let capacity = endpoint.config().capacity(pool);
            assert_eq!(endpoint.vacant(pool), capacity, "host {host} holds slots for {pool}");
        }
    }
}
