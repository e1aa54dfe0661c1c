//! The usual layouts of two hosts.

use crate::{Bridge, Interface, Namespace};
use anyhow::Result;
use std::net::{Ipv4Addr, Ipv6Addr};

/// Two hosts, each a namespace with an `eth0` at MTU 1500.
#[derive(Clone, Debug)]
pub struct Pair {
    /// The interface of the host at [`SERVER`](Self::SERVER).
    pub server: Interface,
    /// The interface of the host at [`CLIENT`](Self::CLIENT).
    pub client: Interface,
}

impl Pair {
    /// The server's address, in a /24.
    pub const SERVER: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
    /// The client's address, in the same /24.
    pub const CLIENT: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 2);
    /// The server's address, in a /64, where the hosts have [only IPv6](Self::ipv6_veth).
    pub const SERVER_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 1);
    /// The client's, in the same /64.
    pub const CLIENT_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 2);

    /// Hosts on one veth, with the kernel's default offloads.
    pub fn veth() -> Result<Self> {
        Self::bare_veth()?.with_addresses()
    }

    /// Hosts on one veth that has no IPv4.
    pub fn ipv6_veth() -> Result<Self> {
        let pair = Self::bare_veth()?;
        pair.server.add_ipv6(Self::SERVER_V6)?;
        pair.client.add_ipv6(Self::CLIENT_V6)?;
        Ok(pair)
    }

    /// Hosts on one veth whose kernels have no address, for ends that bring their own IP stack.
    pub fn bare_veth() -> Result<Self> {
        let [server, client] = Namespace::new()?.veth("eth0", &Namespace::new()?, "eth0")?;
        Ok(Self { server, client })
    }

    /// Hosts on a bridge, with segmentation offload off so that the bridge sees each frame.
    /// Keep the bridge: the hosts do not hold its namespace.
    pub fn bridged() -> Result<(Self, Bridge)> {
        let bridge = Namespace::new()?.bridge("switch")?;
        let pair = Self { server: bridge.add_host("server")?, client: bridge.add_host("client")? };
        pair.server.disable_segmentation_offload()?;
        pair.client.disable_segmentation_offload()?;
        Ok((pair.with_addresses()?, bridge))
    }

    /// Tells each host's kernel the other's Ethernet address for good, so that it sends no ARP.
    pub fn skip_arp(&self) -> Result<()> {
        self.client.add_neighbour(Self::SERVER, &self.server.mac_address()?)?;
        self.server.add_neighbour(Self::CLIENT, &self.client.mac_address()?)
    }

    fn with_addresses(self) -> Result<Self> {
        self.server.add_address(&format!("{}/24", Self::SERVER))?;
        self.client.add_address(&format!("{}/24", Self::CLIENT))?;
        Ok(self)
    }
}
