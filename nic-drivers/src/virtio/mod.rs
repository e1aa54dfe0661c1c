//! virtio-net (virtio 1.2, section 5.1) over the MMIO transport of `virtio-drivers`, modern or
//! legacy.
//!
//! That crate's `PciTransport` is not supported: a faulty device can make it panic or spin for ever.

mod queue;

use bitflags::bitflags;
use muslin_core::link::{Checksum, Frame, Nic, NicInfo, Verdict};
use virtio_drivers::transport::{DeviceStatus, DeviceType, Transport};
use zerocopy::little_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use self::queue::{Direction, Layout, Queue};
use crate::{Buffers, Dma, OpenError, layout};

bitflags! {
    /// Sections 5.1.3 and 6.
    ///
    /// GUEST_CSUM is left out: with it, frames that are handed on to another IP stack could carry
    /// unfinished checksums.
    #[derive(Clone, Copy, Debug)]
    struct Features: u64 {
        const CSUM = 1 << 0;
        const MTU = 1 << 3;
        const MAC = 1 << 5;
        const MRG_RXBUF = 1 << 15;
        const STATUS = 1 << 16;
        const ANY_LAYOUT = 1 << 27;
        const VERSION_1 = 1 << 32;
        const ACCESS_PLATFORM = 1 << 33;
        const ORDER_PLATFORM = 1 << 36;
    }
}

// The configuration space, section 5.1.4.
const CONFIG_MAC: usize = 0;
const CONFIG_STATUS: usize = 6;
const CONFIG_MTU: usize = 10;
const STATUS_LINK_UP: u16 = 1;

/// What precedes every frame (section 5.1.6).
#[derive(Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    flags: u8,
    segmentation: [u8; 5],
    checksum_start: U16,
    checksum_offset: U16,
    /// Absent on a legacy device without mergeable buffers.
    buffers: U16,
}

const HEADER_NEEDS_CHECKSUM: u8 = 1;
const LONG_HEADER: usize = size_of::<Header>();
const SHORT_HEADER: usize = LONG_HEADER - size_of::<U16>();

/// The two virtqueues. They must be in uncached or coherent memory.
pub struct Rings<const SLOTS: usize>([Layout<SLOTS>; 2]);

impl<const SLOTS: usize> Rings<SLOTS> {
    /// All zeros, so a `static` takes no flash.
    pub const fn new() -> Self {
        // SAFETY: a layout is made of integers.
        unsafe { core::mem::zeroed() }
    }
}

impl<const SLOTS: usize> Default for Rings<SLOTS> {
    fn default() -> Self {
        Self::new()
    }
}

/// A virtio network device.
pub struct VirtioNet<T, D, const SLOTS: usize, const BYTES: usize = 2048> {
    transport: T,
    dma: D,
    features: Features,
    info: NicInfo,
    receive: Queue<SLOTS, BYTES>,
    transmit: Queue<SLOTS, BYTES>,
    /// The transmit slot to fill next. Slots go out in turn, in whatever order they come back.
    next_slot: usize,
    /// How many more buffers belong to a frame that was too long for one.
    spilled: usize,
    discarded: u32,
}

impl<T: Transport, D: Dma, const SLOTS: usize, const BYTES: usize> VirtioNet<T, D, SLOTS, BYTES> {
    /// Resets and starts the device, for IP packets of up to `mtu` bytes, VLAN-tagged or not.
    pub fn open(
        mut transport: T,
        dma: D,
        rings: &'static mut Rings<SLOTS>,
        buffers: &'static mut Buffers<SLOTS, BYTES>,
        mtu: usize,
    ) -> Result<Self, OpenError> {
        let max_frame = Buffers::<SLOTS, BYTES>::max_frame(mtu, LONG_HEADER)?;
        let features = negotiate(&mut transport, mtu)?;
        let mac = transport.read_config_space(CONFIG_MAC).map_err(|_| OpenError::NoMacAddress)?;
        let info = NicInfo {
            mac: OpenError::check_mac(mac)?,
            max_frame,
            receive_frames: SLOTS,
            offloads_checksum: features.contains(Features::CSUM),
        };

        let Rings([incoming, outgoing]) = rings;
        let pools = buffers.split();
        let mut receive = Queue::new(Direction::Receive, incoming, pools.0, &mut transport, &dma)?;
        let transmit = Queue::new(Direction::Transmit, outgoing, pools.1, &mut transport, &dma)?;
        transport.finish_init();
        for slot in 0..SLOTS {
            dma.clean(receive.pool.span(slot, BYTES));
            receive.offer(slot, BYTES);
        }
        receive.publish(&mut transport, &dma);
        let (next_slot, spilled, discarded) = (0, 0, 0);
        Ok(Self {
            transport,
            dma,
            features,
            info,
            receive,
            transmit,
            next_slot,
            spilled,
            discarded,
        })
    }

    /// The length of the virtio header: 10 on a legacy device without mergeable buffers, else 12.
    pub fn header_len(&self) -> usize {
        let long = self.features.intersects(Features::VERSION_1 | Features::MRG_RXBUF);
        if long { LONG_HEADER } else { SHORT_HEADER }
    }

    /// How many buffers were dropped for a wrong length or index, modulo 2^32.
    pub fn discarded(&self) -> u32 {
        self.discarded
    }

