//! Opening a peer's window for access that converts between the two machines' layouts.

use std::sync::Arc;
use std::time::Duration;

use muslin_core::element::{
    AtomicOp, Conversion, ConversionError, Description, DescriptionError, Layout, Narrowing,
};
use muslin_core::{Access, Buffer, Error, Failure, Key, Options, PeerId, Target};

use super::Endpoint;
use super::calls::Posted;
use crate::Memory;

/// Why a peer's window could not be described, or opened for typed access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteWindowError {
    /// The request was not accepted here.
    #[error(transparent)]
    Refused(#[from] Error),
    /// The peer turned it down, or could not be reached.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// The peer's answer describes no possible window.
    #[error(transparent)]
    Description(#[from] DescriptionError),
    /// The window holds plain bytes.
    #[error("the window declares no layout; its owner must open it with `WindowOptions::layout`")]
    NoLayout,
    /// The two layouts do not convert.
    #[error(transparent)]
    Conversion(#[from] ConversionError),
}

impl<B: Buffer + From<Vec<u8>> + 'static> Endpoint<B> {
    /// Asks `peer` for the size, unit, rights and layout of its window `key`, and waits for the
    /// answer or the loss of the peer. Other operations' completions stay where they are.
    pub fn describe(&self, peer: PeerId, key: Key) -> Result<Description, RemoteWindowError> {
        let mut encoded = [0; Description::ENCODED_LEN];
        let (target, apart) = (Target::new(peer, key), Options::new(0).apart());
        let ticket =
            self.access(target, Access::Describe, encoded.to_vec(), apart).map_err(Error::from)?;
        // Every operation ends, so the core's peer timeout bounds this.
        let done = self.wait_until(Duration::MAX, |core| core.take_completion(ticket));
        let done = done.map_err(|_| Error::Internal)?;
        done.result?;
        done.buffer.ok_or(Error::Internal)?.read(0, &mut encoded);
        Ok(Description::parse(&encoded)?)
    }

    /// [Describes](Self::describe) a peer's window, and pairs its layout with `local`, the layout
    /// of this side's buffers. An impossible pair is refused with the field and the reason.
    pub fn open_typed(
        &self,
        peer: PeerId,
        key: Key,
        local: Layout,
        narrowing: Narrowing,
    ) -> Result<TypedWindow<'_, B>, RemoteWindowError> {
        let description = self.describe(peer, key)?;
        let remote = description.layout.clone().ok_or(RemoteWindowError::NoLayout)?;
        let conversion = Arc::new(Conversion::new(local, remote, narrowing)?);
        Ok(TypedWindow { endpoint: self, target: Target::new(peer, key), description, conversion })
    }
}

/// A peer's window, reached with buffers in this machine's own layout.
///
/// A displacement is in the window's unit, which is one element unless its owner chose another.
/// A buffer's length gives the count. Completions come from the endpoint, as for any operation.
/// The peer keeps nothing for the handle, so there is nothing to close.
pub struct TypedWindow<'a, B: Buffer + 'static = Memory> {
    endpoint: &'a Endpoint<B>,
    target: Target,
    description: Description,
    conversion: Arc<Conversion>,
}

impl<B: Buffer + 'static> TypedWindow<'_, B> {
    /// What the peer said of the window when it was opened.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The pair of layouts, for [`Endpoint::post_access`].
    pub fn conversion(&self) -> &Arc<Conversion> {
        &self.conversion
    }

    /// Writes the elements in `buffer`. If one does not fit its remote type, nothing is sent.
    pub fn put(
        &self,
        displacement: u64,
        buffer: impl Into<B>,
        options: impl Into<Options>,
    ) -> Posted<B> {
        self.post(displacement, Access::Put, buffer.into(), options.into())
    }

    /// Fills `buffer` with elements. One that does not fit its local type fails the operation.
    pub fn get(
        &self,
        displacement: u64,
        buffer: impl Into<B>,
        options: impl Into<Options>,
    ) -> Posted<B> {
        self.post(displacement, Access::Get, buffer.into(), options.into())
    }

    /// Applies `op` to every scalar of some elements, with the operands in `buffer`.
    pub fn accumulate(
        &self,
        displacement: u64,
        op: AtomicOp,
        buffer: impl Into<B>,
        options: impl Into<Options>,
    ) -> Posted<B> {
        let access = |conversion| Access::Accumulate(op, conversion);
        self.post(displacement, access, buffer.into(), options.into())
    }

    /// The same, and replaces the operands with the old values. See [`Access`] for the compares.
    pub fn get_accumulate(
        &self,
        displacement: u64,
        op: AtomicOp,
        buffer: impl Into<B>,
        options: impl Into<Options>,
    ) -> Posted<B> {
        let access = |conversion| Access::GetAccumulate(op, conversion);
        self.post(displacement, access, buffer.into(), options.into())
    }

    fn post(
        &self,
        displacement: u64,
        access: impl FnOnce(Arc<Conversion>) -> Access<Arc<Conversion>>,
        buffer: B,
        options: Options,
    ) -> Posted<B> {
        let access = access(Arc::clone(&self.conversion));
        self.endpoint.access(self.target.at(displacement), access, buffer, options)
    }
}
