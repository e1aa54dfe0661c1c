//! The text forms of links and addresses.

use muslin_hosted::link::{LinkAddress, LinkSpec};

#[test]
fn links_are_read_as_users_type_them() {
    for (typed, clean) in [
        ("udp", "udp"),
        (" UDP\n", "udp"),
        ("udp: Offload = OFF", "udp:offload=off"),
        ("DPDK : net_tap0,iface=Mus0\n", "dpdk:net_tap0,iface=Mus0"),
        ("dpdk:0000:3b:00.0", "dpdk:0000:3b:00.0"),
    ] {
        assert_eq!(typed.parse::<LinkSpec>().unwrap().to_string(), clean);
    }
}

#[test]
fn addresses_are_read_as_users_type_them() {
    for (typed, ip, prefix, port) in [
        ("10.0.0.1", "10.0.0.1", 24, None),
        (" 10.0.0.1 / 16 : 99\n", "10.0.0.1", 16, Some(99)),
        ("10.0.0.1:0", "10.0.0.1", 24, Some(0)),
        ("FD00::1:99", "fd00::1:99", 24, None),
        ("[fd00::1]", "fd00::1", 24, None),
        ("[fd00::1]:99", "fd00::1", 24, Some(99)),
        ("fd00::1/64", "fd00::1", 64, None),
        ("fd00::1/64:99", "fd00::1", 64, Some(99)),
        ("::ffff:10.0.0.1", "10.0.0.1", 24, None),
    ] {
        let address = LinkAddress { ip: ip.parse().unwrap(), prefix, port };
        assert_eq!(typed.parse(), Ok(address));
        assert_eq!(address.to_string().parse(), Ok(address));
        assert_eq!(address.or_default_port().port, port.or(Some(7515)));
    }
}

#[test]
fn a_bad_name_is_refused_with_its_cause() {
    for (typed, cause) in
        [("tcp", "unknown link \"tcp\""), ("dpdk:", "device"), ("udp:x", "option")]
    {
        let error = typed.parse::<LinkSpec>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    for (typed, cause) in [
        ("", "not an IP address"),
        ("10.0.0.256", "\"10.0.0.256\" is not an IP address"),
        ("[fe80::1%eth0]:7", "has a zone"),
        ("10.0.0.1/33", "prefix \"33\""),
        ("10.0.0.1:65536", "port \"65536\""),
        ("10.0.0.1:", "port \"\""),
    ] {
        let error = typed.parse::<LinkAddress>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
