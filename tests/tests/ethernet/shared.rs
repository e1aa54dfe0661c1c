//! Several links on one device.

use muslin_core::link::{Blocked, Ethernet, EthernetConfig, Link, NicShare, ShareError, SharedNic};
use muslin_tests::sim::{Network, NicSpec, SimNic};

use crate::frames::*;
use crate::support::*;

type Device = SharedNic<SimNic, Vec<u8>>;
type Share<'a> = NicShare<&'a Device, SimNic, Vec<u8>>;

fn device(network: &Network, spec: NicSpec) -> Device {
    SharedNic::new(network.plug(NicSpec { mac: Some(HOST_MAC), ..spec }))
}

fn share(device: &Device, port: u16) -> Result<Share<'_>, ShareError> {
    NicShare::open(device, port, vec![0; 4096], vec![0; 1514])
}

fn link(device: &Device, port: u16) -> Ethernet<Share<'_>> {
    let config = EthernetConfig::new(End { port, ..HOST }.address());
    let mut link = Ethernet::new(share(device, port).unwrap(), config).unwrap();
    link.flush();
    link
}

#[test]
fn each_link_gets_its_own_datagrams_whichever_polls_first() {
    let network = Network::new(0);
    let device = device(&network, NicSpec::default());
    let mut links = [1, 2, 3].map(|port| link(&device, port));
    let mut peer = network.host(1);
    for first in 0..3 {
        for (number, port) in [1, 2, 3, 1, 2, 3].into_iter().enumerate() {
            send(&mut peer, End { port, ..HOST }.path(), &[number as u8]).unwrap();
        }
        for index in (first..first + 3).map(|index| index % 3) {
            assert_eq!(payloads(&network, &mut links[index]), [[index as u8], [index as u8 + 3]]);
        }
    }
}

#[test]
fn an_arp_reply_reaches_the_link_that_asked_when_another_takes_it() {
    let network = Network::new(0);
    let device = device(&network, NicSpec::default());
    let (mut asker, mut other, mut peer) = (link(&device, 1), link(&device, 2), network.host(1));
    let path = unknown(peer.local_address());
    assert_eq!(send(&mut asker, path, b"abc"), Err(Blocked::Resolving));
    poll(&network, &mut peer);
    poll(&network, &mut other);
    poll(&network, &mut asker);
    send(&mut asker, path, b"abc").unwrap();
    assert_eq!(poll(&network, &mut peer), [(End { port: 1, ..HOST }.path(), b"abc".to_vec())]);
}

#[test]
fn links_on_one_device_talk_without_the_wire() {
    for offloads_checksum in [false, true] {
        let network = Network::new(0);
        let device = device(&network, NicSpec { offloads_checksum, ..NicSpec::default() });
        let (mut a, mut b) = (link(&device, 1), link(&device, 2));
        let sent_before = network.stats().sent;
        send(&mut a, unknown(b.local_address()), &pattern(1472)).unwrap();
        let (path, payload) = poll(&network, &mut b).remove(0);
        send(&mut b, path, &payload).unwrap();
        assert_eq!(payloads(&network, &mut a), [pattern(1472)]);
        assert_eq!(network.stats().sent, sent_before);
    }
}

#[test]
fn a_link_that_is_not_polled_loses_only_its_own_datagrams() {
    let network = Network::new(0);
    let device = device(&network, NicSpec::default());
    let (mut busy, mut idle, mut peer) = (link(&device, 1), link(&device, 2), network.host(1));
    for port in [1, 2].repeat(10) {
        send(&mut peer, End { port, ..HOST }.path(), &pattern(1472)).unwrap();
    }
    assert_eq!(poll(&network, &mut busy).len(), 10);
    assert_eq!(poll(&network, &mut idle).len() * 1472, idle.receive_capacity());
    assert_eq!(device.overflowed(), 8);
}

#[test]
fn a_frame_that_the_full_device_refused_is_sent_later() {
    let network = Network::new(0);
    let device = device(&network, NicSpec { transmit_frames: 1, ..NicSpec::default() });
    let (mut a, mut peer) = (link(&device, 1), network.host(1));
    let queued = [1, 2, 3].map(|number| queue(&mut a, direct(&peer), &[number]));
    assert_eq!(queued, [Ok(()), Ok(()), Err(Blocked::Busy)]);
    assert_eq!([a.flush(), a.flush()], [false, true]);
    assert_eq!(payloads(&network, &mut peer), [[1], [2]]);
}

#[test]
fn a_share_is_refused_with_its_cause_until_one_is_dropped() {
    let device = device(&Network::new(0), NicSpec::default());
    let too_small = NicShare::open(&device, 1, vec![0; 100], vec![0; 1514]);
    assert_eq!(too_small.err(), Some(ShareError::BufferTooSmall { len: 100, min: 1517 }));
    let mut shares: Vec<_> = (1..=16).map(|port| share(&device, port).unwrap()).collect();
    assert_eq!(share(&device, 16).err(), Some(ShareError::PortInUse(16)));
    assert_eq!(share(&device, 17).err(), Some(ShareError::Full));
    shares.pop();
    assert!(share(&device, 16).is_ok());
}
