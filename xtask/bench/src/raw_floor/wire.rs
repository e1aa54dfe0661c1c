//! Packets with a one-byte kind and no protocol, as raw frames or as UDP datagrams.

use muslin_core::link::{Link, Path};
use muslin_core::{Address, Instant};
use muslin_hosted::link::AnyLink;

/// A server answers whoever spoke last.
pub trait Wire {
    /// The longest packet.
    fn max_packet(&mut self) -> usize;
    /// Queues `kind` and then `payload`, unless the device is full.
    fn send(&mut self, kind: u8, payload: &[u8]) -> bool;
    fn flush(&mut self);
    /// Hands over the kind and payload of each packet in one burst.
    fn receive(&mut self, deliver: impl FnMut(u8, &[u8]));
}

/// The kind, and a byte that keeps payloads aligned behind an Ethernet header.
pub const HEADER: usize = 2;

fn write(room: &mut [u8], kind: u8, payload: &[u8]) -> usize {
    room[0] = kind;
    room[HEADER..][..payload.len()].copy_from_slice(payload);
    HEADER + payload.len()
}

pub struct Datagrams {
    link: AnyLink,
    peer: Path,
    /// When it was opened, until the peer has spoken. Only ARP needs the time.
    opened: Option<std::time::Instant>,
}

impl Datagrams {
    pub fn new(link: AnyLink, address: Address) -> Self {
        let opened = Some(std::time::Instant::now());
        Self { link, peer: Path { address, ..Path::default() }, opened }
    }
}

impl Wire for Datagrams {
    fn max_packet(&mut self) -> usize {
        self.link.max_datagram_to(&self.peer.address)
    }

    fn send(&mut self, kind: u8, payload: &[u8]) -> bool {
        let Ok(room) = self.link.reserve(&mut self.peer) else { return false };
        let len = write(room, kind, payload);
        self.link.commit(len);
        true
    }

    fn flush(&mut self) {
        self.link.flush();
    }

    fn receive(&mut self, mut deliver: impl FnMut(u8, &[u8])) {
        let now = Instant::ZERO + self.opened.map(|opened| opened.elapsed()).unwrap_or_default();
        self.link.receive(now, |path, datagram| {
            if let [kind, _, payload @ ..] = datagram {
                (self.peer, self.opened) = (*path, None);
                deliver(*kind, payload);
            }
        });
        if self.opened.is_some() {
            self.link.flush();
        }
    }
}

pub use frames::Frames;

mod frames {
    use muslin_core::link::{Checksum, Nic, Verdict};

    use super::{HEADER, Wire, write};

    const ETHERNET: usize = 14;
    /// IEEE 802's type for local experiments.
    const ETHERTYPE: [u8; 2] = [0x88, 0xb5];

    pub struct Frames<N> {
        nic: N,
        /// To everyone, until the peer has spoken.
        header: [u8; ETHERNET],
    }

    impl<N: Nic> Frames<N> {
        pub fn new(nic: N) -> Self {
            let mut header = [0xff; ETHERNET];
            header[6..12].copy_from_slice(&nic.info().mac);
            header[12..].copy_from_slice(&ETHERTYPE);
            Self { nic, header }
        }
    }

    impl<N: Nic> Wire for Frames<N> {
        fn max_packet(&mut self) -> usize {
            self.nic.info().max_frame - ETHERNET
        }

        fn send(&mut self, kind: u8, payload: &[u8]) -> bool {
            let Some(room) = self.nic.reserve() else { return false };
            room[..ETHERNET].copy_from_slice(&self.header);
            let len = ETHERNET + write(&mut room[ETHERNET..], kind, payload);
            self.nic.commit(len, Checksum::Complete);
            true
        }

        fn flush(&mut self) {
            self.nic.flush();
        }

        fn receive(&mut self, mut deliver: impl FnMut(u8, &[u8])) {
            self.nic.receive(|frame| {
                let Some((header, payload)) = frame.bytes.split_at_checked(ETHERNET + HEADER)
                else {
                    return Verdict::Foreign;
                };
                if header[12..ETHERNET] != ETHERTYPE {
                    return Verdict::Foreign;
                }
                self.header[..6].copy_from_slice(&header[6..12]);
                deliver(header[ETHERNET], payload);
                Verdict::Consumed
            });
        }
    }
}
