//! Runs one kind of work between two endpoints in one thread, over Ethernet in memory, so that
//! callgrind can count the instructions of each side. `cargo xtask instructions` runs it.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;

use clap::{Parser, ValueEnum};
use muslin_core::link::{Checksum, Ethernet, EthernetConfig, Frame, Nic, NicInfo, Verdict};
use muslin_core::{Endpoint, Instant, Seed, Tables};
use muslin_hosted::{
    Address, Completion, Config, Heap, Kind, Memory, PeerId, Selector, Target, WindowOptions,
};

const FRAME_BYTES: usize = 1514;
const RING_FRAMES: usize = 128;
const BATCH: usize = 64;
const BULK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Work {
    /// Polls with nothing to do.
    Idle,
    /// 8-byte messages, each answered before the next.
    PingPong,
    /// Injected 8-byte messages into multi-receive buffers.
    Stream,
    /// Tagged 8-byte messages, from and into buffers of their own.
    Tagged,
    /// 8-byte writes.
    Write,
    /// 1 MiB writes.
    Bulk,
}

#[derive(Parser)]
struct Arguments {
    work: Work,
    /// How many polls, messages or writes.
    count: usize,
}

/// Frames that wait for their receiver, which takes all of them at once.
#[derive(Default)]
struct Frames {
    buffers: Vec<(Box<[u8; FRAME_BYTES]>, usize)>,
}

/// One end of a cable. Frames change hands without a copy, as with DMA.
struct Port {
    mac: [u8; 6],
    free: Frames,
    queued: Frames,
    outgoing: Rc<RefCell<Frames>>,
    incoming: Rc<RefCell<Frames>>,
    /// Where each end returns the other's buffers.
    returned: [Rc<RefCell<Frames>>; 2],
}

impl Nic for Port {
    fn info(&self) -> NicInfo {
        NicInfo {
            mac: self.mac,
            max_frame: FRAME_BYTES,
            receive_frames: RING_FRAMES,
            offloads_checksum: false,
        }
    }

    fn link_up(&mut self) -> bool {
        true
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let frames = &mut self.incoming.borrow_mut().buffers;
        let count = frames.len();
        if count > 0 {
            for (buffer, len) in frames.iter_mut() {
                deliver(Frame { bytes: &mut buffer[..*len], checksum_verified: false });
            }
            self.returned[1].borrow_mut().buffers.append(frames);
        }
        count
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        if self.free.buffers.is_empty() {
            self.free.buffers.append(&mut self.returned[0].borrow_mut().buffers);
        }
        self.free.buffers.last_mut().map(|(buffer, _)| &mut buffer[..])
    }

    fn commit(&mut self, len: usize, _: Checksum) {
        self.queued.buffers.extend(self.free.buffers.pop().map(|(buffer, _)| (buffer, len)));
    }

    fn flush(&mut self) -> bool {
        if !self.queued.buffers.is_empty() {
            self.outgoing.borrow_mut().buffers.append(&mut self.queued.buffers);
        }
        true
    }
}

struct Side {
    endpoint: Endpoint<Ethernet<Port>, Heap<Memory>>,
    peer: PeerId,
    spare: Vec<Memory>,
    now: Instant,
}

impl Side {
    fn pair() -> anyhow::Result<[Self; 2]> {
        let [cables, returns]: [[Rc<RefCell<Frames>>; 2]; 2] = Default::default();
        let address = |side: usize| Address::v4([10, 77, 0, 1 + side as u8], Address::DEFAULT_PORT);
        let side = |own: usize, other: usize| {
            let port = Port {
                mac: [2, 0, 0, 0, 0, 1 + own as u8],
                free: Frames { buffers: vec![(Box::new([0; FRAME_BYTES]), 0); 2 * RING_FRAMES] },
                queued: Frames::default(),
                outgoing: cables[own].clone(),
                incoming: cables[other].clone(),
                returned: [returns[own].clone(), returns[other].clone()],
            };
            let link = Ethernet::new(port, EthernetConfig::new(address(own)))?;
            let seed = Seed::from_entropy([own as u8; 16]);
            let mut endpoint =
                Endpoint::new(link, &Config::HOSTED, Tables::allocate(&Config::HOSTED)?, seed)?;
            let peer = endpoint.add_peer(address(other))?;
            anyhow::Ok(Self { endpoint, peer, spare: Vec::new(), now: Instant::ZERO })
        };
        Ok([side(0, 1)?, side(1, 0)?])
    }

