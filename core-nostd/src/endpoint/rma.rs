//! Windows, and access to those of peers.

use super::{Endpoint, Posted};
use crate::element::{AtomicOp, Conversion, Scalar};
use crate::link::Link;
use crate::storage::Storage;
use crate::{Access, Error, Key, Options, Refused, RemoteCounts, Source, Target, WindowOptions};

impl<L: Link, S: Storage> Endpoint<L, S> {
    /// Opens a window on `memory`, and returns the key that peers need.
    pub fn open_window(
        &mut self,
        memory: impl Into<S::Buffer>,
        options: WindowOptions,
    ) -> Result<Key, Refused<S::Buffer>> {
        let opened = self.transport.records.open_window(memory.into(), options);
        self.counted_refusal(opened)
    }

    /// Closes a window and hands its memory back at once. Accesses under way fail at their
    /// initiators; a write among them may have been applied in part.
    pub fn close_window(&mut self, key: Key) -> Result<S::Buffer, Error> {
        self.transport.records.windows.close(key)
    }

    /// A window's memory. No peer can change it through this endpoint during the borrow.
    #[inline]
    pub fn window(&self, key: Key) -> Result<&S::Buffer, Error> {
        let window = self.transport.records.windows.get(key);
        window.and_then(|window| window.memory.as_ref()).ok_or(Error::NoSuchWindow(key))
    }

    /// A window's memory, to change.
    #[inline]
    pub fn window_mut(&mut self, key: Key) -> Result<&mut S::Buffer, Error> {
        let window = self.transport.records.windows.get_mut(key);
        window.and_then(|window| window.memory.as_mut()).ok_or(Error::NoSuchWindow(key))
    }

    /// How many of peers' accesses to a window have ended, and how.
    pub fn window_counts(&self, key: Key) -> Result<RemoteCounts, Error> {
        self.transport
            .records
            .windows
            .get(key)
            .map(|window| window.counts)
            .ok_or(Error::NoSuchWindow(key))
    }

    /// The general RMA or atomic operation, of which every other is a case. It completes once it
    /// has taken effect, or has been turned down with the window untouched.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn post_access(
        &mut self,
        target: Target,
        access: Access<S::Shared<Conversion>>,
        source: Source<'_, S::Buffer>,
        options: Options,
    ) -> Posted<S> {
        let queued = self.transport.records.post_access(target, access, source, options);
        self.launch(target.peer, options, queued)
    }

    /// Any access with a buffer.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn access(
        &mut self,
        target: Target,
        access: Access<S::Shared<Conversion>>,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.post_access(target, access, Source::Buffer(buffer.into()), options.into())
    }

    /// Writes all of `buffer`. With [`Options::data`], the target gets a completion too.
    #[inline]
    pub fn write(
        &mut self,
        target: Target,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.access(target, Access::Write, buffer, options)
    }

    /// Writes a copy of `bytes`. Only a failure gives a completion, with context 0.
    #[inline]
    pub fn inject_write(&mut self, target: Target, bytes: &[u8]) -> Posted<S> {
        self.post_access(target, Access::Write, Source::Inject(bytes), Options::new(0).quiet())
    }

    /// Fills `buffer` from a window.
    #[inline]
    pub fn read(
        &mut self,
        target: Target,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.access(target, Access::Read, buffer, options)
    }

    /// Applies `op` to scalars in a window, with the operands in `buffer`.
    #[inline]
    pub fn atomic(
        &mut self,
        target: Target,
        op: AtomicOp,
        scalar: Scalar,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.access(target, Access::Atomic(op, scalar), buffer, options)
    }

    /// The same, and replaces the operands with the old values. See [`Access`] for the compares.
    #[inline]
    pub fn fetch(
        &mut self,
        target: Target,
        op: AtomicOp,
        scalar: Scalar,
        buffer: impl Into<S::Buffer>,
        options: impl Into<Options>,
    ) -> Posted<S> {
        self.access(target, Access::Fetch(op, scalar), buffer, options)
    }
}
