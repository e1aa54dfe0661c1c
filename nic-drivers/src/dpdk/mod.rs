//! A [`Nic`] over one queue of a DPDK port: one that muslin opens, or one of the application's.
//!
//! DPDK needs Linux, so this driver, unlike the others, uses `std`.

mod device;
mod eal;
mod error;
mod peek;
mod port;
mod steering;

use core::ptr::{self, NonNull};
use core::slice;
use std::boxed::Box;
use std::sync::Arc;
use std::vec::Vec;

use muslin_core::link::{Checksum, Frame, MIN_DATAGRAM, Nic, NicInfo, Verdict};
use muslin_dpdk_sys::{Api, BURST, Queue, QueueInfo, View};
pub use muslin_dpdk_sys::{Drops, MAX_QUEUES, Mbuf, Mempool};

use device::{Device, Kind};
use eal::Eal;
pub use error::Error;
use peek::has_unfinished_checksum;
use port::Port;
pub use steering::Handovers;
use steering::{Exchange, INBOX_FRAMES, Parcel, Steering};

const ETHERNET_HEADER: usize = 14;
const MIN_FRAME: usize = ETHERNET_HEADER + 28 + MIN_DATAGRAM;

/// Assumed of a receive ring whose driver does not give its length.
const DEFAULT_RECEIVE_FRAMES: usize = 256;

/// A queue of a DPDK port. Frames are read and built in the mbufs themselves.
///
/// Any thread may use it, whether or not the EAL knows that thread.
///
/// ```
/// use muslin_core::link::{Checksum, Nic};
/// use muslin_nic::dpdk::Dpdk;
///
/// let mut nic = Dpdk::open("net_null0,no-rx=1")?;
/// nic.reserve().expect("an idle device has room")[..60].fill(0xff);
/// nic.commit(60, Checksum::Complete);
/// assert!(nic.flush());
/// # Ok::<(), muslin_nic::dpdk::Error>(())
/// ```
pub struct Dpdk {
    api: &'static Api,
    queue: Queue,
    info: NicInfo,
    /// Whether the frames of a kernel on this host arrive as it wrote them.
    kernel_peers: bool,
    received: Burst,
    /// The first `spent` of `received` are freed at the next poll, after any reply has left.
    spent: usize,
    /// `..sent` went to the device, `sent..queued` wait for it, and `queued..held` are empty.
    outgoing: Burst,
    sent: usize,
    queued: usize,
    held: usize,
    /// How many empty mbufs to take at once: few enough to leave most of a tiny pool for arrivals.
    refill: u16,
    /// Present if the port has other queues of muslin's.
    steering: Option<Steering>,
    owner: Owner,
}

struct Burst {
    mbufs: [*mut Mbuf; BURST],
    views: [View; BURST],
}

impl Burst {
    const EMPTY: Self = Self { mbufs: [ptr::null_mut(); _], views: [View::EMPTY; _] };

    /// Frees the first `spent` mbufs, fills the burst from `queue`, and says with how many frames.
    ///
    /// # Safety
    ///
    /// The queue and those mbufs must be the caller's, and the mbufs no longer borrowed.
    #[inline]
    unsafe fn receive(&mut self, api: &Api, queue: &Queue, spent: usize) -> usize {
        let (mbufs, views) = (self.mbufs.as_mut_ptr(), self.views.as_mut_ptr());
        // SAFETY: both arrays hold a burst, and the caller promises the rest.
        unsafe { (api.receive)(queue, mbufs, views, spent as u16) }.into()
    }
}

/// Whose port it is.
enum Owner {
    Muslin {
        port: Arc<Port>,
        empty_polls: u8,
    },
    /// With the function that takes the frames that are not muslin's.
    Application(Box<dyn FnMut(NonNull<Mbuf>) + Send>),
}

// SAFETY: a queue and its mbufs are tied to no thread, but must have one user at a time, which
// `&mut self` ensures. The shim makes a private pool's cache follow the queue, and `attach`
// demands a pool that any thread may use.
unsafe impl Send for Dpdk {}

impl Dpdk {
    /// Opens the device with these DPDK arguments, such as `net_tap0,iface=mus0` or
    /// `0000:3b:00.0`, starting the EAL unless it runs. Dropping it closes the device.
    ///
    /// Two more arguments are muslin's own: `mtu=BYTES`, and `offload=on|off` for UDP checksums.
    pub fn open(device: &str) -> Result<Self, Error> {
        let device = Device::parse(device, 1)?;
        let api = Api::load().map_err(Error::Load)?;
        Self::on_own_port(api, &device, Arc::new(Port::open(api, &device)?), 0)
    }

