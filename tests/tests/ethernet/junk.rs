//! Seeded junk and mutated frames.

use fastrand::Rng;
use muslin_tests::sim::udp_payload;

use crate::frames::*;
use crate::support::*;

fn mutated(rng: &mut Rng) -> Vec<u8> {
    let payload = pattern(rng.usize(..80));
    let mut frame = match rng.u8(..8) {
        0 => pattern(rng.usize(..1515)),
        1 => ping(PEER, HOST, &payload),
        2 => arp_request(PEER, HOST.ip),
        3 => arp_reply(PEER, HOST),
        4 => with_ip(udp(PEER, HOST, &payload), |ip| ip.set_more_frags(true)),
        _ => udp(PEER, HOST, &payload),
    };
    if frame.len() >= PAYLOAD {
        if rng.bool() {
            frame[UDP_CHECKSUM..PAYLOAD].fill(0);
        }
        for _ in 0..rng.u8(..3) {
            frame[rng.usize(..PAYLOAD)] = [rng.u8(..), rng.u8(0x40..0x50), 0, 0xff][rng.usize(..4)];
        }
        // A right header checksum lets the damage reach the checks behind it.
        if frame[IP] >> 4 == 4 && IP + usize::from(frame[IP] & 0xf) * 4 <= frame.len() {
            frame = with_ip(frame, |_| {});
        }
    }
    match rng.u8(..8) {
        0 => frame.truncate(rng.usize(..=frame.len())),
        1 if frame.len() > IP => frame = tagged(rng.u16(..2), &frame),
        _ => {}
    }
    frame
}

#[test]
fn junk_yields_only_datagrams_that_smoltcp_also_finds_and_leaves_the_link_working() {
    for seed in 0..10 {
        let (mut rng, mut bench) = (Rng::with_seed(seed), Bench::new());
        let mut delivered = 0;
        for _ in 0..5000 {
            let frame = mutated(&mut rng);
            for payload in bench.feed(&frame) {
                assert_eq!(Some(&payload[..]), udp_payload(&frame), "seed {seed}: {frame:02x?}");
                delivered += 1;
            }
            for answer in bench.heard() {
                assert!(answer.len() <= frame.len(), "seed {seed}: amplified {frame:02x?}");
            }
        }
        let counters = *bench.host.counters();
        let reached = [delivered, counters.malformed, counters.bad_checksum, counters.fragments];
        assert!(!reached.contains(&0), "seed {seed}: {counters:?}");

        assert_eq!(bench.feed(&udp(PEER, HOST, b"abc")), [b"abc"], "seed {seed}");
        bench.feed(&ping(PEER, HOST, b"abc"));
        assert_eq!(bench.heard(), [pong(HOST, PEER, b"abc")], "seed {seed}");
    }
}
