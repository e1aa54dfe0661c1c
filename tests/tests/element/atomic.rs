//! Atomic operations, against the model.

use fastrand::Rng;
use muslin_core::element::ByteOrder::{Big, Little};
use muslin_core::element::{AtomicOp, Field, Layout, Scalar};
use muslin_core::{Buffer, Vector};

use crate::model::{self, ORDERS, Value};

#[test]
fn every_valid_operation_and_type_does_what_libfabric_says() {
    let rng = &mut Rng::with_seed(2);
    for (op, scalar) in AtomicOp::ALL.into_iter().flat_map(|op| Scalar::ALL.map(|s| (op, s))) {
        let extremes = Value::extremes(scalar);
        for _ in 0..if op.supports(scalar) { 500 } else { 0 } {
            let [target, operand, compare] = [(); 3].map(|()| match rng.u8(..4) {
                0 => Value::shared(rng, scalar, scalar),
                _ => *rng.choice(&extremes).unwrap(),
            });
            let compare = if rng.u8(..4) == 0 { target } else { compare };
            let order = rng.choice(ORDERS).unwrap();
            let case = format!("{op} {scalar} {order}: {target:?}, {operand:?}, {compare:?}");
            let around =
                |value: Value| [vec![7; 8], value.bytes(scalar, order), vec![7; 8]].concat();
            let given = |value: Value, nth| {
                if op.operands() >= nth { value.bytes(scalar, Little) } else { vec![] }
            };

            let (mut memory, mut old) = (around(target), vec![0; scalar.size()]);
            op.apply_scalars(
                scalar,
                order,
                &mut memory,
                8,
                &given(operand, 1),
                &given(compare, 2),
                &mut old,
            );
            assert_eq!(old, target.bytes(scalar, Little), "{case}");
            match target.after(op, scalar, operand, compare) {
                nan if nan.is_nan() => {
                    assert!(Value::read(scalar, order, &memory[8..]).is_nan(), "{case}")
                }
                expected => assert_eq!(memory, around(expected), "{case}"),
            }
        }
    }
}

#[test]
fn a_long_array_gets_what_each_of_its_scalars_would() {
    let rng = &mut Rng::with_seed(3);
    let cases = AtomicOp::ALL.into_iter().flat_map(|op| Scalar::ALL.map(|scalar| (op, scalar)));
    for (op, scalar) in cases.filter(|(op, scalar)| op.supports(*scalar) && op.operands() > 0) {
        let (size, order) = (scalar.size(), Little);
        // Which NaN a sum of two gives is not defined.
        let extremes: Vec<_> =
            Value::extremes(scalar).into_iter().filter(|value| !value.is_nan()).collect();
        let [mut whole, operands, compares] = [(); 3].map(|()| {
            (0..131)
                .flat_map(|_| rng.choice(&extremes).unwrap().bytes(scalar, order))
                .collect::<Vec<_>>()
        });
        // The first and the last are not touched.
        let (before, len) = (whole.clone(), whole.len() - 2 * size);
        let (mut singly, mut old) = (whole.clone(), vec![0; len]);
        op.apply_scalars(
            scalar,
            order,
            &mut whole,
            size,
            &operands[..len],
            &compares[..len],
            &mut old,
        );
        for at in (0..len).step_by(size) {
            let (operand, compare) = (&operands[at..][..size], &compares[at..][..size]);
            op.apply_scalars(scalar, order, &mut singly, size + at, operand, compare, &mut []);
        }
        assert_eq!(whole, singly, "{op} {scalar}");
        assert_eq!(old, before[size..][..len], "{op} {scalar}");
    }
}

#[test]
fn an_atomic_on_a_record_reaches_every_scalar_and_no_padding() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (layout, _) = model::random_pair(rng);
        let ops: Vec<_> = AtomicOp::ALL.into_iter().filter(|op| layout.supports(*op)).collect();
        let (op, places) = (rng.choice(ops).unwrap(), model::places(&layout, 1));
        let [target, operand, compare] = [(); 3].map(|()| {
            places.iter().map(|at| Value::shared(rng, at.scalar, at.scalar)).collect::<Vec<_>>()
        });
        let after = |i: usize| target[i].after(op, places[i].scalar, operand[i], compare[i]);
        let expected: Vec<_> = (0..places.len()).map(after).collect();
        let second = |values: &[Value]| model::memory(&layout, 2, &[&target, values].concat());
        let wire = |values: &[Value]| model::packed(&layout, 1, values, Little);

        let mut memory = model::in_parts(rng, &second(&target));
        let mut old = vec![0; if rng.bool() { layout.packed_size().get() } else { 0 }];
        op.apply(&layout, &mut memory, layout.stride(), &wire(&operand), &wire(&compare), &mut old);
        assert_eq!(memory.parts().concat(), second(&expected), "seed {seed}");
        assert_eq!(old, wire(&target)[..old.len()], "seed {seed}");
    }
}

/// Read-only shared memory, in which only a single load is atomic.
struct LoadOnly;

impl Buffer for LoadOnly {
    fn len(&self) -> usize {
        8
    }

    fn address(&self) -> Option<usize> {
        None
    }

    fn read(&self, _: usize, _: &mut [u8]) {
        panic!("a copy can tear");
    }

    fn write(&mut self, _: usize, _: &[u8]) {
        panic!("the memory is read-only");
    }

    fn load<const N: usize>(&self, _: usize) -> [u8; N] {
        std::array::from_fn(|index| index as u8)
    }
}

#[test]
fn an_atomic_read_is_one_load_and_no_write() {
    let (mut memory, mut old) = (Vector::from([LoadOnly]), [0; 4]);
    AtomicOp::Read.apply_scalars(Scalar::U32, Big, &mut memory, 0, &[], &[], &mut old);
    assert_eq!(old, [3, 2, 1, 0]);
}

#[test]
fn operations_state_their_operands_and_types() {
    use AtomicOp::{BitAnd, BitOr, BitXor, MaskedSwap, Read};
    let mixed =
        Layout::record(&[Field::new(Scalar::U32, 0), Field::new(Scalar::F32, 4)], 8).unwrap();
    for op in AtomicOp::ALL {
        let swaps = op.to_string().contains("swap");
        assert_eq!(op.operands(), if swaps { 2 } else { usize::from(op != Read) }, "{op}");
        assert_eq!(op.must_fetch(), swaps || op == Read, "{op}");
        let on_bits = [BitOr, BitAnd, BitXor, MaskedSwap].contains(&op);
        for scalar in Scalar::ALL {
            assert_eq!(op.supports(scalar), !(on_bits && scalar.is_float()), "{op} {scalar}");
        }
        assert_eq!(mixed.supports(op), !on_bits, "{op}");
    }
}
