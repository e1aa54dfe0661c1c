//! The rounds of a collective call, in which every member sends one note to every other.
//!
//! A member's first note bears the group's name as its tag, and announces the random tag of the
//! rest, so that windows cannot mix their notes up. A member that gives up sends a parting note in
//! place of its next, and leaves a receive for the one note that each other may still send it.

use muslin_core::{Buffer, Completion, Options, PeerId, Selector, Source, Ticket};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Error, Group, Handle};
use crate::Core;
use crate::random::random;

/// The longest note, which is what the smallest configuration can inject.
const MAX_NOTE: usize = 256;
const MAX_BODY: usize = MAX_NOTE - size_of::<Head>();

/// What a round is for. The values are those on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Round {
    Parting = 0,
    Hello = 1,
    Arena = 2,
    Offer = 3,
    Ready = 4,
    Barrier = 5,
    Free = 6,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Head {
    round: u8,
    /// The tag of the sender's later notes.
    tag: U64,
}

/// What follows a note's head.
pub(super) trait Body: FromBytes + IntoBytes + Immutable + Copy {}

impl<T: FromBytes + IntoBytes + Immutable + Copy> Body for T {}

pub(super) struct Channel<H: Handle> {
    group: Group<H>,
    /// The tag of our next note, and of those after it.
    tag: u64,
    later_tag: u64,
    /// By rank, the tag of the next note, unless no more will come.
    expected: Vec<Option<u64>>,
    /// Why we send no more.
    ended: Option<String>,
}

impl<H: Handle> Channel<H> {
    pub(super) fn new(group: &Group<H>) -> Result<Self, Error> {
        Ok(Self {
            tag: group.name,
            later_tag: u64::from_ne_bytes(random()?),
            expected: group.peers.iter().map(|peer| peer.map(|_| group.name)).collect(),
            ended: None,
            group: group.clone(),
        })
    }

    /// Sends `own` to every member, and returns what each sent, by rank. A failure ends the
    /// channel.
    pub(super) fn exchange<T: Body>(&mut self, round: Round, own: T) -> Result<Vec<T>, Error> {
        const { assert!(size_of::<T>() <= MAX_BODY) };
        if let Some(reason) = &self.ended {
            return Err(Error::Broken { reason: reason.clone() });
        }
        let mut bodies = vec![own; self.group.size()];
        let mut errors = Vec::new();
        let posted = self.post(round, own.as_bytes(), &mut errors);
        // Every note is awaited even after a failure, so that none is left unreceived.
        for (member, received) in self.collect(round, &posted) {
            match self.read(member, round, received) {
                Ok(body) => bodies[member] = body,
                Err(error) => errors.push(error),
            }
        }
        // A member that left may only be passing on the cause.
        let error = errors.into_iter().min_by_key(|error| matches!(error, Error::Left { .. }));
        match (&error, round) {
            (_, Round::Free) => self.ended = Some("it was freed".into()),
            (Some(error), _) => self.leave(&error.to_string()),
            (None, _) => {}
        }
        error.map_or(Ok(bodies), Err)
    }

    /// Makes the others' next collective call fail with `reason`, without waiting for them.
    pub(super) fn leave(&mut self, reason: &str) {
        if self.ended.is_some() {
            return;
        }
        self.ended = Some(reason.into());
        let reason = &reason[..reason.floor_char_boundary(MAX_BODY)];
        let has_begun = self.tag == self.later_tag;
        // A member that cannot be told finds out by its timeout.
        let posted = self.post(Round::Parting, reason.as_bytes(), &mut Vec::new());
        let mut core = self.group.endpoint.lock();
        for Posted { member, send, receive } in posted {
            // A member that never said hello has not told us its tag, and the group's name may be
            // on the first note of the next window.
            if has_begun && self.expected[member] == Some(self.group.name) {
                core.cancel(receive);
            }
            core.detach(send);
            core.detach(receive);
        }
    }

    /// Ends the channel without a word to anyone.
    pub(super) fn abandon(&mut self) {
        self.ended.get_or_insert_default();
    }

    /// Sends a note to each member that is still there, and posts a receive for its own.
    fn post(&mut self, round: Round, body: &[u8], errors: &mut Vec<Error>) -> Vec<Posted> {
        let head = Head { round: round as u8, tag: self.later_tag.into() };
        let note = [head.as_bytes(), body].concat();
        let tag = std::mem::replace(&mut self.tag, self.later_tag);
        let mut core = self.group.endpoint.lock();
        let mut post = |member, peer: PeerId, expected| {
            let send =
                core.post_send(peer, Some(tag), Source::Inject(&note), Options::new(0).apart())?;
            let receive = core.receive(Selector::apart(peer, expected), vec![0; MAX_NOTE], 0);
            let receive = receive.inspect_err(|_| core.detach(send))?;
            Ok::<_, muslin_core::Error>(Posted { member, send, receive })
        };
        let posted = self.group.others().filter_map(|(member, peer)| {
            post(member, peer, self.expected[member]?)
                .map_err(|error| errors.push(error.into()))
                .ok()
        });
        let posted = posted.collect();
        // The caller may find every note there already, and not poll again for a long time.
        core.progress();
        posted
    }

    /// Waits for the receives. One that has not ended in time is left to take its note unseen.
    fn collect(
        &self,
        round: Round,
        posted: &[Posted],
    ) -> Vec<(usize, Option<Completion<H::Buffer>>)> {
        let mut waiting = posted.iter().peekable();
        // After its last note, a process may exit without closing its endpoint.
        let is_done = |core: &Core<H::Buffer>, posted: &Posted| {
            core.is_finished(posted.receive)
                && (round != Round::Free || core.is_finished(posted.send))
        };
        let _in_time = self.group.endpoint.wait_until(self.group.timeout, |core| {
            while waiting.next_if(|posted| is_done(core, posted)).is_some() {}
            waiting.peek().is_none().then_some(())
        });
        let mut core = self.group.endpoint.lock();
        let mut take = |posted: &Posted| {
            let received = core.take_completion(posted.receive);
            core.detach(posted.send);
            core.detach(posted.receive);
            (posted.member, received)
        };
        posted.iter().map(&mut take).collect()
    }

    fn read<T: Body>(
        &mut self,
        member: usize,
        round: Round,
        received: Option<Completion<H::Buffer>>,
    ) -> Result<T, Error> {
        let received = received.ok_or(Error::TimedOut { member, timeout: self.group.timeout })?;
        self.expected[member] = None;
        received.result.map_err(|cause| Error::Lost { member, cause })?;
        let mut note = vec![0; received.len];
        received.buffer.inspect(|buffer| buffer.read(0, &mut note));
        let garbled = || Error::Disagrees { member, about: "the form of a group's notes" };
        let (head, body) = Head::ref_from_prefix(&note).map_err(|_| garbled())?;
        if head.round == Round::Parting as u8 {
            return Err(Error::Left { member, reason: String::from_utf8_lossy(body).into() });
        }
        self.expected[member] = Some(head.tag.get());
        if head.round != round as u8 {
            return Err(Error::Disagrees { member, about: "which collective call comes next" });
        }
        T::read_from_bytes(body).map_err(|_| garbled())
    }
}

impl<H: Handle> Drop for Channel<H> {
    fn drop(&mut self) {
        self.leave("it dropped the window");
    }
}

/// One round's operations with one member.
struct Posted {
    member: usize,
    send: Ticket,
    receive: Ticket,
}
