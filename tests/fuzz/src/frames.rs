//! Ethernet frames into a link: VLAN tags, ARP, IPv4, ICMP and UDP.
#![no_main]

use std::time::Duration;

use muslin_core::link::{Checksum, Ethernet, EthernetConfig, Frame, Link, Nic, NicInfo, Verdict};
use muslin_core::{Address, Instant};

const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const MAX_FRAME: usize = 1518;

/// A device with at most one frame waiting.
struct OneFrame {
    arrival: Option<Vec<u8>>,
    checksum_verified: bool,
    room: [u8; MAX_FRAME],
}

impl Nic for OneFrame {
    fn info(&self) -> NicInfo {
        NicInfo { mac: MAC, max_frame: MAX_FRAME, receive_frames: 1, offloads_checksum: false }
    }

    fn link_up(&mut self) -> bool {
        true
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let Some(original) = self.arrival.take() else { return 0 };
        let mut bytes = original.clone();
        let verdict =
            deliver(Frame { bytes: &mut bytes, checksum_verified: self.checksum_verified });
        assert!(verdict == Verdict::Consumed || bytes == original, "a foreign frame was changed");
        1
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.room)
    }

    fn commit(&mut self, len: usize, _: Checksum) {
        assert!(len <= MAX_FRAME);
    }

    fn flush(&mut self) -> bool {
        true
    }
}

/// Sets the checksum at `field` of `bytes`, which the fuzzer would rarely guess.
fn seal(bytes: &mut [u8], field: usize) -> Option<()> {
    bytes.get_mut(field..field + 2)?.fill(0);
    let word = |pair: &[u8]| u64::from(pair[0]) << 8 | u64::from(*pair.get(1).unwrap_or(&0));
    let sum = bytes.chunks(2).map(word).sum::<u64>() % 0xffff;
    bytes[field..field + 2].copy_from_slice(&(!sum as u16).to_be_bytes());
    Some(())
}

/// Gives an IPv4 packet its true length and checksums, apart from UDP's, which may be absent.
fn repair(packet: &mut [u8]) -> Option<()> {
    const ICMP: u8 = 1;
    let len = packet.len() as u16;
    let (header, payload) = packet.split_at_mut_checked(usize::from(packet.first()? & 0xf) * 4)?;
    header.get_mut(2..4)?.copy_from_slice(&len.to_be_bytes());
    seal(header, 10)?;
    if header[9] == ICMP { seal(payload, 2) } else { Some(()) }
}

libfuzzer_sys::fuzz_target!(|input: (bool, bool, Vec<(bool, &[u8])>)| {
    let (is_tagged, checksum_verified, frames) = input;
    let mut config = EthernetConfig::new(Address::v4([10, 0, 0, 1], 7515));
    config.vlan = is_tagged.then_some(5);
    let nic = OneFrame { arrival: None, checksum_verified, room: [0; _] };
    let mut link = Ethernet::new(nic, config).unwrap();
    let mut now = Instant::ZERO;
    for (is_repaired, frame) in frames {
        let mut frame = frame.to_vec();
        if is_repaired {
            frame.splice(..0, MAC);
            frame.get_mut(if is_tagged { 18.. } else { 14.. }).and_then(repair);
        }
        link.nic_mut().arrival = Some(frame);
        now = now + Duration::from_millis(300);
        let (limit, mut sender) = (link.max_datagram(), None);
        link.receive(now, |path, datagram| {
            assert!(datagram.len() <= limit);
            sender = Some(*path);
        });
        // An answer, whose way has to be found again.
        if let Some(mut path) = sender {
            link.doubt(&mut path);
            if link.reserve(&mut path).is_ok() {
                link.commit(1);
            }
        }
        link.flush();
    }
});
