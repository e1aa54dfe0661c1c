//! Windows, and random accesses to them, good and bad.

use std::sync::Arc;

use muslin_core::element::{AtomicOp, ByteOrder, Conversion, Layout, Narrowing, Scalar};
use muslin_core::{Access as Verb, Buffer, Failure, Key, Kind, Target, WindowOptions};

use super::history::{Access, Manner, Purpose, UNTOUCHED, Window, payload};
use super::plan::pick;
use super::posting::Request;
use super::{Action, World};

/// The bytes of each cell of a ledger.
pub(super) const CELL: usize = 8;

const TYPED: Layout = Layout::of(Scalar::I32).with_order(ByteOrder::Big);

impl World {
    pub(super) fn open_windows(&mut self, host: usize) {
        for purpose in [Purpose::Ledger, Purpose::Bytes, Purpose::Bytes, Purpose::Typed] {
            let window = self.open_window(host, purpose);
            self.lives[host].windows.push(window);
        }
    }

    pub(super) fn close_windows(&mut self, host: usize) {
        self.lives[host].windows.clone().into_iter().for_each(|window| self.close_window(window));
    }

    pub(super) fn reopen(&mut self, host: usize) {
        let place = self.rng.usize(1..self.lives[host].windows.len());
        let old = self.lives[host].windows[place];
        self.close_window(old);
        self.lives[host].windows[place] = self.open_window(host, self.history.windows[old].purpose);
    }

    /// The ledger of `host`, and what `from` has last stamped in it.
    pub(super) fn stamp(&self, host: usize, from: usize) -> (usize, u64) {
        let ledger = self.lives[host].windows[0];
        let memory = self.cluster[host].window(self.history.windows[ledger].key);
        (ledger, u64::from_le_bytes(memory.expect("it stays open").load(CELL * (1 + from))))
    }

    /// The bytes of a window that are each host's to use.
    fn region(&self) -> usize {
        self.plan.longest.next_multiple_of(8)
    }

    fn open_window(&mut self, host: usize, purpose: Purpose) -> usize {
        let (index, hosts) = (self.history.windows.len(), self.lives.len());
        let is_ledger = purpose == Purpose::Ledger;
        let initial = if is_ledger {
            vec![0; CELL * (1 + hosts)]
        } else {
            payload(!index, hosts * self.region())
        };
        let [is_readable, is_writable] = [(); 2].map(|()| is_ledger || self.rng.u8(..10) > 0);
        let is_public = !is_ledger && self.plan.stranger.is_some() && self.rng.u8(..3) > 0;

        let mut options = WindowOptions::allowing(is_readable, is_writable);
        if is_public {
            options = options.open_to_all();
        }
        if purpose == Purpose::Typed {
            options = options.layout(TYPED);
        }
        // Words, so that atomics find it aligned.
        let words: Vec<_> = initial.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let key = self.cluster[host].open_window(words, options).expect("there is a slot");
        self.history.windows.push(Window {
            host,
            key,
            purpose,
            is_readable,
            is_writable,
            is_public,
            initial,
            closed: None,
        });
        index
    }

    fn close_window(&mut self, index: usize) {
        self.trace(format_args!("window {index} is closed"));
        let now = self.next_tick();
        let window = &mut self.history.windows[index];
        let memory = self.cluster[window.host].close_window(window.key).expect("it is open");
        window.closed = Some((now, memory.to_vec()));
    }

    pub(super) fn use_ledger(&mut self, host: usize, action: Action, peer: usize) {
        let (op, window) = (self.history.ops.len(), self.lives[peer].windows[0]);
        let (kind, effect, cell, value) = match action {
            Action::Count => (Kind::Fetch, AtomicOp::Sum, 0, 1),
            _ => (Kind::Write, AtomicOp::Write, 1 + host, op as u64),
        };
        let width = if kind == Kind::Fetch { CELL } else { 1 };
        let access = Access {
            op,
            window,
            offset: cell * CELL,
            count: CELL / width,
            width,
            local_width: width,
            effect,
            operands: value.to_le_bytes().into(),
            objection: None,
        };
        self.post_access(host, kind, access);
    }

