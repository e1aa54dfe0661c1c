//! The stories. Both machines run the same code, so each means its own `long` and its own padding.

use std::ffi::c_long;

use muslin_hosted::element::{
    AtomicOp, ByteOrder, ConversionError, DoesNotFit, Field, Layout, Narrowing, Scalar,
};
use muslin_hosted::{
    Element, Error, Failure, Key, Kind, Options, RemoteWindowError, Selector, Target, layout,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::end::{End, KEY};

/// Enough elements to span several datagrams.
const COUNT: usize = 10_000;

const LONG: Layout = Layout::of(Scalar::of::<c_long>());

/// Numbers of either sign that use all of 32 bits.
fn numbers<T>(seed: i32, make: impl Fn(i32) -> T) -> Vec<T> {
    (0..COUNT as i32).map(|index| make((index + seed).wrapping_mul(0x2f53_71c9))).collect()
}

/// The initiator reads the window, replaces all but its first element, and the target checks it.
fn get_and_put<T: Element + PartialEq + Clone>(end: &End, layout: Layout, make: fn(i32) -> T) {
    let (before, mut after) = (numbers(1, make), numbers(2, make));
    after[0] = before[0].clone();
    let access = || {
        let window = end.open(layout.clone(), Narrowing::Refuse);
        let remote = window.conversion().remote();
        assert!(remote.order() != ByteOrder::NATIVE && remote.stride() != layout.stride());
        assert!(end.finish(window.get(0, numbers(3, make), 0)) == Ok(before.clone()));
        end.finish::<T>(window.put(1, after[1..].to_vec(), 0)).unwrap();
        let beyond = end.finish::<T>(window.put(1, after.clone(), 0));
        assert_eq!(beyond.err(), Some(Failure::OutOfRange));
    };
    end.with_window((before.clone(), layout.clone()), access, &after);
}

pub fn messages(end: &End) {
    const TAG: u64 = 0x1122_3344_5566_7788;
    const DATA: u64 = 0x99aa_bbcc_ddee_ff00;
    // Whole, in pieces, and by rendezvous.
    let messages =
        [0, 13, 30_001, 1 << 20].map(|len| Vec::from_iter((0..len).map(|n| (n % 251) as u8)));
    if end.is_target {
        end.endpoint.set_alignment(64).unwrap();
        end.endpoint.receive_multi(Selector::tag(TAG), vec![0u8; 2 << 20], 1, 0).unwrap();
    }
    for message in messages {
        if end.is_target {
            let (done, guard) = (end.next(), end.endpoint.lock());
            assert_eq!((done.tag, done.data), (Some(TAG), Some(DATA)));
            let view = guard.view(&done).unwrap();
            assert!(view == message && view.as_ptr().addr() % 64 == 0);
        } else {
            let options = Options::new(0).data(DATA);
            end.finish::<u8>(end.endpoint.send_tagged(end.peer, TAG, message, options)).unwrap();
        }
    }
}

pub fn longs(end: &End) {
    get_and_put(end, LONG, c_long::from);
}

pub fn floats(end: &End) {
    let (singles, doubles) = (Layout::of(Scalar::F32), Layout::of(Scalar::F64));
    let thirds = numbers(1, |number| f64::from(number) / 3.0);
    let rounded = Vec::from_iter(thirds.iter().map(|&third| third as f32));
    let widened = Vec::from_iter(rounded.iter().map(|&single| f64::from(single)));

    let narrow = || {
        let refused = end.endpoint.open_typed(end.peer, KEY, doubles.clone(), Narrowing::Refuse);
        assert!(matches!(
            refused.err(),
            Some(RemoteWindowError::Conversion(ConversionError::FloatNarrowing { index: 0, .. }))
        ));
        let [exact, lossy] =
            [Narrowing::Exact, Narrowing::Lossy].map(|it| end.open(doubles.clone(), it));
        assert!(matches!(exact.put(0, vec![0.1], 0).unwrap_err().error, Error::DoesNotFit(_)));
        assert!(matches!(lossy.put(0, vec![1e300], 0).unwrap_err().error, Error::DoesNotFit(_)));
        end.finish::<f64>(lossy.put(0, thirds.clone(), 0)).unwrap();
        assert!(end.finish(exact.get(0, vec![0f64; COUNT], 0)) == Ok(widened.clone()));
    };
    end.with_window((vec![0f32; COUNT], singles.clone()), narrow, &rounded);

    let widen = || {
        let window = end.open(singles, Narrowing::Exact);
        assert_eq!(end.finish::<f32>(window.get(0, vec![0f32], 0)), Err(Failure::DoesNotFit));
        end.finish::<f32>(window.put(0, rounded, 0)).unwrap();
    };
    end.with_window((vec![0.1; COUNT], doubles), widen, &widened);
}

/// As C lays out `{ uint8_t channel; long time; float position[3]; uint16_t flags; double value; }`.
/// Packed, it has 27 or 31 bytes, which divide no datagram's size.
#[derive(Clone, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Sample {
    channel: u8,
    padding: [u8; size_of::<c_long>() - 1],
    time: c_long,
    position: [f32; 3],
    flags: u16,
    more_padding: [u8; 2],
    value: f64,
}

