//! A `no_std` user of `muslin-core`: one message between two endpoints with static tables.
#![no_std]

use core::cell::RefCell;
use core::time::Duration;
use heapless::{Deque, Vec};
use muslin_core::link::{Blocked, Link, MIN_DATAGRAM, Path};
use muslin_core::{Address, Config, Endpoint, Instant, Seed, Selector, static_tables};

const LEN: usize = 20_000;
const QUEUE: usize = 8;
const ADDRESSES: [Address; 2] =
    [Address::v4([10, 0, 0, 1], 7515), Address::v4([10, 0, 0, 2], 7515)];

type Tables = static_tables!(&'static mut [u8], Config::FIRMWARE);
type Queue = RefCell<Deque<Vec<u8, MIN_DATAGRAM>, QUEUE>>;

/// All the memory that a transfer needs.
pub struct Memory {
    tables: [Tables; 2],
    buffers: [[u8; LEN]; 2],
}

impl Memory {
    pub const fn new() -> Self {
        Self { tables: [Tables::new(), Tables::new()], buffers: [[0; LEN]; 2] }
    }
}

/// One end of a pair of queues.
struct Wire<'a> {
    end: usize,
    queues: &'a [Queue; 2],
    room: [u8; MIN_DATAGRAM],
}

impl Link for Wire<'_> {
    fn local_address(&self) -> Address {
        ADDRESSES[self.end]
    }

    fn max_datagram(&self) -> usize {
        MIN_DATAGRAM
    }

    fn receive_capacity(&self) -> usize {
        QUEUE * MIN_DATAGRAM
    }

    fn receive(&mut self, _: Instant, mut deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        let from = Path { address: ADDRESSES[1 - self.end], ..Path::default() };
        let mut queue = self.queues[self.end].take();
        queue.iter_mut().for_each(|datagram| deliver(&from, datagram));
        queue.len()
    }

    fn reserve(&mut self, _: &mut Path) -> Result<&mut [u8], Blocked> {
        Ok(&mut self.room)
    }

    fn commit(&mut self, len: usize) {
        let datagram = self.room[..len].iter().copied().collect();
        // A full queue loses it, as a wire may.
        let _lost = self.queues[1 - self.end].borrow_mut().push_back(datagram);
    }

    fn flush(&mut self) -> bool {
        true
    }
}

/// Sends a message, checks it, and returns its length.
pub fn transfer(memory: &'static mut Memory) -> Result<usize, &'static str> {
    let Memory { tables: [near, far], buffers: [sent, room] } = memory;
    let queues = Default::default();
    let open = |end, tables| {
        let wire = Wire { end, queues: &queues, room: [0; MIN_DATAGRAM] };
        let seed = Seed::from_entropy([end as u8; 16]);
        Endpoint::new(wire, &Config::FIRMWARE, tables, seed).or(Err("no endpoint"))
    };
    let (mut client, mut server) = (open(0, near.tables())?, open(1, far.tables())?);

    let pattern = || (0..LEN).map(|at| (at % 251) as u8);
    sent.iter_mut().zip(pattern()).for_each(|(byte, value)| *byte = value);
    let peer = client.add_peer(server.address()).or(Err("no peer"))?;
    server.receive(Selector::UNTAGGED, &mut room[..], 0).or(Err("receive refused"))?;
    client.send(peer, &mut sent[..], 0).or(Err("send refused"))?;

    for micros in 0..1_000_000 {
        let now = Instant::ZERO + Duration::from_micros(micros);
        client.poll(now);
        server.poll(now);
        if let Some(done) = server.next_completion() {
            let intact = done.buffer.is_some_and(|bytes| bytes.iter().copied().eq(pattern()));
            return if done.result.is_ok() && intact { Ok(done.len) } else { Err("damaged") };
        }
    }
    Err("nothing arrived")
}
