//! Access to a window in this member's own element layout, whatever the others' are.

use std::sync::Arc;

use muslin_core::Access;
use muslin_core::element::{AtomicOp, Conversion, Layout, Narrowing};

use super::access::Started;
use super::{Error, Failed, Handle, Window};

/// A [`Window`] whose buffers hold elements of one local layout, converted to and from each
/// member's own.
pub struct Typed<'w, H: Handle> {
    window: &'w Window<H>,
    /// By rank; none for a member that has neither memory nor a layout.
    conversions: Vec<Option<Arc<Conversion>>>,
}

impl<H: Handle> Window<H> {
    /// A view for elements laid out as `local`, unless some member with memory has a layout that
    /// cannot be converted, or none. It is not collective.
    pub fn typed(&self, local: &Layout, narrowing: Narrowing) -> Result<Typed<'_, H>, Error> {
        let conversions = self.parts.iter().enumerate().map(|(member, part)| {
            match (&part.description.layout, part.description.size) {
                (Some(remote), _) => Conversion::new(local.clone(), remote.clone(), narrowing)
                    .map(|conversion| Some(Arc::new(conversion)))
                    .map_err(|cause| Error::Conversion { member, cause }),
                (None, 0) => Ok(None),
                (None, _) => Err(Error::NoLayout { member }),
            }
        });
        Ok(Typed { window: self, conversions: conversions.collect::<Result<_, _>>()? })
    }
}

impl<'w, H: Handle> Typed<'w, H> {
    /// Writes the elements in `buffer`, or none if any does not fit the member's type.
    pub fn put(
        &self,
        member: usize,
        displacement: u64,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'w, H> {
        self.access(member, displacement, Access::Put, buffer.into())
    }

    /// Fills `buffer` with elements.
    pub fn get(
        &self,
        member: usize,
        displacement: u64,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'w, H> {
        self.access(member, displacement, Access::Get, buffer.into())
    }

    /// Applies `op` to every scalar of some elements, with the operands in `buffer`.
    pub fn accumulate(
        &self,
        member: usize,
        displacement: u64,
        op: AtomicOp,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'w, H> {
        self.access(
            member,
            displacement,
            |conversion| Access::Accumulate(op, conversion),
            buffer.into(),
        )
    }

    /// The same, and replaces the operands with the old values.
    pub fn fetch(
        &self,
        member: usize,
        displacement: u64,
        op: AtomicOp,
        buffer: impl Into<H::Buffer>,
    ) -> Started<'w, H> {
        self.access(
            member,
            displacement,
            |conversion| Access::GetAccumulate(op, conversion),
            buffer.into(),
        )
    }

    fn access(
        &self,
        member: usize,
        displacement: u64,
        access: impl FnOnce(Arc<Conversion>) -> Access<Arc<Conversion>>,
        buffer: H::Buffer,
    ) -> Started<'w, H> {
        let conversion = self
            .window
            .part(member)
            .and_then(|_| self.conversions[member].clone().ok_or(Error::NoLayout { member }));
        match conversion {
            Ok(conversion) => self.window.access(member, displacement, access(conversion), buffer),
            Err(error) => Err(Failed::new(error, Some(buffer))),
        }
    }
}
