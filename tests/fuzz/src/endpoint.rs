//! Datagrams into an endpoint that has a connection, windows, receives and transmits under way.
//!
//! Two real endpoints work with each other. The input loses, repeats, alters or rewrites each of
//! their datagrams, so what arrives has a valid tag and is in sequence, and reaches the records.
#![no_main]

use std::sync::Arc;
use std::time::Duration;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use muslin_core::element::{AtomicOp, ByteOrder, Conversion, Field, Layout, Narrowing, Scalar};
use muslin_core::{
    Access, Config, Endpoint, Instant, Key, Level, Options, PeerId, Pool, Selector, Tables, Target,
    WindowOptions,
};
use muslin_hosted::{Heap, Memory};
use muslin_pipe::{ADDRESSES, Joined, Pipe};

type End = Endpoint<Pipe, Heap<Memory>>;

/// Tables that are soon full, and a timeout that soon comes.
const CONFIG: Config = Config {
    early: 4,
    events: 4,
    services: 2,
    max_eager: 1024,
    peer_timeout: Duration::from_millis(200),
    ..Config::FIRMWARE
};
const HEADER_LEN: usize = 32;
const PLAIN: Key = Key(1);
const TYPED: Key = Key(2);

/// A record of a `u16` and `second`.
fn record(second: Scalar, offset: usize) -> Layout {
    Layout::record(&[Field::new(Scalar::U16, 0), Field::new(second, offset as _)], 2 * offset)
        .unwrap()
}

fn window_layout() -> Layout {
    record(Scalar::I32, 4).with_order(ByteOrder::Big)
}

/// Posts an operation of any kind, and says whether it was accepted.
fn post(end: &mut End, peer: PeerId, choice: u8, len: usize) -> bool {
    let buffer = vec![1u64; len];
    let conversion = || {
        let local = record(Scalar::I64, 8);
        Arc::new(Conversion::new(local, window_layout(), Narrowing::Refuse).unwrap())
    };
    let (plain, typed) = (Target::new(peer, PLAIN), Target::new(peer, TYPED));
    let options = Options::new(0);
    let posted = match choice % 16 {
        0 => end.receive_multi(Selector::UNTAGGED, buffer, 16, 0),
        1 => end.receive(Selector::ANY_TAG, buffer, 0),
        2 => end.receive(Selector::tag(1).from(peer), buffer, 0),
        3 => end.send(peer, buffer, 0),
        4 => end.send_tagged(peer, 1, buffer, options.data(7)),
        5 => end.send_tagged(peer, 2, buffer, options.level(Level::Matched)),
        6 => end.write(plain, buffer, options.fence()),
        7 => end.write(plain, buffer, options.data(7)),
        8 => end.read(plain, buffer, 0),
        9 => end.atomic(plain, AtomicOp::Sum, Scalar::U64, buffer, 0),
        10 => end.fetch(plain, AtomicOp::Sum, Scalar::U32, buffer, 0),
        11 => end.access(typed, Access::Describe, buffer, 0),
        12 => end.access(typed, Access::Put(conversion()), buffer, 0),
        13 => end.access(typed, Access::Get(conversion()), buffer, 0),
        14 => end.access(typed, Access::Accumulate(AtomicOp::Sum, conversion()), buffer, 0),
        _ => end.access(typed, Access::GetAccumulate(AtomicOp::Sum, conversion()), buffer, 0),
    };
    posted.is_ok()
}

struct World {
    joined: Joined<Heap<Memory>>,
    now: Instant,
    /// Each end's accepted operations whose buffers have not come back.
    owed: [usize; 2],
}

