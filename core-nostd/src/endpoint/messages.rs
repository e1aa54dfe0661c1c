//! Sending and receiving messages.

use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::{Endpoint, Posted};
use crate::config::is_alignment;
use crate::link::Link;
use crate::storage::Storage;
use crate::{Buffer, Claim, Completion, Envelope, Error, Options, PeerId, Selector, Source};

impl<L: Link, S: Storage> Endpoint<L, S> {
    /// The general send, of which every other is a case.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn post_send(
        &mut self,
        peer: PeerId,
        tag: Option<u64>,
        source: Source<'_, S::Buffer>,
        options: Options,
    ) -> Posted<S> {
        let queued = self.transport.records.post_send(peer, tag, source, options);
        self.launch(peer, options, queued)
    }

    /// Sends all of `buffer` as an untagged message.
    #[inline]
    pub fn send(
        &mut self,
        peer: PeerId,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.post_send(peer, None, Source::Buffer(buffer.into()), options.into())
    }

    /// Sends all of `buffer` with a tag.
    #[inline]
    pub fn send_tagged(
        &mut self,
        peer: PeerId,
        tag: u64,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.post_send(peer, Some(tag), Source::Buffer(buffer.into()), options.into())
    }

    /// Sends a copy of `bytes`. Only a failure gives a completion, with context 0.
    #[inline]
    pub fn inject(&mut self, peer: PeerId, bytes: &[u8]) -> Posted<S> {
        self.post_send(peer, None, Source::Inject(bytes), Options::new(0).quiet())
    }

    /// Sends a copy of `bytes` with a tag. Only a failure gives a completion, with context 0.
    #[inline]
    pub fn inject_tagged(&mut self, peer: PeerId, tag: u64, bytes: &[u8]) -> Posted<S> {
        self.post_send(peer, Some(tag), Source::Inject(bytes), Options::new(0).quiet())
    }

    /// Receives the first message that `selector` takes. One longer than the buffer is truncated.
    #[inline]
    pub fn receive(
        &mut self,
        selector: Selector,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        let posted = self.transport.records.post_receive(selector, buffer.into(), options.into());
        self.counted_refusal(posted)
    }

    /// Posts a buffer for many messages, each of which starts at an aligned address and gives a
    /// [`Message`](crate::Kind::Message) completion.
    ///
    /// Buffers are used in the order posted. One is [`Released`](crate::Kind::Released), after its
    /// last message, when the space left after padding is below `min_free` or is none, or when the
    /// next message does not fit. Only a message too long for an empty buffer is truncated.
    pub fn receive_multi(
        &mut self,
        selector: Selector,
        buffer: impl Into<S::Buffer>,
        min_free: usize,
        context: u64,
    ) -> Posted<S> {
        let posted = self.transport.records.post_multi(selector, buffer.into(), min_free, context);
        self.counted_refusal(posted)
    }

    /// Sets the minimum alignment for multi-receive buffers posted from now on.
    pub fn set_alignment(&mut self, alignment: usize) -> Result<(), Error> {
        if !is_alignment(alignment) {
            return Err(Error::BadAlignment(alignment));
        }
        self.transport.records.config.alignment = alignment;
        Ok(())
    }

    /// The message of a [`Message`](crate::Kind::Message) completion, where it landed. It can be
    /// viewed until its buffer's [`Released`](crate::Kind::Released) completion is taken.
    #[inline]
    pub fn view(&self, completion: &Completion<S::Buffer>) -> Result<&[u8], Error> {
        let bytes = self.multi_buffer(completion).and_then(Buffer::bytes);
        bytes
            .and_then(|bytes| bytes.get(completion.offset..)?.get(..completion.len))
            .ok_or(Error::NoView)
    }

    /// The same message as a `T`, if it has that size and alignment. Nothing is copied.
    #[inline]
    pub fn view_as<T>(&self, completion: &Completion<S::Buffer>) -> Result<&T, Error>
    where
        T: FromBytes + KnownLayout + Immutable + ?Sized,
    {
        let bytes = self.view(completion)?;
        T::ref_from_bytes(bytes)
            .map_err(|_| Error::WrongShape { len: bytes.len(), address: bytes.as_ptr().addr() })
    }

    /// The buffer that such a message is in, for memory that cannot be viewed as a slice.
    #[inline]
    pub fn multi_buffer(&self, completion: &Completion<S::Buffer>) -> Option<&S::Buffer> {
        self.transport.records.holder(completion)
    }

    /// The first early message that `selector` takes, which stays where it is.
    pub fn peek(&mut self, selector: Selector) -> Option<Envelope> {
        let envelope = self.transport.records.peek(selector);
        self.counted(envelope).ok().flatten()
    }

    /// Sets that message aside, for [`receive_claimed`](Self::receive_claimed) or
    /// [`discard`](Self::discard).
    pub fn claim(&mut self, selector: Selector) -> Option<Claim> {
        let claim = self.transport.records.claim(selector);
        self.counted(claim).ok().flatten()
    }

    /// Receives a claimed message.
    pub fn receive_claimed(
        &mut self,
        claim: Claim,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        let posted = self.transport.records.receive_claimed(claim, buffer.into(), options.into());
        self.counted_refusal(posted)
    }

    /// Drops a claimed message, without a completion. Its send succeeds.
    pub fn discard(&mut self, claim: Claim) -> Result<(), Error> {
        self.transport.records.discard(claim)
    }
}
