//! The e1000 driver against a model whose wire leads back to itself.

use std::cell::Cell;
use std::ptr::NonNull;

use muslin_core::link::{Nic, Verdict};
use muslin_nic::OpenError;
use muslin_nic::conformance::PAST_INDEX_WRAP;
use muslin_nic::e1000::{Controller, E1000, Model, Registers, Rings};

use crate::board::{Board, finish_checksum};
use crate::{MAC, arrivals, conform, send};

const SLOTS: usize = 8;

const CTRL: usize = 0x0000;
const STATUS: usize = 0x0008;
const RAL: usize = 0x5400;
const RAH: usize = 0x5404;
const RECEIVE: usize = 0x2800;
const TRANSMIT: usize = 0x3800;
const HEAD: usize = 0x10;
const TAIL: usize = 0x18;

const DONE: u32 = 1;
const WHOLE: u32 = DONE | 2;

struct Device {
    registers: &'static [Cell<u32>],
    board: Board,
    /// Where checksums start and go.
    context: Cell<Option<[u8; 2]>>,
}

impl Device {
    fn get(&self, register: usize) -> u32 {
        u32::from_le(self.registers[register / 4].get())
    }

    fn set(&self, register: usize, value: u32) {
        self.registers[register / 4].set(value.to_le());
    }

    fn finish_reset(&self) {
        let [a, b, c, d, e, f] = MAC;
        self.set(CTRL, 0);
        self.set(STATUS, 2);
        self.set(RAL, u32::from_le_bytes([a, b, c, d]));
        self.set(RAH, u32::from_le_bytes([e, f, 0, 0x80]));
    }

    fn descriptor(&self, ring: usize, index: u32) -> u64 {
        (u64::from(self.get(ring + 4)) << 32 | u64::from(self.get(ring))) + 16 * u64::from(index)
    }

    /// The address of the descriptor at the head, if the device owns it.
    fn take(&self, ring: usize) -> Option<u64> {
        let head = self.get(ring + HEAD);
        (head != self.get(ring + TAIL)).then(|| {
            self.set(ring + HEAD, (head + 1) % (self.get(ring + 8) / 16));
            self.descriptor(ring, head)
        })
    }

    fn arrive_claiming(&self, frame: &[u8], len: u16, outcome: u32) {
        let descriptor = self.take(RECEIVE).expect("the driver keeps buffers posted");
        self.board.write_buffer(u64::from_le(self.board.read_ring(descriptor)), frame);
        // A real device leaves the address alone, but nothing may depend on that.
        self.board.write_ring(descriptor, [!0, !0, u32::from(len), outcome].map(u32::to_le));
    }

    fn step(&self) {
        while let Some(descriptor) = self.take(TRANSMIT) {
            let [_, offsets, command, options] =
                self.board.read_ring::<[u32; 4]>(descriptor).map(u32::from_le);
            if command & 1 << 20 == 0 {
                self.context.set(Some([offsets as u8, (offsets >> 8) as u8]));
            } else {
                let len = command as u16;
                let address = u64::from_le(self.board.read_ring(descriptor));
                let mut frame = self.board.read_buffer(address, len.into());
                if options & 1 << 9 != 0 {
                    let [start, field] = self.context.get().expect("a context comes first");
                    finish_checksum(&mut frame, start.into(), field.into());
                }
                self.arrive_claiming(&frame, len, WHOLE);
            }
            self.board.write_ring(descriptor + 12, DONE.to_le());
        }
    }
}

fn open<const BYTES: usize>(
    mtu: usize,
    while_waiting: impl Fn(&Device),
) -> Result<(E1000<'static, Board, SLOTS, BYTES>, Device), OpenError> {
    let registers = &*vec![Cell::new(0); Registers::BYTES / 4].leak();
    let (board, buffers) = Board::new();
    let device = Device { registers, board: board.clone(), context: Cell::new(None) };
    // SAFETY: the block is leaked, and its cells are shared only with the model, on this thread.
    let registers = unsafe { Registers::new(NonNull::from(registers).cast()) };
    let controller = Controller { model: Model::E1000, registers };
    let rings = Box::leak(Box::new(Rings::new()));
    Ok((E1000::open(controller, board, rings, buffers, mtu, |_| while_waiting(&device))?, device))
}

fn standard() -> (E1000<'static, Board, SLOTS>, Device) {
    open(1500, Device::finish_reset).unwrap()
}

#[test]
fn it_conforms_with_standard_and_jumbo_frames() {
    let (mut nic, device) = standard();
    assert!(conform(&mut nic, PAST_INDEX_WRAP, || device.step()).unwrap().offloaded > 0);
    assert_eq!((nic.info().mac, nic.discarded()), (MAC, 0));
    let (mut nic, device) = open::<16384>(9000, Device::finish_reset).unwrap();
    conform(&mut nic, 100, || device.step()).unwrap();
}

