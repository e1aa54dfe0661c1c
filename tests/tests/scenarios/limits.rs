//! Reaching every limit of the capability table, and going one beyond.

use muslin_core::element::{AtomicOp, Field, Layout, Scalar};
use muslin_core::{
    Access, Address, Buffer, Capabilities, Config, Error, Failure, Key, Limit, Options, Pool,
    Selector, Target, Vector, WindowOptions,
};
use muslin_hosted::Memory;

use crate::support::*;

const ANY: Selector = Selector::UNTAGGED;

/// Checks that `add` succeeds `capacity` times, and then finds `pool` full.
#[track_caller]
fn fill<T>(pool: Pool, capacity: usize, mut add: impl FnMut(usize) -> Result<T, Error>) {
    (0..capacity).for_each(|number| _ = add(number).unwrap());
    assert_eq!(add(capacity).err(), Some(Error::Full { pool, capacity }));
}

fn reach(limit: Limit, config: Config) {
    let most = Capabilities::of(&config).limit(limit);
    println!("{limit:?} of {most}");
    let mut cluster = muslin_tests::cluster::Cluster::new(1, 2, config);
    let (b, _) = (cluster.introduce(A, B), cluster.introduce(B, A));
    let top_bit = || 1u64 << (most - 1);
    match limit {
        // No allocation can be longer. `own_storage` sends more than 32 bits can count.
        Limit::MessageBytes => {
            assert!(std::alloc::Layout::array::<u8>(most).is_ok());
            assert!(std::alloc::Layout::array::<u8>(most + 1).is_err());
            cluster.deliver(A, B, &pattern(0, MIB));
        }
        Limit::InjectBytes => {
            let refused = cluster[A].inject(b, &zeros(most + 1)).unwrap_err();
            assert_eq!(refused.error, Error::TooLongToInject { len: most + 1, limit: most });
            cluster[A].inject(b, &pattern(0, most)).unwrap();
            assert_eq!(cluster.receive(B, ANY, most).bytes(), pattern(0, most));
        }
        Limit::FetchBytes => {
            let window = cluster.expose(pattern(0, most + 1), WindowOptions::READ_WRITE);
            let fetch = Access::Fetch(AtomicOp::Sum, Scalar::U8);
            let refused = cluster[A].access(window, fetch.clone(), zeros(most + 1), 1).unwrap_err();
            assert_eq!(refused.error, Error::TooLongToFetch { len: most + 1, limit: most });
            let fetched = cluster.perform(A, window, fetch.clone(), zeros(most));
            assert_eq!(fetched.unwrap(), pattern(0, most + 1)[..most]);

            // The target keeps to its own limit, whatever the initiator's.
            cluster.add(Config { max_copy: most + 1, chunks: 4096, ..config });
            cluster.introduce(B, C);
            let window = Target::new(cluster.introduce(C, B), window.key);
            assert_eq!(cluster.perform(C, window, fetch, zeros(most + 1)), Err(Failure::TooLong));
        }
        Limit::EagerBytes => {
            // Only a receiver with room for it keeps an unmatched message.
            let roomy = cluster.add(Config::HOSTED);
            let peer = cluster.introduce(A, roomy);
            for (context, len) in [(1, most), (2, most + 1)] {
                cluster[A].send(peer, zeros(len), context).unwrap();
            }
            cluster.succeed(A, 1);
            cluster.settle();
            assert_eq!(cluster[A].unfinished(None), 1);
            assert_eq!([0; 2].map(|_| cluster.receive(roomy, ANY, MIB).len), [most, most + 1]);
            cluster.succeed(A, 2);
        }
        Limit::Parts => {
            let mut parts = Vector::<Memory>::new();
            (0..most).for_each(|part| parts.push(vec![part as u8].into()).unwrap());
            assert_eq!(parts.push("extra".into()).unwrap_err().len(), 5);
            cluster[A].send(b, parts, 1).unwrap();
            assert_eq!(cluster.receive(B, ANY, 64).bytes(), Vec::from_iter(0..most as u8));
        }
        Limit::TagBits => {
            cluster[A].inject_tagged(b, 0, b"low").unwrap();
            cluster[A].inject_tagged(b, top_bit(), b"high").unwrap();
            assert_eq!(cluster.receive(B, Selector::tag(top_bit()), 8).bytes(), b"high");
        }
        Limit::DataBits => {
            cluster[A].send(b, "", Options::new(1).data(top_bit() | 1)).unwrap();
            assert_eq!(cluster.receive(B, ANY, 0).data, Some(top_bit() | 1));
        }
        Limit::KeyBits => {
            let windows = [0, top_bit()]
                .map(|key| cluster.expose(zeros(1), WindowOptions::READ_WRITE.key(Key(key))));
            cluster.perform(A, windows[1], Access::Write, vec![1]).unwrap();
            assert_eq!(windows.map(|window| cluster.contents(window)), [[0], [1]]);
        }
        Limit::DefaultAlignment | Limit::MaxAlignment => {
            if limit == Limit::MaxAlignment {
                cluster[B].set_alignment(most).unwrap();
                assert_eq!(cluster[B].set_alignment(2 * most), Err(Error::BadAlignment(2 * most)));
            }
            cluster[B].receive_multi(ANY, zeros(4 * most), 1, 1).unwrap();
            let [first, second] = [0; 2].map(|_| {
                cluster[A].inject(b, b"x").unwrap();
                cluster.succeed(B, 1).view.unwrap().0
            });
            assert_eq!((first % most, second - first), (0, most));
        }
        Limit::LayoutFields | Limit::LayoutBytes => {
            let record = |len: usize| match limit {
                Limit::LayoutBytes => Layout::record(&[Field::array(Scalar::U8, 0, len)], len),
                _ => {
                    let fields = (0..len).map(|offset| Field::new(Scalar::U8, offset));
                    Layout::record(&Vec::from_iter(fields), len)
                }
            };
            assert!(record(most + 1).is_err());
            let (layout, bytes) = (record(most).unwrap(), pattern(0, 100 * most));
            let options = WindowOptions::READ_WRITE.layout(layout.clone());
            let window = cluster.expose(zeros(bytes.len()), options);
            let put = Access::Put(conversion(layout.clone(), layout));
            cluster.perform(A, window, put, bytes.clone()).unwrap();
            assert_eq!(cluster.contents(window), bytes);
        }
        Limit::Peers => {
            cluster[A].remove_peer(b).unwrap();
            let address = |number: usize| Address::v4([10, 0, 1, 1], 1 + number as u16);
            fill(Pool::Peers, most, |number| cluster[A].add_peer(address(number)));
        }
        Limit::Windows => fill(Pool::Windows, most, |_| {
            Ok(cluster[A].open_window(zeros(1), WindowOptions::READ_WRITE)?)
        }),
        Limit::Transmits => fill(Pool::Transmits, most, |_| Ok(cluster[A].send(b, "x", 1)?)),
        Limit::Receives => {
            fill(Pool::Receives, most, |_| Ok(cluster[A].receive(ANY, zeros(1), 1)?))
        }
        Limit::Early => {
            for _ in 0..=most {
                cluster.run_until(|cluster| cluster[A].vacant(Pool::Transmits) > 0);
                cluster[A].inject(b, b"x").unwrap();
            }
            cluster.settle();
            assert_eq!((cluster[B].vacant(Pool::Early), cluster[A].unfinished(None)), (0, 1));
            cluster.receive(B, ANY, 1);
            cluster.assert_idle(A);
        }
    }
}

#[test]
fn every_limit_in_the_table_can_be_reached_and_not_passed() {
    for config in [Config::FIRMWARE, Config::HOSTED] {
        Limit::ALL.iter().for_each(|&limit| reach(limit, config));
    }
}
