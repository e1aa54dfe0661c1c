//! Several links, each with a UDP port, on one device and IP address.

use core::ops::Deref;

use spin::mutex::SpinMutex;
use zerocopy::{FromBytes, IntoBytes};

use super::headers::{Arp, ETHERTYPE_ARP, ETHERTYPE_IPV4, Envelope, Ipv4Header, UdpHeader};
use super::queue::{self, FrameQueue};
use crate::link::{Checksum, Frame, Nic, NicInfo, Verdict};

/// How many links can share a device.
const MAX_SHARES: usize = 16;

/// What an inbox adds to a frame: its length, and whether its checksum is vouched for.
const INBOX_OVERHEAD: usize = queue::OVERHEAD + 1;

/// A device that up to 16 [`Ethernet`](super::Ethernet) links use, each through a [`NicShare`].
///
/// The links have one IP address and VLAN. Whichever is polled takes the device's frames: it reads
/// its own in place, answers ARP and ping, and copies the others' to their inboxes. A frame that is
/// sent is copied once, and one for a link on the same device never reaches the wire.
///
/// A spin lock guards the device, so links may be polled from several cores, but not from an
/// interrupt handler, nor from within one another's `receive`.
pub struct SharedNic<N, B> {
    info: NicInfo,
    hub: SpinMutex<Hub<N, B>>,
}

struct Hub<N, B> {
    nic: N,
    inboxes: Inboxes<B>,
}

struct Inboxes<B> {
    open: [Option<Inbox<B>>; MAX_SHARES],
    overflowed: u64,
}

struct Inbox<B> {
    port: u16,
    /// Each frame follows a byte that is 1 if its checksum is vouched for.
    frames: FrameQueue<B>,
}

/// Why a device cannot be shared with one more link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ShareError {
    /// Another link has the port.
    #[error("UDP port {0} is already in use on this device")]
    PortInUse(u16),
    /// The device has all the links that it can take.
    #[error("the device already has {MAX_SHARES} links; close one first")]
    Full,
    /// A buffer cannot hold the device's longest frame.
    #[error("a buffer of {len} bytes cannot hold a frame; supply at least {min}")]
    BufferTooSmall {
        /// The shorter buffer's length.
        len: usize,
        /// The least that works.
        min: usize,
    },
}

impl<N: Nic, B: AsMut<[u8]>> SharedNic<N, B> {
    /// Prepares `nic` for [`NicShare::open`].
    pub fn new(nic: N) -> Self {
        let inboxes = Inboxes { open: [const { None }; MAX_SHARES], overflowed: 0 };
        Self { info: nic.info(), hub: SpinMutex::new(Hub { nic, inboxes }) }
    }

    /// Runs `action` on the device, while every link waits.
    pub fn with_nic<R>(&self, action: impl FnOnce(&mut N) -> R) -> R {
        action(&mut self.hub.lock().nic)
    }

    /// How many frames found their link's inbox full.
    pub fn overflowed(&self) -> u64 {
        self.hub.lock().inboxes.overflowed
    }
}

/// Which links need a frame.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    Port(u16),
    /// It is an ARP reply or announcement, which any of them may be waiting for.
    All,
    Any,
}

impl Audience {
    /// Who needs `frame`, and whether it is addressed to the device at `mac` alone.
    fn of(frame: &mut [u8], mac: [u8; 6]) -> (Self, bool) {
        let Some((envelope, packet)) = Envelope::open(frame) else { return (Self::Any, false) };
        let is_local = *envelope.destination == mac;
        let audience = match envelope.ethertype {
            ETHERTYPE_IPV4 if is_local => Ipv4Header::ref_from_prefix(packet)
                .ok()
                .and_then(|(ip, rest)| UdpHeader::find(ip, rest))
                .map(|udp| Self::Port(udp.destination.get())),
            ETHERTYPE_ARP => Arp::ref_from_prefix(packet)
                .is_ok_and(|(arp, _)| arp.operation == Arp::REPLY || arp.sender_ip == arp.target_ip)
                .then_some(Self::All),
            _ => None,
        };
        (audience.unwrap_or(Self::Any), is_local)
    }
}

impl<B: AsMut<[u8]>> Inboxes<B> {
    fn of(&mut self, port: u16) -> Option<&mut FrameQueue<B>> {
        let inbox = self.open.iter_mut().flatten().find(|inbox| inbox.port == port)?;
        Some(&mut inbox.frames)
    }

    /// Copies `frame` to its `audience`, except the link at `own_port`. Returns whether it has one.
    fn post(&mut self, audience: Audience, own_port: u16, frame: &Frame<'_>) -> bool {
        let mut wanted = false;
        for Inbox { port, frames } in self.open.iter_mut().flatten() {
            if *port == own_port
                || !(audience == Audience::All || audience == Audience::Port(*port))
            {
                continue;
            }
            wanted = true;
            let copied = frames.commit(1 + frame.bytes.len()).and_then(|room| {
                let (verified, room) = room.split_first_mut()?;
                *verified = frame.checksum_verified.into();
                frame.bytes.write_to(room).ok()
            });
            self.overflowed += u64::from(copied.is_none());
        }
        wanted
    }
}

