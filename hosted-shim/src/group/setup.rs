//! Making a window together: agreeing on it, placing its memory, and mapping what can be mapped.

use std::num::NonZeroU32;

use muslin_core::element::{Description, DescriptionError};
use muslin_core::{Buffer, Key, WindowOptions};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, Unaligned};

use super::channel::{Channel, Round};
use super::window::Part;
use super::{Error, Failed, Group, Handle, Window};
use crate::SharedMemory;
use crate::shareable::{Locator, Neighbourhood};

/// Where [`Group::allocate`] puts the segments of the members that share a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// One after another by rank, with no gaps, in every process that maps them.
    #[default]
    Contiguous,
    /// Each on pages of its own, which its member allocates and so has on its own NUMA node.
    PageAligned,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Hello {
    rank: U32,
    size: U32,
    neighbourhood: Neighbourhood,
    /// 1 if it wants `len` bytes of a contiguous arena.
    contiguous: u8,
    len: U64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Offer {
    key: U64,
    /// Zeros for private memory.
    locator: Locator,
    offset: U64,
    description: [u8; Description::ENCODED_LEN],
}

impl<H: Handle> Group<H> {
    /// Makes a window over `len` new zero bytes of shareable memory. It is collective. Sizes and
    /// options may differ between members; the placement may not.
    pub fn allocate(
        &self,
        len: usize,
        placement: Placement,
        options: WindowOptions,
    ) -> Result<Window<H>, Error> {
        let mut channel = Channel::new(self)?;
        let contiguous = (placement == Placement::Contiguous).then_some(len);
        let placed = self.greet(&mut channel, contiguous).and_then(|hellos| {
            let memory = match placement {
                Placement::Contiguous => self.carve(&mut channel, &hellos, len)?,
                Placement::PageAligned => SharedMemory::allocate(len)?,
            };
            Ok((hellos, memory))
        });
        let (hellos, memory) = placed.inspect_err(|error| channel.leave(&error.to_string()))?;
        Ok(self.open(channel, &hellos, memory.clone().into(), Some(memory), options)?)
    }

    /// Makes a window over `memory`. It is collective. If `memory` lies in [`SharedMemory`], by its
    /// address, the members on this host map it; otherwise they reach it over the link.
    pub fn create(
        &self,
        memory: impl Into<H::Buffer>,
        options: WindowOptions,
    ) -> Result<Window<H>, Failed<H::Buffer>> {
        let memory = memory.into();
        let greeted = Channel::new(self).and_then(|mut channel| {
            let hellos = self.greet(&mut channel, None);
            Ok((hellos.inspect_err(|error| channel.leave(&error.to_string()))?, channel))
        });
        let shared = memory.address().and_then(|at| SharedMemory::containing(at, memory.len()));
        match greeted {
            Ok((hellos, channel)) => self.open(channel, &hellos, memory, shared, options),
            Err(error) => Err(Failed::new(error, Some(memory))),
        }
    }

    /// Checks that all mean the same group and the same kind of window.
    fn greet(
        &self,
        channel: &mut Channel<H>,
        contiguous: Option<usize>,
    ) -> Result<Vec<Hello>, Error> {
        let own = Hello {
            rank: (self.rank as u32).into(),
            size: (self.size() as u32).into(),
            neighbourhood: Neighbourhood::own()?,
            contiguous: contiguous.is_some().into(),
            len: (contiguous.unwrap_or(0) as u64).into(),
        };
        let hellos = channel.exchange(Round::Hello, own)?;
        for (member, hello) in hellos.iter().enumerate() {
            if hello.size != own.size || hello.rank != member as u32 {
                return Err(Error::Disagrees { member, about: "the list of members" });
            }
            if hello.contiguous != own.contiguous {
                return Err(Error::Disagrees { member, about: "whether segments are contiguous" });
            }
        }
        Ok(hellos)
    }

    /// This member's `len` bytes of the arena that the first member on its host allocates.
    fn carve(
        &self,
        channel: &mut Channel<H>,
        hellos: &[Hello],
        len: usize,
    ) -> Result<SharedMemory, Error> {
        let is_near = |hello: &Hello| hello.neighbourhood == hellos[self.rank].neighbourhood;
        // A sum that saturates is more than can be allocated, and is refused as such.
        let bytes_of = |hellos: &[Hello]| {
            let lens = hellos.iter().filter(|hello| is_near(hello)).map(|hello| hello.len.get());
            usize::try_from(lens.fold(0, u64::saturating_add)).unwrap_or(usize::MAX)
        };
        let first = hellos.iter().position(is_near).unwrap_or(self.rank);
        let own = SharedMemory::allocate(if first == self.rank { bytes_of(hellos) } else { 0 })?;
        let locator = own.locate().map_or_else(Locator::new_zeroed, |(locator, _)| locator);
        let locators = channel.exchange(Round::Arena, locator)?;

        let start = bytes_of(&hellos[..self.rank]);
        let arena = SharedMemory::open(&locators[first], true).ok();
        match arena.and_then(|arena| arena.slice(start..start.checked_add(len)?)) {
            Some(segment) => Ok(segment),
            None => Ok(SharedMemory::allocate(len)?),
        }
    }

    /// Opens this member's window, and learns of the others'.
    fn open(
        &self,
        mut channel: Channel<H>,
        hellos: &[Hello],
        memory: H::Buffer,
        shared: Option<SharedMemory>,
        options: WindowOptions,
    ) -> Result<Window<H>, Failed<H::Buffer>> {
        let description = options.describe(memory.len()).encode();
        let key = self.endpoint.open_window(memory, options).map_err(|refused| {
            channel.leave(&refused.to_string());
            Failed::new(refused.error, refused.buffer)
        })?;
        let located = shared.as_ref().and_then(SharedMemory::locate);
        let (locator, offset) = located.unwrap_or_else(|| (Locator::new_zeroed(), 0));
        let offer = Offer { key: key.0.into(), locator, offset: offset.into(), description };

        let parts = channel.exchange(Round::Offer, offer).and_then(|offers| {
            let parts = offers.iter().enumerate().map(|(member, offer)| {
                let near = hellos[member].neighbourhood == hellos[self.rank].neighbourhood;
                self.part(member, offer, near).map_err(|cause| Error::Description { member, cause })
            });
            let parts = parts.collect::<Result<_, _>>()?;
            // Until all have mapped it, no member may let go of its memory.
            channel.exchange(Round::Ready, ())?;
            Ok(parts)
        });
        match parts {
            Ok(parts) => Ok(Window::new(self, channel, parts)),
            Err(error) => {
                channel.leave(&error.to_string());
                Err(Failed::new(error, self.endpoint.close_window(key).ok()))
            }
        }
    }

    fn part(&self, member: usize, offer: &Offer, near: bool) -> Result<Part, DescriptionError> {
        let description = Description::parse(&offer.description)?;
        let map = || {
            let start = usize::try_from(offer.offset.get()).ok()?;
            let end = start.checked_add(description.size.try_into().ok()?)?;
            SharedMemory::open(&offer.locator, false).ok()?.slice(start..end)
        };
        let mut options = WindowOptions::allowing(description.readable, description.writable)
            .unit(NonZeroU32::new(description.unit).ok_or(DescriptionError::ZeroUnit)?);
        if let Some(layout) = &description.layout {
            options = options.layout(layout.clone());
        }
        // Under an emulator, a neighbour's bare numbers may be in the other byte order.
        let alike = options.describe(0).order == description.order;
        Ok(Part {
            peer: self.peers[member],
            key: Key(offer.key.get()),
            mapping: (near && alike).then(map).flatten(),
            options,
            description,
            flights: Default::default(),
        })
    }
}
