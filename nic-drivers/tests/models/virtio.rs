//! virtio-net against a model whose wire leads back to itself.

use std::cell::RefCell;
use std::rc::Rc;

use muslin_core::link::Nic;
use muslin_nic::OpenError;
use muslin_nic::conformance::PAST_INDEX_WRAP;
use muslin_nic::virtio::{Rings, VirtioNet};
use virtio_drivers::transport::{DeviceStatus, DeviceType, InterruptStatus, Transport};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::board::{Board, finish_checksum};
use crate::{MAC, arrivals, conform, send};

const SLOTS: usize = 8;
const RECEIVE: usize = 0;
const TRANSMIT: usize = 1;

const CSUM: u64 = 1 << 0;
const MTU: u64 = 1 << 3;
const HAS_MAC: u64 = 1 << 5;
const MERGE: u64 = 1 << 15;
const STATUS: u64 = 1 << 16;
const LEGACY: u64 = HAS_MAC | STATUS | 1 << 27;
const MODERN: u64 = HAS_MAC | STATUS | 1 << 32;

#[derive(Clone, Copy, Default)]
struct Queue {
    descriptors: u64,
    available: u64,
    used: u64,
    taken: u16,
    returned: u16,
    notifications: usize,
}

struct State {
    board: Board,
    offered: u64,
    accepted: u64,
    status: DeviceStatus,
    carrier: bool,
    queues: [Queue; 2],
}

impl State {
    fn header_len(&self) -> usize {
        if self.accepted & (1 << 32 | MERGE) == 0 { 10 } else { 12 }
    }

    /// The next available descriptor's number, address and length.
    fn take(&mut self, queue: usize) -> Option<(u32, u64, usize)> {
        let (board, queue) = (&self.board, &mut self.queues[queue]);
        if u16::from_le(board.read_ring(queue.available + 2)) == queue.taken {
            return None;
        }
        let entry = queue.available + 4 + 2 * (u64::from(queue.taken) % SLOTS as u64);
        queue.taken = queue.taken.wrapping_add(1);
        let id = u16::from_le(board.read_ring(entry));
        let descriptor = queue.descriptors + 16 * u64::from(id);
        let len = u32::from_le(board.read_ring(descriptor + 8));
        Some((id.into(), u64::from_le(board.read_ring(descriptor)), len as usize))
    }

    fn give_back(&mut self, queue: usize, id: u32, len: u32) {
        let queue = &mut self.queues[queue];
        let entry = queue.used + 4 + 8 * (u64::from(queue.returned) % SLOTS as u64);
        queue.returned = queue.returned.wrapping_add(1);
        self.board.write_ring(entry, [id.to_le(), len.to_le()]);
        self.board.write_ring(queue.used + 2, queue.returned.to_le());
    }

    /// Puts `frame` in a receive buffer, and claims that it spans `buffers` and is `len` long.
    fn arrive_claiming(&mut self, frame: &[u8], buffers: u8, len: u32) -> u32 {
        let (id, address, _) = self.take(RECEIVE).expect("the driver keeps buffers posted");
        let header = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, buffers, 0][..self.header_len()];
        self.board.write_buffer(address, &[header, frame].concat());
        self.give_back(RECEIVE, id, len);
        id
    }

    fn arrive(&mut self, frame: &[u8]) -> u32 {
        self.arrive_claiming(frame, 1, (self.header_len() + frame.len()) as u32)
    }

    /// Loops every queued frame back, and returns their buffers in reverse order.
    fn step(&mut self) {
        let queued: Vec<_> = std::iter::from_fn(|| self.take(TRANSMIT)).collect();
        for &(_, address, len) in &queued {
            let mut bytes = self.board.read_buffer(address, len);
            let (header, frame) = bytes.split_at_mut(self.header_len());
            if header[0] == 1 {
                assert_ne!(self.accepted & CSUM, 0);
                finish_checksum(frame, header[6].into(), (header[6] + header[8]).into());
            }
            self.arrive(frame);
        }
        queued.iter().rev().for_each(|&(id, ..)| self.give_back(TRANSMIT, id, 0));
    }
}

type Shared = Rc<RefCell<State>>;
struct Model(Shared);

