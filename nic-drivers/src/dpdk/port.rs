//! A port that muslin opened, and so must keep running and close.

use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;
use std::ffi::CString;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::string::{String, ToString};
use std::sync::Mutex;
use std::time::Instant;
use std::{format, fs};

use muslin_dpdk_sys::{Api, Log, Queue};

use super::Error;
use super::device::{Device, Kind};
use super::eal::{Eal, checked, logged};

/// How often a memif client looks for a server that is absent or may have left.
const REDIAL_INTERVAL: Duration = Duration::from_millis(20);
/// How long a memif's handshake may take.
const HANDSHAKE_TIME: Duration = Duration::from_secs(2);
/// A memif client reads the clock once in this many empty polls.
const POLLS_PER_CLOCK_READ: u8 = 32;

pub(super) struct Port {
    api: &'static Api,
    /// The first of its queues.
    queue: Queue,
    /// Only a memif client without a server is stopped.
    stopped: AtomicBool,
    /// Any queue that is idle may redial. None waits for the lock.
    redial: Option<Mutex<Redial>>,
}

// SAFETY: the pool is tied to no thread, and the port is controlled only under the EAL's lock.
unsafe impl Send for Port {}
// SAFETY: likewise; a shared `Port` never uses the pool.
unsafe impl Sync for Port {}

/// memif's driver connects once, when it starts. To connect again, the port is restarted.
struct Redial {
    next_look: Instant,
    /// Until then, a link that is down may yet come up.
    handshake_ends: Instant,
}

impl Port {
    pub(super) fn open(api: &'static Api, device: &Device) -> Result<Self, Error> {
        let refused =
            |step| move |cause| Error::Refused { step, device: device.name.clone(), cause };
        let port = plug_in(api, device)?;
        let queue = Queue { pool: ptr::null_mut(), port, queue: 0, private_pool: true };
        // From here on, an error drops `this` and so unplugs the device.
        let mut this = Self { api, queue, stopped: AtomicBool::new(false), redial: None };
        {
            let _eal = Eal::lock();
            // SAFETY: the port was just plugged in, and is nobody else's.
            checked(api, || unsafe { (api.configure)(&mut this.queue, &device.config) })
                .map_err(refused("configure"))?;
        }
        if device.is_memif_client() {
            let now = Instant::now();
            this.redial = Some(Mutex::new(Redial { next_look: now, handshake_ends: now }));
            this.redial_if_due();
        } else {
            let _eal = Eal::lock();
            // SAFETY: the port is configured, and not yet polled.
            checked(api, || unsafe { (api.start)(port) }).map_err(refused("start"))?;
        }
        Ok(this)
    }

    pub(super) fn queue(&self, queue: u16) -> Queue {
        Queue { queue, ..self.queue }
    }

    /// Asks the device to put datagrams for `udp_port` on `queue`, and says whether it will.
    pub(super) fn steer(&self, queue: u16, udp_port: u16) -> bool {
        let (_eal, mut ignored) = (Eal::lock(), Log::EMPTY);
        // SAFETY: the port is open, and its driver checks the queue's number.
        logged(self.api, &mut ignored, || unsafe { (self.api.steer)(&self.queue(queue), udp_port) })
    }

    /// Notes a poll that found nothing, in the queue's own count of them.
    #[inline]
    pub(super) fn idle(&self, empty_polls: &mut u8) {
        if self.redial.is_some() {
            *empty_polls = (*empty_polls + 1) % POLLS_PER_CLOCK_READ;
            if *empty_polls == 0 || self.stopped.load(Ordering::Relaxed) {
                self.redial_if_due();
            }
        }
    }

    /// Connects a memif client that has no server, unless it tried a moment ago.
    pub(super) fn redial_if_due(&self) {
        let Some(Ok(mut redial)) = self.redial.as_ref().map(Mutex::try_lock) else { return };
        let (api, port, now) = (self.api, self.queue.port, Instant::now());
        if now < redial.next_look {
            return;
        }
        redial.next_look = now + REDIAL_INTERVAL;
        // SAFETY: the port is open.
        if unsafe { (api.link_up)(port) } {
            redial.handshake_ends = now;
        } else if now >= redial.handshake_ends {
            let (_eal, mut ignored) = (Eal::lock(), Log::EMPTY);
            // SAFETY: the port is configured, and the shim keeps bursts out.
            let started = logged(api, &mut ignored, || unsafe { (api.start)(port) }) == 0;
            self.stopped.store(!started, Ordering::Relaxed);
            if started {
                redial.handshake_ends = now + HANDSHAKE_TIME;
            }
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let (_eal, mut ignored) = (Eal::lock(), Log::EMPTY);
        // SAFETY: the port and the pool are ours, and every user of them has gone.
        logged(self.api, &mut ignored, || unsafe { (self.api.close)(&self.queue) });
    }
}

/// Starts the EAL if need be, probes the device, and returns its port's number.
fn plug_in(api: &Api, device: &Device) -> Result<u16, Error> {
    let name = &device.name;
    let refused = |cause| Error::Refused { step: "open", device: name.clone(), cause };
    let c_string = |text: String| CString::new(text).map_err(|cause| refused(cause.to_string()));
    let (c_name, arguments) = (c_string(name.clone())?, c_string(device.to_string())?);
    // SAFETY: called only once the EAL runs, with a string that outlives the call.
    let find_port = || u16::try_from(unsafe { (api.find_port)(c_name.as_ptr()) }).ok();

    let mut eal = Eal::lock();
    let pci = device.kind == Kind::Pci;
    // Checked first, since a typing error would otherwise use up the EAL's one start.
    if pci && !Path::new("/sys/bus/pci/devices").join(name).exists() {
        return Err(Error::NoPciDevice(name.clone()));
    }
    if pci && matches!(*eal, Eal::Started { pci: false }) {
        return Err(Error::PciAfterVirtual(name.clone()));
    }
    if !eal.start(api, pci.then_some(&arguments))? {
        if find_port().is_some() {
            return Err(Error::AlreadyOpen(name.clone()));
        }
        if let Some(file) = device.listening_file() {
            remove_stale_socket(file);
        }
        // SAFETY: the EAL runs, and the string outlives the call.
        checked(api, || unsafe { (api.probe)(arguments.as_ptr()) })
            .map_err(|cause| refused(format!("{cause}; {}", advice(device.kind))))?;
    }
    find_port().ok_or_else(|| refused(format!("it gave no port; {}", advice(device.kind))))
}

fn advice(kind: Kind) -> &'static str {
    match kind {
        Kind::Pci => "check that it is bound to a DPDK driver (`dpdk-devbind.py --status`)",
        Kind::Tap => "a tap needs CAP_NET_ADMIN and /dev/net/tun",
        Kind::AfPacket => "af_packet needs CAP_NET_RAW and an existing interface",
        Kind::Memif => {
            "check its role, and that the socket's directory exists and its name is free"
        }
        Kind::Null | Kind::Other => {
            "check its name and arguments, and that its driver is installed"
        }
    }
}

/// Removes the socket file of a server that was killed, which would stop the next one.
fn remove_stale_socket(file: &str) {
    let is_socket = fs::symlink_metadata(file).is_ok_and(|file| file.file_type().is_socket());
    // A live server's socket is of another type, so it gives another error and notices nothing.
    let nobody_listens = || {
        let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(file));
        connected.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    if is_socket && nobody_listens() {
        // If the file stays, the driver fails and says why.
        let _ = fs::remove_file(file);
    }
}
