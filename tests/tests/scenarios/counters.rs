//! What an endpoint counts for each peer.

use muslin_core::{Config, Traffic};
use muslin_tests::sim::Faults;

use crate::support::*;

#[test]
fn loss_is_counted_against_the_peer_that_has_it() {
    let (mut cluster, b) = acquainted(3, Config { peer_traffic: true, ..ROOMY });
    let c = cluster.introduce(A, C);
    [B, C].into_iter().for_each(|host| cluster.deliver(A, host, b"connected"));
    let lossy = Faults { loss: 0.1, ..Faults::default() };
    cluster.network.set_faults_between(cluster.port(A), cluster.port(B), lossy);
    cluster.deliver(A, B, &zeros(MIB));
    cluster.deliver(A, C, &zeros(1000));
    cluster.settle();

    let total = *cluster[A].traffic();
    let [to_b, to_c] = [b, c].map(|peer| *cluster[A].peer_traffic(peer).unwrap());
    assert!(to_b.retransmissions > 30 && to_b.bytes_sent > MIB as u64, "{to_b:?}");
    assert_eq!((to_b.retransmissions, to_c.retransmissions), (total.retransmissions, 0));
    // Each handshake is two datagrams each way, which are only in the total.
    assert_eq!(to_b.datagrams_sent + to_c.datagrams_sent + 4, total.datagrams_sent);
    assert_eq!(to_b.bytes_received + to_c.bytes_received + 4 * 32, total.bytes_received);
    let a = cluster.introduce(C, A);
    assert_eq!(cluster[C].peer_traffic(a).unwrap().bytes_received, to_c.bytes_sent);
    assert_eq!(Vec::from_iter(cluster[A].peers()), [b, c]);

    cluster[A].remove_peer(b).unwrap();
    let successor = cluster.introduce(A, B);
    assert_eq!(cluster[A].peer_traffic(b), None);
    assert_eq!(cluster[A].peer_traffic(successor), Some(&Traffic::default()));
}

#[test]
fn peers_have_no_counters_unless_asked() {
    let (mut cluster, b) = acquainted(2, ROOMY);
    cluster.deliver(A, B, b"uncounted");
    assert_eq!(cluster[A].peer_traffic(b), None);
}
