//! Declaring layouts, and their form on the wire.

use std::collections::HashMap;
use std::ffi::c_long;

use fastrand::Rng;
use muslin_core::element::Scalar::{F32, F64, I16, I32, U8, U16, U32};
use muslin_core::element::{AtomicOp, ByteOrder, Description, Field, Layout, Scalar};
use muslin_core::layout;

use crate::model;

/// Five bytes of fields that end at byte 8 of 12.
fn padded() -> Layout {
    Layout::record(&[Field::new(I16, 6), Field::array(U8, 1, 3)], 12).unwrap()
}

fn description() -> Description {
    let (order, layout) = (ByteOrder::Big, Some(padded().with_order(ByteOrder::Big)));
    Description { size: 0x01_0203_0405, unit: 12, layout, order, readable: true, writable: false }
}

#[test]
fn a_struct_declares_its_own_layout() {
    #[repr(C)]
    struct Pair(u16, [[f32; 2]; 3]);
    #[repr(C)]
    struct Outer {
        flag: u8,
        pair: Pair,
        time: c_long,
    }
    static OUTER: Layout = layout!(Outer { flag, pair.0, pair.1, time });

    let long = if size_of::<c_long>() == 8 { Scalar::I64 } else { I32 };
    let fields =
        [Field::new(U8, 0), Field::new(U16, 4), Field::array(F32, 8, 6), Field::new(long, 32)];
    assert_eq!(OUTER, Layout::record(&fields, 32 + long.size()).unwrap());
    assert_eq!(Scalar::of::<usize>().size(), size_of::<usize>());
    for scalar in Scalar::ALL {
        assert_eq!(Ok(Layout::of(scalar)), Layout::record(&[Field::new(scalar, 0)], scalar.size()));
    }
}

#[test]
fn a_bad_record_is_refused_with_its_field() {
    let first = Field::new(U32, 4);
    let cases: [(&[Field], usize, &str); 9] = [
        (&[], 8, "0 fields: a record has 1 to 16"),
        (&[first; 17], 8, "17 fields"),
        (&[first], 0, "a stride of 0 bytes"),
        (&[first], 7, "field 0 (u32 at offset 4) ends past the stride of 7 bytes"),
        (&[first, Field::new(U16, 3)], 8, "field 1 (u16 at offset 3) overlaps field 0"),
        (&[first, Field::array(U8, 0, 0)], 8, "field 1 ([u8; 0] at offset 0) is empty"),
        (
            &[first, Field::array(U8, 8, 253)],
            999,
            "field 1 ([u8; 253] at offset 8) makes the record too large",
        ),
        (&[Field::array(F64, 0, usize::MAX / 8 + 2)], 8, "too large"),
        (&[Field::new(U16, usize::MAX)], 8, "past the stride"),
    ];
    for (fields, stride, message) in cases {
        let error = Layout::record(fields, stride).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    let largest = Layout::record(&[first, Field::array(U8, 8, 252)], u32::MAX as usize).unwrap();
    assert_eq!(largest.packed_size().get(), 256);
}

#[test]
fn the_last_element_needs_no_trailing_padding() {
    let layout = padded();
    assert_eq!(
        [0, 1, 3, u64::MAX / 11].map(|n| layout.extent(n)),
        [Some(0), Some(8), Some(32), None]
    );
    assert_eq!([0, 8, 10, 12, 20].map(|len| layout.count_in(len).unwrap()), [0, 1, 1, 1, 2]);
    assert_eq!([1, 7, 13, 19].map(|len| layout.count_in(len)), [None; 4]);
}

#[test]
fn density_and_alignment_follow_from_where_every_scalar_lies() {
    for seed in 0..1000 {
        let (layout, _) = model::random_pair(&mut Rng::with_seed(seed));
        let places = model::places(&layout, 2);
        let adjacent = places.windows(2).all(|p| p[0].offset + p[0].scalar.size() == p[1].offset);
        assert_eq!(layout.is_dense(), adjacent, "seed {seed}");
        for address in 0..8 {
            let aligned = places.iter().all(|at| (address + at.offset) % at.scalar.size() == 0);
            assert_eq!(layout.is_aligned_at(address), aligned, "seed {seed}");
        }
    }
}

#[test]
fn layouts_survive_the_wire_and_unlike_ones_have_unlike_fingerprints() {
    let mut seen = HashMap::new();
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let (layout, _) = model::random_pair(rng);
        assert_eq!(*seen.entry(layout.fingerprint()).or_insert(layout.clone()), layout);
        let sent = Description {
            size: rng.u64(..),
            unit: rng.u32(1..),
            layout: (seed % 10 != 0).then_some(layout),
            order: rng.choice(model::ORDERS).unwrap(),
            readable: rng.bool(),
            writable: rng.bool(),
        };
        assert_eq!(Description::parse(&sent.encode()), Ok(sent), "seed {seed}");
    }
}

#[test]
fn encodings_are_the_same_on_every_machine() {
    let header = [5, 4, 3, 2, 1, 0, 0, 0, 12, 0, 0, 0, 12, 0, 0, 0, 0b1101, 2];
    let fields = [6, 0, 0, 0, 1, 0, 2, 1, 0, 0, 0, 3, 0, 1];
    assert_eq!(description().encode()[..], [&header[..], &fields, &[0; 98]].concat());
    assert_eq!(description().layout.unwrap().fingerprint(), 0xaa9c_7292);

    let scalars: Vec<_> = (0..=255).filter_map(Scalar::from_code).map(Scalar::name).collect();
    assert_eq!(scalars.join(" "), "i8 u8 i16 u16 i32 u32 i64 u64 f32 f64");
    let ops: Vec<_> = (0..=255).filter_map(AtomicOp::from_code).map(AtomicOp::name).collect();
    assert_eq!(
        ops.join(" "),
        "min max sum product logical-or logical-and bit-or bit-and logical-xor bit-xor read write \
         compare-swap compare-swap-ne compare-swap-le compare-swap-lt compare-swap-ge \
         compare-swap-gt masked-swap"
    );
    assert!(Scalar::ALL.map(Scalar::code).into_iter().eq(0..10));
    assert!(AtomicOp::ALL.map(AtomicOp::code).into_iter().eq(0..19));

    let mut numbers = [0x0102_u16, 0x0304].map(u16::to_ne_bytes);
    U16.swap_to_little(numbers.as_flattened_mut());
    assert_eq!(numbers, [[2, 1], [4, 3]]);
}

#[test]
fn a_lying_description_is_refused_with_the_lie() {
    let honest = description().encode();
    for (index, byte, message) in [
        (8, 0, "displacement unit is 0"),
        (12, 0, "a stride of 0"),
        (12, 7, "past the stride"),
        (16, 0x80, "unknown flags"),
        (17, 0, "0 fields"),
        (17, 3, "field 2 ([i8; 0] at offset 0) is empty"),
        (17, 17, "17 fields"),
        (18, 3, "overlaps"),
        (21, 0xff, "past the stride"),
        (23, 1, "too large"),
        (31, 10, "field 1 of a window's layout has the unknown type 10"),
    ] {
        let mut lie = honest;
        lie[index] = byte;
        let error = Description::parse(&lie).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    let error = Description::parse(&honest[1..]).unwrap_err();
    assert_eq!(error.to_string(), "a window's description has 129 bytes instead of 130");
}
