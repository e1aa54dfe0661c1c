//! One active peer among many that are connected and idle.

use std::hint::black_box;

use muslin_core::{Address, Config, PeerState, Selector};
use muslin_pipe::ADDRESSES;

use super::{CLIENT, Ends, SERVER, nanos_each};

/// A server with `count` connections, of which the client has the first.
pub fn server_with(count: u16) -> Ends {
    let mut ends = Ends::new(&Config::HOSTED);
    latency_nanos(&mut ends);
    let addresses = (1..count).map(|port| Address::v4([10, 0, 0, 3], port));
    addresses.clone().for_each(|address| visit(&mut ends, address));
    // The timers of the last visitors run out.
    (0..2_000_000).for_each(|_| ends.poll(SERVER));
    for address in addresses {
        let server = ends.end(SERVER);
        let peer = server.find_peer(address).and_then(|peer| server.peer(peer).ok());
        assert_eq!(peer.map(|peer| peer.state), Some(PeerState::Connected));
    }
    ends
}

/// A new endpoint delivers a message from `address`, and vanishes without closing.
fn visit(ends: &mut Ends, address: Address) {
    let mut visitors = Ends::new(&Config::FIRMWARE);
    let server = visitors.joined.peers[CLIENT];
    let visitor = visitors.end(CLIENT);
    visitor.inject(server, b"hello").expect("there is room");
    ends.end(SERVER).receive(Selector::UNTAGGED, [0; 8], 0).expect("there is room");
    while visitor.unfinished(None) > 0 {
        ends.now = ends.now.plus_nanos(1000);
        let (now, server) = (ends.now, ends.end(SERVER));
        visitor.poll(now);
        server.link_mut().inbox.extend(visitor.link_mut().outbox.drain(..).map(|d| (address, d)));
        server.poll(now);
        let answers = server.link_mut().outbox.drain(..);
        visitor.link_mut().inbox.extend(answers.map(|datagram| (ADDRESSES[SERVER], datagram)));
    }
    assert_eq!(ends.end(SERVER).next_completion().map(|done| done.result), Some(Ok(())));
}

pub fn idle_poll_nanos(ends: &mut Ends) -> f64 {
    const POLLS: u64 = 200_000;
    nanos_each(POLLS, || (0..POLLS).for_each(|_| black_box(&mut *ends).poll(SERVER)))
}

/// Half a round trip of 8 bytes: the work of both ends, and no wire.
pub fn latency_nanos(ends: &mut Ends) -> f64 {
    const MESSAGES: u64 = 20_000;
    let nanos = nanos_each(MESSAGES, || {
        for from in [CLIENT, SERVER].into_iter().cycle().take(MESSAGES as usize) {
            let (to, peer) = (1 - from, ends.joined.peers[from]);
            ends.end(to).receive(Selector::UNTAGGED, [0; 8], 0).expect("there is room");
            ends.end(from).inject(peer, &[1; 8]).expect("there is room");
            while !ends.end(to).has_completion() {
                ends.poll(from);
                ends.poll(to);
            }
            assert_eq!(ends.end(to).next_completion().and_then(|done| done.buffer), Some([1; 8]));
        }
    });
    ends.flush();
    nanos
}
