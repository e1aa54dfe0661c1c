//! One machine of a cluster: its endpoint, its clock, and what the endpoint has reported.

use std::ops::Deref;
use std::time::Duration;

use muslin_core::link::{Ethernet, EthernetConfig};
use muslin_core::{Completion, Config, Instant, PeerEvent, Seed, Tables};
use muslin_hosted::{Heap, Memory};

use crate::sim::{Network, NicSpec, Port, SimNic};

/// The one kind of endpoint that simulated tests use, so that it is compiled once.
pub type Endpoint = muslin_core::Endpoint<Ethernet<SimNic>, Heap<Memory>>;

/// Leaves room for a clock to be set back.
const CLOCK_ORIGIN_NANOS: u64 = 1 << 50;

/// An endpoint that asks to sleep for longer is not just waiting for room in its device.
const LONG_SLEEP: Duration = Duration::from_millis(10);

/// A completion, with what could be seen only at the moment that it was taken.
#[derive(Debug)]
pub struct Done {
    /// The completion, to which this dereferences.
    pub completion: Completion<Memory>,
    /// For a message in a multi-receive buffer, its address there and a copy of it.
    pub view: Option<(usize, Vec<u8>)>,
}

impl Done {
    /// Takes the oldest completion of `endpoint`.
    pub fn take(endpoint: &mut Endpoint) -> Option<Self> {
        let completion = endpoint.next_completion()?;
        let view = endpoint.view(&completion).ok();
        let view = view.map(|bytes| (bytes.as_ptr().addr(), bytes.to_vec()));
        Some(Self { completion, view })
    }

    /// The bytes that the operation stored or sent, wherever they are.
    pub fn bytes(&self) -> Vec<u8> {
        match (&self.view, &self.buffer) {
            (Some((_, bytes)), _) => bytes.clone(),
            (None, Some(buffer)) => buffer.to_vec()[..self.len].to_vec(),
            (None, None) => Vec::new(),
        }
    }
}

impl Deref for Done {
    type Target = Completion<Memory>;

    fn deref(&self) -> &Self::Target {
        &self.completion
    }
}

/// What a host is made of.
#[derive(Clone, Copy, Debug)]
pub struct HostSpec {
    /// Its endpoint's settings.
    pub config: Config,
    /// Its link's.
    pub link: EthernetConfig,
    /// Its device.
    pub nic: NicSpec,
}

/// One machine of a [`Cluster`](super::Cluster).
pub struct Host {
    /// Completions taken so far, oldest first.
    pub completions: Vec<Done>,
    /// Ends of connections reported so far.
    pub events: Vec<PeerEvent>,
    /// Whether completions are taken after each poll. If not, they stay in the endpoint.
    pub collects: bool,
    /// While it is paused it is not polled, and frames pile up in its device.
    pub paused: bool,
    /// Whether it is polled once more before a long sleep, to see that it had nothing left to send.
    pub audits_sleep: bool,
    /// How far its clock is ahead of the network's, in nanoseconds. Changing this makes it jump.
    pub clock_offset: i64,
    /// How long its processor takes over each datagram that it sends. It is not polled meanwhile.
    pub nanos_per_datagram: u64,
    /// How often it has been polled.
    pub polls: u64,
    /// What it is made of. A change takes effect when it restarts.
    pub spec: HostSpec,
    pub(super) port: Port,
    /// None once it is killed.
    pub(super) endpoint: Option<Endpoint>,
    pub(super) was_called: bool,
    /// Its deadline on the network's clock, as a sleep that a jump of its own does not disturb.
    wakes_at: Instant,
    busy_until: Instant,
}

impl Host {
    pub(super) fn start(network: &Network, spec: HostSpec, entropy: u128) -> Self {
        let link = network.host_with(spec.link, spec.nic);
        let port = link.nic().port();
        let seed = Seed::from_entropy(entropy.to_le_bytes());
        let endpoint = Tables::allocate(&spec.config)
            .and_then(|tables| Endpoint::new(link, &spec.config, tables, seed))
            .unwrap_or_else(|error| panic!("{error}"));
        Self {
            completions: Vec::new(),
            events: Vec::new(),
            collects: true,
            paused: false,
            audits_sleep: false,
            clock_offset: 0,
            nanos_per_datagram: 0,
            polls: 0,
            // A machine keeps its device when it restarts.
            spec: HostSpec {
                nic: NicSpec { mac: Some(endpoint.link().nic().hop().0), ..spec.nic },
                ..spec
            },
            port,
            endpoint: Some(endpoint),
            was_called: true,
            wakes_at: Instant::NEVER,
            busy_until: Instant::ZERO,
        }
    }

    /// Whether it has not been killed.
    pub fn is_alive(&self) -> bool {
        self.endpoint.is_some()
    }

    /// When it must next be polled, unless a frame arrives first.
    pub(super) fn due(&self, network: &Network) -> Instant {
        if self.paused || !self.is_alive() {
            Instant::NEVER
        } else if self.was_called || network.waiting(self.port) > 0 {
            network.now().max(self.busy_until)
        } else {
            self.wakes_at.max(self.busy_until)
        }
    }

    pub(super) fn poll(&mut self, network: &Network) {
        let now = network.now();
        let Some(endpoint) = &mut self.endpoint else { return };
        let local = (CLOCK_ORIGIN_NANOS + now.as_nanos()).saturating_add_signed(self.clock_offset);
        let local = Instant::from_nanos(local);
        let sent_before = endpoint.traffic().datagrams_sent;
        endpoint.poll(local);
        let sent = endpoint.traffic().datagrams_sent - sent_before;
        self.busy_until = now.plus_nanos(sent * self.nanos_per_datagram);
        if self.collects {
            self.completions.extend(std::iter::from_fn(|| Done::take(endpoint)));
            self.events.extend(std::iter::from_fn(|| endpoint.next_peer_event()));
        }
        self.wakes_at = match endpoint.deadline() {
            Instant::NEVER => Instant::NEVER,
            deadline => now.plus_nanos(deadline.nanos_since(local)),
        };
        if self.audits_sleep && self.wakes_at > now + LONG_SLEEP && network.waiting(self.port) == 0
        {
            let sent = endpoint.traffic().datagrams_sent;
            endpoint.poll(local);
            assert_eq!(endpoint.traffic().datagrams_sent, sent, "it would have slept on its work");
        }
        self.was_called = false;
        self.polls += 1;
    }
}
