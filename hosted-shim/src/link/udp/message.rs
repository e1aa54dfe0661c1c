//! The system calls that carry control messages.
//!
//! rustix has none of these control messages and no `recvmmsg`, nix's batches share one set of
//! control messages among all their destinations, and libc's wrappers are cancellation points,
//! which slows every poll.

use std::mem::{self, MaybeUninit};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use nix::libc::{self, c_int, cmsghdr, in_pktinfo, in6_pktinfo, iovec, mmsghdr, msghdr};
use nix::libc::{SYS_recvmmsg, SYS_recvmsg, SYS_sendmmsg, syscall};
use rustix::io::Errno;
use rustix::net::SocketAddrAny;
use rustix::net::addr::SocketAddrStorage;

/// The most packets in one system call.
pub(super) const BATCH: usize = 32;

/// Room for a segment size and a packet's local address, aligned for `cmsghdr`.
type Control = [u64; 8];
// SAFETY: `CMSG_SPACE` is arithmetic.
const _: () = unsafe {
    let needed = libc::CMSG_SPACE(4) + libc::CMSG_SPACE(size_of::<in6_pktinfo>() as u32);
    assert!(needed as usize <= size_of::<Control>());
};

/// One datagram, or several laid end to end, to send.
pub(super) struct Outgoing<'a> {
    /// The destination, unless the socket is connected.
    pub to: Option<SocketAddr>,
    /// The source address, unless the kernel picks it.
    pub from: Option<IpAddr>,
    pub bytes: &'a [u8],
    /// The length of every datagram but the last.
    pub segment: u16,
}

/// What the kernel says of a packet that it delivered.
pub(super) struct Arrival {
    pub from: SocketAddr,
    /// The local address, if the socket asked for it.
    pub to: Option<IpAddr>,
    pub len: usize,
    /// The length of every datagram but the last. Never 0.
    pub segment: usize,
}

/// What one header points to.
struct Parts {
    name: MaybeUninit<SocketAddrAny>,
    data: iovec,
    control: Control,
}

/// Sends up to [`BATCH`] packets in order, and says how many. An error is the first packet's.
pub(super) fn send<'a>(
    fd: BorrowedFd<'_>,
    packets: impl Iterator<Item = Outgoing<'a>>,
) -> Result<usize, Errno> {
    let mut parts = [const { MaybeUninit::<Parts>::uninit() }; BATCH];
    let mut headers = [const { MaybeUninit::<mmsghdr>::uninit() }; BATCH];
    let mut count = 0;
    for ((parts, header), packet) in parts.iter_mut().zip(&mut headers).zip(packets) {
        let data = iovec {
            iov_base: packet.bytes.as_ptr().cast_mut().cast(),
            iov_len: packet.bytes.len(),
        };
        let parts = parts.write(Parts { name: MaybeUninit::uninit(), data, control: [0; _] });

        let header = &mut header.write(empty_header()).msg_hdr;
        if let Some(to) = packet.to {
            let name = parts.name.write(to.into());
            header.msg_namelen = name.addr_len();
            header.msg_name = name.as_mut_ptr().cast();
        }
        header.msg_iov = &raw mut parts.data;
        header.msg_controllen = write_control(&mut parts.control, &packet) as _;
        header.msg_control = parts.control.as_mut_ptr().cast();
        count += 1;
    }
    // SAFETY: the first `count` headers are initialised. They point into `parts`, which has not
    // moved, and at bytes borrowed for `'a`, which the kernel only reads.
    let sent = unsafe { syscall(SYS_sendmmsg, fd.as_raw_fd(), headers.as_mut_ptr(), count, 0) };
    usize::try_from(sent).map_err(|_| Errno::from_raw_os_error(nix::errno::Errno::last_raw()))
}

/// Returns the length of what it wrote.
fn write_control(control: &mut Control, packet: &Outgoing<'_>) -> usize {
    let mut len = 0;
    if packet.bytes.len() > usize::from(packet.segment) {
        len = append(control, len, libc::SOL_UDP, libc::UDP_SEGMENT, packet.segment);
    }
    match packet.from {
        None => len,
        Some(IpAddr::V4(ip)) => {
            let source = libc::in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
            let info = in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: source, ipi_addr: source };
            append(control, len, libc::SOL_IP, libc::IP_PKTINFO, info)
        }
        Some(IpAddr::V6(ip)) => {
            let source = libc::in6_addr { s6_addr: ip.octets() };
            let info = in6_pktinfo { ipi6_addr: source, ipi6_ifindex: 0 };
            append(control, len, libc::SOL_IPV6, libc::IPV6_PKTINFO, info)
        }
    }
}

/// Writes a control message at byte `at`, and returns where the next one goes.
fn append<T>(control: &mut Control, at: usize, level: c_int, kind: c_int, value: T) -> usize {
    let size = size_of::<T>() as u32;
    // SAFETY: the assertion keeps the message within `control`, for which any bytes are valid.
    // `at` is 0 or an earlier result, so a sum of `CMSG_SPACE`s, which keeps the header aligned.
    unsafe {
        let end = at + libc::CMSG_SPACE(size) as usize;
        assert!(end <= size_of::<Control>());
        let header = control.as_mut_ptr().byte_add(at).cast::<cmsghdr>();
        (*header).cmsg_len = libc::CMSG_LEN(size) as _;
        (*header).cmsg_level = level;
        (*header).cmsg_type = kind;
        libc::CMSG_DATA(header).cast::<T>().write_unaligned(value);
        end
    }
}

