//! A board and two hosts on a switch that can lose frames.

use crate::{Device, Guest, Image};
use anyhow::Result;
use muslin_rig::{Bridge, Interface, Namespace};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

/// The limit on steps that take seconds on an idle machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Each image of the appliance, with the device that it is for.
pub const APPLIANCES: [(Image, Device); 2] =
    [(Image::ApplianceVirtio, Device::VIRTIO), (Image::ApplianceE1000, Device::E1000)];

/// A private network with a running board.
#[derive(Debug)]
pub struct Site {
    /// The board.
    pub guest: Guest,
    /// What joins them.
    pub switch: Bridge,
    /// A host whose kernel has the address [`HOST`](Self::HOST).
    pub host: Namespace,
    /// The interface of a host with no address, for DPDK.
    pub bare_host: Interface,
    tap: Interface,
    board: (Image, Device),
}

impl Site {
    /// Where every image has its endpoint.
    pub const BOARD: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 77, 0, 1)), 7515);
    /// The address of [`host`](Self::host).
    pub const HOST: &str = "10.77.0.2";

    /// Boots the board, and waits until it answers.
    pub fn new(board @ (image, device): (Image, Device)) -> Result<Self> {
        let namespace = Namespace::new()?;
        let switch = namespace.bridge("switch")?;
        namespace.tap("tap0")?;
        let tap = switch.attach("tap0")?;
        let (host, bare_host) = (switch.add_host("host")?, switch.add_host("bare")?);
        host.add_address(&format!("{}/24", Self::HOST))?;
        // So that the switch loses single frames.
        host.disable_segmentation_offload()?;
        let guest = Guest::boot(image, device, &tap)?;
        let site = Self { guest, switch, host: host.namespace().clone(), bare_host, tap, board };
        site.wait_for_ping()?;
        Ok(site)
    }

    /// Cuts the board's power, and boots it again.
    pub fn reset(self) -> Result<Self> {
        drop(self.guest);
        let site = Self { guest: Guest::boot(self.board.0, self.board.1, &self.tap)?, ..self };
        site.wait_for_ping()?;
        Ok(site)
    }

    fn wait_for_ping(&self) -> Result<()> {
        self.guest.wait_for_log("serving", PATIENCE)?;
        let board = Self::BOARD.ip().to_string();
        self.host.tool("ping", &["-c", "1", "-i", "0.1", "-w", "25", &board]).map(drop)
    }
}
