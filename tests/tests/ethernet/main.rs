//! The Ethernet adaptor, used through `Link` on the simulated network. smoltcp builds and reads
//! the frames that it is checked against.

mod arp;
mod config;
mod datagrams;
mod frames;
mod junk;
mod network;
mod other_stack;
mod shared;
mod support;
