//! The private network behind each kind of wire.

use super::model::{Link, Wire};
use anyhow::Result;
use muslin_rig::{Bridge, Interface, Namespace, Pair};
use std::fs;
use std::net::Ipv4Addr;

/// That of TCP in the reader's namespace. A new one starts with the host's.
pub const CONGESTION_CONTROL: &str = "/proc/sys/net/ipv4/tcp_congestion_control";

/// Where one of the two programs runs.
pub struct End {
    pub interface: Interface,
    pub address: Ipv4Addr,
}

pub struct Network {
    pub server: End,
    pub client: End,
    _bridge: Option<Bridge>,
}

impl Network {
    /// Lays `wire` for programs that reach it by `link`.
    pub fn new(wire: Wire, link: Link) -> Result<Self> {
        let addresses = [Pair::SERVER, Pair::CLIENT];
        let one_host = || {
            let lo = Namespace::new()?.interface("lo");
            anyhow::Ok(Pair { server: lo.clone(), client: lo })
        };
        let (pair, addresses, bridge) = match (wire, link) {
            (Wire::Memif, _) => (one_host()?, addresses, None),
            (Wire::Loopback, _) => (one_host()?, [Ipv4Addr::LOCALHOST; 2], None),
            (Wire::Veth, Link::Udp) => (Pair::veth()?, addresses, None),
            // A kernel that had DPDK's address would answer each datagram with an ICMP error.
            (Wire::Veth, Link::Dpdk) => (Pair::bare_veth()?, addresses, None),
            (Wire::RenoVeth, _) => {
                let pair = Pair::veth()?;
                for end in [&pair.server, &pair.client] {
                    end.namespace().run(|| fs::write(CONGESTION_CONTROL, "reno"))?;
                }
                (pair, addresses, None)
            }
            (Wire::Dropping(per_thousand), _) => {
                let (pair, bridge) = Pair::bridged()?;
                // A lost ARP frame costs a second, which is no contender's doing.
                pair.skip_arp()?;
                bridge.drop_per_thousand(per_thousand)?;
                (pair, addresses, Some(bridge))
            }
        };
        Ok(Self {
            server: End { interface: pair.server, address: addresses[0] },
            client: End { interface: pair.client, address: addresses[1] },
            _bridge: bridge,
        })
    }
}
