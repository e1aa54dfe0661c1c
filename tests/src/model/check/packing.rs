//! Where messages should lie in a multi-receive buffer, and when it should be released.

use muslin_core::Failure;

use crate::model::World;
use crate::model::completions::is_untouched;
use crate::model::history::{Fate, MultiBuffer, Taker};

impl World {
    /// `has_longer` says whether a message longer than some length was still to come.
    pub(super) fn check_packing(
        &self,
        taker: &Taker,
        MultiBuffer { op: id, address, alignment, min_free }: MultiBuffer,
        has_longer: impl Fn(usize) -> bool,
    ) {
        let op = &self.history.ops[id];
        // A message that never landed leaves a hole of unknown size.
        if op.fate == Fate::Orphaned || taker.takings.iter().any(|taking| taking.len.is_none()) {
            return;
        }
        let bytes = &op.returned;
        let align = |offset: usize| (address + offset).next_multiple_of(alignment) - address;
        let free_after = |offset| bytes.len().saturating_sub(align(offset));
        let (mut end, mut is_full) = (0, false);
        for taking in &taker.takings {
            assert!(!is_full, "buffer {id} took a message when it should have been released");
            assert_eq!(taking.offset, align(end), "a message is out of place in buffer {id}");
            assert!(is_untouched(&bytes[end..taking.offset]), "the padding of {id} was written");
            end = taking.offset + taking.stored.len();
            assert!(bytes[taking.offset..end] == taking.stored, "a message in {id} changed");
            if taking.len != Some(taking.stored.len() as u64) {
                assert_eq!(
                    (taking.offset, end),
                    (align(0), bytes.len()),
                    "{id} truncated needlessly"
                );
            }
            is_full = free_after(end) < min_free.max(1);
        }
        assert!(is_untouched(&bytes[end..]), "buffer {id} was written beyond its last message");
        match op.fate {
            Fate::Failed(Failure::Cancelled) => assert!(!is_full, "buffer {id} was kept when full"),
            Fate::Succeeded => assert!(
                is_full || (end > align(0) && has_longer(free_after(end))),
                "buffer {id} was released with room left"
            ),
            fate => panic!("buffer {id} ended as {fate:?}"),
        }
    }
}