#[test]
fn setups_that_cannot_work_are_refused() {
    let mtu = |mtu, max| Some(OpenError::Mtu { mtu, max });
    assert_eq!(open::<2048>(9000, Device::finish_reset).err(), mtu(9000, 2026));
    assert_eq!(open::<16384>(9001, Device::finish_reset).err(), mtu(9001, 9000));
    assert_eq!(open::<2048>(1500, |_| ()).err(), Some(OpenError::NoResponse));
    let blank_eeprom = |device: &Device| device.set(CTRL, 0);
    assert_eq!(open::<2048>(1500, blank_eeprom).err(), Some(OpenError::NoMacAddress));
}

#[test]
fn the_tail_moves_once_a_burst() {
    let (mut nic, device) = standard();
    assert!((0..5).all(|_| send(&mut nic, 1, 60)));
    assert_eq!(device.get(TRANSMIT + TAIL), 0);
    assert!(nic.flush());
    assert_eq!(device.get(TRANSMIT + TAIL), 5);
    device.step();
    let taken = nic.receive(|_| {
        assert_eq!(device.get(RECEIVE + TAIL), 7);
        Verdict::Consumed
    });
    assert_eq!((taken, device.get(RECEIVE + TAIL)), (5, 4));
}

#[test]
fn short_frames_are_padded_with_zeros_and_long_ones_dropped_whole() {
    let (mut nic, device) = standard();
    assert!(send(&mut nic, 1, 1519) && send(&mut nic, 2, 20) && nic.flush());
    device.step();
    assert_eq!(arrivals(&mut nic), [[&[2; 20][..], &[0; 40]].concat()]);
}

#[test]
fn false_lengths_damage_and_split_frames_lose_only_their_own_frames() {
    let (mut nic, device) = standard();
    let crc_error = WHOLE | 1 << 8;
    let lies: [&[(u16, u32)]; 6] = [
        &[(0, WHOLE)],
        &[(1519, WHOLE)],
        &[(2049, WHOLE)],
        &[(u16::MAX, WHOLE)],
        &[(60, crc_error)],
        &[(60, DONE), (60, DONE), (60, WHOLE)],
    ];
    for lie in lies {
        lie.iter().for_each(|&(len, outcome)| device.arrive_claiming(&[1; 60], len, outcome));
        device.arrive_claiming(&[2; 60], 60, WHOLE);
        assert_eq!(arrivals(&mut nic), [[2; 60]], "{lie:?}");
    }
    assert_eq!(nic.discarded(), 8);
    conform(&mut nic, 100, || device.step()).unwrap();
}

#[test]
fn a_checksum_counts_as_verified_only_when_checked_and_found_right() {
    let (mut nic, device) = standard();
    let (checked, ignore, wrong) = (1 << 5, 1 << 2, 1 << 13);
    for bits in [checked, 0, checked | ignore, checked | wrong] {
        device.arrive_claiming(&[1; 60], 60, WHOLE | bits);
    }
    let mut verified = Vec::new();
    nic.receive(|frame| {
        verified.push(frame.checksum_verified);
        Verdict::Consumed
    });
    assert_eq!(verified, [true, false, false, false]);
}

#[test]
fn a_device_that_marks_everything_done_gets_one_bounded_burst() {
    let (mut nic, device) = standard();
    let taken = nic.receive(|_| unreachable!("nothing arrived"));
    assert_eq!(taken, 0);
    let mark_all = || {
        for index in 0..SLOTS as u32 {
            device
                .board
                .write_ring(device.descriptor(RECEIVE, index) + 8, [60, WHOLE].map(u32::to_le));
        }
        Verdict::Consumed
    };
    mark_all();
    assert_eq!(nic.receive(|_| mark_all()), SLOTS - 1);
}

#[test]
fn a_device_that_never_sends_fills_up_without_blocking() {
    let (mut nic, device) = standard();
    assert_eq!((0..100).filter(|_| send(&mut nic, 1, 60)).count(), SLOTS - 2);
    // It has not been shown these frames, so it cannot have sent one.
    device.board.write_ring(device.descriptor(TRANSMIT, 0) + 12, DONE.to_le());
    assert!(nic.reserve().is_none());
}

#[test]
fn the_link_is_down_without_a_carrier_or_when_the_device_is_gone() {
    let (mut nic, device) = standard();
    for (status, up) in [(0, false), (2, true), (u32::MAX, false)] {
        device.set(STATUS, status);
        assert_eq!(nic.link_up(), up);
    }
}
