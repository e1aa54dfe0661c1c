//! What each access should have returned, and each window should hold.
//!
//! Initiators keep to their own regions, so applying the accesses in the order posted predicts
//! every byte. Only a ledger's counter is shared.

use std::collections::BTreeMap;

use muslin_core::element::AtomicOp;
use muslin_core::{Failure, Kind};

use crate::model::World;
use crate::model::accesses::CELL;
use crate::model::history::{Access, Fate, Purpose, RemoteWrite, Window};

/// The model of a window's memory.
struct Image {
    bytes: Vec<u8>,
    /// Which bytes an interrupted access may or may not have changed.
    in_doubt: Vec<bool>,
    is_big_endian: bool,
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Image {
    /// Applies `access`, and checks the old values against any that it `returned`.
    fn apply(&mut self, access: &Access, returned: Option<&[u8]>) {
        let &Access { op, offset, count, width, local_width, effect, .. } = access;
        let local =
            |bytes: &[u8], index: usize| little_endian(&bytes[index * local_width..][..width]);
        for index in 0..count {
            let place = offset + index * width..offset + (index + 1) * width;
            let (bytes, in_doubt) = (&mut self.bytes[place.clone()], &mut self.in_doubt[place]);
            if self.is_big_endian {
                bytes.reverse();
            }
            let (old, is_known) = (little_endian(bytes), !in_doubt.contains(&true));
            if let Some(returned) = returned.filter(|_| is_known) {
                assert_eq!(local(returned, index), old, "element {index} that {op} returned");
            }
            let operand = local(&access.operands, index);
            let new = match effect {
                AtomicOp::Sum => old.wrapping_add(operand),
                AtomicOp::BitXor => old ^ operand,
                AtomicOp::Read => old,
                AtomicOp::CompareSwapNe if local(&access.operands, count + index) == old => old,
                _ => operand,
            };
            bytes.copy_from_slice(&new.to_le_bytes()[..width]);
            in_doubt.fill(!is_known && effect != AtomicOp::Write);
            if self.is_big_endian {
                bytes.reverse();
            }
        }
    }
}

impl World {
    pub(super) fn check_accesses(&self) {
        let mut reports = BTreeMap::new();
        for report in &self.history.remote_writes {
            assert!(reports.insert(report.op, report).is_none(), "{report:?} came twice");
        }
        let mut by_window = vec![Vec::new(); self.history.windows.len()];
        for access in &self.history.accesses {
            let op = &self.history.ops[access.op];
            if !self.is_forged(op.host) && !op.peer.is_some_and(|peer| self.is_forged(peer)) {
                self.check_outcome(access, reports.remove(&access.op));
                by_window[access.window].push(access);
            }
        }
        assert!(reports.is_empty(), "nobody wrote {reports:?}");
        for (window, accesses) in self.history.windows.iter().zip(by_window) {
            let is_exposed = self.plan.has_forgeries && window.is_public;
            if !is_exposed && !self.is_forged(window.host) {
                self.check_contents(window, accesses);
            }
        }
    }

    fn check_outcome(&self, access: &Access, report: Option<&RemoteWrite>) {
        let (id, window) = (access.op, &self.history.windows[access.window]);
        let op = &self.history.ops[id];
        let met_close = window.closed.as_ref().is_some_and(|(closed, _)| Some(*closed) < op.ended);
        let is_right = match op.fate {
            Fate::Succeeded => access.objection.is_none(),
            fate if op.was_cancelled || fate.is_in_doubt() => true,
            // An access that has begun has been told that the window exists.
            Fate::Failed(Failure::BadKey) if met_close => true,
            Fate::Failed(why) => {
                access.objection == Some(why)
                    || (met_close && why == self.key_failure(op.host, window.host))
            }
            Fate::Open | Fate::Orphaned => false,
        };
        assert!(is_right, "{id} ended as {:?}, and the model has {:?}", op.fate, access.objection);

        let (key, len) = (Some(window.key), access.count * access.width);
        let due = RemoteWrite { op: id, from: op.host, key, offset: access.offset, len };
        let is_due = op.manner.has_data && op.fate == Fate::Succeeded;
        let is_in_doubt = op.fate.is_in_doubt() || self.deaths[window.host] > Some(op.posted);
        if report.is_some() || !is_in_doubt {
            let due = (is_due || (op.manner.has_data && op.fate.is_in_doubt())).then_some(&due);
            assert_eq!(report, due, "the target's completion for {id}");
        }
    }

    fn check_contents(&self, window: &Window, mut accesses: Vec<&Access>) {
        let (_, last) = window.closed.as_ref().expect("every window has been closed");
        let mut image = Image {
            bytes: window.initial.clone(),
            in_doubt: vec![false; last.len()],
            is_big_endian: window.purpose == Purpose::Typed,
        };
        accesses.retain(|a| a.objection.is_none() && !self.history.ops[a.op].was_cancelled);
        if window.purpose == Purpose::Ledger {
            let additions: Vec<_> = accesses.extract_if(.., |access| access.offset == 0).collect();
            self.check_counter(&additions, little_endian(&last[..CELL]));
            image.in_doubt[..CELL].fill(true);
        }
        for access in accesses {
            let op = &self.history.ops[access.op];
            if op.fate == Fate::Succeeded {
                let returns = matches!(op.kind, Kind::Read | Kind::Fetch);
                image.apply(access, returns.then_some(&op.returned));
            } else if access.effect != AtomicOp::Read {
                image.in_doubt[access.offset..][..access.count * access.width].fill(true);
            }
        }
        if image.bytes != *last {
            let wrong =
                (0..last.len()).find(|&at| !image.in_doubt[at] && image.bytes[at] != last[at]);
            assert_eq!(wrong, None, "a byte is wrong in a window of host {}", window.host);
        }
    }

    /// Each addition took effect once, and saw a value of its own.
    fn check_counter(&self, additions: &[&Access], total: u64) {
        let ops = additions.iter().map(|access| &self.history.ops[access.op]);
        let succeeded = ops.clone().filter(|op| op.fate == Fate::Succeeded);
        let mut seen: Vec<_> = succeeded.map(|op| little_endian(&op.returned)).collect();
        seen.sort_unstable();
        let most = seen.len() + ops.filter(|op| op.fate.is_in_doubt()).count();
        assert!(
            seen.is_sorted_by(|a, b| a < b) && seen.last() < Some(&total) && total <= most as u64,
            "additions saw {seen:?}, and left {total}"
        );
    }
}
