//! Performing every feature of the capability table, in every variant.

use muslin_core::element::{AtomicOp, ByteOrder, Layout, Scalar};
use muslin_core::{
    Access, Capabilities, Config, Error, Failure, Feature, Kind, Level, Options, PeerId, Selector,
    Source, Target, Vector, WindowOptions,
};
use muslin_hosted::Memory;
use muslin_tests::cluster::{Cluster, Done};

use crate::support::*;

const ANY: Selector = Selector::UNTAGGED;

/// How an operation's bytes are held.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Plain,
    Vector,
    Inject,
}

/// An initiator `A`, a target, and the variant in which every operation is posted.
struct Walk {
    cluster: Cluster,
    far: usize,
    peer: PeerId,
    form: Form,
    data: Option<u64>,
}

impl Walk {
    fn new(config: Config, far: usize, form: Form, data: Option<u64>) -> Self {
        let (mut cluster, _) = acquainted(3, config);
        Self { peer: cluster.introduce(A, far), cluster, far, form, data }
    }

    /// A vector's parts end inside elements, and one is empty.
    fn memory(&self, bytes: &[u8]) -> Memory {
        if self.form != Form::Vector {
            return bytes.to_vec().into();
        }
        let (half, last) = ((bytes.len() / 2) | 1, bytes.len());
        Vector::from([0..1, 1..1, 1..half, half..last].map(|part| bytes[part].to_vec().into()))
            .into()
    }