impl World {
    fn new() -> Self {
        let joined = Joined::new(&CONFIG, 548, || Tables::allocate(&CONFIG).unwrap());
        let mut world = Self { joined, now: Instant::ZERO, owed: [0; 2] };
        for end in &mut world.joined.ends {
            let options = WindowOptions::READ_WRITE;
            end.open_window(vec![0u64; 300], options.clone().key(PLAIN)).unwrap();
            end.open_window(vec![0u64; 100], options.key(TYPED).layout(window_layout())).unwrap();
        }
        for (end, choice, len) in [(0, 0, 256), (0, 1, 200), (1, 0, 32), (1, 2, 8), (1, 3, 1)] {
            world.post(end, choice, len);
        }
        for _ in 0..4 {
            world.round(1000, &mut Unstructured::new(&[])).unwrap();
        }
        assert!(world.joined.ends.iter().all(|end| end.traffic().connections == 1));
        world
    }

    fn post(&mut self, end: usize, choice: u8, len: usize) {
        let Joined { ends, peers, .. } = &mut self.joined;
        self.owed[end] += usize::from(post(&mut ends[end], peers[end], choice, len));
    }

    fn poll(&mut self, number: usize) {
        let end = &mut self.joined.ends[number];
        end.poll(self.now);
        while let Some(done) = end.next_completion() {
            if let Ok(message) = end.view(&done) {
                assert!(message.as_ptr().addr().is_multiple_of(CONFIG.alignment));
            }
            self.owed[number] -= usize::from(done.buffer.is_some());
        }
        assert_eq!(end.traffic().broken_invariants, 0);
    }

    /// Polls each end, and carries its datagrams as `input` says: unharmed, once it has run out.
    fn round(&mut self, nanos: u64, input: &mut Unstructured) -> Result<()> {
        self.now = self.now.plus_nanos(nanos);
        for from in [0, 1] {
            self.poll(from);
            for mut datagram in std::mem::take(&mut self.joined.ends[from].link_mut().outbox) {
                let copies = tamper(&mut datagram, input)?;
                let inbox = &mut self.joined.ends[1 - from].link_mut().inbox;
                inbox.extend(std::iter::repeat_n((ADDRESSES[from], datagram), copies));
            }
        }
        Ok(())
    }

    /// Whatever has come, a close must give back every buffer and slot.
    fn finish(mut self) {
        for number in [0, 1] {
            self.joined.ends[number].close(Duration::ZERO);
            for _ in 0..4 {
                self.now = self.now + Duration::from_millis(1);
                self.poll(number);
            }
            let end = &self.joined.ends[number];
            assert!(end.is_closed());
            assert_eq!(self.owed[number], 0, "an operation never ended");
            for pool in [Pool::Transmits, Pool::Receives, Pool::Events, Pool::Services] {
                assert_eq!(end.vacant(pool), CONFIG.capacity(pool), "slots for {pool} leaked");
            }
        }
    }
}

/// Changes a datagram or not, and says how many times it arrives.
fn tamper(datagram: &mut Vec<u8>, input: &mut Unstructured) -> Result<usize> {
    match input.arbitrary::<u8>()? % 8 {
        1 => return Ok(0),
        2 => return Ok(2),
        3 => datagram.truncate(input.choose_index(datagram.len())?),
        4 | 5 => {
            let start = input.choose_index(datagram.len())?;
            for byte in datagram[start..].iter_mut().take(input.int_in_range(1..=8)?) {
                *byte = input.arbitrary()?;
            }
        }
        6 => {
            datagram.truncate(HEADER_LEN);
            let len = usize::from(input.arbitrary::<u8>()?).min(input.len());
            datagram.extend(input.bytes(len)?);
        }
        _ => {}
    }
    Ok(1)
}

fn run(input: &mut Unstructured) -> Result<()> {
    let mut world = World::new();
    while !input.is_empty() {
        let step: u8 = input.arbitrary()?;
        let end = usize::from(step & 1);
        match step >> 6 {
            0 | 1 => world.post(end, step >> 1, usize::from(input.arbitrary::<u8>()?)),
            2 => world.round(1000, input)?,
            _ if step & 0x3e == 0 => {
                let end = &mut world.joined.ends[end];
                drop(end.close_window(Key(input.int_in_range(1..=2)?)));
            }
            _ => world.round(1 << (step & 31).min(27), input)?,
        }
    }
    world.finish();
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    run(&mut Unstructured::new(bytes)).expect("every choice has a default");
});
