//! Finding the first receive that fits a message, and the first early message that fits a receive.
//!
//! Both are hashed by tag, and receives by peer as well. Wildcard receives have a list of their
//! own, and search early messages in the order of arrival.

use super::op::{Neighbours, Op, OpId, Ops};
use super::{PeerId, Selector};
use crate::fault::{Checked, Fault, decrement};
use crate::storage::{Buckets, Indexed, Storage};

/// Which of a slot's places a circular list uses.
#[derive(Clone, Copy)]
enum Ring {
    Bucket,
    Arrival,
}

impl Ring {
    #[inline]
    fn of<S: Storage>(self, slots: &mut [Op<S>], id: OpId) -> Checked<&mut Neighbours> {
        let op = slots.at_mut(id)?;
        Ok(match self {
            Self::Bucket => &mut op.links,
            Self::Arrival => &mut op.arrival,
        })
    }

    #[inline]
    fn push<S: Storage>(self, slots: &mut [Op<S>], head: &mut Option<OpId>, id: OpId) -> Checked {
        let first = *head.get_or_insert(id);
        let last =
            if first == id { id } else { self.of(slots, first)?.previous.ok_or(Fault::Broken)? };
        self.of(slots, first)?.previous = Some(id);
        self.of(slots, last)?.next = Some(id);
        *self.of(slots, id)? = Neighbours { next: Some(first), previous: Some(last) };
        Ok(())
    }

    #[inline]
    fn remove<S: Storage>(self, slots: &mut [Op<S>], head: &mut Option<OpId>, id: OpId) -> Checked {
        let Neighbours { next: Some(next), previous: Some(previous) } = *self.of(slots, id)? else {
            return Err(Fault::Broken);
        };
        self.of(slots, previous)?.next = Some(next);
        self.of(slots, next)?.previous = Some(previous);
        if *head == Some(id) {
            *head = (next != id).then_some(next);
        }
        Ok(())
    }

    /// The first that is `wanted`, and its order.
    #[inline]
    fn find<S: Storage>(
        self,
        slots: &[Op<S>],
        head: Option<OpId>,
        wanted: impl Fn(&Op<S>) -> bool,
    ) -> Checked<Option<(OpId, u64)>> {
        let mut cursor = head;
        while let Some(id) = cursor {
            let op = slots.at(id)?;
            if wanted(op) {
                return Ok(Some((id, op.order)));
            }
            let next = match self {
                Self::Bucket => op.links.next,
                Self::Arrival => op.arrival.next,
            };
            cursor = next.filter(|_| next != head);
        }
        Ok(None)
    }
}

pub(super) struct Matcher<S: Storage> {
    hashed_bits: u64,
    posted: Buckets<S, Ops>,
    /// How many hashed receives name a peer, and how many do not: an empty kind is not searched.
    directed: usize,
    undirected: usize,
    /// Receives of untagged messages from anyone: the ring of multi-receive buffers, usually.
    untagged: Option<OpId>,
    wildcards: Option<OpId>,
    early: Buckets<S, Ops>,
    arrivals: Option<OpId>,
}

impl<S: Storage> Matcher<S> {
    pub(super) fn new(posted: Buckets<S, Ops>, early: Buckets<S, Ops>, hashed_bits: u64) -> Self {
        Self {
            hashed_bits,
            posted,
            directed: 0,
            undirected: 0,
            untagged: None,
            wildcards: None,
            early,
            arrivals: None,
        }
    }

    #[inline]
    fn hash(&self, tag: Option<u64>, peer: Option<PeerId>) -> u64 {
        let tag = tag.map_or(u64::MAX, |tag| tag & self.hashed_bits);
        self.posted.mix(peer.map_or(0, |peer| self.posted.mix(1, peer.index() as u64)), tag)
    }

    #[inline]
    fn is_wildcard(&self, selector: &Selector) -> bool {
        selector.tag.is_some() && selector.ignore & self.hashed_bits != 0
    }

    /// The list for a receive, and the count that it belongs in.
    #[inline]
    fn list_for(
        &mut self,
        selector: &Selector,
    ) -> Checked<(&mut Option<OpId>, Option<&mut usize>)> {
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
        Ring::Bucket.push(slots, list, id)
    }

    #[inline]
    pub(super) fn remove_receive(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let (list, count) = self.list_for(&slots.at(id)?.selector())?;
        count.map_or(Ok(()), decrement)?;
        Ring::Bucket.remove(slots, list, id)
    }

    /// The receive posted first of those that take this message.
    #[inline]
    pub(super) fn receive_for(
        &self,
        slots: &[Op<S>],
        peer: PeerId,
        tag: Option<u64>,
    ) -> Checked<Option<OpId>> {
        if tag.is_none() && self.directed == 0 {
            return Ok(self.untagged);
        }
        let hashed =
            |count, peer| if count > 0 { self.posted.head(self.hash(tag, peer)) } else { None };
        let lists = match tag {
            Some(_) => {
                [hashed(self.directed, Some(peer)), hashed(self.undirected, None), self.wildcards]
            }
            None => [hashed(self.directed, Some(peer)), self.untagged, None],
        };
        let mut first: Option<(OpId, u64)> = None;
        for list in lists {
            let found =
                Ring::Bucket.find(slots, list, |op| op.selector().accepts(Some(peer), tag))?;
            if found.is_some_and(|(_, order)| first.is_none_or(|(_, earliest)| order < earliest)) {
                first = found;
            }
        }
        Ok(first.map(|(id, _)| id))
    }

    pub(super) fn add_early(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let hash = self.hash(slots.at(id)?.tag(), None);
        Ring::Bucket.push(slots, self.early.head_mut(hash)?, id)?;
        Ring::Arrival.push(slots, &mut self.arrivals, id)
    }

    pub(super) fn remove_early(&mut self, slots: &mut [Op<S>], id: OpId) -> Checked {
        let hash = self.hash(slots.at(id)?.tag(), None);
        Ring::Bucket.remove(slots, self.early.head_mut(hash)?, id)?;
        Ring::Arrival.remove(slots, &mut self.arrivals, id)
    }

    /// The early message that arrived first of those that `selector` takes.
    #[inline]
    pub(super) fn early_for(&self, slots: &[Op<S>], selector: &Selector) -> Checked<Option<OpId>> {
        if self.arrivals.is_none() {
            return Ok(None);
        }
        let (ring, head) = if self.is_wildcard(selector) {
            (Ring::Arrival, self.arrivals)
        } else {
            (Ring::Bucket, self.early.head(self.hash(selector.tag, None)))
        };
        Ok(ring.find(slots, head, |op| selector.accepts(op.peer, op.tag()))?.map(|(id, _)| id))
    }
}