    /// Lowers the interrupt line, which the next arrival raises. Poll after this, before sleeping.
    pub fn acknowledge_interrupt(&mut self) {
        self.transport.ack_interrupt();
        self.dma.barrier();
    }

    /// The frame in a receive slot that was just taken back, if it is whole and of a sane length.
    fn frame_in(&mut self, slot: usize, len: usize) -> Option<&mut [u8]> {
        if let Some(left) = self.spilled.checked_sub(1) {
            self.spilled = left;
            return None;
        }
        let header_len = self.header_len();
        self.dma.invalidate(self.receive.pool.span(slot, len));
        // SAFETY: the device returned the slot, and `returned` issued the barrier. It is offered
        // again only after this borrow of `self` ends.
        let bytes = unsafe { self.receive.pool.bytes(slot, len) };
        if self.features.contains(Features::MRG_RXBUF) {
            let (header, _) = Header::ref_from_prefix(bytes).ok()?;
            if header.buffers != 1 {
                self.spilled = usize::from(header.buffers.get()).clamp(1, SLOTS) - 1;
                return None;
            }
        }
        let sane = layout::HEADER..=self.info.max_frame;
        bytes.get_mut(header_len..len).filter(|frame| sane.contains(&frame.len()))
    }

    fn discard(&mut self) {
        self.discarded = self.discarded.wrapping_add(1);
    }
}

/// Section 3.1.1, up to the setting up of queues.
fn negotiate(transport: &mut impl Transport, mtu: usize) -> Result<Features, OpenError> {
    if transport.device_type() != DeviceType::Network {
        return Err(OpenError::WrongDevice);
    }
    // To accept MTU would be a promise to receive frames of that size; it is only read.
    let features = transport.begin_init(Features::all() - Features::MTU);
    // The header and the frame share a descriptor, which a legacy device need not allow.
    if !features.intersects(Features::VERSION_1 | Features::ANY_LAYOUT)
        || !transport.get_status().contains(DeviceStatus::FEATURES_OK)
    {
        return Err(OpenError::Features);
    }
    if !features.contains(Features::MAC) {
        return Err(OpenError::NoMacAddress);
    }
    if transport.read_device_features() & Features::MTU.bits() != 0 {
        let max = transport.read_config_space(CONFIG_MTU).map_err(|_| OpenError::Features)?;
        OpenError::check_mtu(mtu, u16::from_le(max).into())?;
    }
    Ok(features)
}

impl<T: Transport, D: Dma, const SLOTS: usize, const BYTES: usize> Nic
    for VirtioNet<T, D, SLOTS, BYTES>
{
    fn info(&self) -> NicInfo {
        self.info
    }

    fn link_up(&mut self) -> bool {
        let carrier = |status| u16::from_le(status) & STATUS_LINK_UP != 0;
        !self.transport.get_status().contains(DeviceStatus::DEVICE_NEEDS_RESET)
            && (!self.features.contains(Features::STATUS)
                || self.transport.read_config_space(CONFIG_STATUS).is_ok_and(carrier))
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let count = self.receive.returned(&self.dma);
        for _ in 0..count {
            let Ok((slot, len)) = self.receive.take() else {
                self.discard();
                continue;
            };
            match self.frame_in(slot, len) {
                Some(bytes) => _ = deliver(Frame { bytes, checksum_verified: false }),
                None => self.discard(),
            }
            self.dma.clean(self.receive.pool.span(slot, len));
            self.receive.offer(slot, BYTES);
        }
        self.receive.publish(&mut self.transport, &self.dma);
        count
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        if self.transmit.is_busy(self.next_slot) {
            for _ in 0..self.transmit.returned(&self.dma) {
                if self.transmit.take().is_err() {
                    self.discard();
                }
            }
            if self.transmit.is_busy(self.next_slot) {
                return None;
            }
        }
        let header_len = self.header_len();
        // SAFETY: the slot is free, and only `commit` offers it, which needs `&mut self`.
        unsafe { self.transmit.pool.bytes(self.next_slot, BYTES) }.get_mut(header_len..)
    }

    fn commit(&mut self, len: usize, checksum: Checksum) {
        let (slot, header_len) = (self.next_slot, self.header_len());
        if self.transmit.is_busy(slot) || !(layout::HEADER..=self.info.max_frame).contains(&len) {
            return self.discard();
        }
        let mut header = Header::default();
        if let Some(start) = layout::udp_start(checksum) {
            header.flags = HEADER_NEEDS_CHECKSUM;
            header.checksum_start.set(start);
            header.checksum_offset.set(layout::UDP_CHECKSUM);
        }
        // SAFETY: the slot is free until `offer`, by when the borrow has ended.
        let bytes = unsafe { self.transmit.pool.bytes(slot, BYTES) };
        let (head, frame) = bytes.split_at_mut(header_len);
        head.copy_from_slice(&header.as_bytes()[..header_len]);
        let len = header_len + layout::pad(frame, len);

        self.dma.clean(self.transmit.pool.span(slot, len));
        self.transmit.offer(slot, len);
        self.next_slot = (slot + 1) % SLOTS;
    }

    fn flush(&mut self) -> bool {
        self.transmit.publish(&mut self.transport, &self.dma);
        true
    }
}