impl Transport for Model {
    fn device_type(&self) -> DeviceType {
        DeviceType::Network
    }
    fn read_device_features(&mut self) -> u64 {
        self.0.borrow().offered
    }
    fn write_driver_features(&mut self, features: u64) {
        self.0.borrow_mut().accepted = features;
    }
    fn max_queue_size(&mut self, _: u16) -> u32 {
        SLOTS as u32
    }
    fn notify(&mut self, queue: u16) {
        self.0.borrow_mut().queues[usize::from(queue)].notifications += 1;
    }
    fn get_status(&self) -> DeviceStatus {
        self.0.borrow().status
    }
    fn set_status(&mut self, status: DeviceStatus) {
        self.0.borrow_mut().status = status;
    }
    fn set_guest_page_size(&mut self, _: u32) {}
    fn requires_legacy_layout(&self) -> bool {
        self.0.borrow().offered & 1 << 32 == 0
    }
    fn queue_set(&mut self, queue: u16, _: u32, descriptors: u64, available: u64, used: u64) {
        let layout = Queue { descriptors, available, used, ..Queue::default() };
        self.0.borrow_mut().queues[usize::from(queue)] = layout;
    }
    fn queue_unset(&mut self, _: u16) {}
    fn queue_used(&mut self, _: u16) -> bool {
        false
    }
    fn ack_interrupt(&mut self) -> InterruptStatus {
        InterruptStatus::empty()
    }
    fn read_config_generation(&self) -> u32 {
        0
    }
    fn read_config_space<T: FromBytes + IntoBytes>(&self, at: usize) -> virtio_drivers::Result<T> {
        let status = [self.0.borrow().carrier.into(), 0];
        let config = [&MAC[..], &status, &[1, 0], &1400_u16.to_le_bytes()].concat();
        Ok(T::read_from_prefix(&config[at..]).unwrap().0)
    }
    fn write_config_space<T: IntoBytes + Immutable>(
        &mut self,
        _: usize,
        _: T,
    ) -> virtio_drivers::Result {
        Err(virtio_drivers::Error::Unsupported)
    }
}

fn open<const N: usize, const BYTES: usize>(
    offered: u64,
    mtu: usize,
) -> Result<(VirtioNet<Model, Board, N, BYTES>, Shared), OpenError> {
    let rings = Box::leak(Box::new(Rings::new()));
    let (board, buffers) = Board::new();
    let board = board.with_low(rings);
    let (status, queues) = Default::default();
    let state = State { board: board.clone(), offered, accepted: 0, status, carrier: true, queues };
    let state = Rc::new(RefCell::new(state));
    Ok((VirtioNet::open(Model(state.clone()), board, rings, buffers, mtu)?, state))
}

fn standard(offered: u64) -> (VirtioNet<Model, Board, SLOTS>, Shared) {
    open(offered, 1500).unwrap()
}

#[test]
fn every_variant_conforms_past_index_wrap_with_its_own_header() {
    for (features, header) in
        [(MODERN | MERGE, 12), (MODERN, 12), (LEGACY | MERGE, 12), (LEGACY, 10)]
    {
        let (mut nic, device) = standard(features | CSUM);
        assert_eq!(nic.header_len(), header);
        let report = conform(&mut nic, PAST_INDEX_WRAP, || device.borrow_mut().step()).unwrap();
        assert!(report.offloaded > 0 && nic.discarded() == 0, "{features:#x}: {report:?}");
    }
}

#[test]
fn jumbo_frames_conform_on_a_device_without_offload() {
    let (mut nic, device) = open::<SLOTS, 9088>(MODERN, 9000).unwrap();
    assert_eq!(nic.info().max_frame, 9018);
    assert_eq!(conform(&mut nic, 100, || device.borrow_mut().step()).unwrap().offloaded, 0);
}

