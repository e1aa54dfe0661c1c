//! Gets each frame to the queue whose UDP port it is for, whichever queue it arrived on.
//!
//! A port's queues share its pool, so the mbuf itself is handed over, through a ring without a
//! lock. Only a frame that its queue's link has turned down is looked at.

use core::{ptr, slice};
use std::boxed::Box;
use std::sync::Arc;
use std::vec;
use std::vec::Vec;

use crossbeam_queue::ArrayQueue;
use muslin_dpdk_sys::{Api, BURST, Mbuf, Queue, View};

use super::{Burst, peek};

/// How many frames can wait for a queue. Its part of the pool has room for them.
pub(super) const INBOX_FRAMES: usize = 1024;

/// What became of the frames that a queue had and that were not for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handovers {
    /// Datagrams that it gave to another queue: misdirected ones, and its own to that queue.
    pub given: u64,
    /// Frames lost because the other queue had too many waiting.
    pub overflowed: u64,
    /// Whether the device took a rule to bring this queue its datagrams.
    pub has_flow_rule: bool,
}

/// An mbuf, and the frame in it.
pub(super) struct Parcel(pub *mut Mbuf, pub View);

// SAFETY: whoever holds a parcel owns its mbuf, which any user of the port may free.
unsafe impl Send for Parcel {}

/// What the queues of one port share. Mbufs left in it go with the pool.
pub(super) struct Exchange {
    /// The UDP port of queue 0; the others count up from it.
    first_port: u16,
    inboxes: Box<[ArrayQueue<Parcel>]>,
    /// Queues whose users have gone. The device still puts others' frames there.
    orphans: ArrayQueue<u16>,
}

impl Exchange {
    pub(super) fn new(first_port: u16, queues: u16) -> Self {
        let inboxes = (0..queues).map(|_| ArrayQueue::new(INBOX_FRAMES)).collect();
        Self { first_port, inboxes, orphans: ArrayQueue::new(queues.into()) }
    }
}

/// One queue's place at an [`Exchange`].
pub(super) struct Steering {
    api: &'static Api,
    queue: Queue,
    exchange: Arc<Exchange>,
    /// The receive queues that it polls: its own, and any orphans.
    polled: Vec<u16>,
    /// Where the last burst came from: a place in `polled`, or past its end for the inbox.
    source: usize,
    pub handovers: Handovers,
}

impl Steering {
    pub(super) fn new(
        api: &'static Api,
        queue: Queue,
        exchange: Arc<Exchange>,
        has_flow_rule: bool,
    ) -> Self {
        let mut polled = vec![queue.queue];
        polled.reserve(exchange.inboxes.len());
        let handovers = Handovers { has_flow_rule, ..Handovers::default() };
        Self { api, queue, exchange, polled, source: 0, handovers }
    }

    /// Frees the first `spent` of `burst`, and fills it from the next source that has frames.
    pub(super) fn next_burst(&mut self, burst: &mut Burst, spent: usize) -> usize {
        if spent > 0 {
            self.free(&mut burst.mbufs[..spent]);
        }
        if !self.exchange.orphans.is_empty() {
            self.polled.extend(self.exchange.orphans.pop());
        }
        for _ in 0..=self.polled.len() {
            self.source = if self.source < self.polled.len() { self.source + 1 } else { 0 };
            let count = match self.polled.get(self.source) {
                // SAFETY: a queue is in one `polled` at a time, and nothing is to be freed.
                Some(&queue) => unsafe {
                    burst.receive(self.api, &Queue { queue, ..self.queue }, 0)
                },
                None => self.empty_inbox(burst),
            };
            if count > 0 {
                return count;
            }
        }
        0
    }

    fn empty_inbox(&self, burst: &mut Burst) -> usize {
        let inbox = &self.exchange.inboxes[usize::from(self.queue.queue)];
        for index in 0..BURST {
            let Some(Parcel(mbuf, view)) = inbox.pop() else { return index };
            (burst.mbufs[index], burst.views[index]) = (mbuf, view);
        }
        BURST
    }

    /// Takes a frame of the last burst that this queue's link turned down.
    pub(super) fn redirect(&mut self, parcel: Parcel) {
        // What another queue has passed on goes no further.
        if self.source == self.polled.len() || parcel.1.chained {
            return self.free(&mut [parcel.0]);
        }
        // Any link may be waiting for an ARP reply.
        if peek::is_arp(parcel.frame()) {
            let own = usize::from(self.queue.queue);
            for queue in (0..self.exchange.inboxes.len()).filter(|&queue| queue != own) {
                if let Some(copy) = self.copy(parcel.frame()) {
                    self.post(queue, copy);
                }
            }
        }
        self.hand_over(parcel);
    }

    /// Gives a datagram to the other queue that has its UDP port. Frees any other frame.
    pub(super) fn hand_over(&mut self, parcel: Parcel) {
        let owner = peek::udp_destination(parcel.frame())
            .and_then(|port| port.checked_sub(self.exchange.first_port))
            .filter(|&queue| queue != self.queue.queue)
            .map(usize::from);
        match owner.filter(|&queue| queue < self.exchange.inboxes.len()) {
            Some(queue) => self.handovers.given += u64::from(self.post(queue, parcel)),
            None => self.free(&mut [parcel.0]),
        }
    }

    fn post(&mut self, queue: usize, parcel: Parcel) -> bool {
        let Err(Parcel(mbuf, _)) = self.exchange.inboxes[queue].push(parcel) else { return true };
        self.handovers.overflowed += 1;
        self.free(&mut [mbuf]);
        false
    }

    fn copy(&self, frame: &[u8]) -> Option<Parcel> {
        let mut copy = Parcel(ptr::null_mut(), View { len: frame.len() as u16, ..View::EMPTY });
        // SAFETY: the queue is ours and its pool is live. `frame` is in one mbuf of that pool, so
        // it fits the new one, which is nobody else's.
        unsafe {
            if (self.api.allocate)(&self.queue, &mut copy.0, &mut copy.1, 1) == 0 {
                return None;
            }
            ptr::copy_nonoverlapping(frame.as_ptr(), copy.1.data, frame.len());
        }
        Some(copy)
    }

    fn free(&self, mbufs: &mut [*mut Mbuf]) {
        // SAFETY: the queue is ours, and every caller gives up mbufs that it owns.
        unsafe { (self.api.free)(&self.queue, mbufs.as_mut_ptr(), mbufs.len() as u16) };
    }
}

impl Parcel {
    pub(super) fn frame(&self) -> &[u8] {
        // SAFETY: the mbuf is ours, and its data is `len` bytes at `data`.
        unsafe { slice::from_raw_parts(self.1.data, self.1.len.into()) }
    }
}

impl Drop for Steering {
    fn drop(&mut self) {
        for &queue in &self.polled {
            self.exchange.orphans.push(queue).expect("there is room for every queue");
        }
    }
}
