//! A naive model of numbers, and random layouts and memory to hold the real thing against it.

use fastrand::Rng;
use muslin_core::element::{AtomicOp, ByteOrder, Field, Layout, Narrowing, Scalar};
use muslin_core::{Buffer, Vector};

pub const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Int(i128),
    Float(f64),
}
use Value::{Float, Int};

pub fn range(scalar: Scalar) -> (i128, i128) {
    let values = 1_i128 << (8 * scalar.size());
    if scalar.name().starts_with('i') { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
}

impl Value {
    pub fn read(scalar: Scalar, order: ByteOrder, bytes: &[u8]) -> Self {
        let mut bytes = bytes[..scalar.size()].to_vec();
        if order == ByteOrder::Little {
            bytes.reverse();
        }
        let bits = bytes.iter().fold(0, |bits, &byte| bits * 256 + i128::from(byte));
        match (scalar, range(scalar)) {
            (Scalar::F32, _) => Float(f32::from_bits(bits as u32).into()),
            (Scalar::F64, _) => Float(f64::from_bits(bits as u64)),
            (_, (min, max)) => Int(if bits > max { bits + 2 * min } else { bits }),
        }
    }

    /// Integers wrap and floats round.
    pub fn bytes(self, scalar: Scalar, order: ByteOrder) -> Vec<u8> {
        let mut bytes = match self {
            Int(value) => value.to_le_bytes()[..scalar.size()].to_vec(),
            Float(value) if scalar == Scalar::F32 => (value as f32).to_le_bytes().to_vec(),
            Float(value) => value.to_le_bytes().to_vec(),
        };
        if order == ByteOrder::Big {
            bytes.reverse();
        }
        bytes
    }

    pub fn fits(self, scalar: Scalar, narrowing: Narrowing) -> bool {
        match self {
            Int(value) => (range(scalar).0..=range(scalar).1).contains(&value),
            Float(value) if scalar == Scalar::F64 || !value.is_finite() => true,
            Float(value) if narrowing == Narrowing::Lossy => (value as f32).is_finite(),
            Float(value) => f64::from(value as f32) == value,
        }
    }

    pub fn is_nan(self) -> bool {
        matches!(self, Float(value) if value.is_nan())
    }

    fn as_held_by(self, scalar: Scalar) -> Self {
        Self::read(scalar, ByteOrder::Big, &self.bytes(scalar, ByteOrder::Big))
    }

    /// Values of `scalar` at and next to the limits of every type.
    pub fn extremes(scalar: Scalar) -> Vec<Self> {
        let values: Vec<_> = if scalar.is_float() {
            let overflow = 2_f64.powi(128) - 2_f64.powi(103);
            let edges = [f32::MAX.into(), overflow.next_down(), overflow, f64::MAX, f64::INFINITY];
            let others = [0.0, 1.0, 0.1, 1e-40, 1e-300, 16_777_217.0, f64::NAN];
            edges
                .into_iter()
                .chain(others)
                .flat_map(|value| [Float(value), Float(-value)])
                .collect()
        } else {
            let limits = Scalar::ALL.into_iter().flat_map(|other| [range(other).0, range(other).1]);
            limits.flat_map(|limit| [limit - 1, limit, limit + 1]).map(Int).collect()
        };
        let mut values: Vec<_> = values.into_iter().map(|value| value.as_held_by(scalar)).collect();
        values.sort_by_key(|value| value.bytes(scalar, ByteOrder::Big));
        values.dedup_by_key(|value| value.bytes(scalar, ByteOrder::Big));
        values
    }

    /// A value that both types hold exactly.
    pub fn shared(rng: &mut Rng, a: Scalar, b: Scalar) -> Self {
        if a.is_float() {
            return Float(((rng.f32() - 0.5) * 1e9).into());
        }
        Int(rng.i128(range(a).0.max(range(b).0)..=range(a).1.min(range(b).1)))
    }

    /// What `fi_atomic(3)` says becomes of this target.
    pub fn after(self, op: AtomicOp, scalar: Scalar, operand: Self, compare: Self) -> Self {
        let swap_if = |condition| if condition { operand } else { self };
        let is_true = |value| value != Int(0) && value != Float(0.0);
        let truth = |b: bool| if scalar.is_float() { Float(b.into()) } else { Int(b.into()) };
        let single = scalar == Scalar::F32;
        let value = match (op, self, operand, compare) {
            (AtomicOp::Min, ..) => swap_if(operand < self),
            (AtomicOp::Max, ..) => swap_if(operand > self),
            (AtomicOp::Sum, Int(a), Int(b), _) => Int(a + b),
            (AtomicOp::Sum, Float(a), Float(b), _) if single => Float((a as f32 + b as f32).into()),
            (AtomicOp::Sum, Float(a), Float(b), _) => Float(a + b),
            (AtomicOp::Product, Int(a), Int(b), _) => Int(a.wrapping_mul(b)),
            (AtomicOp::Product, Float(a), Float(b), _) if single => {
                Float((a as f32 * b as f32).into())
            }
            (AtomicOp::Product, Float(a), Float(b), _) => Float(a * b),
            (AtomicOp::LogicalOr, ..) => truth(is_true(self) || is_true(operand)),
            (AtomicOp::LogicalAnd, ..) => truth(is_true(self) && is_true(operand)),
            (AtomicOp::LogicalXor, ..) => truth(is_true(self) != is_true(operand)),
            (AtomicOp::BitOr, Int(a), Int(b), _) => Int(a | b),
            (AtomicOp::BitAnd, Int(a), Int(b), _) => Int(a & b),
            (AtomicOp::BitXor, Int(a), Int(b), _) => Int(a ^ b),
            (AtomicOp::Read, ..) => self,
            (AtomicOp::Write, ..) => operand,
            (AtomicOp::CompareSwap, ..) => swap_if(compare == self),
            (AtomicOp::CompareSwapNe, ..) => swap_if(compare != self),
            (AtomicOp::CompareSwapLe, ..) => swap_if(compare <= self),
            (AtomicOp::CompareSwapLt, ..) => swap_if(compare < self),
            (AtomicOp::CompareSwapGe, ..) => swap_if(compare >= self),
            (AtomicOp::CompareSwapGt, ..) => swap_if(compare > self),
            (AtomicOp::MaskedSwap, Int(a), Int(b), Int(mask)) => Int(b & mask | a & !mask),
            _ => panic!("{op} is not defined for {scalar}"),
        };
        value.as_held_by(scalar)
    }
}

/// Where one scalar of an array lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub scalar: Scalar,
    pub offset: usize,
    pub element: usize,
    pub field: u8,
}

