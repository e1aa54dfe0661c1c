//! Finding the first receive that fits a message, and the first early message that fits a receive.
//!
//! Both are hashed by tag, and by tag and peer. Wildcard receives have a list of their own, and
//! search early messages in the order of arrival.

use zerocopy::FromZeros;

use super::op::{LISTS_BY_SENDER, Op, OpId};
use super::ring::{BY_ARRIVAL, BY_SENDER, Ring};
use super::{PeerId, Selector};
use crate::fault::{Checked, decrement};
use crate::storage::{Buckets, Indexed, NEARBY, Storage};

/// A message's sender and tag, and whether it is apart.
type Sought = (PeerId, Option<u64>, bool);

/// The early messages that have one hash.
#[derive(Clone, Copy, Default, FromZeros)]
pub(crate) struct EarlyLists {
    by_tag: Ring,
    by_sender: Ring<BY_SENDER>,
}

pub(super) struct Matcher<S: Storage> {
    hashed_bits: u64,
    posted: Buckets<S, Ring>,
    /// How many hashed receives name a peer, and how many do not: an empty kind is not searched.
    directed: usize,
    undirected: usize,
    /// Receives of untagged messages from anyone: the ring of multi-receive buffers, usually.
    untagged: Ring,
    wildcards: Ring,
    early: Buckets<S, EarlyLists>,
    arrivals: Ring<BY_ARRIVAL>,
    /// The last search and what it found, until a receive is removed. A multi-receive buffer is
    /// found again and again.
    last: Option<(Sought, OpId)>,
}

impl<S: Storage> Matcher<S> {
    pub(super) fn new(
        posted: Buckets<S, Ring>,
        early: Buckets<S, EarlyLists>,
        hashed_bits: u64,
    ) -> Self {
        Self {
            hashed_bits,
            posted,
            directed: 0,
            undirected: 0,
            untagged: Ring::default(),
            wildcards: Ring::default(),
            early,
            arrivals: Ring::default(),
            last: None,
        }
    }

    #[inline]
    fn hash(&self, tag: Option<u64>, peer: Option<PeerId>) -> u64 {
        let tag = tag.map_or(u64::MAX, |tag| tag & self.hashed_bits);
        let peer = peer.map_or(0, |peer| self.posted.mix(1, peer.index() as u64));
        // Programs count their tags up, so neighbours get neighbouring buckets, and share misses.
        let group = tag / NEARBY;
        self.posted.mix(peer, group) / NEARBY * NEARBY + (tag - group * NEARBY)
    }

    #[inline]
    fn is_wildcard(&self, selector: &Selector) -> bool {
        selector.tag.is_some() && selector.ignore & self.hashed_bits != 0
    }

    /// The list for a receive, and the count that it belongs in.
    #[inline]
    fn list_for(&mut self, selector: &Selector) -> Checked<(&mut Ring, Option<&mut usize>)> {
        if selector.tag.is_none() && selector.peer.is_none() {
            return Ok((&mut self.untagged, None));
        }
        if self.is_wildcard(selector) {
            return Ok((&mut self.wildcards, None));
        }
        let hash = self.hash(selector.tag, selector.peer);
        let count = if selector.peer.is_some() { &mut self.directed } else { &mut self.undirected };
        Ok((self.posted.head_mut(hash)?, Some(count)))
    }

    #[inline]
    pub(super) fn add_receive(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let (list, count) = self.list_for(&slots.at(id)?.selector())?;
        count.into_iter().for_each(|count| *count += 1);
        list.push(slots, id)
    }

    #[inline]
    pub(super) fn remove_receive(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        self.last = None;
        let (list, count) = self.list_for(&slots.at(id)?.selector())?;
        count.map_or(Ok(()), decrement)?;
        list.remove(slots, id)
    }

    /// The receive posted first of those that take this message.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn receive_for(
        &mut self,
        slots: &[Op<S>],
        peer: PeerId,
        tag: Option<u64>,
        apart: bool,
    ) -> Checked<Option<OpId>> {
        if tag.is_none() && !apart && self.directed == 0 {
            return Ok(self.untagged.head());
        }
        match self.last {
            Some((sought, id)) if sought == (peer, tag, apart) => Ok(Some(id)),
            _ => self.search_receives(slots, (peer, tag, apart)),
        }
    }

    fn search_receives(&mut self, slots: &[Op<S>], sought: Sought) -> Checked<Option<OpId>> {
        let (peer, tag, apart) = sought;
        let hashed = |count, peer| {
            if count > 0 { self.posted.head(self.hash(tag, peer)) } else { Ring::default() }
        };
        let lists = match tag {
            Some(_) => {
                [hashed(self.directed, Some(peer)), hashed(self.undirected, None), self.wildcards]
            }
            None => [hashed(self.directed, Some(peer)), self.untagged, Ring::default()],
        };
        let mut first: Option<(OpId, u64)> = None;
        for list in lists {
            let found = list.find(slots, |op| op.selector().accepts(Some(peer), tag, apart))?;
            if found.is_some_and(|(_, order)| first.is_none_or(|(_, earliest)| order < earliest)) {
                first = found;
            }
        }
        self.last = first.map(|(id, _)| (sought, id));
        Ok(first.map(|(id, _)| id))
    }

    pub(super) fn add_early(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let (tag, sender) = slots.at(id).map(|op| (op.tag(), op.peer))?;
        self.early.head_mut(self.hash(tag, None))?.by_tag.push(slots, id)?;
        if LISTS_BY_SENDER {
            self.early.head_mut(self.hash(tag, sender))?.by_sender.push(slots, id)?;
        }
        self.arrivals.push(slots, id)
    }

    pub(super) fn remove_early(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let (tag, sender) = slots.at(id).map(|op| (op.tag(), op.peer))?;
        self.early.head_mut(self.hash(tag, None))?.by_tag.remove(slots, id)?;
        if LISTS_BY_SENDER {
            self.early.head_mut(self.hash(tag, sender))?.by_sender.remove(slots, id)?;
        }
        self.arrivals.remove(slots, id)
    }

    /// The early message that arrived first of those that `selector` takes.
    #[inline]
    pub(super) fn early_for(&self, slots: &[Op<S>], selector: &Selector) -> Checked<Option<OpId>> {
        if self.arrivals.is_empty() {
            return Ok(None);
        }
        let wanted = |op: &Op<S>| selector.accepts(op.peer, op.tag(), op.is_apart());
        let found = if self.is_wildcard(selector) {
            self.arrivals.find(slots, wanted)
        } else if LISTS_BY_SENDER && selector.peer.is_some() {
            self.early.head(self.hash(selector.tag, selector.peer)).by_sender.find(slots, wanted)
        } else {
            self.early.head(self.hash(selector.tag, None)).by_tag.find(slots, wanted)
        };
        Ok(found?.map(|(id, _)| id))
    }
}