    /// Opens a device with `count` queue pairs, a thread's worth each, for links that have one IP
    /// address and the UDP ports from `first_port` up. Dropping the last closes the device.
    ///
    /// The device is asked to steer by UDP port. Where it does not, a queue hands the frames that
    /// its link turns down to their owner, so each must be polled until it is dropped. A frame
    /// from one queue to another never reaches the wire.
    pub fn open_queues(device: &str, first_port: u16, count: u16) -> Result<Vec<Self>, Error> {
        let is_possible = (1..=MAX_QUEUES).contains(&count) && first_port > 0;
        if !is_possible || first_port.checked_add(count - 1).is_none() {
            return Err(Error::BadQueues { count, first_port });
        }
        let device = Device::parse(device, count)?;
        let api = Api::load().map_err(Error::Load)?;
        let port = Arc::new(Port::open(api, &device)?);
        let exchange = (count > 1).then(|| Arc::new(Exchange::new(first_port, count)));
        let open = |queue| {
            let mut nic = Self::on_own_port(api, &device, Arc::clone(&port), queue)?;
            if let Some(exchange) = &exchange {
                let has_rule = port.steer(queue, first_port + queue);
                nic.steering = Some(Steering::new(api, nic.queue, Arc::clone(exchange), has_rule));
                nic.info.receive_frames = nic.info.receive_frames.min(INBOX_FRAMES);
            }
            Ok(nic)
        };
        (0..count).map(open).collect()
    }

    fn on_own_port(
        api: &'static Api,
        device: &Device,
        port: Arc<Port>,
        queue: u16,
    ) -> Result<Self, Error> {
        let mut nic = Self::new(api, port.queue(queue), Owner::Muslin { port, empty_polls: 0 })?;
        nic.kernel_peers = device.kind == Kind::AfPacket;
        let info = &mut nic.info;
        info.mac = device.own_mac(info.mac);
        info.receive_frames = device.receive_frames.unwrap_or(info.receive_frames);
        info.max_frame = info.max_frame.min(device.max_frame.unwrap_or(usize::MAX));
        Ok(nic)
    }

    /// Uses receive and transmit queue `queue` of a port that the application has started, with
    /// mbufs to send from `pool`. Dropping it frees the mbufs that it holds and closes nothing.
    ///
    /// Each frame that is not muslin's goes to `foreign`, which then owns its mbuf.
    ///
    /// # Safety
    ///
    /// While the result lives, the port must stay started, nothing else may use these two queues,
    /// and `pool` must be a live pool of packet mbufs. The threads that use the result must be free
    /// to use that pool and the receive queue's, as all are unless a pool is single-threaded.
    pub unsafe fn attach(
        port: u16,
        queue: u16,
        pool: NonNull<Mempool>,
        foreign: impl FnMut(NonNull<Mbuf>) + Send + 'static,
    ) -> Result<Self, Error> {
        let api = Api::load().map_err(Error::Load)?;
        let queue = Queue { pool: pool.as_ptr(), port, queue, private_pool: false };
        Self::new(api, queue, Owner::Application(Box::new(foreign)))
    }

    fn new(api: &'static Api, queue: Queue, owner: Owner) -> Result<Self, Error> {
        let mut found = QueueInfo::default();
        let described = {
            let _eal = Eal::lock();
            // SAFETY: the pool is live, and the shim checks the port and the queue.
            unsafe { (api.eal_running)() && (api.describe)(&queue, &mut found) == 0 }
        };
        if !described {
            return Err(Error::NoQueue { port: queue.port, queue: queue.queue });
        }
        let max_frame = (usize::from(found.mtu) + ETHERNET_HEADER).min(found.frame_room.into());
        if max_frame < MIN_FRAME {
            return Err(Error::FramesTooShort(max_frame));
        }
        let receive_frames = match found.descriptors {
            0 => DEFAULT_RECEIVE_FRAMES,
            descriptors => descriptors.into(),
        };
        Ok(Self {
            api,
            queue,
            info: NicInfo {
                mac: found.mac,
                max_frame,
                receive_frames,
                offloads_checksum: found.offload,
            },
            kernel_peers: false,
            received: Burst::EMPTY,
            spent: 0,
            outgoing: Burst::EMPTY,
            sent: 0,
            queued: 0,
            held: 0,
            refill: (found.pool_size / 4).clamp(1, BURST as u32) as u16,
            steering: None,
            owner,
        })
    }

    /// What the port has lost, as far as its driver counts.
    pub fn drops(&self) -> Drops {
        // SAFETY: the port is open while `self` lives.
        unsafe { (self.api.drops)(self.queue.port) }
    }

    /// What this queue has passed to the port's others.
    pub fn handovers(&self) -> Handovers {
        self.steering.as_ref().map(|steering| steering.handovers).unwrap_or_default()
    }

