//! Counts the instructions that each server takes for a request and its reply. The clients are in
//! the same image, on a simulated clock, and are not counted. QEMU needs `-icount shift=0` for this.
#![no_std]
#![no_main]

use comparison::{Client, DEPTH, Message, PEERS, Port, Server, answer, fabric, tcp};
use defmt::unwrap;
use muslin_core::Instant;
use riscv::register::minstret;
use static_cell::ConstStaticCell;

/// How many peers ask at the same moment, and how many requests each sends.
const LOADS: [(usize, usize); 3] = [(1, 1), (PEERS, 1), (PEERS, DEPTH)];
const REQUESTS: usize = 1024;
/// The time from one round of requests to the next. Each reply is acknowledged by its peer's next
/// request, before either stack would send an acknowledgement alone.
const ROUND_NANOS: u64 = 10_000;

struct Network<S, C> {
    server: S,
    clients: [C; PEERS],
    now: Instant,
    /// What the server has executed, received and sent.
    instructions: usize,
    frames: usize,
}

impl<S: Server, C: Client> Network<S, C> {
    fn new([server, clients @ ..]: &'static mut [Port; PEERS + 1]) -> Self {
        server.host = 1;
        let mut indices = 0..;
        let clients = clients.each_mut().map(|port| {
            let index = unwrap!(indices.next());
            port.host = 2 + index as u8;
            unwrap!(C::start(index, port))
        });
        let server = unwrap!(S::start(server, [1; 16]));
        let mut network = Self { server, clients, now: Instant::ZERO, instructions: 0, frames: 0 };
        // Long enough for ARP and TCP's handshake.
        (0..10).for_each(|_| network.round());
        network
    }

    /// The clients send, the server answers, and the clients receive.
    fn round(&mut self) {
        self.now = self.now.plus_nanos(ROUND_NANOS);
        for client in &mut self.clients {
            client.run(self.now);
            self.frames += unwrap!(client.port().send_to(&mut [self.server.port()]));
        }
        self.instructions += counted(&mut self.server, self.now);
        let mut ports = self.clients.each_mut().map(C::port);
        self.frames += unwrap!(self.server.port().send_to(&mut ports));
        self.clients.iter_mut().for_each(|client| client.run(self.now));
    }

    /// Has the peers take turns, `together` at a time, and checks every reply.
    fn exchange(&mut self, (together, depth): (usize, usize)) {
        for turn in 0..REQUESTS / (together * depth) {
            let asks = || (0..together * depth).map(|nth| ((turn + nth / depth) % PEERS, nth));
            let request = |nth| -> Message { core::array::from_fn(|at| (turn + nth * at) as u8) };
            asks().for_each(|(peer, nth)| unwrap!(self.clients[peer].request(&request(nth))));
            self.round();
            for (peer, nth) in asks() {
                // Only a request that makes the connection takes more than its round.
                let reply = (0..10).find_map(|_| {
                    self.clients[peer].reply().or_else(|| {
                        self.round();
                        None
                    })
                });
                defmt::assert_eq!(reply, Some(answer(&request(nth))));
            }
        }
    }
}

#[inline(never)]
fn counted(server: &mut impl Server, now: Instant) -> usize {
    let before = minstret::read();
    server.run(now);
    minstret::read().wrapping_sub(before)
}

fn measure<S: Server, C: Client>(stack: &str, ports: &'static mut [Port; PEERS + 1]) {
    let mut network = Network::<S, C>::new(ports);
    for load @ (together, depth) in LOADS {
        network.exchange(load);
        (network.instructions, network.frames) = (0, 0);
        network.exchange(load);
        defmt::println!(
            "{=str}: {} x {}: {} instructions, {} frames, {} requests",
            stack,
            together,
            depth,
            network.instructions,
            network.frames,
            REQUESTS
        );
    }
}

#[riscv_rt::entry]
fn main() -> ! {
    static PORTS: ConstStaticCell<[[Port; PEERS + 1]; 2]> =
        ConstStaticCell::new([const { [Port::EMPTY; _] }; _]);
    let [first, second] = PORTS.take();
    measure::<fabric::Server, fabric::Client>("muslin", first);
    measure::<tcp::Server, tcp::Client>("smoltcp", second);
    board::exit(0)
}