/// Every scalar of `count` elements, in packed order.
pub fn places(layout: &Layout, count: usize) -> Vec<Place> {
    let mut places = Vec::new();
    for element in 0..count {
        for (field, Field { scalar, offset, len }) in (0..).zip(layout.fields()) {
            let start = element * layout.stride() + offset;
            let offsets = (0..len).map(|index| start + index * scalar.size());
            places.extend(offsets.map(|offset| Place { scalar, offset, element, field }));
        }
    }
    places
}

/// What padding holds, so that a write to it shows.
pub const PADDING: u8 = 0xa5;

/// The memory of `count` elements that hold `values`, with no trailing padding.
pub fn memory(layout: &Layout, count: usize, values: &[Value]) -> Vec<u8> {
    let mut memory = vec![PADDING; layout.extent(count as u64).unwrap() as usize];
    for (Place { scalar, offset, .. }, value) in places(layout, count).into_iter().zip(values) {
        memory[offset..][..scalar.size()].copy_from_slice(&value.bytes(scalar, layout.order()));
    }
    memory
}

/// The packed form of `count` elements that hold `values`.
pub fn packed(layout: &Layout, count: usize, values: &[Value], order: ByteOrder) -> Vec<u8> {
    let scalars = places(layout, count).into_iter().zip(values);
    scalars.flat_map(|(place, value)| value.bytes(place.scalar, order)).collect()
}

/// Two layouts that convert: dense or padded, in or out of order, with like or unlike types.
pub fn random_pair(rng: &mut Rng) -> (Layout, Layout) {
    let (same_types, one_pair) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
    let (mut local, mut remote, mut room) = (Vec::new(), Vec::new(), 32);
    let mut types = None;
    for _ in 0..rng.usize(1..=16) {
        let a = rng.choice(Scalar::ALL).unwrap();
        let kin: Vec<_> =
            Scalar::ALL.into_iter().filter(|b| b.is_float() == a.is_float()).collect();
        let pair = (a, if same_types { a } else { rng.choice(kin).unwrap() });
        let (a, b) = if one_pair { *types.get_or_insert(pair) } else { pair };
        let len = rng.choice([1, 1, 1, 3, 17]).unwrap().min(room);
        room -= len;
        if len > 0 {
            local.push(Field::array(a, 0, len));
            remote.push(Field::array(b, 0, len));
        }
    }
    (arrange(rng, local), arrange(rng, remote))
}

fn arrange(rng: &mut Rng, mut fields: Vec<Field>) -> Layout {
    let (mut end, most_padding) = (0, rng.choice([0, 9]).unwrap());
    let mut sequence: Vec<_> = fields.iter_mut().collect();
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut sequence);
    }
    for field in sequence {
        field.offset = end + rng.usize(..=most_padding);
        end = field.offset + field.size();
    }
    let layout = Layout::record(&fields, end + rng.usize(..=most_padding)).unwrap();
    layout.with_order(rng.choice(ORDERS).unwrap())
}

/// `bytes` as one part, which lends a slice, or cut anywhere into three, which does not.
pub fn in_parts(rng: &mut Rng, bytes: &[u8]) -> Vector<Vec<u8>> {
    if rng.bool() {
        return [bytes.to_vec()].into();
    }
    let (head, rest) = bytes.split_at(rng.usize(..=bytes.len()));
    let (middle, tail) = rest.split_at(rng.usize(..=rest.len()));
    let parts = Vector::from([head, middle, tail].map(<[u8]>::to_vec));
    assert!(parts.bytes().is_none());
    parts
}
