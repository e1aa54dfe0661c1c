//! A software switch that can lose frames.

use crate::{Interface, Namespace};
use anyhow::{Result, ensure};

/// A kernel bridge, made by [`Namespace::bridge`].
#[derive(Clone, Debug)]
pub struct Bridge(Interface);

impl Bridge {
    pub(crate) fn new(interface: Interface) -> Self {
        Self(interface)
    }

    /// The bridge's own interface. With an address, it puts the kernel's stack on the switch.
    pub fn interface(&self) -> &Interface {
        &self.0
    }

    /// Makes the interface `name`, in the bridge's namespace, a port and brings it up. It first
    /// waits for the interface, so this can follow the start of a DPDK process that makes a tap.
    pub fn attach(&self, name: &str) -> Result<Interface> {
        let port = self.0.namespace().interface(name);
        port.wait_until_present()?;
        port.set(&["master", self.0.name(), "up"])?;
        Ok(port)
    }

    /// Makes a host: a new namespace whose `eth0`, without an address, leads to the new `port`.
    pub fn add_host(&self, port: &str) -> Result<Interface> {
        let [_, host] = self.0.namespace().veth(port, &Namespace::new()?, "eth0")?;
        self.attach(port)?;
        Ok(host)
    }

    /// From now on drops, at random, `count` of each thousand frames that are forwarded between
    /// ports, each way, on every bridge in this namespace. 0 heals the wire and 1000 cuts it.
    pub fn drop_per_thousand(&self, count: u32) -> Result<()> {
        ensure!(count <= 1000, "cannot drop {count} of each thousand frames");
        let rules = format!(
            "add table bridge rig; \
             add chain bridge rig loss {{ type filter hook forward priority 0; }}; \
             flush chain bridge rig loss; \
             add rule bridge rig loss numgen random mod 1000 offset 1 <= {count} drop"
        );
        self.0.namespace().tool("nft", &[&rules]).map(drop)
    }
}
