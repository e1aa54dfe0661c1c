//! Random sends, and the many ways to receive them.

use muslin_core::{Envelope, Kind, Options, Selector};
use muslin_hosted::Memory;

use super::World;
use super::history::{
    Filter, Form, Manner, MultiBuffer, OpId, Send, Taker, Taking, UNTOUCHED, payload,
};
use super::plan::pick;
use super::posting::{Posted, Request};
use crate::cluster::Endpoint;

/// Few, so that they collide, and with bits both inside and outside the hashed ones.
const TAGS: [u64; 6] = [0, 1, 2, 0b101, 1 << 40 | 1, u64::MAX];

impl World {
    pub(super) fn send(&mut self, host: usize, peer: usize) {
        let Some(to) = self.lives[host].peers[peer] else { return };
        let (tag, len) = (self.any_tag(), self.any_len(self.plan.longest));
        let mut manner = self.any_manner();
        manner.has_data |= self.plan.has_casualties;
        let request = Request { host, peer: Some(peer), kind: Kind::Send, manner };
        let bytes = payload(self.history.ops.len(), len);
        let posted = self.transmit(request, &bytes, |endpoint, source, options| {
            endpoint.post_send(to, tag, source, options)
        });
        if let Some(op) = posted {
            self.trace(format_args!("  {len} bytes, tag {tag:?}"));
            self.history.sends.push(Send { op, tag, len });
        }
    }

    pub(super) fn receive(&mut self, host: usize) {
        let filter = self.any_filter(host);
        self.receive_with(host, filter);
    }

    pub(super) fn receive_any(&mut self, host: usize, is_tagged: bool) -> Option<OpId> {
        self.receive_with(
            host,
            Filter { from: None, tag: is_tagged.then_some(0), ignore: u64::MAX },
        )
    }

    fn receive_with(&mut self, host: usize, filter: Filter) -> Option<OpId> {
        let (selector, buffer) = (self.selector(host, filter), self.any_room());
        let op = self.post_receive(host, Kind::Receive, buffer, |endpoint, buffer, options| {
            endpoint.receive(selector, buffer, options)
        })?;
        self.history.ops[op].taker = Some(self.add_taker(host, filter, Form::Single));
        Some(op)
    }

    pub(super) fn receive_multi(&mut self, host: usize) {
        let filter = self.any_filter(host);
        let selector = self.selector(host, filter);
        let alignment = pick(&mut self.rng, &[1, 2, 8, 8, 64, 512, 4096]);
        let min_free = pick(&mut self.rng, &[0, 1, 16, 300]);
        // The space after the first aligned address is drawn, so the allocator cannot sway a run.
        let usable = 1 + self.any_len(self.plan.longest) + self.rng.usize(..4) * alignment;
        let mut bytes = vec![UNTOUCHED; alignment + usable];
        let address = bytes.as_ptr().addr();
        bytes.truncate(address.next_multiple_of(alignment) - address + usable);

        let context = self.history.ops.len() as u64;
        let posted =
            self.post_receive(host, Kind::Released, bytes.into(), |endpoint, buffer, _| {
                endpoint.set_alignment(alignment).expect("it is a power of two");
                endpoint.receive_multi(selector, buffer, min_free, context)
            });
        if let Some(op) = posted {
            let form = Form::Multi(MultiBuffer { op, address, alignment, min_free });
            self.history.ops[op].taker = Some(self.add_taker(host, filter, form));
        }
    }

    pub(super) fn probe(&mut self, host: usize) {
        let filter = self.any_filter(host);
        let selector = self.selector(host, filter);
        let peeked = self.cluster[host].peek(selector);
        let mut claim = None;
        if self.rng.bool() {
            claim = self.cluster[host].claim(selector);
            assert_eq!(claim.map(|claim| claim.envelope), peeked, "a claim takes what a peek saw");
        }
        let Some(Envelope { peer, tag, data, len }) = peeked else { return };
        let form = if claim.is_some() { Form::Single } else { Form::Peek };
        let (taker, from) = (self.add_taker(host, filter, form), self.host_of(host, peer));
        self.lives[host].claims.extend(claim.map(|claim| (taker, claim)));
        let (stored, stamp) = (Vec::new(), self.stamp(host, from));
        self.note_taking(
            taker,
            Taking { from, tag, data, len: Some(len), stored, offset: 0, stamp },
        );
    }

