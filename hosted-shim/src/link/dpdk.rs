//! Puts a DPDK device on an IP network.

use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;

use muslin_core::Address;
use muslin_core::link::{Ethernet, EthernetConfig, Nic};
use muslin_nic::dpdk::{Dpdk, Error, MAX_QUEUES};

use super::{Drops, LinkAddress, OpenError};

/// The dynamic ports are those with both of these bits (RFC 6335).
const DYNAMIC_PORTS: u16 = 0xc000;

/// A link on each of `count` queues, with UDP ports that count up from the address's.
pub(super) fn open(
    device: &str,
    address: LinkAddress,
    count: u16,
) -> Result<Vec<Ethernet<Dpdk>>, OpenError> {
    if address.ip.is_unspecified() {
        return Err(OpenError::NoAddress);
    }
    let port = match address.port {
        None | Some(0) => {
            (RandomState::new().hash_one(()) as u16 | DYNAMIC_PORTS).min(u16::MAX - MAX_QUEUES)
        }
        Some(port) => port,
    };
    let mut config = EthernetConfig::new(Address::new(address.ip, port));
    config.prefix = address.prefix;

    let mut for_driver = Vec::new();
    let mut mtu_given = false;
    for argument in device.split(',') {
        let (key, value) = argument.split_once('=').unwrap_or((argument, ""));
        match key.trim().to_ascii_lowercase().as_str() {
            "gateway" => config.gateway = Some(parse(device, value, "an IPv4 gateway")?),
            "vlan" => config.vlan = Some(parse(device, value, "a VLAN's number")?),
            key => {
                mtu_given |= key == "mtu";
                for_driver.push(argument);
            }
        }
    }
    let nics = Dpdk::open_queues(&for_driver.join(","), port, count)?;
    // The device checked the MTU. Not every one makes room for a VLAN tag on top of it.
    let header = if config.vlan.is_some() { 18 } else { 14 };
    let link = |(nic, port): (Dpdk, u16)| {
        config.address = Address::new(address.ip, port);
        config.mtu = mtu_given.then(|| nic.info().max_frame - header);
        Ethernet::new(nic, config).map_err(OpenError::Ethernet)
    };
    nics.into_iter().zip(port..=u16::MAX).map(link).collect()
}

fn parse<T: FromStr>(device: &str, value: &str, what: &str) -> Result<T, Error> {
    let cause = |_| format!("{value:?} is not {what}");
    let parsed = value.trim().parse().map_err(cause);
    parsed.map_err(|cause| Error::BadDevice { device: device.into(), cause })
}

pub(super) fn drops(link: &Ethernet<Dpdk>) -> Drops {
    let (device, frames) = (link.nic().drops(), link.counters());
    let damaged = frames.malformed + frames.bad_checksum + frames.bad_source;
    Drops {
        receive_missed: device.missed + link.nic().handovers().overflowed,
        receive_damaged: device.receive_errors + damaged + frames.fragments + frames.oversized,
        send_failed: device.send_errors + frames.unsent,
        ..Drops::default()
    }
}
