//! RMA and atomics by member: at once where its memory is at hand, and otherwise over the link.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use muslin_core::element::{AtomicOp, Conversion, Number, Scalar};
use muslin_core::{Access, Buffer, Failure, Options, PeerId, ReadOnly, Source, Target, Ticket};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::window::Part;
use super::{Error, Failed, Handle, Window};

/// An accepted access, which may have ended already.
///
/// [`wait`](Self::wait) gives its outcome and its buffer. If it is dropped instead, the access
/// goes on, and the next flush reports a failure.
pub struct Pending<'w, H: Handle> {
    window: &'w Window<H>,
    member: usize,
    state: State<H::Buffer>,
}

enum State<B> {
    Ended(Result<(), Failure>, B),
    OnLink(Ticket),
    Taken,
}

/// An accepted access, or the refusal of one with its buffer.
pub(super) type Started<'w, H> = Result<Pending<'w, H>, Failed<<H as Handle>::Buffer>>;

/// Accesses to one member take effect in the order made. A displacement counts that member's
/// units, and the buffer's length gives the size.
impl<H: Handle> Window<H> {
    /// The general access, of which every other is a case. To a mapped member it is a copy or CPU
    /// atomics, and takes no lock.
    #[inline]
    pub fn access(
        &self,
        member: usize,
        displacement: u64,
        access: Access<Arc<Conversion>>,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'_, H> {
        let mut buffer = buffer.into();
        let state = match self.part(member).map(|part| (part, part.far_peer())) {
            Ok((part, Some(peer))) => State::OnLink(self.post(
                part,
                peer,
                displacement,
                access,
                Source::Buffer(buffer),
            )?),
            Ok((part, None)) => match self.perform(part, displacement, access, &mut buffer) {
                Ok(result) => State::Ended(result, buffer),
                Err(error) => return Err(Failed::new(error, Some(buffer))),
            },
            Err(error) => return Err(Failed::new(error, Some(buffer))),
        };
        Ok(Pending { window: self, member, state })
    }

    /// Writes all of `buffer`.
    #[inline]
    pub fn put(
        &self,
        member: usize,
        displacement: u64,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'_, H> {
        self.access(member, displacement, Access::Write, buffer)
    }

    /// Fills `buffer`.
    #[inline]
    pub fn get(
        &self,
        member: usize,
        displacement: u64,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'_, H> {
        self.access(member, displacement, Access::Read, buffer)
    }

    /// Applies `op` to scalars, with the operands in `buffer`.
    #[inline]
    pub fn accumulate(
        &self,
        member: usize,
        displacement: u64,
        op: AtomicOp,
        scalar: Scalar,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'_, H> {
        self.access(member, displacement, Access::Atomic(op, scalar), buffer)
    }

    /// The same, and replaces the operands with the old values. See [`Access`] for the compares.
    #[inline]
    pub fn fetch(
        &self,
        member: usize,
        displacement: u64,
        op: AtomicOp,
        scalar: Scalar,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'_, H> {
        self.access(member, displacement, Access::Fetch(op, scalar), buffer)
    }

    /// Writes a copy of `bytes`, up to [`Config::max_copy`](crate::Config::max_copy) of them. The
    /// next flush reports a failure.
    #[inline]
    pub fn inject(&self, member: usize, displacement: u64, bytes: &[u8]) -> Result<(), Error> {
        let part = self.part(member)?;
        if let Some(peer) = part.far_peer() {
            let ticket =
                self.post(part, peer, displacement, Access::Write, Source::Inject(bytes))?;
            part.flights.unwatch(ticket);
        } else if bytes.len() > self.max_copy {
            let (len, limit) = (bytes.len(), self.max_copy);
            return Err(muslin_core::Error::TooLongToInject { len, limit }.into());
        } else if let Err(failure) =
            self.perform(part, displacement, Access::Write, &mut ReadOnly(bytes))?
        {
            part.flights.fail(failure);
        }
        Ok(())
    }

    /// Applies `op` to one number, waits, and returns its old value.
    #[inline]
    pub fn fetch_value<T>(
        &self,
        member: usize,
        displacement: u64,
        op: AtomicOp,
        operand: T,
    ) -> Result<T, Error>
    where
        T: Number + FromBytes + IntoBytes + Immutable,
    {
        self.fetch_first(member, displacement, op, [operand])
    }

    /// Replaces one number with `new` if it is `expected`, waits, and returns its old value.
    #[inline]
    pub fn compare_swap<T>(
        &self,
        member: usize,
        displacement: u64,
        expected: T,
        new: T,
    ) -> Result<T, Error>
    where
        T: Number + FromBytes + IntoBytes + Immutable,
    {
        self.fetch_first(member, displacement, AtomicOp::CompareSwap, [new, expected])
    }

    /// Waits until every access made so far to `member` has ended. Reports the first failure among
    /// those for which nobody waited.
    pub fn flush(&self, member: usize) -> Result<(), Error> {
        self.part(member)?;
        self.flush_range(member..member + 1)
    }

    /// The same for all members.
    pub fn flush_all(&self) -> Result<(), Error> {
        self.flush_range(0..self.size())
    }

