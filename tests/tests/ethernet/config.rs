//! Which settings are refused, and what the defaults come to.

use std::net::Ipv6Addr;

use muslin_core::Address;
use muslin_core::link::{Ethernet, EthernetConfig, Link};
use muslin_tests::sim::{Network, NicSpec};

fn open(config: EthernetConfig, spec: NicSpec) -> Result<usize, String> {
    let link = Ethernet::new(Network::new(0).plug(spec), config);
    link.map(|link| link.max_datagram()).map_err(|error| error.to_string())
}

fn at(ip: [u8; 4]) -> EthernetConfig {
    EthernetConfig::new(Address::v4(ip, 1))
}

#[test]
fn a_bad_setting_is_refused_with_its_cause() {
    let good = at([10, 0, 0, 1]);
    let gateway = |ip: [u8; 4]| EthernetConfig { gateway: Some(ip.into()), ..good };
    for (config, cause) in [
        (EthernetConfig::new(Address::new(Ipv6Addr::LOCALHOST.into(), 1)), "needs IPv4"),
        (EthernetConfig::new(Address::v4([10, 0, 0, 1], 0)), "port 0"),
        (at([0; 4]), "0.0.0.0 cannot be a host's"),
        (at([10, 0, 0, 255]), "10.0.0.255 cannot be a host's"),
        (at([224, 0, 0, 1]), "224.0.0.1 cannot be a host's"),
        (EthernetConfig { prefix: 33, ..good }, "/33"),
        (gateway([10, 0, 1, 1]), "gateway 10.0.1.1"),
        (gateway([10, 0, 0, 1]), "gateway 10.0.0.1"),
        (EthernetConfig { vlan: Some(0), ..good }, "VLAN 0"),
        (EthernetConfig { vlan: Some(4095), ..good }, "VLAN 4095"),
        (EthernetConfig { mtu: Some(575), ..good }, "from 576 to 9000"),
        (EthernetConfig { mtu: Some(9001), ..good }, "from 576 to 9000"),
        (EthernetConfig { mtu: Some(9000), ..good }, "room for 1500"),
        (EthernetConfig { mtu: Some(1500), vlan: Some(1), ..good }, "room for 1496"),
    ] {
        let error = open(config, NicSpec::default()).expect_err(cause);
        assert!(error.contains(cause), "`{error}` does not say `{cause}`");
    }
}

#[test]
fn an_unusable_device_is_refused_with_its_cause() {
    for (spec, cause) in [
        (NicSpec { mac: Some([0; 6]), ..NicSpec::default() }, "MAC address"),
        (NicSpec { mac: Some([1; 6]), ..NicSpec::default() }, "MAC address"),
        (NicSpec { max_frame: 500, ..NicSpec::default() }, "room for 486"),
    ] {
        assert!(open(at([10, 0, 0, 1]), spec).expect_err(cause).contains(cause));
    }
}

#[test]
fn the_default_mtu_is_1500_or_what_the_device_allows() {
    for (max_frame, vlan, mtu) in
        [(1514, None, 1500), (1514, Some(1), 1496), (1518, Some(1), 1500), (9018, None, 1500)]
    {
        let config = EthernetConfig { vlan, ..at([10, 0, 0, 1]) };
        assert_eq!(open(config, NicSpec { max_frame, ..NicSpec::default() }), Ok(mtu - 28));
    }
}

#[test]
fn the_shortest_and_longest_prefixes_work() {
    for prefix in [0, 31, 32] {
        let config = EthernetConfig { prefix, ..at([10, 0, 0, 0]) };
        assert_eq!(open(config, NicSpec::default()), Ok(1472), "/{prefix}");
    }
}

#[test]
fn a_device_can_be_taken_back_and_given_another_address() {
    let first = Ethernet::new(Network::new(0).plug(NicSpec::default()), at([10, 0, 0, 1])).unwrap();
    let port = first.nic().port();
    let second = Ethernet::new(first.into_nic(), at([10, 0, 0, 2])).unwrap();
    assert_eq!((second.nic().port(), second.local_address()), (port, at([10, 0, 0, 2]).address));
}