    /// Polls once, and gives each completion to `handle`.
    fn poll(&mut self, mut handle: impl FnMut(&mut Self, Completion<Memory>)) {
        self.now = self.now.plus_nanos(100);
        self.endpoint.poll(self.now);
        while let Some(completion) = self.endpoint.next_completion() {
            assert_eq!(completion.result, Ok(()));
            handle(self, completion);
        }
    }

    /// Reads a message in place, or posts its buffer again. True for a message.
    fn take(&mut self, completion: Completion<Memory>) -> bool {
        if completion.kind == Kind::Message {
            black_box(self.endpoint.view_as::<u64>(&completion).expect("an aligned word"));
        } else if let Some(buffer) = completion.buffer {
            self.endpoint.receive_multi(Selector::UNTAGGED, buffer, 8, 0).expect("a free slot");
        }
        completion.kind == Kind::Message
    }
}

/// One turn of the side that starts the work. Returns how many operations it posted.
#[inline(never)]
fn sender_turn(side: &mut Side, work: Work, target: Target) -> usize {
    side.poll(|side, completion| match completion.kind {
        Kind::Send | Kind::Write => side.spare.extend(completion.buffer),
        _ => drop(side.take(completion)),
    });
    let posts = match work {
        Work::Idle => return 1,
        Work::PingPong => 1,
        Work::Stream => BATCH,
        Work::Tagged | Work::Write | Work::Bulk => side.spare.len().min(BATCH),
    };
    for _ in 0..posts {
        let posted = match side.spare.pop() {
            Some(buffer) if work == Work::Tagged => {
                side.endpoint.send_tagged(side.peer, 7, buffer, 0)
            }
            Some(buffer) => side.endpoint.write(target, buffer, 0),
            None => side.endpoint.inject(side.peer, black_box(&[0; 8])),
        };
        posted.expect("a free slot");
    }
    posts
}

/// One turn of the other side.
#[inline(never)]
fn receiver_turn(side: &mut Side, work: Work) {
    side.poll(|side, completion| {
        if let (Kind::Receive, Some(buffer)) = (completion.kind, &completion.buffer) {
            black_box(buffer);
            let buffer = completion.buffer.expect("a receive's buffer");
            side.endpoint.receive(Selector::tag(7), buffer, 0).expect("a free slot");
        } else if side.take(completion) && work == Work::PingPong {
            side.endpoint.inject(side.peer, black_box(&[0; 8])).expect("a free slot");
        }
    });
}

fn main() -> anyhow::Result<()> {
    let Arguments { work, count } = Arguments::parse();
    let [mut sender, mut receiver] = Side::pair()?;
    for side in [&mut sender, &mut receiver] {
        for _ in 0..4 {
            side.endpoint.receive_multi(Selector::UNTAGGED, vec![0u8; 16 << 10], 8, 0)?;
        }
    }
    for _ in 0..4 * BATCH {
        receiver.endpoint.receive(Selector::tag(7), vec![0u8; 8], 0)?;
    }
    let key = receiver.endpoint.open_window(vec![0u8; BULK_BYTES], WindowOptions::READ_WRITE)?;
    let (buffers, bytes) = match work {
        Work::Tagged | Work::Write => (4 * BATCH, 8),
        Work::Bulk => (2, BULK_BYTES),
        _ => (0, 0),
    };
    sender.spare = (0..buffers).map(|_| vec![1u8; bytes].into()).collect();

    sender.endpoint.watch(sender.peer, true)?;
    for _ in 0..10 {
        [&mut sender, &mut receiver].into_iter().for_each(|side| side.poll(|_, _| {}));
    }
    let (target, mut posted) = (Target::new(sender.peer, key), 0);
    while posted < count {
        posted += sender_turn(&mut sender, work, target);
        receiver_turn(&mut receiver, work);
    }
    println!("{posted}");
    Ok(())
}
