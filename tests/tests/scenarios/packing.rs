//! Which messages leave at once, and which wait to share a datagram.

use std::time::Duration;

use muslin_core::PeerId;
use muslin_tests::cluster::Cluster;

use crate::support::*;

/// Posts `count` messages with no poll between them, and says how many datagrams that sent.
fn datagrams_for(cluster: &mut Cluster, peer: PeerId, count: usize) -> u64 {
    let before = cluster[A].traffic().datagrams_sent;
    (0..count).for_each(|_| _ = cluster[A].inject(peer, b"news").unwrap());
    cluster[A].traffic().datagrams_sent - before
}

/// A connected pair, whose host `A` has computed for `time` after posting each of a few messages.
fn used_to_computing_for(time: Duration) -> (Cluster, PeerId) {
    let (mut cluster, _) = acquainted(2, ROOMY);
    let peer = cluster.introduce(A, B);
    for _ in 0..3 {
        datagrams_for(&mut cluster, peer, 1);
        cluster.host_mut(A).paused = true;
        cluster.run_for(time);
        cluster.host_mut(A).paused = false;
        cluster.run_for(Duration::from_millis(10));
        // A poll just before the next message, so that the wait above is not taken for computing.
        cluster.set_collecting(A, true);
        cluster.run_for(Duration::from_micros(1));
    }
    (cluster, peer)
}

#[test]
fn a_burst_that_a_poll_will_follow_is_packed_behind_its_first_message() {
    let (mut cluster, peer) = used_to_computing_for(Duration::ZERO);
    assert_eq!(datagrams_for(&mut cluster, peer, 64), 1);
}

#[test]
fn an_application_that_computes_between_calls_does_not_keep_its_peer_waiting() {
    let (mut cluster, peer) = used_to_computing_for(Duration::from_micros(100));
    assert_eq!(datagrams_for(&mut cluster, peer, 3), 3);
    assert_eq!(datagrams_for(&mut cluster, peer, 64), 1, "a burst is still packed");
}