    fn source<'a>(&self, bytes: &'a [u8]) -> Source<'a, Memory> {
        match self.form {
            Form::Inject => Source::Inject(bytes),
            _ => Source::Buffer(self.memory(bytes)),
        }
    }

    fn options(&self) -> Options {
        self.data.map_or(Options::new(1), |data| Options::new(1).data(data))
    }

    fn post(&mut self, tag: Option<u64>, bytes: &[u8], options: Options) {
        let source = self.source(bytes);
        self.cluster[A].post_send(self.peer, tag, source, options).unwrap();
    }

    fn send(&mut self, tag: Option<u64>, bytes: &[u8]) {
        self.post(tag, bytes, self.options());
        let done = self.cluster.succeed(A, 1);
        assert_eq!((done.kind, done.len), (Kind::Send, bytes.len()));
        assert_eq!(done.buffer.is_none(), self.form == Form::Inject);
    }

    fn expect(&mut self, selector: Selector, bytes: &[u8]) -> Done {
        let buffer = self.memory(&zeros(bytes.len() + 5));
        self.cluster[self.far].receive(selector, buffer, 2).unwrap();
        self.arrived(Kind::Receive, bytes)
    }

    fn arrived(&mut self, kind: Kind, bytes: &[u8]) -> Done {
        let done = self.cluster.succeed(self.far, 2);
        assert_eq!((done.kind, done.data, &*done.bytes()), (kind, self.data, bytes));
        done
    }

    /// Applies `access` to a window that holds `before`. Gives what it returned, if it is of a
    /// kind that does, and what the window then holds.
    fn access(
        &mut self,
        options: WindowOptions,
        before: &[u8],
        access: AnyAccess,
        bytes: &[u8],
    ) -> (Vec<u8>, Vec<u8>) {
        let key = self.cluster[self.far].open_window(before.to_vec(), options).unwrap();
        let kind = match access {
            Access::Write | Access::Put(_) => Kind::Write,
            Access::Read | Access::Describe | Access::Get(_) => Kind::Read,
            Access::Atomic(..) | Access::Accumulate(..) => Kind::Atomic,
            Access::Fetch(..) | Access::GetAccumulate(..) => Kind::Fetch,
        };
        // What returns values needs a buffer, and carries no data.
        let returns = matches!(kind, Kind::Read | Kind::Fetch);
        let (source, options) = match returns {
            true => (Source::Buffer(self.memory(bytes)), Options::new(1)),
            false => (self.source(bytes), self.options()),
        };
        self.cluster[A].post_access(Target::new(self.peer, key), access, source, options).unwrap();
        let done = self.cluster.succeed(A, 1);
        assert_eq!(done.kind, kind);
        if self.data.is_some() && !returns {
            let event = self.cluster.succeed(self.far, 0);
            let remote = if kind == Kind::Atomic { Kind::RemoteAtomic } else { Kind::RemoteWrite };
            assert_eq!((event.kind, event.data), (remote, self.data));
            assert_eq!(event.window(), Some(key));
        }
        let returned = done.buffer.as_ref().filter(|_| returns).map(Memory::to_vec);
        (returned.unwrap_or_default(), self.cluster[self.far].close_window(key).unwrap().to_vec())
    }

    /// Performs every operation that `chosen` accepts on every scalar, or sees it refused. If
    /// `typed`, the window is big-endian.
    fn atomics(&mut self, fetches: bool, typed: bool, chosen: impl Fn(AtomicOp) -> bool) {
        const TARGETS: [i64; 4] = [6, 0, 6, 2];
        const OPERANDS: [i64; 4] = [3, 5, 0, 7];
        const SECONDS: [i64; 4] = [6, 1, 5, 3];
        let order = if typed { ByteOrder::Big } else { ByteOrder::NATIVE };
        for op in AtomicOp::ALL.into_iter().filter(|&op| chosen(op)) {
            for scalar in Scalar::ALL {
                let layout = Layout::of(scalar).with_order(order);
                let converting = conversion(Layout::of(scalar), layout.clone());
                let access = match (typed, fetches) {
                    (false, false) => Access::Atomic(op, scalar),
                    (false, true) => Access::Fetch(op, scalar),
                    (true, false) => Access::Accumulate(op, converting),
                    (true, true) => Access::GetAccumulate(op, converting),
                };
                let native = |values| encode(values, scalar, ByteOrder::NATIVE);
                let buffer = [OPERANDS, SECONDS].map(native)[..op.operands().max(1)].concat();
                if !self.cluster[A].capabilities().supports_atomic(op, scalar) {
                    let target = Target::new(self.peer, muslin_core::Key(1));
                    let refused = self.cluster[A].access(target, access, buffer, 1).unwrap_err();
                    assert_eq!(refused.error, Error::InvalidAtomic { op, scalar });
                    continue;
                }
                let (options, before) =
                    (WindowOptions::READ_WRITE.layout(layout), encode(TARGETS, scalar, order));
                let (old, after) = self.access(options, &before, access, &buffer);
                let results = [0, 1, 2, 3].map(|i| result(op, TARGETS[i], OPERANDS[i], SECONDS[i]));
                assert_eq!(after, encode(results, scalar, order), "{op} on {scalar}");
                assert_eq!(old.starts_with(&native(TARGETS)), fetches, "{op} on {scalar}");
            }
        }
    }

    fn perform(&mut self, feature: Feature) {
        let (far, peer, options) = (self.far, self.peer, self.options());
        // Both span datagrams.
        let (first, second) = (&pattern(1, 3000), &pattern(2, 3000));
        let plain = WindowOptions::READ_WRITE;
        match feature {
            Feature::Messages => {
                self.send(None, first);
                self.send(None, second);
                self.expect(ANY, first);
                self.expect(ANY, second);
            }
            Feature::Tagged => {
                self.send(Some(0x1f), first);
                self.send(Some(0x2f), second);
                assert_eq!(self.cluster[far].peek(ANY), None);
                assert_eq!(self.expect(Selector::tag(0x20).ignoring(0xf), second).tag, Some(0x2f));
                self.expect(Selector::tag(0x1f), first);
            }
            Feature::DirectedReceive => {
                let [a, c] = [A, C].map(|sender| self.cluster.introduce(far, sender));
                self.send(None, first);
                assert_eq!(self.cluster[far].peek(ANY.from(c)), None);
                assert_eq!(self.expect(ANY.from(a), first).peer, Some(a));
            }
            Feature::MultiReceive => {
                self.cluster[far].receive_multi(Selector::ANY_TAG, zeros(6000), 1, 2).unwrap();
                for (tag, message) in [(1, first), (2, second)] {
                    self.send(Some(tag), message);
                    assert_eq!(self.arrived(Kind::Message, message).tag, Some(tag));
                }
                assert_eq!(self.cluster.succeed(far, 2).kind, Kind::Released);
            }
            Feature::Peek => {
                self.send(Some(7), first);
                let seen = self.cluster[far].peek(Selector::ANY_TAG).unwrap();
                assert_eq!((seen.tag, seen.data, seen.len), (Some(7), self.data, 3000));
                self.expect(Selector::ANY_TAG, first);
            }
            Feature::Claim | Feature::Discard => {
                self.send(None, first);
                self.send(None, second);
                let claim = self.cluster[far].claim(ANY).unwrap();
                self.expect(ANY, second);
                if feature == Feature::Discard {
                    return self.cluster[far].discard(claim).unwrap();
                }
                let buffer = self.memory(second);
                self.cluster[far].receive_claimed(claim, buffer, 2).unwrap();
                self.arrived(Kind::Receive, first);
            }
            Feature::Cancel => {
                self.post(None, first, options.more());
                let buffer = self.memory(second);
                self.cluster[A].receive(ANY, buffer, 2).unwrap();
                for context in [1, 2] {
                    let ticket = self.cluster[A].find(context).unwrap();
                    assert!(self.cluster[A].cancel(ticket));
                    assert_eq!(self.cluster.wait(A, context).result, Err(Failure::Cancelled));
                }
            }
            Feature::RemoteData | Feature::Inject | Feature::Vectors => {
                match feature {
                    Feature::RemoteData => self.data = Some(7),
                    Feature::Inject => self.form = Form::Inject,
                    _ => self.form = Form::Vector,
                }
                self.perform(Feature::Tagged);
                self.perform(Feature::Write);
            }
            Feature::Fence => {
                self.cluster[A].send_tagged(peer, 1, zeros(MIB), 3).unwrap();
                self.post(None, first, options.fence());
                self.cluster.settle();
                assert_eq!(self.cluster[far].peek(ANY), None);
                self.cluster.receive(far, Selector::tag(1), MIB);
                self.expect(ANY, first);
                self.cluster.succeed(A, 3);
                self.cluster.succeed(A, 1);
            }
            Feature::DeliveryComplete => {
                self.cluster.deliver(A, far, b"connected");
                self.cluster.host_mut(far).paused = true;
                self.post(None, first, options.level(Level::Delivered));
                self.cluster.settle();
                assert_eq!(self.cluster[A].unfinished(None), 1);
                self.cluster.host_mut(far).paused = false;
                self.cluster.succeed(A, 1);
                self.expect(ANY, first);
            }
            Feature::MatchComplete => {
                self.post(None, first, options.level(Level::Matched));
                self.cluster.settle();
                assert_eq!(self.cluster[A].unfinished(None), 1);
                self.expect(ANY, first);
                self.cluster.succeed(A, 1);
            }
            Feature::SendToSelf => {
                let config = *self.cluster[A].config();
                for other in all_but(&[Feature::SendToSelf, Feature::Keyed]) {
                    walk(other, config, A, self.form, self.data);
                }
            }
            Feature::Keyed => {
                for other in all_but(&[Feature::Keyed]) {
                    walk(other, KEYED, far, self.form, self.data);
                }
            }
            Feature::Write => {
                assert_eq!(self.access(plain, second, Access::Write, first).1, *first);
            }
            Feature::WriteWithData => {
                self.data = Some(0);
                self.perform(Feature::Write);
            }
            Feature::Read => {
                let (read, after) = self.access(plain, first, Access::Read, second);
                assert_eq!([&read, &after], [first; 2]);
            }
            Feature::Counters => {
                for counted in [Feature::Messages, Feature::Write, Feature::Read] {
                    self.perform(counted);
                }
                self.cluster.settle();
                let (near, far) = (self.cluster[A].counters(), self.cluster[far].counters());
                let [near, far] = [
                    [near.sends, near.writes, near.reads],
                    [far.receives, far.remote.writes, far.remote.reads],
                ];
                assert_eq!((near.map(|count| count.done), near), ([2, 1, 1], far));
            }
            Feature::Atomic => self.atomics(false, false, |op| !op.must_fetch()),
            Feature::FetchAtomic => self.atomics(true, false, |op| op.operands() < 2),
            Feature::CompareAtomic => self.atomics(true, false, |op| op.operands() == 2),
            Feature::TypedAccess => {
                let remote = Layout::of(Scalar::I32).with_order(ByteOrder::Big);
                let longs = conversion(Layout::of(Scalar::I64), remote.clone());
                let here = Vec::from_iter((-250..250).flat_map(i64::to_ne_bytes));
                let there = Vec::from_iter((-250..250).flat_map(i32::to_be_bytes));
                let (typed, put) = (plain.layout(remote), Access::Put(longs.clone()));
                assert_eq!(self.access(typed.clone(), &zeros(2000), put, &here).1, there);
                assert_eq!(self.access(typed, &there, Access::Get(longs), &zeros(4000)).0, here);
            }
            Feature::TypedAtomic => {
                self.atomics(false, true, |op| !op.must_fetch());
                self.atomics(true, true, |_| true);
            }
        }
    }
}