    pub(super) fn access(&mut self, host: usize, action: Action, peer: usize) {
        use AtomicOp::{BitXor, CompareSwapNe, Read, Sum, Write};
        let window = pick(&mut self.rng, &self.lives[peer].windows[1..]);
        let (kind, effect) = match action {
            Action::Write => (Kind::Write, Write),
            Action::Read => (Kind::Read, Read),
            Action::Atomic => (Kind::Atomic, pick(&mut self.rng, &[Sum, BitXor, Write])),
            _ => (Kind::Fetch, pick(&mut self.rng, &[Sum, BitXor, Write, Read, CompareSwapNe])),
        };
        let (width, local_width) = match (self.history.windows[window].purpose, kind) {
            (Purpose::Typed, _) => (4, 8),
            (_, Kind::Write | Kind::Read) => (1, 1),
            _ => pick(&mut self.rng, &[(1, 1), (2, 2), (4, 4), (8, 8)]),
        };
        let region = self.region();
        let most = if kind == Kind::Fetch { self.cluster[host].config().max_copy } else { region };
        let count = self.any_len(most.min(region)) / width;
        // Most accesses are near the start of the region, so that they overlap.
        let offset = host * region + self.any_len(region - count * width) / width * width;

        let op = self.history.ops.len();
        let mut operands = match effect.operands() {
            0 => vec![UNTOUCHED; count * local_width],
            each => payload(op, each * count * local_width),
        };
        if local_width > width && effect != Read {
            for value in operands.as_chunks_mut().0 {
                *value = i64::from(i64::from_le_bytes(*value) as i32).to_le_bytes();
            }
        }
        let objection = None;
        let mut access =
            Access { op, window, offset, count, width, local_width, effect, operands, objection };
        match self.rng.u8(..30) {
            0 => access.objection = Some(Failure::BadKey),
            1 => access.offset = self.lives.len() * region - count * width + width,
            2 if local_width == width && width > 1 => access.offset += 1,
            _ => {}
        }
        self.post_access(host, kind, access);
    }

    /// Posts `access`, with a wrong key if it comes with that objection.
    fn post_access(&mut self, host: usize, kind: Kind, mut access: Access) {
        let Window { host: peer, key, purpose, .. } = self.history.windows[access.window];
        let Some(to) = self.lives[host].peers[peer] else { return };
        let key = if access.objection.is_some() { Key(!key.0) } else { key };
        let unit = if purpose == Purpose::Typed { TYPED.stride() } else { 1 };
        let target = Target::new(to, key).at((access.offset / unit) as u64);
        access.objection = self.objection(host, kind, &access);

        let mut manner = Manner { awaits_match: false, ..self.any_manner() };
        if matches!(kind, Kind::Read | Kind::Fetch) {
            (manner.has_data, manner.is_quiet) = (false, false);
        }
        let verb = verb(kind, purpose, &access);
        let request = Request { host, peer: Some(peer), kind, manner };
        let posted = self.transmit(request, &access.operands, |endpoint, source, options| {
            endpoint.post_access(target, verb, source, options)
        });
        if posted.is_some() {
            let Access { window, offset, count, width, effect, objection, .. } = access;
            self.trace(format_args!(
                "  {effect} of {count} x {width} at {offset} in window {window}; {objection:?}"
            ));
            self.history.accesses.push(access);
        }
    }

    /// How `peer` turns down a key that `host` may not use.
    pub(super) fn key_failure(&self, host: usize, peer: usize) -> Failure {
        if self.lives[peer].peers[host].is_some() { Failure::BadKey } else { Failure::NotTrusted }
    }

    fn objection(&self, host: usize, kind: Kind, access: &Access) -> Option<Failure> {
        let window = &self.history.windows[access.window];
        let key_failure = self.key_failure(host, window.host);
        let is_shut_out = key_failure == Failure::NotTrusted && !window.is_public;
        let lacks_right = (access.effect != AtomicOp::Read && !window.is_writable)
            || (matches!(kind, Kind::Read | Kind::Fetch) && !window.is_readable);
        let len = access.count * access.width;
        let fetch_limit = self.plan.hosts[window.host].config.max_copy;
        let rules = [
            (access.objection.is_some() || window.closed.is_some() || is_shut_out, key_failure),
            (lacks_right, Failure::NoRight),
            (access.offset + len > window.initial.len(), Failure::OutOfRange),
            (!access.offset.is_multiple_of(access.width), Failure::Misaligned),
            (kind == Kind::Fetch && len > fetch_limit, Failure::TooLong),
        ];
        rules.into_iter().find_map(|(is_broken, why)| is_broken.then_some(why))
    }
}

fn verb(kind: Kind, purpose: Purpose, access: &Access) -> Verb<Arc<Conversion>> {
    let scalar = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][access.width.ilog2() as usize];
    let conversion = (purpose == Purpose::Typed).then(|| {
        let conversion = Conversion::new(Layout::of(Scalar::I64), TYPED, Narrowing::default());
        Arc::new(conversion.expect("integers convert"))
    });
    match (kind, conversion) {
        (Kind::Write, None) => Verb::Write,
        (Kind::Read, None) => Verb::Read,
        (Kind::Atomic, None) => Verb::Atomic(access.effect, scalar),
        (_, None) => Verb::Fetch(access.effect, scalar),
        (Kind::Write, Some(conversion)) => Verb::Put(conversion),
        (Kind::Read, Some(conversion)) => Verb::Get(conversion),
        (Kind::Atomic, Some(conversion)) => Verb::Accumulate(access.effect, conversion),
        (_, Some(conversion)) => Verb::GetAccumulate(access.effect, conversion),
    }
}
