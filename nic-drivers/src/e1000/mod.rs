//! Intel's 8254x (e1000) and 82574 (e1000e) gigabit controllers.
//!
//! Section numbers are those of Intel's *PCI/PCI-X Family of Gigabit Ethernet Controllers Software
//! Developer's Manual*. The 82574 keeps the registers and descriptor formats that are used here.

mod descriptor;
mod registers;
mod setup;

use core::mem;

use muslin_core::link::{Checksum, Frame, Nic, NicInfo, Verdict};

use self::descriptor::{Outcome, Ring};
pub use self::registers::Registers;
use self::registers::{ICR, RingRegisters, STATUS, Status};
pub use self::setup::{Controller, Model};
use crate::dma::Pool;
use crate::{Buffers, Dma, OpenError, layout};

/// The two descriptor rings. They must be in uncached or coherent memory.
pub struct Rings<const SLOTS: usize>([Ring<SLOTS>; 2]);

impl<const SLOTS: usize> Rings<SLOTS> {
    /// All zeros, so a `static` takes no flash.
    pub const fn new() -> Self {
        // SAFETY: a ring is made of integers.
        unsafe { mem::zeroed() }
    }
}

impl<const SLOTS: usize> Default for Rings<SLOTS> {
    fn default() -> Self {
        Self::new()
    }
}

/// Descriptor `n` always names slot `n`.
struct Receiver<const SLOTS: usize, const BYTES: usize> {
    ring: &'static Ring<SLOTS>,
    pool: Pool<SLOTS, BYTES>,
    /// The descriptor that the device finishes next. The tail is the one before it.
    next: usize,
    /// The last buffer did not end its frame, which is therefore too long.
    spilling: bool,
}

/// The counters wrap, and are taken modulo `SLOTS`. A frame in flight holds one slot and at least
/// one descriptor, and both are used in turn, so a free descriptor means that `slot` is free.
struct Transmitter<const SLOTS: usize, const BYTES: usize> {
    ring: &'static Ring<SLOTS>,
    pool: Pool<SLOTS, BYTES>,
    slot: usize,
    written: usize,
    flushed: usize,
    finished: usize,
    /// Where the device now believes UDP headers to start.
    context: Option<u16>,
}

impl<const SLOTS: usize, const BYTES: usize> Transmitter<SLOTS, BYTES> {
    /// A frame may need a context descriptor too, and a full ring would look empty (section 3.4).
    fn has_room(&self) -> bool {
        self.written.wrapping_sub(self.finished) + 2 < SLOTS
    }

    fn reclaim(&mut self, dma: &impl Dma) {
        while self.finished != self.flushed
            && self.ring.at(self.finished).outcome().contains(Outcome::DONE)
        {
            self.finished = self.finished.wrapping_add(1);
        }
        dma.barrier();
    }

    fn next_descriptor(&mut self) -> &descriptor::Descriptor {
        let index = self.written;
        self.written = index.wrapping_add(1);
        self.ring.at(index)
    }
}

/// An e1000 or e1000e.
pub struct E1000<'a, D, const SLOTS: usize, const BYTES: usize = 2048> {
    registers: Registers<'a>,
    dma: D,
    info: NicInfo,
    receiver: Receiver<SLOTS, BYTES>,
    transmitter: Transmitter<SLOTS, BYTES>,
    discarded: u32,
}

impl<'a, D: Dma, const SLOTS: usize, const BYTES: usize> E1000<'a, D, SLOTS, BYTES> {
    /// Resets and starts the controller, for IP packets of up to `mtu` bytes, VLAN-tagged or not.
    /// Waits through `delay_micros` for 20 ms, or up to 110 ms if the controller is slow or dead.
    /// The link comes up later.
    pub fn open(
        mut controller: Controller<'a>,
        dma: D,
        rings: &'static mut Rings<SLOTS>,
        buffers: &'static mut Buffers<SLOTS, BYTES>,
        mtu: usize,
        delay_micros: impl FnMut(u32),
    ) -> Result<Self, OpenError> {
        const CRC: usize = 4;
        let max_frame = Buffers::<SLOTS, BYTES>::max_frame(mtu, CRC)?;
        OpenError::check_mtu(mtu, setup::MAX_MTU)?;
        let mac = controller.reset(delay_micros)?;

        let Rings([incoming, outgoing]) = rings;
        let pools = buffers.split();
        for slot in 0..SLOTS {
            dma.clean(pools.0.span(slot, BYTES));
            incoming.at(slot).set_receive(pools.0.bus_address(slot, &dma));
        }
        controller.start_link();
        controller.start_transmitter(outgoing, &dma);
        controller.start_receiver::<SLOTS, BYTES>(incoming, max_frame, &dma);
        Ok(Self {
            registers: controller.registers,
            dma,
            info: NicInfo { mac, max_frame, receive_frames: SLOTS - 1, offloads_checksum: true },
            receiver: Receiver { ring: incoming, pool: pools.0, next: 0, spilling: false },
            transmitter: Transmitter {
                ring: outgoing,
                pool: pools.1,
                slot: 0,
                written: 0,
                flushed: 0,
                finished: 0,
                context: None,
            },
            discarded: 0,
        })
    }