/// A header for one buffer, with null pointers.
fn empty_header() -> mmsghdr {
    // SAFETY: it holds only integers and raw pointers, for which zero is valid.
    let mut header: mmsghdr = unsafe { mem::zeroed() };
    header.msg_hdr.msg_iovlen = 1;
    header
}

/// The headers of a batch of arrivals.
pub(super) struct Inbox {
    headers: [mmsghdr; BATCH],
    names: [MaybeUninit<SocketAddrStorage>; BATCH],
    data: [iovec; BATCH],
    controls: [Control; BATCH],
    /// How many headers the last call filled.
    filled: usize,
}

// SAFETY: its pointers are set afresh in each `receive`, and are followed only during that call.
unsafe impl Send for Inbox {}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            headers: [empty_header(); _],
            names: [const { MaybeUninit::zeroed() }; _],
            data: [iovec { iov_base: ptr::null_mut(), iov_len: 0 }; _],
            controls: [[0; _]; _],
            filled: 0,
        }
    }

    /// Takes a waiting packet into each buffer while there are any, and says how many.
    #[inline]
    pub(super) fn receive<const N: usize>(
        &mut self,
        fd: BorrowedFd<'_>,
        buffers: &mut [[u8; N]],
    ) -> usize {
        let parts = self.names.iter_mut().zip(&mut self.data).zip(&mut self.controls);
        let mut count = 0;
        for ((buffer, header), ((name, data), control)) in
            buffers.iter_mut().zip(&mut self.headers).zip(parts)
        {
            *data = iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: N };
            let header = &mut header.msg_hdr;
            header.msg_name = name.as_mut_ptr().cast();
            header.msg_namelen = size_of::<SocketAddrStorage>() as _;
            header.msg_iov = data;
            header.msg_control = control.as_mut_ptr().cast();
            header.msg_controllen = size_of::<Control>() as _;
            count += 1;
        }
        let (fd, headers) = (fd.as_raw_fd(), self.headers.as_mut_ptr());
        // SAFETY: the first `count` headers were just pointed at memory of the stated lengths,
        // all of which this call borrows exclusively.
        let filled = unsafe {
            if count == 1 {
                let len = syscall(SYS_recvmsg, fd, &raw mut (*headers).msg_hdr, 0);
                (*headers).msg_len = len as _;
                (len >= 0).into()
            } else {
                syscall(SYS_recvmmsg, fd, headers, count, 0, ptr::null::<()>())
            }
        };
        // Either nothing waits, or a connected socket had an ICMP error, which anyone can forge.
        self.filled = usize::try_from(filled).unwrap_or(0);
        self.filled
    }

    /// Describes a packet of the last batch, unless it was cut short.
    #[inline]
    pub(super) fn arrival(&self, index: usize) -> Option<Arrival> {
        let mmsghdr { msg_hdr: header, msg_len } = self.headers[..self.filled].get(index)?;
        if header.msg_flags & (libc::MSG_TRUNC | libc::MSG_CTRUNC) != 0 {
            return None;
        }
        // SAFETY: the kernel filled this slot's name with an address of that length.
        let from = unsafe { SocketAddrAny::read(self.names[index].as_ptr(), header.msg_namelen) };
        let len = *msg_len as usize;
        let mut arrival = Arrival { from: from.try_into().ok()?, to: None, len, segment: len };

        let control = self.controls[index].as_ptr().cast_mut().cast();
        let mut header: msghdr = *header;
        header.msg_control = control;
        // SAFETY: the kernel wrote `msg_controllen` bytes of whole control messages there, which
        // the macros stay within. Each one's level and type say what its data is.
        unsafe {
            let mut message = libc::CMSG_FIRSTHDR(&header);
            while !message.is_null() {
                let data = libc::CMSG_DATA(message);
                match ((*message).cmsg_level, (*message).cmsg_type) {
                    (libc::SOL_UDP, libc::UDP_GRO) => {
                        arrival.segment = data.cast::<c_int>().read_unaligned() as usize;
                    }
                    (libc::SOL_IP, libc::IP_PKTINFO) => {
                        let ip = data.cast::<in_pktinfo>().read_unaligned().ipi_spec_dst.s_addr;
                        arrival.to = Some(Ipv4Addr::from(ip.to_ne_bytes()).into());
                    }
                    (libc::SOL_IPV6, libc::IPV6_PKTINFO) => {
                        let ip = data.cast::<in6_pktinfo>().read_unaligned().ipi6_addr.s6_addr;
                        arrival.to = Some(Ipv6Addr::from(ip).to_canonical());
                    }
                    _ => {}
                }
                message = libc::CMSG_NXTHDR(&header, message);
            }
        }
        arrival.segment = arrival.segment.max(1);
        Some(arrival)
    }
}
