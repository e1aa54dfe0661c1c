//! The bare-metal drivers against models of their devices, honest and lying.

mod adaptors;
mod board;
mod e1000;
mod faulty_drivers;
mod virtio;

use muslin_core::Instant;
use muslin_core::link::{Checksum, Nic, Verdict};
use muslin_nic::conformance::{self, Failure, Report};

const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

/// Runs the conformance test on a simulated clock, with `step` moving the device.
fn conform<N: Nic>(nic: &mut N, frames: u32, mut step: impl FnMut()) -> Result<Report, Failure> {
    let mut now = Instant::ZERO;
    conformance::run(nic, frames, |_| {
        step();
        now = now.plus_nanos(10_000_000);
        now
    })
}

/// The frames of one burst.
fn arrivals(nic: &mut impl Nic) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    nic.receive(|frame| {
        frames.push(frame.bytes.to_vec());
        Verdict::Consumed
    });
    frames
}

/// Queues a frame of `len` bytes of `value`, if there is room.
fn send(nic: &mut impl Nic, value: u8, len: usize) -> bool {
    nic.reserve().map(|room| room.fill(value)).is_some_and(|()| {
        nic.commit(len, Checksum::Complete);
        true
    })
}
