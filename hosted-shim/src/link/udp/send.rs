//! Lays datagrams end to end, and sends each run of them to one peer as a single packet.

use std::os::fd::{AsFd, BorrowedFd};

use muslin_core::link::{MAX_DATAGRAM, Path};
use rustix::io::Errno;
use rustix::net::{SendFlags, send, sendto};

use super::Offload;
use super::attention::{Attention, Inlet};
use super::direct::Direct;
use super::hops::Hops;
use super::message::{self, BATCH, Outgoing};
use crate::link::Drops;

/// The most UDP payload in one packet: 64 KiB, less the Ethernet, VLAN, IPv6 and UDP headers. The
/// kernel would cut a longer one up before the device, whose limit counts them all.
const MAX_PACKET: usize = 65_535 - 66;

/// `UDP_MAX_SEGMENTS` in the oldest kernels.
const MAX_SEGMENTS: usize = 64;

/// Consecutive datagrams along one path, all but the last of one length.
#[derive(Clone, Copy)]
struct Run {
    path: Path,
    start: usize,
    len: usize,
    segment: usize,
    datagrams: usize,
    /// The kernel refused it whole, so its datagrams go one at a time.
    split: bool,
}

impl Run {
    /// A connected socket needs no `hops`.
    fn outgoing<'a>(&self, buffer: &'a [u8], hops: Option<&Hops>) -> Outgoing<'a> {
        let (to, from) = hops.map(|hops| hops.resolve(&self.path)).unzip();
        let len = if self.split { self.len.min(self.segment) } else { self.len };
        let bytes = &buffer[self.start..][..len];
        Outgoing { to, from: from.flatten(), bytes, segment: self.segment as u16 }
    }
}

pub(super) struct Sender {
    /// Holds one full packet, and room to reserve beyond it.
    buffer: Box<[u8]>,
    /// The bytes of `buffer` in use.
    end: usize,
    /// At most `BATCH`, for which it has the capacity.
    runs: Vec<Run>,
    /// The first run that the kernel has not taken.
    next: usize,
    reserved: Option<Path>,
    max_segments: usize,
    drops: Drops,
}

impl Sender {
    pub(super) fn new(offload: Offload) -> Self {
        Self {
            buffer: vec![0; MAX_PACKET + MAX_DATAGRAM].into(),
            end: 0,
            runs: Vec::with_capacity(BATCH),
            next: 0,
            reserved: None,
            max_segments: if offload == Offload::On { MAX_SEGMENTS } else { 1 },
            drops: Drops::default(),
        }
    }

    pub(super) fn drops(&self) -> Drops {
        self.drops
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether it must be flushed before the next datagram, assumed to be like the last ones.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.runs.len() == BATCH
            || self.runs.last().is_some_and(|run| self.end + run.segment > MAX_PACKET)
    }

    /// Must not be full.
    #[inline(always)]
    pub(super) fn reserve(&mut self, path: &Path) -> &mut [u8] {
        if self.is_empty() {
            self.end = 0;
        }
        self.reserved = Some(*path);
        &mut self.buffer[self.end..][..MAX_DATAGRAM]
    }

    #[inline(always)]
    pub(super) fn commit(&mut self, len: usize) {
        let Some(path) = self.reserved.take() else { return };
        assert!(len <= MAX_DATAGRAM, "committed more than was reserved");
        match self.runs.last_mut() {
            Some(run)
                if run.path == path
                    && (1..=run.segment).contains(&len)
                    && run.len == run.datagrams * run.segment
                    && run.datagrams < self.max_segments =>
            {
                run.len += len;
                run.datagrams += 1;
            }
            _ => {
                let start = self.end;
                self.runs.push(Run { path, start, len, segment: len, datagrams: 1, split: false });
            }
        }
        self.end += len;
    }

    /// Returns false if the socket's buffer filled up. Any other error loses only its own packet.
    pub(super) fn flush(
        &mut self,
        main: BorrowedFd<'_>,
        direct: &mut Direct,
        attention: &mut Attention,
        hops: &Hops,
    ) -> bool {
        while let Some(&run) = self.runs.get(self.next) {
            let is_direct = direct.carries(&run.path);
            attention.expect(if is_direct { Inlet::Direct } else { Inlet::Main });
            let (fd, hops) = if is_direct { (direct.as_fd(), None) } else { (main, Some(hops)) };
            let waiting = &self.runs[self.next..];
            let alike = |next: &&Run| !run.split && direct.carries(&next.path) == is_direct;
            let count = 1 + waiting[1..].iter().take_while(alike).count();
            match self.send(fd, &waiting[..count], hops) {
                Ok(_) if run.split => self.pass_datagram(),
                Ok(runs) => self.next += runs,
                Err(Errno::AGAIN) => return false,
                // It may be news of an earlier packet, which only a connected socket is given.
                Err(_) if is_direct => direct.stand_down(),
                // EIO: the device or an IPsec policy cannot segment. The others: the segments
                // exceed the MTU, though a shorter last one may not.
                Err(error @ (Errno::IO | Errno::INVAL | Errno::MSGSIZE))
                    if run.datagrams > 1 && !run.split =>
                {
                    self.runs[self.next].split = true;
                    if error == Errno::IO {
                        self.max_segments = 1;
                    }
                }
                Err(error) if run.split => {
                    *self.counter(error) += 1;
                    self.pass_datagram();
                }
                Err(error) => {
                    *self.counter(error) += run.datagrams as u64;
                    self.next += 1;
                }
            }
        }
        self.runs.drain(..).for_each(|run| direct.vote(&run.path));
        self.next = 0;
        true
    }

    /// Makes one system call, and says how many packets it took.
    fn send(&self, fd: BorrowedFd<'_>, runs: &[Run], hops: Option<&Hops>) -> Result<usize, Errno> {
        if let [run @ Run { datagrams: 1, .. }] = runs
            && let Outgoing { to, from: None, bytes, .. } = run.outgoing(&self.buffer, hops)
        {
            // The cheapest calls: the kernel copies no headers in.
            let flags = SendFlags::empty();
            return to
                .map_or_else(|| send(fd, bytes, flags), |to| sendto(fd, bytes, flags, &to))
                .map(|_| 1);
        }
        message::send(fd, runs.iter().map(|run| run.outgoing(&self.buffer, hops)))
    }

    /// Moves past the first datagram of a split run.
    fn pass_datagram(&mut self) {
        let run = &mut self.runs[self.next];
        if run.datagrams == 1 {
            self.next += 1;
        } else {
            run.start += run.segment;
            run.len -= run.segment;
            run.datagrams -= 1;
        }
    }

    fn counter(&mut self, error: Errno) -> &mut u64 {
        match error {
            Errno::NETUNREACH | Errno::HOSTUNREACH | Errno::NETDOWN | Errno::HOSTDOWN => {
                &mut self.drops.send_unreachable
            }
            Errno::PERM | Errno::ACCESS => &mut self.drops.send_forbidden,
            Errno::MSGSIZE => &mut self.drops.send_too_long,
            _ => &mut self.drops.send_failed,
        }
    }
}