    /// Receives the latest claim if there is room and the seed says so, and otherwise discards it.
    pub(super) fn redeem(&mut self, host: usize) {
        let Some((taker, claim)) = self.lives[host].claims.pop() else { return };
        self.history.takers[taker].ready = self.next_tick();
        if self.rng.u8(..3) > 0 {
            let buffer = self.any_room();
            let posted =
                self.post_receive(host, Kind::Receive, buffer, |endpoint, buffer, options| {
                    endpoint.receive_claimed(claim, buffer, options)
                });
            if let Some(op) = posted {
                self.history.ops[op].taker = Some(taker);
                return;
            }
        }
        self.trace(format_args!("host {host} discards {claim:?}"));
        self.cluster[host].discard(claim).expect("the claim has not been used");
    }

    /// Records a message, which no earlier receive that still waits may have wanted.
    pub(super) fn note_taking(&mut self, taker: usize, taking: Taking) {
        let Taker { host, filter, .. } = self.history.takers[taker];
        assert!(filter.accepts(taking.from, taking.tag), "{filter:?} took {taking:?}");
        for &id in &self.lives[host].open {
            let is_passed_over = self.history.ops[id].taker.is_some_and(|earlier| {
                earlier < taker
                    && self.history.takers[earlier].filter.accepts(taking.from, taking.tag)
                    && self.is_unmatched(id)
            });
            assert!(!is_passed_over, "receive {id} was passed over for a later one");
        }
        self.history.takers[taker].takings.push(taking);
    }

    /// Whether a receive or a multi-receive buffer can still take a message.
    pub(super) fn is_unmatched(&self, id: OpId) -> bool {
        let op = &self.history.ops[id];
        op.taker.is_some() && self.cluster[op.host].find(id as u64) == Some(op.ticket)
    }

    fn post_receive(
        &mut self,
        host: usize,
        kind: Kind,
        buffer: Memory,
        post: impl FnOnce(&mut Endpoint, Memory, Options) -> Posted,
    ) -> Option<OpId> {
        let request = Request { host, peer: None, kind, manner: Manner::default() };
        self.post(request, Some(buffer), |endpoint, buffer, options| {
            post(endpoint, buffer.expect("it was given one"), options)
        })
    }

    fn add_taker(&mut self, host: usize, filter: Filter, form: Form) -> usize {
        self.trace(format_args!("  host {host} looks for {filter:?} with {form:?}"));
        let ready = self.next_tick();
        self.history.takers.push(Taker { host, filter, form, ready, takings: Vec::new() });
        self.history.takers.len() - 1
    }

    /// A buffer for a receive, which is sometimes too short.
    fn any_room(&mut self) -> Memory {
        let longest = self.plan.longest;
        let len = if self.rng.u8(..4) == 0 { self.any_len(longest) } else { longest };
        self.any_buffer(vec![UNTOUCHED; len])
    }

    fn any_tag(&mut self) -> Option<u64> {
        (self.rng.u8(..3) > 0).then(|| pick(&mut self.rng, &TAGS))
    }

    fn any_filter(&mut self, host: usize) -> Filter {
        let peer = self.any_host();
        let is_directed = self.rng.u8(..3) == 0 && self.lives[host].peers[peer].is_some();
        let ignore = pick(&mut self.rng, &[0, 0, 0, 0b1, 1 << 40 | 0b100, u64::MAX]);
        Filter { from: is_directed.then_some(peer), tag: self.any_tag(), ignore }
    }

    fn selector(&self, host: usize, Filter { from, tag, ignore }: Filter) -> Selector {
        let selector = tag.map_or(Selector::UNTAGGED, |tag| Selector::tag(tag).ignoring(ignore));
        from.and_then(|from| self.lives[host].peers[from]).map_or(selector, |id| selector.from(id))
    }
}