/// One link's use of a [`SharedNic`], which `P` (a reference or an `Arc`) points to. Dropping it
/// frees its port.
pub struct NicShare<P: Deref<Target = SharedNic<N, B>>, N, B> {
    shared: P,
    port: u16,
    inbox_frames: usize,
    /// The frame being written. The device's own room cannot be lent without holding the lock.
    outgoing: B,
    /// Set while `outgoing` holds a committed frame that the device has not taken.
    unsent: Option<(usize, Checksum)>,
}

impl<P: Deref<Target = SharedNic<N, B>>, N: Nic, B: AsMut<[u8]>> NicShare<P, N, B> {
    /// Claims the datagrams for `port`. Those that other links take from the device wait in
    /// `inbox`, whose size limits what peers keep in flight. `outgoing` holds one frame.
    ///
    /// # Errors
    /// If the port is taken, the device has no share left, or a buffer is shorter than a frame.
    pub fn open(shared: P, port: u16, mut inbox: B, mut outgoing: B) -> Result<Self, ShareError> {
        let max_frame = shared.info.max_frame;
        let inbox_len = inbox.as_mut().len();
        for (len, min) in
            [(inbox_len, max_frame + INBOX_OVERHEAD), (outgoing.as_mut().len(), max_frame)]
        {
            if len < min {
                return Err(ShareError::BufferTooSmall { len, min });
            }
        }
        {
            let inboxes = &mut shared.hub.lock().inboxes;
            if inboxes.of(port).is_some() {
                return Err(ShareError::PortInUse(port));
            }
            let free =
                inboxes.open.iter_mut().find(|slot| slot.is_none()).ok_or(ShareError::Full)?;
            *free = Some(Inbox { port, frames: FrameQueue::new(inbox) });
        }
        let inbox_frames = inbox_len / max_frame.saturating_add(INBOX_OVERHEAD);
        Ok(Self { shared, port, inbox_frames, outgoing, unsent: None })
    }

    /// Passes on the committed frame, if there is one. Returns whether `outgoing` is now free.
    fn hand_over(&mut self) -> bool {
        let Some((len, checksum)) = self.unsent.take() else { return true };
        let Some(bytes) = self.outgoing.as_mut().get_mut(..len) else { return true };
        let (audience, is_local) = Audience::of(bytes, self.shared.info.mac);
        let Hub { nic, inboxes } = &mut *self.shared.hub.lock();
        if is_local {
            inboxes.post(audience, self.port, &Frame { bytes, checksum_verified: true });
        } else if nic.reserve().is_some_and(|room| bytes.write_to_prefix(room).is_ok()) {
            nic.commit(len, checksum);
        } else {
            self.unsent = Some((len, checksum));
        }
        self.unsent.is_none()
    }
}

impl<P: Deref<Target = SharedNic<N, B>>, N: Nic, B: AsMut<[u8]>> Nic for NicShare<P, N, B> {
    fn info(&self) -> NicInfo {
        let info = self.shared.info;
        NicInfo { receive_frames: info.receive_frames.min(self.inbox_frames), ..info }
    }

    fn link_up(&mut self) -> bool {
        self.shared.with_nic(N::link_up)
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let Hub { nic, inboxes } = &mut *self.shared.hub.lock();
        let mut taken = 0;
        if let Some(inbox) = inboxes.of(self.port) {
            while let Some([verified, bytes @ ..]) = inbox.pop() {
                deliver(Frame { bytes, checksum_verified: *verified == 1 });
                taken += 1;
            }
        }
        taken
            + nic.receive(|frame| match Audience::of(frame.bytes, self.shared.info.mac).0 {
                Audience::Port(port) if port == self.port => deliver(frame),
                audience => {
                    if inboxes.post(audience, self.port, &frame) && audience != Audience::All {
                        Verdict::Consumed
                    } else {
                        deliver(frame)
                    }
                }
            })
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        self.hand_over().then(|| self.outgoing.as_mut())
    }

    fn commit(&mut self, len: usize, checksum: Checksum) {
        self.unsent = Some((len.min(self.shared.info.max_frame), checksum));
        self.hand_over();
    }

    fn flush(&mut self) -> bool {
        self.hand_over() & self.shared.with_nic(N::flush)
    }
}

impl<P: Deref<Target = SharedNic<N, B>>, N, B> Drop for NicShare<P, N, B> {
    fn drop(&mut self) {
        for slot in &mut self.shared.hub.lock().inboxes.open {
            slot.take_if(|inbox| inbox.port == self.port);
        }
    }
}
