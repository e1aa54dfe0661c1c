//! The windows that peers can reach, by key.

use core::num::NonZeroU32;

use super::op::Op;
use super::{Key, Operations};
use crate::capabilities::LAYOUTS;
use crate::element::{ByteOrder, Description, Layout};
use crate::fault::Checked;
use crate::secret::Secret;
use crate::storage::{Buckets, Head, Id, Indexed, Linked, Slab, Storage};
use crate::{Buffer, Error, Pool, Refused, RemoteCounts};

/// How a window may be used. By default, added peers may read and write its bytes.
#[derive(Clone, Debug)]
pub struct WindowOptions {
    pub(super) readable: bool,
    pub(super) writable: bool,
    pub(super) public: bool,
    pub(super) order: ByteOrder,
    unit: Option<NonZeroU32>,
    key: Option<Key>,
    pub(super) layout: Option<Layout>,
}

impl WindowOptions {
    /// Peers may read and write.
    pub const READ_WRITE: Self = Self::allowing(true, true);
    /// Peers may only read.
    pub const READ_ONLY: Self = Self::allowing(true, false);
    /// Peers may only write, and use atomics that return nothing.
    pub const WRITE_ONLY: Self = Self::allowing(false, true);

    /// Peers have these rights. A fetch that changes anything needs both.
    pub const fn allowing(readable: bool, writable: bool) -> Self {
        Self {
            readable,
            writable,
            public: false,
            order: ByteOrder::NATIVE,
            unit: None,
            key: None,
            layout: None,
        }
    }

    /// Strangers that know the key may use it too.
    pub const fn open_to_all(mut self) -> Self {
        self.public = true;
        self
    }

    /// Uses `key` instead of an unguessable one.
    pub const fn key(mut self, key: Key) -> Self {
        self.key = Some(key);
        self
    }

    /// A displacement counts this many bytes. The default is the layout's stride, or 1.
    pub const fn unit(mut self, bytes: NonZeroU32) -> Self {
        self.unit = Some(bytes);
        self
    }

    /// Declares what the memory holds, and its byte order, for typed access.
    pub const fn layout(mut self, layout: Layout) -> Self {
        self.order = layout.order();
        self.layout = Some(layout);
        self
    }

    #[inline]
    pub(super) fn unit_bytes(&self) -> u32 {
        let stride = || self.layout.as_ref().map_or(1, |layout| layout.stride() as u32);
        self.unit.map_or_else(stride, NonZeroU32::get)
    }

    /// What a peer is told of a window of `size` bytes with these options.
    pub fn describe(&self, size: usize) -> Description {
        let Self { readable, writable, order, .. } = *self;
        Description {
            size: size as u64,
            unit: self.unit_bytes(),
            layout: self.layout.as_ref().filter(|_| LAYOUTS).cloned(),
            order,
            readable,
            writable,
        }
    }
}

impl Default for WindowOptions {
    fn default() -> Self {
        Self::READ_WRITE
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WindowKind {}
pub(crate) type WindowId = Id<WindowKind>;

pub(crate) struct Window<B> {
    next_free: Option<WindowId>,
    next_in_bucket: Option<WindowId>,
    key: Key,
    /// Operations up to this `order` were for an earlier window with the same key.
    opened_after: u64,
    pub(crate) memory: Option<B>,
    pub(super) options: WindowOptions,
    pub(crate) counts: RemoteCounts,
}

impl<B> Default for Window<B> {
    fn default() -> Self {
        Self {
            next_free: None,
            next_in_bucket: None,
            key: Key(0),
            opened_after: 0,
            memory: None,
            options: WindowOptions::default(),
            counts: RemoteCounts::default(),
        }
    }
}

impl<B> Linked<WindowKind> for Window<B> {
    fn link(&mut self) -> &mut Option<WindowId> {
        &mut self.next_free
    }
}

impl<B> Linked<WindowKind, 1> for Window<B> {
    fn link(&mut self) -> &mut Option<WindowId> {
        &mut self.next_in_bucket
    }
}

pub(crate) struct Windows<S: Storage> {
    slots: Slab<S, WindowKind, Window<S::Buffer>>,
    keys: Buckets<S, Head<WindowKind>>,
    /// The open window that was last accessed, which is usually the next.
    last: Option<WindowId>,
    secret: Secret,
}

impl<S: Storage> Windows<S> {
    pub(super) fn new(
        slots: S::Table<Window<S::Buffer>>,
        keys: S::Table<Head<WindowKind>>,
        mut secret: Secret,
    ) -> Self {
        let keys = Buckets::new(keys, secret.draw());
        Self { slots: Slab::new(slots), keys, last: None, secret }
    }

    pub(super) fn vacant(&self) -> usize {
        self.slots.vacant()
    }

    #[inline]
    fn find(&self, key: Key) -> Option<WindowId> {
        let mut cursor = self.keys.head(key.0).get();
        while let Some(window) = self.slots.get(cursor?.index()).filter(|window| window.key != key)
        {
            cursor = window.next_in_bucket;
        }
        cursor
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&Window<S::Buffer>> {
        self.slots.get(self.find(key)?.index())
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut Window<S::Buffer>> {
        let is_wanted =
            |id: WindowId| self.slots.get(id.index()).is_some_and(|last| last.key == key);
        if !self.last.is_some_and(is_wanted) {
            self.last = self.find(key);
        }
        self.slots.get_mut(self.last?.index())
    }

    /// The window for which a service was accepted, unless it has been closed since.
    #[inline]
    pub(super) fn serving(&mut self, service: &Op<S>) -> Option<&mut Window<S::Buffer>> {
        self.get_mut(Key(service.label)).filter(|window| window.opened_after < service.order)
    }

    fn insert(&mut self, window: Window<S::Buffer>) -> Checked {
        let key = window.key;
        let (id, slot) = self.slots.take()?;
        *slot = window;
        self.keys.chain(&mut self.slots, key.0, id)
    }

    pub(crate) fn close(&mut self, key: Key) -> Result<S::Buffer, Error> {
        let id = self.find(key).ok_or(Error::NoSuchWindow(key))?;
        self.keys.unchain(&mut self.slots, key.0, id)?;
        self.last = None;
        let memory = self.slots.at_mut(id)?.memory.take();
        self.slots.release(id)?;
        memory.ok_or(Error::Internal)
    }
}

impl<S: Storage> Operations<S> {
    pub(crate) fn open_window(
        &mut self,
        memory: S::Buffer,
        options: WindowOptions,
    ) -> Result<Key, Refused<S::Buffer>> {
        let windows = &mut self.windows;
        let mut key = options.key.unwrap_or_else(|| Key(windows.secret.draw()));
        while options.key.is_none() && windows.find(key).is_some() {
            key = Key(windows.secret.draw());
        }
        let error = if windows.find(key).is_some() {
            Error::KeyInUse(key)
        } else if windows.vacant() == 0 {
            self.config.full(Pool::Windows)
        } else if options.writable && !memory.is_writable() {
            Error::ReadOnly
        } else {
            let window = Window {
                key,
                opened_after: self.ledger.last_order,
                memory: Some(memory),
                options,
                ..Window::default()
            };
            return windows.insert(window).map(|()| key).map_err(Refused::from_fault);
        };
        Err(Refused { error, buffer: Some(memory) })
    }
}
