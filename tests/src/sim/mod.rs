//! A deterministic Ethernet: one switch, any number of hosts, virtual time and seeded faults.
//!
//! ```
//! use muslin_core::link::{Link, Path};
//! use muslin_tests::sim::{Faults, Network};
//!
//! let network = Network::new(7);
//! network.set_faults(Faults { duplication: 1.0, ..Faults::default() });
//! let (mut a, mut b) = (network.host(0), network.host(1));
//!
//! let mut path = Path { address: b.local_address(), hop: b.nic().hop() };
//! a.reserve(&mut path).unwrap()[..2].copy_from_slice(b"hi");
//! a.commit(2);
//! a.flush();
//!
//! let mut arrived = Vec::new();
//! while let Some(next) = network.next_event() {
//!     network.advance_to(next);
//!     b.receive(network.now(), |_, datagram| arrived.push(datagram.to_vec()));
//! }
//! assert_eq!(arrived, [b"hi", b"hi"]);
//! ```

mod faults;
mod frame;
mod network;
mod nic;
mod switch;

pub use faults::{Bottleneck, BurstLoss, Faults};
pub use frame::{udp_payload, with_udp_payload};
pub use network::Network;
pub use nic::{NicSpec, SimNic};
pub use switch::{Captured, Port, Stats, Transit};
