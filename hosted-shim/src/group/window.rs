//! A window over a group: what is known of each member's part, and the collective calls on it.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, process};

use muslin_core::element::Description;
use muslin_core::{Key, PeerId, Target, WindowOptions};

use super::channel::{Channel, Round};
use super::flights::Flights;
use super::{Error, Failed, Group, Handle};
use crate::SharedMemory;

/// One member's part of a window.
pub(super) struct Part {
    /// None for this member.
    pub(super) peer: Option<PeerId>,
    pub(super) key: Key,
    pub(super) description: Description,
    /// The same as `description`, in the form that checks an access.
    pub(super) options: WindowOptions,
    pub(super) mapping: Option<SharedMemory>,
    pub(super) flights: Flights,
}

/// A member's memory, as far as this process can load and store it.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Whose it is.
    pub member: usize,
    /// All of the member's memory, or no bytes if it cannot be mapped here. It stays valid after
    /// the window is freed and after the member has died.
    pub memory: SharedMemory,
    /// The bytes in one step of the member's displacements.
    pub unit: u32,
}

/// A window over a [`Group`], which takes one slot of the endpoint's window table. Threads can
/// share it.
///
/// Dropping it closes this member's part at once, and fails the others' next collective call;
/// [`free`](Self::free) first waits for them. Dropping it in a forked child tells nobody.
pub struct Window<H: Handle> {
    pub(super) endpoint: H,
    pub(super) parts: Vec<Part>,
    pub(super) timeout: Duration,
    pub(super) max_copy: usize,
    rank: usize,
    channel: Mutex<Channel<H>>,
    closed: bool,
    process: u32,
}

impl<H: Handle> Window<H> {
    pub(super) fn new(group: &Group<H>, channel: Channel<H>, parts: Vec<Part>) -> Self {
        let max_copy = group.endpoint.lock().config().max_copy;
        let Group { rank, timeout, .. } = *group;
        let (endpoint, channel) = (group.endpoint.clone(), Mutex::new(channel));
        let process = process::id();
        Self { endpoint, parts, timeout, max_copy, rank, channel, closed: false, process }
    }

    /// This member's number.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many members there are.
    pub fn size(&self) -> usize {
        self.parts.len()
    }

    /// The key of this member's part. With it, [`Guard`](crate::Guard) lends private memory.
    pub fn key(&self) -> Key {
        self.parts[self.rank].key
    }

    /// A member's size, unit, layout and rights, whether it is mapped or not.
    pub fn describe(&self, member: usize) -> Result<&Description, Error> {
        Ok(&self.part(member)?.description)
    }

    /// The start of another member's part, for the endpoint's own RMA; none for this member. Those
    /// accesses always use the link, and are not ordered with the window's.
    pub fn target(&self, member: usize) -> Result<Option<Target>, Error> {
        let part = self.part(member)?;
        Ok(part.peer.map(|peer| Target::new(peer, part.key)))
    }

    /// A member's memory for loads and stores, if it is shareable and on this host; size 0 if not.
    pub fn shared_query(&self, member: usize) -> Result<Segment, Error> {
        Ok(self.part(member)?.segment(member))
    }

    /// The segment of the first member for which [`shared_query`](Self::shared_query) gives any
    /// bytes, or else member 0's, of size 0.
    pub fn first_shared(&self) -> Segment {
        let has_bytes =
            |part: &Part| part.mapping.as_ref().is_some_and(|memory| !memory.is_empty());
        let member = self.parts.iter().position(has_bytes).unwrap_or(0);
        self.parts[member].segment(member)
    }

    /// Flushes, and waits until every member has. It is collective. Afterwards each member sees
    /// every access and store that any made before.
    pub fn barrier(&self) -> Result<(), Error> {
        self.meet(Round::Barrier)
    }

    /// A last [`barrier`](Self::barrier), after which this member's part is closed and its memory
    /// handed back, even if the barrier failed.
    pub fn free(mut self) -> Result<H::Buffer, Failed<H::Buffer>> {
        match (self.meet(Round::Free), self.close()) {
            (Ok(()), memory) => memory.map_err(|error| Failed::new(error, None)),
            (Err(error), memory) => Err(Failed::new(error, memory.ok())),
        }
    }

    #[inline]
    pub(super) fn part(&self, member: usize) -> Result<&Part, Error> {
        match self.parts.get(member) {
            Some(part) => Ok(part),
            None => Err(Error::NoSuchMember { member, size: self.size() }),
        }
    }

    /// A failed access is this member's own affair, and does not keep it from the meeting.
    fn meet(&self, round: Round) -> Result<(), Error> {
        let flushed = self.flush_all();
        let mut channel = self.channel.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(error @ Error::TimedOut { .. }) = flushed {
            channel.leave(&error.to_string());
            return Err(error);
        }
        channel.exchange(round, ()).and(flushed)
    }

    fn close(&mut self) -> Result<H::Buffer, muslin_core::Error> {
        self.closed = true;
        let mut core = self.endpoint.lock();
        self.parts.iter().for_each(|part| part.flights.detach(&mut core));
        core.close_window(self.key())
    }
}

impl Part {
    fn segment(&self, member: usize) -> Segment {
        let memory = self.mapping.clone().unwrap_or_default();
        Segment { member, memory, unit: self.description.unit }
    }
}

impl<H: Handle> Drop for Window<H> {
    fn drop(&mut self) {
        if self.process != process::id() {
            // The endpoint is the parent's, and its lock may have been held at the fork.
            self.channel.get_mut().unwrap_or_else(PoisonError::into_inner).abandon();
        } else if !self.closed {
            // It fails only if the application has closed the key itself.
            let _memory = self.close();
        }
    }
}

impl<H: Handle> fmt::Debug for Window<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Window(member {} of {})", self.rank, self.size())
    }
}