pub fn records(end: &End) {
    get_and_put(end, layout!(Sample { channel, time, position, flags, value }), |number| Sample {
        channel: number as u8,
        // Each machine's own, which a transfer must leave alone.
        padding: [usize::BITS as u8; _],
        time: number.into(),
        position: [number as f32, 0.5, -(number as f32)],
        flags: (number >> 8) as u16,
        more_padding: [usize::BITS as u8; 2],
        value: f64::from(number) / 7.0,
    });
}

pub fn strides(end: &End) {
    let column = |columns: usize, index: usize| {
        let field = Field::new(Scalar::of::<c_long>(), index * size_of::<c_long>());
        Layout::record(&[field], columns * size_of::<c_long>()).unwrap()
    };
    let access = || {
        let window = end.open(column(2, 1), Narrowing::Refuse);
        end.finish::<[c_long; 2]>(window.put(0, numbers(1, |n| [5, c_long::from(n)]), 0)).unwrap();
        let read = end.finish(window.get(0, vec![[6 as c_long; 2]; COUNT], 0));
        assert!(read == Ok(numbers(1, |number| [6, c_long::from(number)])));
    };
    let after = numbers(1, |number| [-1, -1, c_long::from(number), -1, -1]);
    end.with_window((vec![[-1; 5]; COUNT], column(5, 2)), access, &after);
}

pub fn misfits(end: &End) {
    // Only the 64-bit machine's last value is too large for the other.
    let mut values = numbers(1, c_long::from);
    values[COUNT - 1] = c_long::MAX;
    let access = || {
        let window = end.open(LONG, Narrowing::Refuse);
        if c_long::BITS == 64 {
            let misfit = DoesNotFit { element: COUNT - 1, field: 0 };
            let mut others = numbers(2, c_long::from);
            others[COUNT - 1] = c_long::MIN;
            assert_eq!(window.put(0, others, 0).unwrap_err().error, Error::DoesNotFit(misfit));
        } else {
            let read = end.finish::<c_long>(window.get(0, values.clone(), 0));
            assert_eq!(read.err(), Some(Failure::DoesNotFit));
        }
        // Cut to 32 bits, this would be the start of the window.
        let far = end.finish::<c_long>(window.put(1 << 32, vec![0 as c_long], 0));
        assert_eq!(far, Err(Failure::OutOfRange));
        let float = Layout::of(Scalar::F32);
        let error = end.endpoint.open_typed(end.peer, KEY, float, Narrowing::Lossy).err().unwrap();
        assert!(error.to_string().starts_with("field 0 is f32"), "{error}");
    };
    end.with_window((values.clone(), LONG), access, &values);
}

pub fn atomics(end: &End) {
    let (endpoint, words) = (&end.endpoint, Target::new(end.peer, KEY));
    let untyped = || {
        for count in 0..100 {
            let posted = endpoint.fetch(words, AtomicOp::Sum, Scalar::U64, vec![0x101u64], 0);
            assert_eq!(end.finish(posted), Ok(vec![0xffff_ff00 + count * 0x101u64]));
        }
        let swaps = vec![7u64, 8, 1 << 40, 1 << 40];
        let posted = endpoint.fetch(words.at(1), AtomicOp::CompareSwap, Scalar::U64, swaps, 0);
        assert_eq!(end.finish::<u64>(posted).unwrap()[..2], [1 << 40, 1 << 8]);
        let posted = endpoint.atomic(words.at(3), AtomicOp::Product, Scalar::F64, vec![-1.5], 0);
        end.finish::<f64>(posted).unwrap();
    };
    let before = vec![0xffff_ff00, 1 << 40, 1 << 8, 3f64.to_bits()];
    let after = [0xffff_ff00 + 100 * 0x101, 7, 1 << 8, (-4.5f64).to_bits()];
    end.with_window((before, Layout::of(Scalar::U64)), untyped, &after);

    let halves = |seed| numbers(seed, |number| c_long::from(number / 2));
    let sums = Vec::from_iter(halves(1).iter().zip(halves(2)).map(|(a, b)| a + b));
    let typed = || {
        let window = end.open(LONG, Narrowing::Refuse);
        end.finish::<c_long>(window.accumulate(0, AtomicOp::Sum, halves(2), 0)).unwrap();
        let old = end.finish(window.get_accumulate(9, AtomicOp::Min, vec![0 as c_long; 100], 0));
        assert_eq!(old, Ok(sums[9..109].to_vec()));
    };
    let mut after = sums.clone();
    after[9..109].iter_mut().for_each(|sum| *sum = (*sum).min(0));
    end.with_window((halves(1), LONG), typed, &after);
}

pub fn completions(end: &End) {
    let access = || {
        let (endpoint, window) = (&end.endpoint, Target::new(end.peer, KEY));
        for context in 0..3 {
            endpoint.write(window, vec![7u8], context).unwrap();
        }
        assert_eq!(endpoint.describe(end.peer, KEY).unwrap().size, 1);
        assert_eq!(endpoint.describe(end.peer, Key(0)), Err(Failure::BadKey.into()));
        let taken = [0; 3].map(|_| end.next()).map(|done| (done.kind, done.context));
        assert_eq!(taken, [0, 1, 2].map(|context| (Kind::Write, context)));
        assert!(!endpoint.lock().has_completion());
    };
    end.with_window((vec![0u8], Layout::of(Scalar::U8)), access, &[7]);
}
