//! Two endpoints in one thread, joined by Ethernet in memory.

use std::cell::RefCell;
use std::rc::Rc;

use muslin_core::link::{Checksum, Ethernet, EthernetConfig, Frame, Nic, NicInfo, Verdict};
use muslin_core::{Endpoint, Instant, Seed, Tables};
use muslin_hosted::{Address, Completion, Config, Heap, Memory, PeerId};

const FRAME_BYTES: usize = 1514;
const RING_FRAMES: usize = 128;

/// Frames that wait for their receiver, which takes all of them at once.
#[derive(Default)]
struct Frames {
    buffers: Vec<(Box<[u8; FRAME_BYTES]>, usize)>,
}

/// One end of a cable. Frames change hands without a copy, as with DMA.
pub struct Port {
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

/// An endpoint with a clock of its own, which each poll advances.
pub struct Side {
    pub endpoint: Endpoint<Ethernet<Port>, Heap<Memory>>,
    pub peer: PeerId,
    /// Buffers that no operation holds.
    pub spare: Vec<Memory>,
    now: Instant,
}

impl Side {
    pub fn pair() -> anyhow::Result<[Self; 2]> {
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
    pub fn poll(&mut self, mut handle: impl FnMut(&mut Self, Completion<Memory>)) {
        self.now = self.now.plus_nanos(100);
        self.endpoint.poll(self.now);
        while let Some(completion) = self.endpoint.next_completion() {
            assert_eq!(completion.result, Ok(()));
            handle(self, completion);
        }
    }
}
