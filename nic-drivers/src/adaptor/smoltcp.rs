//! Any `smoltcp::phy::Device` as a [`Device`].

use smoltcp::phy::{self, Medium, RxToken, TxToken};
use smoltcp::time::Instant;

use super::{Description, Device, fill};
use crate::OpenError;

/// A smoltcp Ethernet device. It lends arrivals read-only, so each is copied into `FRAME` bytes.
/// smoltcp has no notion of a carrier, so the link always counts as up.
pub struct Smoltcp<D, const FRAME: usize = 1522> {
    device: D,
    mac: [u8; 6],
    clock: fn() -> Instant,
    incoming: [u8; FRAME],
}

impl<D: phy::Device, const FRAME: usize> Smoltcp<D, FRAME> {
    /// Wraps `device`, which listens to `mac` and is told the time from `clock`.
    pub fn new(device: D, mac: [u8; 6], clock: fn() -> Instant) -> Self {
        Self { device, mac, clock, incoming: [0; FRAME] }
    }

    /// The smoltcp device.
    pub fn inner_mut(&mut self) -> &mut D {
        &mut self.device
    }
}

impl<D: phy::Device, const FRAME: usize> Device for Smoltcp<D, FRAME> {
    fn describe(&self) -> Result<Description, OpenError> {
        let capabilities = self.device.capabilities();
        if capabilities.medium != Medium::Ethernet {
            return Err(OpenError::WrongDevice);
        }
        Ok(Description {
            mac: self.mac,
            max_frame: capabilities.max_transmission_unit.min(FRAME),
            verifies_udp: !capabilities.checksum.udp.rx(),
        })
    }

    fn link_up(&mut self) -> bool {
        true
    }

    fn receive(&mut self, deliver: impl FnOnce(&mut [u8])) -> bool {
        let Some((token, _)) = self.device.receive((self.clock)()) else { return false };
        token.consume(|frame| {
            if let Some(copy) = self.incoming.get_mut(..frame.len()) {
                copy.copy_from_slice(frame);
                deliver(copy);
            }
        });
        true
    }

    fn transmit(&mut self, frame: &[u8]) -> bool {
        let token = self.device.transmit((self.clock)());
        token.map(|token| token.consume(frame.len(), |room| fill(room, frame))).is_some()
    }
}
