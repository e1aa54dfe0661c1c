//! A [`Nic`] made of a driver that was written for smoltcp or Embassy.
//!
//! Both want a frame's length before they lend room for it, so a frame is built in the adaptor and
//! copied once on its way out.

#[cfg(feature = "embassy")]
mod embassy;
#[cfg(feature = "smoltcp")]
mod foreign;
#[cfg(feature = "smoltcp")]
mod smoltcp;

use muslin_core::link::{Checksum, Frame, Nic, NicInfo, Verdict};

#[cfg(feature = "embassy")]
pub use self::embassy::Embassy;
#[cfg(feature = "smoltcp")]
pub use self::foreign::ForeignFrames;
#[cfg(feature = "smoltcp")]
pub use self::smoltcp::Smoltcp;
use crate::OpenError;

const ETHERNET_HEADER: usize = 14;
/// The most frames taken in one call, however many the device has.
const BURST: usize = 32;

/// What a device says about itself.
pub struct Description {
    /// The address to which it listens.
    pub mac: [u8; 6],
    /// Its longest frame, without the CRC.
    pub max_frame: usize,
    /// Whether it drops frames with a bad UDP checksum.
    pub verifies_udp: bool,
}

/// A device that moves one frame at a time. It is all that an [`Adaptor`] needs, so it is also
/// the shortest way to a new driver.
pub trait Device {
    /// What the device is, or why it cannot be used.
    fn describe(&self) -> Result<Description, OpenError>;

    /// Whether it has a carrier.
    fn link_up(&mut self) -> bool;

    /// Takes one frame, if there is one, and shows it to `deliver` unless it had to be dropped.
    fn receive(&mut self, deliver: impl FnOnce(&mut [u8])) -> bool;

    /// Sends `frame`, or returns false if there is no room now.
    fn transmit(&mut self, frame: &[u8]) -> bool;
}

/// A [`Nic`] over a [`Device`], for frames of up to `FRAME` bytes or the device's limit.
pub struct Adaptor<D, const FRAME: usize = 1518> {
    device: D,
    info: NicInfo,
    verifies_udp: bool,
    outgoing: [u8; FRAME],
    /// The length of the frame in `outgoing`, while the device has no room for it.
    waiting: Option<usize>,
}

impl<D: Device, const FRAME: usize> Adaptor<D, FRAME> {
    /// Wraps `device`, which can hold `receive_frames` frames between two polls. Neither smoltcp
    /// nor Embassy lets a driver say how many; it is usually the length of its receive ring.
    pub fn new(device: D, receive_frames: usize) -> Result<Self, OpenError> {
        let Description { mac, max_frame, verifies_udp } = device.describe()?;
        let mtu = max_frame.min(FRAME).saturating_sub(ETHERNET_HEADER);
        OpenError::check_mtu(mtu, FRAME.saturating_sub(ETHERNET_HEADER))?;
        let info = NicInfo {
            mac: OpenError::check_mac(mac)?,
            max_frame: mtu + ETHERNET_HEADER,
            receive_frames: receive_frames.max(1),
            offloads_checksum: false,
        };
        Ok(Self { device, info, verifies_udp, outgoing: [0; FRAME], waiting: None })
    }

    /// The device.
    pub fn device_mut(&mut self) -> &mut D {
        &mut self.device
    }
}

impl<D: Device, const FRAME: usize> Nic for Adaptor<D, FRAME> {
    fn info(&self) -> NicInfo {
        self.info
    }

    fn link_up(&mut self) -> bool {
        self.device.link_up()
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let (sane, checksum_verified) = (ETHERNET_HEADER..=self.info.max_frame, self.verifies_udp);
        let mut filter = |bytes: &mut [u8]| {
            // Some devices leave the CRC on.
            if sane.contains(&bytes.len()) || sane.contains(&bytes.len().saturating_sub(4)) {
                deliver(Frame { bytes, checksum_verified });
            }
        };
        (0..BURST).take_while(|_| self.device.receive(&mut filter)).count()
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        self.flush().then_some(&mut self.outgoing)
    }

    fn commit(&mut self, len: usize, _: Checksum) {
        if self.waiting.is_none() && (ETHERNET_HEADER..=self.info.max_frame).contains(&len) {
            self.waiting = Some(len);
        }
    }

    fn flush(&mut self) -> bool {
        if let Some(frame) = self.waiting.and_then(|len| self.outgoing.get(..len))
            && !self.device.transmit(frame)
        {
            return false;
        }
        self.waiting = None;
        true
    }
}

/// Copies `frame` into the room that a device lent for it. Room that is too short is cleared
/// instead, since nothing can stop it from being sent.
fn fill(room: &mut [u8], frame: &[u8]) {
    match room.get_mut(..frame.len()) {
        Some(room) => room.copy_from_slice(frame),
        None => room.fill(0),
    }
}