    /// How many buffers were dropped for damage or a wrong length, modulo 2^32.
    pub fn discarded(&self) -> u32 {
        self.discarded
    }

    /// Lowers the interrupt line, which the next arrival raises. Poll after this, before sleeping.
    pub fn acknowledge_interrupt(&mut self) {
        self.registers.read(ICR);
        self.dma.barrier();
    }

    fn is_sane(&self, len: usize) -> bool {
        (layout::HEADER..=self.info.max_frame).contains(&len)
    }

    fn discard(&mut self) {
        self.discarded = self.discarded.wrapping_add(1);
    }

    /// Hands on the frame of a finished descriptor, if it is good, and makes the descriptor new.
    fn take(&mut self, slot: usize, deliver: impl FnOnce(Frame<'_>) -> Verdict) {
        let descriptor = self.receiver.ring.at(slot);
        let (outcome, len) = (descriptor.outcome(), descriptor.received_len());
        let ends = outcome.contains(Outcome::END_OF_FRAME);
        let starts = !mem::replace(&mut self.receiver.spilling, !ends);
        if starts && ends && !outcome.is_damaged() && self.is_sane(len) {
            let pool = &mut self.receiver.pool;
            self.dma.invalidate(pool.span(slot, len));
            // SAFETY: the device marked the slot done before the caller's barrier, and regains it
            // only when the tail moves, after this call.
            let bytes = unsafe { pool.bytes(slot, len) };
            deliver(Frame { bytes, checksum_verified: outcome.vouches_for_checksum() });
            self.dma.clean(pool.span(slot, len));
        } else {
            self.discard();
        }
        descriptor.set_receive(self.receiver.pool.bus_address(slot, &self.dma));
    }
}

impl<D: Dma, const SLOTS: usize, const BYTES: usize> Nic for E1000<'_, D, SLOTS, BYTES> {
    fn info(&self) -> NicInfo {
        self.info
    }

    fn link_up(&mut self) -> bool {
        // A device that has left the bus reads as all ones.
        let status = self.registers.read(STATUS);
        status != u32::MAX && status & Status::LINK_UP.bits() != 0
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let Receiver { ring, next, .. } = self.receiver;
        let done = |slot: &usize| ring.at(*slot).outcome().contains(Outcome::DONE);
        // The descriptor at the tail is never the device's (section 3.2.6).
        let count = (next..next + SLOTS - 1).take_while(done).count();
        if count == 0 {
            return 0;
        }
        self.dma.barrier();
        for slot in next..next + count {
            self.take(slot, &mut deliver);
        }
        self.receiver.next = (next + count) % SLOTS;
        self.dma.barrier();
        self.registers.write(RingRegisters::RECEIVE.tail, ((next + count - 1) % SLOTS) as u32);
        count
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        let transmitter = &mut self.transmitter;
        if !transmitter.has_room() {
            transmitter.reclaim(&self.dma);
        }
        // SAFETY: with room, the slot is free; only `commit` queues it, which needs `&mut self`.
        transmitter.has_room().then(|| unsafe { transmitter.pool.bytes(transmitter.slot, BYTES) })
    }

    fn commit(&mut self, len: usize, checksum: Checksum) {
        if !self.transmitter.has_room() || !self.is_sane(len) {
            return self.discard();
        }
        let transmitter = &mut self.transmitter;
        let udp_start = layout::udp_start(checksum);
        if let Some(start) = udp_start
            && transmitter.context.replace(start) != udp_start
        {
            transmitter.next_descriptor().set_context(start);
        }
        let slot = transmitter.slot;
        transmitter.slot = slot.wrapping_add(1);
        // SAFETY: there was room, so the slot is free until the next flush.
        let len = layout::pad(unsafe { transmitter.pool.bytes(slot, BYTES) }, len);
        self.dma.clean(transmitter.pool.span(slot, len));
        let buffer = transmitter.pool.bus_address(slot, &self.dma);
        transmitter.next_descriptor().set_transmit(buffer, len, udp_start.is_some());
    }

    fn flush(&mut self) -> bool {
        let Transmitter { written, flushed, .. } = &mut self.transmitter;
        if flushed != written {
            *flushed = *written;
            self.dma.barrier();
            self.registers.write(RingRegisters::TRANSMIT.tail, (*written % SLOTS) as u32);
        }
        true
    }
}
