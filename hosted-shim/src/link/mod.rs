//! The links of a hosted endpoint, and how a user names one.

mod any;
mod capture;
#[cfg(feature = "dpdk")]
mod dpdk;
mod drops;
mod interfaces;
mod spec;
mod udp;

pub use any::{AnyLink, OpenError};
pub use capture::Capture;
pub use drops::Drops;
pub use interfaces::{Interface, interfaces, route_to};
pub use spec::{LinkAddress, LinkSpec, ParseError};
pub use udp::{Offload, Udp};
