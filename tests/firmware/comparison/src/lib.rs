//! One job done twice, on muslin and on smoltcp's TCP: answer each 64-byte request from four peers
//! with 64 bytes, and answer ARP and ping. Both work in place in the same device's memory, and
//! compute every checksum themselves.
#![no_std]

pub mod fabric;
mod port;
pub mod tcp;

use core::hint::black_box;

use muslin_core::Instant;
use static_cell::StaticCell;

pub use port::Port;

/// How many clients a server has.
pub const PEERS: usize = 4;
/// How many requests each may have unanswered.
pub const DEPTH: usize = 4;

/// A request, or a reply.
pub type Message = [u8; 64];

const SERVICE_PORT: u16 = 7515;

/// The work that a request asks for.
#[inline(never)]
pub fn answer(request: &Message) -> Message {
    let mut reply = *request;
    reply[0] = !reply[0];
    reply
}

/// A host on the network.
pub trait Host {
    /// Its device.
    fn port(&mut self) -> &mut Port;

    /// Handles all that has arrived, and sends all that is then due.
    fn run(&mut self, now: Instant);
}

/// What is measured.
pub trait Server: Host + Sized + 'static {
    /// Starts the only one, with its memory in statics.
    fn start(port: &'static mut Port, seed: [u8; 16]) -> Option<Self>;
}

/// What gives it work.
pub trait Client: Host + Sized {
    /// Starts client `index`, which is below [`PEERS`].
    fn start(index: usize, port: &'static mut Port) -> Option<Self>;

    /// Queues a request for the next run.
    fn request(&mut self, request: &Message) -> Option<()>;

    /// Takes the oldest reply.
    fn reply(&mut self) -> Option<Message>;
}

/// The whole of an image that is linked for its size, and never run. It has no device memory.
pub fn serve_for_ever<S: Server>(home: &'static StaticCell<S>) -> Option<()> {
    let server = home.try_init(S::start(black_box(None)?, black_box([0; 16]))?)?;
    loop {
        server.run(black_box(Instant::ZERO));
    }
}
