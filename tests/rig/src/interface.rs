//! One network interface and its settings.

use crate::Namespace;
use crate::wait::{PATIENCE, wait_until};
use anyhow::{Context, Result};
use std::net::{Ipv4Addr, Ipv6Addr};

/// An interface, by its name in a namespace, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Interface {
    namespace: Namespace,
    name: String,
}

impl Interface {
    pub(crate) fn new(namespace: Namespace, name: &str) -> Self {
        Self { namespace, name: name.to_owned() }
    }

    /// The namespace that the interface is in.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// The kernel's name for the interface.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Brings the link up.
    pub fn up(&self) -> Result<()> {
        self.set(&["up"])
    }

    /// Takes the link down.
    pub fn down(&self) -> Result<()> {
        self.set(&["down"])
    }

    /// Sets the largest IP packet that the link carries.
    pub fn set_mtu(&self, bytes: u32) -> Result<()> {
        self.set(&["mtu", &bytes.to_string()])
    }

    /// Gives the kernel's stack an address here, written `IP/PREFIX`.
    pub fn add_address(&self, address: &str) -> Result<()> {
        self.namespace.tool("ip", &["address", "add", address, "dev", &self.name]).map(drop)
    }

    /// Gives it an address in a /64, usable at once since no duplicate is looked for.
    pub fn add_ipv6(&self, ip: Ipv6Addr) -> Result<()> {
        let add = ["address", "add", &format!("{ip}/64"), "dev", &self.name, "nodad"];
        self.namespace.tool("ip", &add).map(drop)
    }

    /// The Ethernet address of the kernel's side, as `ip` writes it.
    pub fn mac_address(&self) -> Result<String> {
        let link = self.namespace.tool("ip", &["-brief", "link", "show", "dev", &self.name])?;
        let address = link.split_whitespace().nth(2);
        Ok(address.with_context(|| format!("no address in {link:?}"))?.to_owned())
    }

    /// How many bytes have been sent through the interface.
    pub fn bytes_sent(&self) -> Result<u64> {
        let link = self.namespace.tool("ip", &["-stats", "link", "show", "dev", &self.name])?;
        let figures = link.lines().skip_while(|line| !line.contains("TX:")).nth(1);
        let bytes = figures.and_then(|line| line.split_whitespace().next()?.parse().ok());
        bytes.with_context(|| format!("no statistics in {link:?}"))
    }

    /// Adds a permanent entry to the kernel's ARP table.
    pub fn add_neighbour(&self, ip: Ipv4Addr, mac_address: &str) -> Result<()> {
        let entry =
            ["neighbour", "replace", &ip.to_string(), "lladdr", mac_address, "dev", &self.name];
        self.namespace.tool("ip", &entry).map(drop)
    }

    /// Turns offloads on or off, by their `ethtool -K` names.
    pub fn set_offloads(&self, features: &[&str], on: bool) -> Result<()> {
        let mut arguments = vec!["-K", &self.name];
        arguments.extend(features.iter().flat_map(|&name| [name, if on { "on" } else { "off" }]));
        self.namespace.tool("ethtool", &arguments).map(drop)
    }

    /// Makes the kernel send frames no larger than the MTU, so that a drop loses just one.
    pub fn disable_segmentation_offload(&self) -> Result<()> {
        self.set_offloads(&["tso", "gso", "tx-udp-segmentation"], false)
    }

    /// Makes the kernel send frames as a cable carries them: within the MTU and with finished
    /// checksums. A DPDK `af_packet` end needs this of its kernel peer.
    pub fn send_finished_frames(&self) -> Result<()> {
        self.disable_segmentation_offload()?;
        self.set_offloads(&["tx"], false)
    }

    /// Waits for another process to create the interface, as DPDK's tap driver does.
    pub fn wait_until_present(&self) -> Result<()> {
        wait_until(&format!("interface {} to appear", self.name), PATIENCE, || {
            let links = self.namespace.tool("ip", &["-brief", "link"])?;
            Ok(links.lines().any(|line| line.split([' ', '@']).next() == Some(&self.name)))
        })
    }

    /// Waits until the link is operational, which the kernel notes up to a second after `up`.
    pub fn wait_for_carrier(&self) -> Result<()> {
        wait_until(&format!("carrier on {}", self.name), PATIENCE, || {
            let link = self.namespace.tool("ip", &["link", "show", "dev", &self.name])?;
            Ok(link.contains("LOWER_UP") && !link.contains("NO-CARRIER"))
        })
    }

    pub(crate) fn set(&self, setting: &[&str]) -> Result<()> {
        let arguments = [&["link", "set", "dev", &self.name], setting].concat();
        self.namespace.tool("ip", &arguments).map(drop)
    }
}
