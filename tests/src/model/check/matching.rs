//! Which message each receive should have got.
//!
//! Timing decides which sender a receive hears from, but nothing more. Going through the receives
//! in the order posted, each must have the first of that sender's remaining messages that it accepts.

use std::collections::VecDeque;

use muslin_core::Kind;

use crate::model::World;
use crate::model::accesses::CELL;
use crate::model::history::{Fate, Filter, Form, Send, Taker, Taking, payload};

/// For each sender, its messages that nobody has taken yet.
type Remaining<'a> = Vec<VecDeque<&'a Send>>;

impl World {
    pub(super) fn check_matching(&self, host: usize) {
        let mut remaining: Remaining<'_> = vec![VecDeque::new(); self.lives.len()];
        let mut withdrawn = Vec::new();
        for send in &self.history.sends {
            let op = &self.history.ops[send.op];
            if op.peer == Some(host) && !self.is_forged(op.host) {
                if op.was_cancelled {
                    withdrawn.push(send);
                } else {
                    assert!(op.fate == Fate::Succeeded || op.fate.is_in_doubt(), "{op:?}");
                    remaining[op.host].push_back(send);
                }
            }
        }
        for taker in self.history.takers.iter().filter(|taker| taker.host == host) {
            // Empty messages share their offset, and so have no order to be seen.
            for alike in taker.takings.chunk_by(|a, b| a.offset == b.offset) {
                let mut alike: Vec<_> = alike.iter().filter(|t| !self.is_forged(t.from)).collect();
                while !alike.is_empty() {
                    let taking = self.take_first(taker, &mut alike, &mut remaining);
                    self.check_delivery(taker, taking);
                }
            }
            if let Form::Multi(buffer) = taker.form {
                // A message can end a buffer, find no other place, and then be cancelled.
                self.check_packing(taker, buffer, |free| {
                    self.plan.has_casualties
                        || remaining.iter().flatten().chain(&withdrawn).any(|send| {
                            let from = self.history.ops[send.op].host;
                            send.len > free && taker.filter.accepts(from, send.tag)
                        })
                });
            }
        }
        for send in remaining.iter().flatten() {
            assert!(self.may_vanish(send), "{send:?} succeeded, and was never received");
        }
    }

    /// Finds the message of the earliest of `takings`, and removes both.
    fn take_first<'a>(
        &self,
        taker: &Taker,
        takings: &mut Vec<&'a Taking>,
        remaining: &mut Remaining<'a>,
    ) -> (&'a Taking, &'a Send) {
        let found = takings.iter().enumerate().filter_map(|(index, taking)| {
            Some((self.position(taker.filter, taking, &remaining[taking.from])?, index))
        });
        let Some((position, index)) = found.min() else {
            let Taking { from, tag, data, len, .. } = *takings[0];
            let due = remaining[from].iter().find(|send| taker.filter.accepts(from, send.tag));
            panic!(
                "on host {}, {:?} got {len:?} bytes from {from} with tag {tag:?} and data {data:?}, \
                 when {due:?} was due",
                taker.host, taker.filter
            );
        };
        let taking = takings.remove(index);
        let sends = &mut remaining[taking.from];
        let send = sends[position];
        // Those that it passed over are lost, and must not turn up later.
        for earlier in (0..position + usize::from(!matches!(taker.form, Form::Peek))).rev() {
            if taker.filter.accepts(taking.from, sends[earlier].tag) {
                sends.remove(earlier);
            }
        }
        (taking, send)
    }

    /// Where the message is in `sends`, unless that would break the order.
    fn position(&self, filter: Filter, taking: &Taking, sends: &VecDeque<&Send>) -> Option<usize> {
        let is_it = |send: &Send| {
            let data = self.history.ops[send.op].manner.has_data.then_some(send.op as u64);
            (send.tag, data) == (taking.tag, taking.data)
                && taking.len.is_none_or(|len| len == send.len as u64)
        };
        let position = sends.iter().position(|send| {
            filter.accepts(taking.from, send.tag) && (is_it(send) || !self.may_vanish(send))
        });
        position.filter(|&position| is_it(sends[position]))
    }

    fn may_vanish(&self, send: &Send) -> bool {
        let op = &self.history.ops[send.op];
        op.fate.is_in_doubt() || op.peer.is_some_and(|to| self.deaths[to] > Some(op.posted))
    }

    fn check_delivery(&self, taker: &Taker, (taking, send): (&Taking, &Send)) {
        let (id, ops) = (send.op, &self.history.ops);
        let is_intact = payload(id, send.len).starts_with(&taking.stored);
        assert!(is_intact, "message {id} arrived with the wrong bytes");
        if ops[id].manner.awaits_match && ops[id].fate == Fate::Succeeded {
            assert!(ops[id].ended.is_none_or(|ended| ended > taker.ready), "{id} ended unmatched");
        }

        let (ledger, seen) = taking.stamp;
        let accesses = &self.history.accesses;
        let between = |op| accesses.partition_point(|access| access.op <= op);
        let overtaken =
            accesses[between(id.min(seen as usize))..between(id)].iter().find(|access| {
                let op = &ops[access.op];
                (access.window, access.offset) == (ledger, CELL * (1 + taking.from))
                    && (op.kind, op.fate) == (Kind::Write, Fate::Succeeded)
            });
        assert!(overtaken.is_none(), "message {id} overtook {overtaken:?}");
    }
}
