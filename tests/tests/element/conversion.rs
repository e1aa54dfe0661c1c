//! Puts and gets between unlike layouts, against the model.

use fastrand::Rng;
use muslin_core::element::{ByteOrder, Conversion, DoesNotFit, Field, Layout, Narrowing, Scalar};

use crate::model::{self, ORDERS, PADDING, Value};

/// Moves `count` elements in shuffled pieces: a put from `here` to `there`, then a get by `there`
/// from `here`. Both must deliver `values`, or name the first that does not fit.
fn transfer(rng: &mut Rng, here: &Layout, there: &Layout, narrowing: Narrowing, values: &[Value]) {
    let case = format!("seed {}: {here:?} to {there:?}, {narrowing:?}", rng.get_seed());
    let count = values.len() / model::places(here, 1).len();
    let misfits = model::places(there, count).into_iter().zip(values);
    let misfits: Vec<_> = misfits
        .filter(|(place, value)| !value.fits(place.scalar, narrowing))
        .map(|(place, _)| DoesNotFit { element: place.element, field: place.field })
        .collect();
    let source = model::in_parts(rng, &model::memory(here, count, values));
    let mut expected = model::memory(there, count, values);
    let blank = vec![PADDING; expected.len()];
    let step = rng.usize(1..=count);
    let mut pieces: Vec<_> = (0..count).step_by(step).map(|at| at..count.min(at + step)).collect();
    rng.shuffle(&mut pieces);

    let put = Conversion::new(here.clone(), there.clone(), narrowing).unwrap();
    assert_eq!(put.check(&source, count).err().as_ref(), misfits.first(), "{case}");
    if misfits.is_empty() {
        let size = there.packed_size().get();
        let little = model::packed(there, count, values, ByteOrder::Little);
        let mut window = model::in_parts(rng, &blank);
        for piece in &pieces {
            let mut wire = vec![0; piece.len() * size];
            put.pack(&source, piece.start, ByteOrder::Little, &mut wire);
            assert_eq!(wire, little[piece.start * size..piece.end * size], "{case}");
            put.pack(&source, piece.start, there.order(), &mut wire);
            there.scatter(&mut window, piece.start * there.stride(), &wire);
        }
        assert_eq!(window.parts().concat(), expected, "put, {case}");
    }

    let get = Conversion::new(there.clone(), here.clone(), narrowing).unwrap();
    let mut result = model::in_parts(rng, &blank);
    for piece in pieces {
        let mut wire = vec![0; piece.len() * here.packed_size().get()];
        here.gather(&source, piece.start * here.stride(), &mut wire);
        let misfit = misfits.iter().find(|misfit| piece.contains(&misfit.element));
        let outcome = get.unpack(&wire, here.order(), &mut result, piece.start);
        assert_eq!(outcome.err().as_ref(), misfit, "{case}");
        if misfit.is_some() {
            let end = blank.len().min(piece.end * there.stride());
            expected[piece.start * there.stride()..end].fill(PADDING);
        }
    }
    assert_eq!(result.parts().concat(), expected, "get, {case}");
}

#[test]
fn every_pair_of_types_and_orders_keeps_or_refuses_every_extreme() {
    let rng = &mut Rng::with_seed(1);
    let layouts = Scalar::ALL
        .map(|scalar| ORDERS.map(|order| (scalar, Layout::of(scalar).with_order(order))));
    for (from, here) in layouts.as_flattened() {
        for (to, there) in
            layouts.as_flattened().iter().filter(|(to, _)| to.is_float() == from.is_float())
        {
            for extreme in Value::extremes(*from) {
                let count = rng.usize(1..150);
                let mut values: Vec<_> =
                    (0..count).map(|_| Value::shared(rng, *from, *to)).collect();
                values[rng.usize(..count)] = extreme;
                transfer(rng, here, there, Narrowing::Lossy, &values);
                if from.is_float() {
                    transfer(rng, here, there, Narrowing::Exact, &values);
                }
            }
        }
    }
}

#[test]
fn records_and_strides_convert_in_pieces_of_any_order() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let (here, there) = model::random_pair(rng);
        let count = if seed % 300 == 0 { 5000 } else { rng.usize(1..40) };
        let (from, to) = (model::places(&here, count), model::places(&there, count));
        let mut values: Vec<_> =
            from.iter().zip(&to).map(|(a, b)| Value::shared(rng, a.scalar, b.scalar)).collect();
        for _ in 0..rng.usize(..6) {
            let index = rng.usize(..values.len());
            values[index] = rng.choice(Value::extremes(from[index].scalar)).unwrap();
        }
        let narrowing = rng.choice([Narrowing::Exact, Narrowing::Lossy]).unwrap();
        transfer(rng, &here, &there, narrowing, &values);
    }
}

#[test]
fn a_check_names_a_misfit_far_into_a_buffer_and_ignores_one_past_the_count() {
    let longs =
        Conversion::new(Layout::of(Scalar::I64), Layout::of(Scalar::I32), Narrowing::Refuse)
            .unwrap();
    let mut buffer = vec![0; 80_000];
    buffer[72_000..72_008].copy_from_slice(&(1_i64 << 31).to_ne_bytes());
    assert_eq!(longs.check(&buffer, 9000), Ok(()));
    let error = longs.check(&buffer, 9001).unwrap_err();
    assert_eq!(error.to_string(), "the value in field 0 of element 9000 does not fit its new type");
}

#[test]
fn elements_past_the_end_of_a_buffer_touch_nothing() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (here, there) = model::random_pair(rng);
        let wire = vec![0; 3 * there.packed_size().get()];
        let blank = vec![PADDING; here.stride()];
        let get = Conversion::new(here, there, Narrowing::Lossy).unwrap();
        let mut buffer = model::in_parts(rng, &blank);
        for first in [1, usize::MAX / 2 + 1, usize::MAX] {
            assert_eq!(get.unpack(&wire, ByteOrder::Big, &mut buffer, first), Ok(()));
            assert_eq!(buffer.parts().concat(), blank, "seed {seed}");
        }
    }
}

#[test]
fn an_impossible_pair_is_refused_with_its_field_and_reason() {
    let record = |second| Layout::record(&[Field::new(Scalar::U8, 0), second], 32).unwrap();
    let (single, double) = (Field::new(Scalar::F32, 4), Field::new(Scalar::F64, 8));
    for (local, remote, message) in [
        (
            record(single),
            Layout::of(Scalar::U8),
            "field 1 has no counterpart: there are 2 fields here and 1",
        ),
        (
            record(single),
            record(Field::array(Scalar::F32, 4, 3)),
            "[f32; 3] at offset 4 in the window: their lengths",
        ),
        (
            record(single),
            record(Field::new(Scalar::I32, 4)),
            "i32 at offset 4 in the window: integers and floats",
        ),
        (record(double), record(single), "field 1 is f64 at offset 8 here and f32 at offset 4"),
        (record(single), record(double), "ask for Narrowing::Lossy"),
    ] {
        let error = Conversion::new(local, remote, Narrowing::default()).unwrap_err().to_string();
        assert!(error.starts_with("field 1 ") && error.contains(message), "{error}");
    }
}
