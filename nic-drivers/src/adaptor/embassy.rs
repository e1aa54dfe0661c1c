//! Any `embassy_net_driver::Driver` as a [`Device`].

use core::task::{Context, Waker};

use embassy_net_driver::{Checksum, Driver, HardwareAddress, LinkState, RxToken, TxToken};

use super::{Description, Device, fill};
use crate::OpenError;

/// An Embassy Ethernet driver. Arrivals are read where the driver keeps them.
pub struct Embassy<D> {
    driver: D,
    waker: Waker,
}

impl<D: Driver> Embassy<D> {
    /// Wraps `driver`, for a loop that polls without being woken.
    pub fn new(driver: D) -> Self {
        Self { driver, waker: Waker::noop().clone() }
    }

    /// Has the driver wake this task once a poll that found nothing to do is worth repeating.
    pub fn set_waker(&mut self, waker: &Waker) {
        self.waker.clone_from(waker);
    }

    /// The Embassy driver.
    pub fn inner_mut(&mut self) -> &mut D {
        &mut self.driver
    }
}

impl<D: Driver> Device for Embassy<D> {
    fn describe(&self) -> Result<Description, OpenError> {
        let HardwareAddress::Ethernet(mac) = self.driver.hardware_address() else {
            return Err(OpenError::WrongDevice);
        };
        let capabilities = self.driver.capabilities();
        // The value names the checks that are left to software.
        let verifies_udp = matches!(capabilities.checksum.udp, Checksum::Tx | Checksum::None);
        Ok(Description { mac, max_frame: capabilities.max_transmission_unit, verifies_udp })
    }

    fn link_up(&mut self) -> bool {
        self.driver.link_state(&mut Context::from_waker(&self.waker)) == LinkState::Up
    }

    fn receive(&mut self, deliver: impl FnOnce(&mut [u8])) -> bool {
        let tokens = self.driver.receive(&mut Context::from_waker(&self.waker));
        tokens.map(|(token, _)| token.consume(deliver)).is_some()
    }

    fn transmit(&mut self, frame: &[u8]) -> bool {
        let token = self.driver.transmit(&mut Context::from_waker(&self.waker));
        token.map(|token| token.consume(frame.len(), |room| fill(room, frame))).is_some()
    }
}
