//! The core's common operations, each under the lock.

use std::sync::Arc;

use muslin_core::element::{AtomicOp, Conversion, Scalar};
use muslin_core::{
    Access, Address, Buffer, Capabilities, Claim, Envelope, Error, Key, Options, PeerId, Refused,
    Selector, Source, Target, Ticket, WindowOptions,
};

use super::Endpoint;

pub(super) type Posted<B> = Result<Ticket, Refused<B>>;

macro_rules! locked {
    ($(#[doc = $doc:literal] fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        impl<B: Buffer + 'static> Endpoint<B> {
            $(
                #[doc = $doc]
                #[doc = concat!("See [`", stringify!($name), "`](muslin_core::Endpoint::", stringify!($name), ").")]
                #[inline]
                pub fn $name(&self, $($argument: $type),*) -> $result {
                    self.lock().$name($($argument),*)
                }
            )+
        }
    };
}

locked! {
    /// The address at which peers reach this endpoint.
    fn address() -> Address;
    /// What it can do.
    fn capabilities() -> Capabilities;
    /// Adds a peer, which may then use this endpoint's windows.
    fn add_peer(address: impl Into<Address>) -> Result<PeerId, Error>;
    /// Removes a peer, and ends its connection.
    fn remove_peer(peer: PeerId) -> Result<(), Error>;

    /// Checks that a peer lives even while nothing is outstanding.
    fn watch(peer: PeerId, watched: bool) -> Result<(), Error>;

    /// The general send.
    fn post_send(peer: PeerId, tag: Option<u64>, source: Source<'_, B>, options: Options) -> Posted<B>;
    /// Sends an untagged message.
    fn send(peer: PeerId, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Sends a tagged message.
    fn send_tagged(peer: PeerId, tag: u64, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Sends a copy of `bytes`, with no completion unless it fails.
    fn inject(peer: PeerId, bytes: &[u8]) -> Posted<B>;
    /// The same with a tag.
    fn inject_tagged(peer: PeerId, tag: u64, bytes: &[u8]) -> Posted<B>;
    /// Receives one message.
    fn receive(selector: Selector, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Posts a buffer for many aligned messages.
    fn receive_multi(selector: Selector, buffer: impl Into<B>, min_free: usize, context: u64) -> Posted<B>;
    /// Sets the minimum alignment for multi-receive buffers posted from now on.
    fn set_alignment(alignment: usize) -> Result<(), Error>;
    /// Looks at an early message.
    fn peek(selector: Selector) -> Option<Envelope>;
    /// Sets an early message aside.
    fn claim(selector: Selector) -> Option<Claim>;
    /// Receives a claimed message.
    fn receive_claimed(claim: Claim, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Drops a claimed message.
    fn discard(claim: Claim) -> Result<(), Error>;
    /// Cancels an operation, if it has not begun.
    fn cancel(ticket: Ticket) -> bool;

    /// Opens a window, and returns its key.
    fn open_window(memory: impl Into<B>, options: WindowOptions) -> Result<Key, Refused<B>>;
    /// Closes a window, and hands its memory back.
    fn close_window(key: Key) -> Result<B, Error>;
    /// The general RMA or atomic operation.
    fn post_access(target: Target, access: Access<Arc<Conversion>>, source: Source<'_, B>, options: Options) -> Posted<B>;
    /// Any access with a buffer.
    fn access(target: Target, access: Access<Arc<Conversion>>, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Writes to a peer's window.
    fn write(target: Target, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Writes a copy of `bytes`, with no completion unless it fails.
    fn inject_write(target: Target, bytes: &[u8]) -> Posted<B>;
    /// Reads from a peer's window.
    fn read(target: Target, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// Updates scalars in a peer's window.
    fn atomic(target: Target, op: AtomicOp, scalar: Scalar, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
    /// The same, and returns their old values.
    fn fetch(target: Target, op: AtomicOp, scalar: Scalar, buffer: impl Into<B>, options: impl Into<Options>) -> Posted<B>;
}
