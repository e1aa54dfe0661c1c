//! A link that writes what another carries to a pcap file.

use std::error::Error;
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter};
use std::net::{IpAddr, Ipv6Addr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, PathBuf};
use std::time::UNIX_EPOCH;

use etherparse::PacketBuilder;
use muslin_core::link::{Blocked, Link, MAX_DATAGRAM, Path};
use muslin_core::{Address, Instant};
use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};

use super::{AnyLink, OpenError};

const TIME_TO_LIVE: u8 = 64;

/// A link and the file that records its datagrams. [`AnyLink::capture`] makes one.
///
/// Not every link has frames to show, so each datagram is given IP and UDP headers here.
pub struct Capture {
    pub(super) link: AnyLink,
    recorder: Recorder,
    /// The datagram being written, and its way. A link gives no view of what was committed.
    draft: Box<[u8]>,
    draft_path: Path,
}

struct Recorder {
    name: PathBuf,
    /// None once a write has failed.
    file: Option<PcapWriter<BufWriter<File>>>,
    packet: Vec<u8>,
}

impl Capture {
    pub(super) fn new(link: AnyLink, wanted: &path::Path) -> Result<Self, OpenError> {
        let failed = |cause| OpenError::Capture { path: wanted.into(), cause };
        let (name, file) = claim_file(wanted).map_err(failed)?;
        let header = PcapHeader {
            datalink: DataLink::RAW,
            ts_resolution: PcapTsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        let file = PcapWriter::with_header(BufWriter::new(file), header)
            .and_then(|mut file| file.flush().map(|()| file))
            .map_err(|error| failed(io::Error::other(root_cause(&error))))?;
        log::info!("capturing to {name:?}");
        Ok(Self {
            link,
            recorder: Recorder { name, file: Some(file), packet: Vec::new() },
            draft: vec![0; MAX_DATAGRAM].into(),
            draft_path: Path::default(),
        })
    }

    /// The file, which may be a numbered sibling of the one that was asked for.
    pub fn file(&self) -> &path::Path {
        &self.recorder.name
    }

    /// Not generic, since it calls back into [`AnyLink`], nor inlined into the other links' path.
    #[cold]
    fn receive_recorded(
        &mut self,
        now: Instant,
        deliver: &mut dyn FnMut(&Path, &mut [u8]),
    ) -> usize {
        let local = self.link.local_address();
        self.link.receive(now, |path, datagram| {
            self.recorder.record(path.address, local, datagram);
            deliver(path, datagram);
        })
    }
}

/// Opens the first of `x.pcap`, `x.1.pcap`, `x.2.pcap`… that is empty and that no other capture has.
fn claim_file(wanted: &path::Path) -> io::Result<(PathBuf, File)> {
    let (mut name, mut number) = (wanted.to_path_buf(), 0u64);
    loop {
        // It will hold the application's data, so others may not read it.
        let file = File::options().append(true).create(true).mode(0o600).open(&name)?;
        match file.try_lock() {
            Ok(()) if file.metadata()?.len() == 0 => return Ok((name, file)),
            Ok(()) | Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
        name = wanted.with_extension(number.to_string());
        name.add_extension(wanted.extension().unwrap_or_default());
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl Recorder {
    fn record(&mut self, from: Address, to: Address, datagram: &[u8]) {
        self.attempt(|file, packet| {
            let headers = match (from.ip(), to.ip()) {
                (IpAddr::V4(from), IpAddr::V4(to)) => {
                    PacketBuilder::ipv4(from.octets(), to.octets(), TIME_TO_LIVE)
                }
                (from, to) => PacketBuilder::ipv6(as_ipv6(from), as_ipv6(to), TIME_TO_LIVE),
            };
            packet.clear();
            headers.udp(from.port(), to.port()).write(packet, datagram)?;
            let packet = PcapPacket::new(UNIX_EPOCH.elapsed()?, packet.len() as u32, &packet[..])?;
            Ok(file.write_packet(&packet).map(drop)?)
        });
    }

    /// A full disk ends the capture, and not the traffic.
    fn attempt(
        &mut self,
        write: impl FnOnce(&mut PcapWriter<BufWriter<File>>, &mut Vec<u8>) -> Result<(), Box<dyn Error>>,
    ) {
        if let Some(Err(error)) = self.file.as_mut().map(|file| write(file, &mut self.packet)) {
            log::error!("the capture to {:?} has stopped: {}", self.name, root_cause(&*error));
            self.file = None;
        }
    }
}

fn as_ipv6(ip: IpAddr) -> [u8; 16] {
    Ipv6Addr::octets(&match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    })
}

impl Link for Capture {
    fn local_address(&self) -> Address {
        self.link.local_address()
    }

    fn max_datagram(&self) -> usize {
        self.link.max_datagram()
    }

    fn max_datagram_to(&mut self, to: &Address) -> usize {
        self.link.max_datagram_to(to)
    }

    fn receive_capacity(&self) -> usize {
        self.link.receive_capacity()
    }

    #[inline]
    fn receive(&mut self, now: Instant, mut deliver: impl FnMut(&Path, &mut [u8])) -> usize {
        self.receive_recorded(now, &mut deliver)
    }

    #[cold]
    fn reserve(&mut self, path: &mut Path) -> Result<&mut [u8], Blocked> {
        let len = self.link.reserve(path)?.len().min(self.draft.len());
        self.draft_path = *path;
        Ok(&mut self.draft[..len])
    }

    fn doubt(&mut self, path: &mut Path) {
        self.link.doubt(path);
    }

    #[cold]
    fn commit(&mut self, len: usize) {
        // The link lends the same room again.
        let Ok(room) = self.link.reserve(&mut self.draft_path) else { return };
        let datagram = &self.draft[..len];
        room[..len].copy_from_slice(datagram);
        self.link.commit(len);
        self.recorder.record(self.link.local_address(), self.draft_path.address, datagram);
    }

    /// The file is whole after every poll, so it outlives a crash and can be read meanwhile.
    #[cold]
    fn flush(&mut self) -> bool {
        let is_flushed = self.link.flush();
        self.recorder.attempt(|file, _| Ok(file.flush()?));
        is_flushed
    }
}
