//! The DPDK driver under the test that every driver passes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use std::{process, thread};

use muslin_core::link::{Checksum, Nic, Verdict};
use muslin_nic::conformance::{self, PAST_INDEX_WRAP, Report};
use muslin_nic::dpdk::Dpdk;
use muslin_rig::Namespace;

fn conform(nic: &mut Dpdk, mut while_idle: impl FnMut()) -> Report {
    let start = Instant::now();
    let report = conformance::run(nic, PAST_INDEX_WRAP, |_| {
        while_idle();
        muslin_core::Instant::ZERO + start.elapsed()
    });
    report.unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn a_memif_conforms_with_its_peer_sending_everything_back() {
    Namespace::new().unwrap().run(|| {
        let socket = format!("socket=muslin-conformance-{}", process::id());
        let mut nic = Dpdk::open(&format!("net_memif0,role=server,{socket}")).unwrap();
        let mut peer = Dpdk::open(&format!("net_memif1,role=client,{socket}")).unwrap();
        let mut frames = VecDeque::<Vec<u8>>::new();
        conform(&mut nic, || {
            peer.receive(|frame| {
                frames.push_back(frame.bytes.to_vec());
                Verdict::Consumed
            });
            while let Some(room) = peer.reserve()
                && let Some(frame) = frames.pop_front()
            {
                room[..frame.len()].copy_from_slice(&frame);
                peer.commit(frame.len(), Checksum::Complete);
            }
            peer.flush();
        });
    });
}

#[test]
fn a_tap_conforms_with_checksum_offload() {
    let namespace = Namespace::new().unwrap();
    let mut nic = namespace.run(|| Dpdk::open("net_tap0,iface=tap0,offload=on")).unwrap();
    namespace.bridge("switch").unwrap().attach("tap0").unwrap().wait_for_carrier().unwrap();
    namespace.tool("bridge", &["link", "set", "dev", "tap0", "hairpin", "on"]).unwrap();
    let report = namespace.run(|| conform(&mut nic, || thread::sleep(Duration::from_micros(100))));
    assert!(report.offloaded > 0);
}