    fn flush_range(&self, members: Range<usize>) -> Result<(), Error> {
        // It orders the caller's own stores to mapped memory too.
        fence(Ordering::SeqCst);
        for member in members.clone().filter(|&member| self.parts[member].far_peer().is_some()) {
            let (flights, timeout) = (&self.parts[member].flights, self.timeout);
            let posted = flights.posted();
            self.endpoint
                .wait_until(timeout, |core| (flights.settle(core) >= posted).then_some(()))
                .map_err(|_| Error::TimedOut { member, timeout })?;
        }
        let failed = |member: usize| {
            Some(Error::Access { member, cause: self.parts[member].flights.take_failure()? })
        };
        members.into_iter().find_map(failed).map_or(Ok(()), Err)
    }

    #[inline]
    fn fetch_first<T, const N: usize>(
        &self,
        member: usize,
        displacement: u64,
        op: AtomicOp,
        mut operands: [T; N],
    ) -> Result<T, Error>
    where
        T: Number + FromBytes + IntoBytes + Immutable,
    {
        let (part, access) = (self.part(member)?, Access::Fetch(op, T::SCALAR));
        let mut bytes = operands.as_mut_bytes();
        if part.far_peer().is_some() {
            self.access(member, displacement, access, bytes.to_vec())?.wait()?.read(0, bytes);
        } else if let Err(cause) = self.perform(part, displacement, access, &mut bytes)? {
            return Err(Error::Access { member, cause });
        }
        Ok(operands[0])
    }

    /// Accesses a mapped member, or this one.
    #[inline]
    fn perform(
        &self,
        part: &Part,
        displacement: u64,
        access: Access<Arc<Conversion>>,
        buffer: &mut impl Buffer,
    ) -> Result<Result<(), Failure>, muslin_core::Error> {
        // Without 64-bit atomics, only this member is mapped, and the lock makes updates atomic.
        let Some(mut memory) = part.mapping.as_ref().filter(|_| cfg!(target_has_atomic = "64"))
        else {
            return self.perform_locked(part, displacement, access, buffer);
        };
        if matches!(
            access,
            Access::Read
                | Access::Get(_)
                | Access::Fetch(AtomicOp::Read, _)
                | Access::GetAccumulate(AtomicOp::Read, _)
        ) {
            // A load could otherwise overtake an earlier put.
            fence(Ordering::SeqCst);
        }
        part.options.perform(&mut memory, displacement, access, buffer, self.max_copy)
    }

    #[inline(never)]
    fn perform_locked(
        &self,
        part: &Part,
        displacement: u64,
        access: Access<Arc<Conversion>>,
        buffer: &mut impl Buffer,
    ) -> Result<Result<(), Failure>, muslin_core::Error> {
        let mut core = self.endpoint.lock();
        part.options.perform(
            core.window_mut(part.key)?,
            displacement,
            access,
            buffer,
            self.max_copy,
        )
    }

    #[inline(never)]
    fn post(
        &self,
        part: &Part,
        peer: PeerId,
        displacement: u64,
        access: Access<Arc<Conversion>>,
        source: Source<'_, H::Buffer>,
    ) -> Result<Ticket, Failed<H::Buffer>> {
        let mut core = self.endpoint.lock();
        part.flights.settle(&mut core);
        let target = Target::new(peer, part.key).at(displacement);
        let posted = core.post_access(target, access, source, Options::new(0).apart());
        let ticket = posted.map_err(|refused| Failed::new(refused.error, refused.buffer))?;
        part.flights.add(ticket);
        Ok(ticket)
    }
}

impl Part {
    /// The peer, if it is reached over the link.
    #[inline]
    fn far_peer(&self) -> Option<PeerId> {
        self.peer.filter(|_| self.mapping.is_none())
    }
}

impl<H: Handle> Pending<'_, H> {
    /// Whether [`wait`](Self::wait) would return at once. It polls once if need be.
    pub fn is_finished(&self) -> bool {
        let State::OnLink(ticket) = self.state else { return true };
        let finished = |core: &mut crate::Core<_>| core.is_finished(ticket).then_some(());
        self.window.endpoint.wait_until(std::time::Duration::ZERO, finished).is_ok()
    }

    /// Waits until the access has taken effect, and hands its buffer back.
    #[inline]
    pub fn wait(mut self) -> Result<H::Buffer, Failed<H::Buffer>> {
        let (member, timeout) = (self.member, self.window.timeout);
        let (result, buffer) = match std::mem::replace(&mut self.state, State::Taken) {
            State::Ended(result, buffer) => (result, Some(buffer)),
            State::OnLink(ticket) => {
                match self.window.endpoint.wait_until(timeout, |core| core.take_completion(ticket))
                {
                    Ok(completion) => (completion.result, completion.buffer),
                    Err(_) => {
                        self.state = State::OnLink(ticket);
                        return Err(Failed::new(Error::TimedOut { member, timeout }, None));
                    }
                }
            }
            State::Taken => unreachable!("only `wait` takes the state, and it consumes `self`"),
        };
        match result {
            Ok(()) => buffer.ok_or_else(|| Failed::new(muslin_core::Error::Internal, None)),
            Err(cause) => Err(Failed::new(Error::Access { member, cause }, buffer)),
        }
    }
}

impl<H: Handle> Drop for Pending<'_, H> {
    #[inline]
    fn drop(&mut self) {
        match self.state {
            State::OnLink(ticket) => self.window.parts[self.member].flights.unwatch(ticket),
            State::Ended(Err(failure), _) => self.window.parts[self.member].flights.fail(failure),
            State::Ended(Ok(()), _) | State::Taken => {}
        }
    }
}

impl<H: Handle> std::fmt::Debug for Pending<'_, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pending(to member {})", self.member)
    }
}