fn all_but(excluded: &[Feature]) -> impl Iterator<Item = Feature> {
    Feature::ALL.iter().copied().filter(|feature| !excluded.contains(feature))
}

fn encode(values: [i64; 4], scalar: Scalar, order: ByteOrder) -> Vec<u8> {
    let encoded = values.map(|value| {
        let mut bytes = match scalar {
            Scalar::F32 => (value as f32).to_le_bytes().to_vec(),
            Scalar::F64 => (value as f64).to_le_bytes().to_vec(),
            _ => value.to_le_bytes()[..scalar.size()].to_vec(),
        };
        if order == ByteOrder::Big {
            bytes.reverse();
        }
        bytes
    });
    encoded.concat()
}

/// What `op` leaves in the target, for numbers small enough that every scalar holds it.
fn result(op: AtomicOp, target: i64, operand: i64, second: i64) -> i64 {
    let swap_if = |swaps| if swaps { operand } else { target };
    match op {
        AtomicOp::Min => target.min(operand),
        AtomicOp::Max => target.max(operand),
        AtomicOp::Sum => target + operand,
        AtomicOp::Product => target * operand,
        AtomicOp::LogicalOr => (target != 0 || operand != 0).into(),
        AtomicOp::LogicalAnd => (target != 0 && operand != 0).into(),
        AtomicOp::LogicalXor => ((target != 0) != (operand != 0)).into(),
        AtomicOp::BitOr => target | operand,
        AtomicOp::BitAnd => target & operand,
        AtomicOp::BitXor => target ^ operand,
        AtomicOp::Read => target,
        AtomicOp::Write => operand,
        AtomicOp::CompareSwap => swap_if(second == target),
        AtomicOp::CompareSwapNe => swap_if(second != target),
        AtomicOp::CompareSwapLe => swap_if(second <= target),
        AtomicOp::CompareSwapLt => swap_if(second < target),
        AtomicOp::CompareSwapGe => swap_if(second >= target),
        AtomicOp::CompareSwapGt => swap_if(second > target),
        AtomicOp::MaskedSwap => (operand & second) | (target & !second),
    }
}

fn walk(feature: Feature, config: Config, far: usize, form: Form, data: Option<u64>) {
    println!("{feature:?} to host {far}, {form:?}, with data {data:?}");
    let mut walk = Walk::new(config, far, form, data);
    walk.perform(feature);
    walk.cluster.assert_idle(A);
    walk.cluster.assert_idle(far);
}

#[test]
fn every_feature_in_the_table_works_in_every_variant() {
    for &feature in Feature::ALL {
        assert!(Capabilities::of(&ROOMY).supports(feature), "{feature:?}");
        for form in [Form::Plain, Form::Vector, Form::Inject] {
            for data in [None, Some(0x8877_6655_4433_2211)] {
                walk(feature, ROOMY, B, form, data);
            }
        }
    }
}