    /// Frees the last burst, and says how many frames the next one has.
    #[inline]
    fn next_burst(&mut self) -> usize {
        let spent = core::mem::take(&mut self.spent);
        let count = match &mut self.steering {
            // SAFETY: the queue is ours, and the first `spent` mbufs are ours and not borrowed.
            None => unsafe { self.received.receive(self.api, &self.queue, spent) },
            Some(steering) => steering.next_burst(&mut self.received, spent),
        };
        if let (0, Owner::Muslin { port, empty_polls }) = (count, &mut self.owner) {
            port.idle(empty_polls);
        }
        count
    }

    /// Sends the mbufs in hand, all of which are full, and takes empty ones.
    fn renew_outgoing(&mut self) -> bool {
        if !self.flush() {
            return false;
        }
        let (mbufs, views) = (self.outgoing.mbufs.as_mut_ptr(), self.outgoing.views.as_mut_ptr());
        // SAFETY: the pool is live, and both arrays hold `refill` entries, none of them in use.
        self.held = unsafe { (self.api.allocate)(&self.queue, mbufs, views, self.refill) }.into();
        (self.sent, self.queued) = (0, 0);
        self.held > 0
    }
}

impl Nic for Dpdk {
    fn info(&self) -> NicInfo {
        self.info
    }

    fn link_up(&mut self) -> bool {
        if let Owner::Muslin { port, .. } = &self.owner {
            port.redial_if_due();
        }
        // SAFETY: the port is open while `self` lives.
        unsafe { (self.api.link_up)(self.queue.port) }
    }

    #[inline]
    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let count = self.next_burst();
        for index in 0..count {
            let (mbuf, view) = (self.received.mbufs[index], self.received.views[index]);
            // muslin's frames fit one mbuf.
            let verdict = if view.chained {
                Verdict::Foreign
            } else {
                // SAFETY: the driver gave up this mbuf, whose data is `len` bytes at `data`. It is
                // freed or handed on only after `deliver`, which cannot keep the borrow, returns.
                let bytes = unsafe { slice::from_raw_parts_mut(view.data, view.len.into()) };
                let checksum_verified =
                    view.checksum_verified || self.kernel_peers && has_unfinished_checksum(bytes);
                deliver(Frame { bytes, checksum_verified })
            };
            match (verdict, &mut self.steering, &mut self.owner, NonNull::new(mbuf)) {
                (Verdict::Foreign, Some(steering), ..) => steering.redirect(Parcel(mbuf, view)),
                (Verdict::Foreign, _, Owner::Application(foreign), Some(mbuf)) => foreign(mbuf),
                _ => {
                    self.received.mbufs[self.spent] = mbuf;
                    self.spent += 1;
                }
            }
        }
        count
    }

    #[inline]
    fn reserve(&mut self) -> Option<&mut [u8]> {
        if self.queued == self.held && !self.renew_outgoing() {
            return None;
        }
        let data = self.outgoing.views[self.queued].data;
        // SAFETY: this mbuf is ours until it is committed and sent, which takes `&mut self`. It has
        // at least `max_frame` bytes of room, in mapped pages, which are never uninitialised.
        Some(unsafe { slice::from_raw_parts_mut(data, self.info.max_frame) })
    }

    #[inline]
    fn commit(&mut self, len: usize, checksum: Checksum) {
        assert!(self.queued < self.held && len <= self.info.max_frame, "nothing so long reserved");
        let view = &mut self.outgoing.views[self.queued];
        view.len = len as u16;
        view.ip_offset = match checksum {
            Checksum::Complete => 0,
            Checksum::Udp { ip_offset } => ip_offset,
        };
        if let Some(steering) = &mut self.steering {
            let Burst { mbufs, views } = &mut self.outgoing;
            let view = View { checksum_verified: true, ..views[self.queued] };
            let parcel = Parcel(mbufs[self.queued], view);
            if parcel.frame().starts_with(&self.info.mac) {
                self.held -= 1;
                (mbufs[self.queued], views[self.queued]) = (mbufs[self.held], views[self.held]);
                return steering.hand_over(parcel);
            }
        }
        self.queued += 1;
    }

    #[inline]
    fn flush(&mut self) -> bool {
        if self.sent < self.queued {
            let mbufs = self.outgoing.mbufs[self.sent..].as_mut_ptr();
            let views = self.outgoing.views[self.sent..].as_ptr();
            let count = (self.queued - self.sent) as u16;
            // SAFETY: the queue is ours, as are these `count` mbufs, whose lengths
            // `commit` checked. Those that the device takes are never touched again.
            self.sent += usize::from(unsafe { (self.api.send)(&self.queue, mbufs, views, count) });
        }
        self.sent == self.queued
    }
}

impl Drop for Dpdk {
    fn drop(&mut self) {
        let spent = &mut self.received.mbufs[..self.spent];
        for mbufs in [spent, &mut self.outgoing.mbufs[self.sent..self.held]] {
            // SAFETY: these are the mbufs that are still ours. `owner` closes the port after this.
            unsafe { (self.api.free)(&self.queue, mbufs.as_mut_ptr(), mbufs.len() as u16) };
        }
    }
}
