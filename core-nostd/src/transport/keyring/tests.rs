//! What no run through the public calls can reach: chosen nonces, and very high packet counts.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test may panic")]

use super::*;
use crate::storage::{Static, StaticTable};

type Ring = Keyring<Static<&'static mut [u8]>>;

const EPOCH: u64 = 1 << EPOCH_SHIFT;
const PLAIN: &[u8] = b"clear parta secret";

fn peer() -> PeerIndex {
    PeerIndex::new(0)
}

/// Both ends of a connection that has carried `count` datagrams each way. The key is the bytes 0
/// to 31, and the nonces are all 0xaa and all 0xbb.
fn ends(count: u64) -> [Ring; 2] {
    let key = SharedKey::from_bytes(core::array::from_fn(|index| index as u8));
    [([0xaa; 16], [0xbb; 16]), ([0xbb; 16], [0xaa; 16])].map(|(ours, theirs)| {
        let latest = count.saturating_sub(1);
        let cipher = |from, to| key.cipher(from, to, latest >> EPOCH_SHIFT).unwrap();
        let (sealing, opening) = (cipher(&ours, &theirs), cipher(&theirs, &ours));
        let ciphers = Some(Ciphers { sealing, sealed: count, opening, latest, seen: 0 });
        let table = heapless::Vec::<_, 1>::from_array([Keys { ours, theirs, ciphers }]);
        Ring::new(Some(key), StaticTable(Box::leak(Box::new(table))))
    })
}

fn seal(ring: &mut Ring) -> Vec<u8> {
    let mut datagram = [PLAIN, &[0; TAG_LEN]].concat();
    ring.seal(peer(), &mut datagram).unwrap();
    datagram
}

fn opens(ring: &mut Ring, count: u64, datagram: &[u8]) -> bool {
    let number = Serial(FIRST_NUMBER.0.wrapping_add(count as u32));
    let mut datagram = datagram.to_vec();
    let opened = ring.open(peer(), number, &mut datagram).unwrap();
    opened.inspect(|opened| assert_eq!(*opened, PLAIN)).is_some()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The figures were computed from `docs/security.md` with Python's `hmac` and `cryptography`.
#[test]
fn the_bytes_are_those_of_the_documented_construction() {
    let [ring, _] = ends(0);
    let mac = |kind| hex(&ring.prove(peer(), &Greeting::new(kind)).unwrap().unwrap().mac);
    assert_eq!(mac(kind::HELLO), "36ebfa1153743a8d59a7ab51cc8b4458");
    assert_eq!(mac(kind::WELCOME), "12fbb1c46d30c98128878efec714c572");
    let mut reset = Greeting::new(kind::RESET);
    ring.sign_reset(peer(), &mut reset).unwrap();
    assert_eq!(hex(&reset.signature), "a322c7ab51abc3e2");

    for (count, sealed) in [
        (0, "96a09554e8a1f78d48463198a39e1611a7c286d7ddab09c7"),
        (EPOCH - 1, "98628a148c21697dcc4d5f3eb73e5f6999493d76039cb699"),
        (EPOCH, "9dc2a30256fc1799f1855453b4a0c20b3b22165580df5864"),
        (1 << 32, "40c057e7ce4531eabf4baedc4bca91f1d9e7e190e3004f4f"),
    ] {
        assert_eq!(hex(&seal(&mut ends(count)[0])[CLEAR_LEN..]), sealed, "datagram {count}");
    }
}

#[test]
fn each_datagram_opens_once_in_any_order_across_a_change_of_key_and_the_wrap_of_numbers() {
    for first in [0, EPOCH - 3, (1 << 32) - 3] {
        let [mut sender, mut receiver] = ends(first);
        let sealed = [(); 6].map(|()| seal(&mut sender));
        for is_first_copy in [true, false] {
            for index in [1, 4, 0, 3, 5, 2] {
                let (count, datagram) = (first + index as u64, &sealed[index]);
                assert!(!opens(&mut sender, count, datagram), "{count}, reflected");
                assert!(!opens(&mut receiver, count + EPOCH, datagram), "{count}, renumbered");
                assert_eq!(opens(&mut receiver, count, datagram), is_first_copy, "{count}");
            }
        }
    }
}

#[test]
fn a_datagram_may_be_overtaken_by_127_others_and_no_more() {
    let [mut sender, mut receiver] = ends(0);
    let sealed = [(); 129].map(|()| seal(&mut sender));
    let opened = [128, 0, 1].map(|count| opens(&mut receiver, count, &sealed[count as usize]));
    assert_eq!(opened, [true, false, true]);
}