#[test]
fn setups_that_cannot_work_are_refused() {
    let refusal = |features, mtu| open::<SLOTS, 2048>(features, mtu).err();
    assert_eq!(refusal(MODERN, 9000), Some(OpenError::Mtu { mtu: 9000, max: 2018 }));
    assert_eq!(refusal(MODERN, 575), Some(OpenError::Mtu { mtu: 575, max: 2018 }));
    assert_eq!(refusal(MODERN | MTU, 1500), Some(OpenError::Mtu { mtu: 1500, max: 1400 }));
    assert_eq!(refusal(MODERN & !HAS_MAC, 1500), Some(OpenError::NoMacAddress));
    assert_eq!(refusal(HAS_MAC, 1500), Some(OpenError::Features));
    let too_many = OpenError::TooManySlots { slots: 16, max: SLOTS };
    assert_eq!(open::<16, 2048>(MODERN, 1500).err(), Some(too_many));
}

#[test]
fn a_burst_costs_one_notification_and_an_idle_flush_none() {
    let (mut nic, device) = standard(MODERN);
    assert!((0..5).all(|_| send(&mut nic, 1, 60)) && nic.flush() && nic.flush());
    assert_eq!(device.borrow().queues[TRANSMIT].notifications, 1);
}

#[test]
fn short_frames_are_padded_with_zeros_and_long_ones_dropped_whole() {
    let (mut nic, device) = standard(MODERN);
    assert!(send(&mut nic, 1, 1519) && send(&mut nic, 2, 20) && nic.flush());
    device.borrow_mut().step();
    assert_eq!(arrivals(&mut nic), [[&[2; 20][..], &[0; 40]].concat()]);
}

#[test]
fn false_lengths_lose_only_their_own_frames() {
    let (mut nic, device) = standard(MODERN);
    for len in [0, 11, 12 + 13, 12 + 1519, 2049, u32::MAX] {
        device.borrow_mut().arrive_claiming(&[1; 60], 1, len);
        device.borrow_mut().arrive(&[2; 60]);
        assert_eq!(arrivals(&mut nic), [[2; 60]], "length {len}");
    }
    assert_eq!(nic.discarded(), 6);
    conform(&mut nic, 100, || device.borrow_mut().step()).unwrap();
}

#[test]
fn a_frame_that_spans_buffers_is_dropped_with_all_its_parts() {
    let (mut nic, device) = standard(MODERN | MERGE);
    device.borrow_mut().arrive_claiming(&[1; 60], 2, 72);
    assert!(arrivals(&mut nic).is_empty());
    device.borrow_mut().arrive(&[1; 60]);
    device.borrow_mut().arrive(&[2; 60]);
    assert_eq!(arrivals(&mut nic), [[2; 60]]);
}

#[test]
fn buffers_that_the_device_does_not_hold_cannot_be_returned() {
    let (mut nic, device) = standard(MODERN);
    let repeated = device.borrow_mut().arrive(&[1; 60]);
    for id in [repeated, SLOTS as u32, 0x1_0001, u32::MAX] {
        device.borrow_mut().give_back(RECEIVE, id, 72);
    }
    assert_eq!(arrivals(&mut nic), [[1; 60]]);
    assert_eq!(nic.discarded(), 4);
    conform(&mut nic, 100, || device.borrow_mut().step()).unwrap();
}

#[test]
fn an_index_beyond_the_ring_is_not_followed() {
    let (mut nic, device) = standard(MODERN);
    let State { board, queues, .. } = &*device.borrow();
    board.write_ring(queues[RECEIVE].used + 2, 30_000_u16);
    assert_eq!(nic.receive(|_| panic!("nothing arrived")), 0);
}

#[test]
fn a_device_that_never_sends_fills_up_without_blocking() {
    let (mut nic, device) = standard(MODERN);
    assert_eq!((0..100).filter(|_| send(&mut nic, 1, 60)).count(), SLOTS);
    // It has not been shown these frames, so it cannot have sent one.
    device.borrow_mut().give_back(TRANSMIT, 0, 0);
    assert!(nic.reserve().is_none());
}

#[test]
fn the_link_is_down_without_a_carrier_or_when_the_device_is_broken() {
    let (mut nic, device) = standard(MODERN);
    device.borrow_mut().carrier = false;
    assert!(!nic.link_up());
    device.borrow_mut().carrier = true;
    assert!(nic.link_up());
    device.borrow_mut().status |= DeviceStatus::DEVICE_NEEDS_RESET;
    assert!(!nic.link_up());
}
