//! The other way round: a smoltcp device made of the frames that muslin leaves.

use muslin_core::link::{Checksum, KeepForeign, Nic};
use smoltcp::phy::{Device, DeviceCapabilities, Medium, RxToken, TxToken};
use smoltcp::time::Instant;

/// The longest untagged frame at an MTU of 1500.
const STANDARD_FRAME: usize = 1514;

/// Lets a smoltcp `Interface` share a port, and even an IP address, with a muslin link. Make one
/// for each `Interface::poll`, from `Ethernet::nic_mut`, and flush the link afterwards.
pub struct ForeignFrames<'a, N, B>(pub &'a mut KeepForeign<N, B>);

/// A frame for smoltcp to read.
pub struct Arrival<'a>(&'a [u8]);

/// A device that has room reserved.
pub struct Room<'a, N>(&'a mut N);

impl<N: Nic, B: AsMut<[u8]>> Device for ForeignFrames<'_, N, B> {
    type RxToken<'a>
        = Arrival<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Room<'a, N>
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Arrival<'_>, Room<'_, N>)> {
        let (frames, nic) = self.0.split();
        // Room first, so that a frame waits while it could not be answered.
        nic.reserve()?;
        Some((Arrival(frames.pop()?), Room(nic)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Room<'_, N>> {
        let (_, nic) = self.0.split();
        nic.reserve()?;
        Some(Room(nic))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = self.0.info().max_frame.min(STANDARD_FRAME);
        capabilities
    }
}

impl RxToken for Arrival<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl<N: Nic> TxToken for Room<'_, N> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let room = self.0.reserve().expect("a device lends the same room until a commit");
        let result = write(&mut room[..len]);
        self.0.commit(len, Checksum::Complete);
        result
    }
}
