//! Checks a device string, and adds the arguments that make each driver safe by default.

use core::fmt;
use core::ops::RangeInclusive;
use std::borrow::ToOwned;
use std::format;
use std::string::String;
use std::vec::Vec;

use muslin_dpdk_sys::PortConfig;

use super::Error;

/// The drivers that need care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Pci,
    Tap,
    Memif,
    AfPacket,
    Null,
    Other,
}

/// Known drivers and their arguments. Given an unknown one, some silently ignore them all.
const DRIVERS: [(&str, Kind, &str); 4] = [
    ("net_tap", Kind::Tap, "iface remote mac persist"),
    (
        "net_memif",
        Kind::Memif,
        "role socket socket-abstract id bsize rsize mac secret zero-copy owner-uid owner-gid",
    ),
    (
        "net_af_packet",
        Kind::AfPacket,
        "iface qpairs blocksz framesz framecnt qdisc_bypass fanout_mode",
    ),
    ("net_null", Kind::Null, "size copy no-rx"),
];

/// Arguments whose values are words, not names, so that their case does not matter.
const WORD_VALUED: [&str; 4] = ["role", "socket-abstract", "zero-copy", "offload"];

const STANDARD_MTU: u16 = 1500;
const STANDARD_ROOM: u16 = 2048;
/// An Ethernet header, two VLAN tags and the CRC.
const FRAME_OVERHEAD: u16 = 26;
/// Where a frame starts within a slot of an af_packet ring.
const AF_PACKET_HEADER: u16 = 66;
/// A tap's queue in the kernel holds at least this many.
const TAP_FRAMES: usize = 500;
/// What `sockaddr_un` holds.
const MAX_SOCKET_PATH: usize = 107;

/// A device to open. It displays as the arguments for DPDK.
#[derive(Debug)]
pub(super) struct Device {
    pub name: String,
    pub kind: Kind,
    pub config: PortConfig,
    /// How many frames can wait, where the descriptor count does not say.
    pub receive_frames: Option<usize>,
    /// The longest frame, where the MTU does not say.
    pub max_frame: Option<usize>,
    /// Keys, and values where they have one.
    arguments: Vec<(String, Option<String>)>,
}

impl Device {
    pub(super) fn parse(text: &str, queues: u16) -> Result<Self, Error> {
        Self::read(text, queues)
            .map_err(|cause| Error::BadDevice { device: text.trim().into(), cause })
    }

    fn read(text: &str, queues: u16) -> Result<Self, String> {
        if text.contains('\0') {
            return Err("it contains a zero byte".into());
        }
        let mut parts = text.split(',').map(str::trim);
        let name = parts.next().unwrap_or_default().to_ascii_lowercase();
        let driver = DRIVERS.iter().find(|(prefix, ..)| name.starts_with(prefix));
        let (name, kind) = match pci_address(&name) {
            Some(address) => (address, Kind::Pci),
            None if is_virtual(&name) => (name, driver.map_or(Kind::Other, |driver| driver.1)),
            None => return Err("start with a PCI address or a name such as net_tap0".into()),
        };
        let mut device = Self {
            name,
            kind,
            // A tap imitates its offloads in software, slowly.
            config: PortConfig {
                queues,
                mtu: STANDARD_MTU,
                frame_room: STANDARD_ROOM,
                offload: kind != Kind::Tap,
            },
            receive_frames: None,
            max_frame: None,
            arguments: parts.filter(|part| !part.is_empty()).map(argument).collect(),
        };
        device.take_own_arguments()?;
        if let Some((_, _, known)) = driver
            && let Some((key, _)) =
                device.arguments.iter().find(|(key, _)| !known.split(' ').any(|known| known == key))
        {
            return Err(format!("unknown argument {key:?}; it takes: {known} mtu offload"));
        }
        device.add_defaults()?;
        Ok(device)
    }

    /// Reads and removes the arguments that are muslin's, not the driver's.
    fn take_own_arguments(&mut self) -> Result<(), String> {
        self.config.mtu = self.number("mtu", STANDARD_MTU, 576..=9000)?;
        // Some devices size their buffers in whole kibibytes.
        let room = (self.config.mtu + FRAME_OVERHEAD).next_multiple_of(1024);
        self.config.frame_room = room.max(STANDARD_ROOM);
        match self.value("offload") {
            None => {}
            Some(value @ ("on" | "off")) => self.config.offload = value == "on",
            Some(value) => return Err(format!("offload is on or off, not {value:?}")),
        }
        self.arguments.retain(|(key, _)| key != "mtu" && key != "offload");
        Ok(())
    }

    fn add_defaults(&mut self) -> Result<(), String> {
        let queues = self.config.queues;
        match self.kind {
            Kind::Tap => self.receive_frames = Some(TAP_FRAMES),
            Kind::Memif => {
                // An abstract socket is no file, and cannot be seen from another network namespace.
                if self.value("socket").is_some() {
                    self.default_to("socket-abstract", "no");
                }
                if let Some(file) = self.socket_file() {
                    let file = spell_socket(file, self.is_memif_client());
                    self.arguments.retain(|(key, _)| key != "socket");
                    self.default_to("socket", &file);
                }
                // A server takes a client with too few queues, and then uses rings that are not there.
                if queues > 1 {
                    self.default_to("secret", &format!("{queues}-queues"));
                }
                self.receive_frames = Some(1 << self.number("rsize", 10, 1..=14)?);
            }
            Kind::AfPacket => {
                self.value("iface").ok_or("it needs iface=NAME")?;
                // The kernel spreads frames over every pair, so each must have a reader.
                if self.number("qpairs", queues, 1..=u16::MAX)? != queues {
                    return Err(format!("qpairs must be the number of queues opened, {queues}"));
                }
                self.default_to("qpairs", &format!("{queues}"));
                self.default_to("framecnt", "1024");
                self.receive_frames = Some(self.number("framecnt", 0, 2..=u16::MAX)?.into());
                let slot = self.number("framesz", STANDARD_ROOM, 1024..=16384)?;
                self.config.frame_room = self.config.frame_room.max(slot);
                self.max_frame = Some((slot - AF_PACKET_HEADER).into());
            }
            Kind::Null => {
                // The driver gives frames this length whether or not their mbufs hold it.
                let size = self.number("size", 0, 0..=16384)?;
                self.config.frame_room = self.config.frame_room.max(size);
            }
            Kind::Pci | Kind::Other => {}
        }
        Ok(())
    }

    /// Whether it is the end of a memif that connects to the other.
    pub(super) fn is_memif_client(&self) -> bool {
        self.kind == Kind::Memif && !matches!(self.value("role"), Some("server" | "master"))
    }

    /// The file at which a memif server will listen.
    pub(super) fn listening_file(&self) -> Option<&str> {
        self.socket_file().filter(|_| self.kind == Kind::Memif && !self.is_memif_client())
    }

    fn socket_file(&self) -> Option<&str> {
        self.value("socket").filter(|_| self.value("socket-abstract") == Some("no"))
    }

    /// The address to use on a port that reports `mac`.
    pub(super) fn own_mac(&self, mut mac: [u8; 6]) -> [u8; 6] {
        // A tap reports its kernel side's address, for which a bridge would keep the frames.
        if self.kind == Kind::Tap && self.value("remote").is_none() {
            const LOCALLY_ADMINISTERED: u8 = 0x02;
            mac[0] = (mac[0] ^ 0x04) | LOCALLY_ADMINISTERED;
        }
        mac
    }

    fn value(&self, key: &str) -> Option<&str> {
        let (_, value) = self.arguments.iter().rfind(|(known, _)| known == key)?;
        Some(value.as_deref().unwrap_or_default())
    }

    fn number(&self, key: &str, default: u16, range: RangeInclusive<u16>) -> Result<u16, String> {
        let Some(text) = self.value(key) else { return Ok(default) };
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            format!("{key} is a number from {} to {}, not {text:?}", range.start(), range.end())
        })
    }

    fn default_to(&mut self, key: &str, value: &str) {
        if self.value(key).is_none() {
            self.arguments.push((key.into(), Some(value.into())));
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.arguments.iter().try_for_each(|(key, value)| match value {
            Some(value) => write!(f, ",{key}={value}"),
            None => write!(f, ",{key}"),
        })
    }
}

fn argument(text: &str) -> (String, Option<String>) {
    let Some((key, value)) = text.split_once('=') else { return (text.to_ascii_lowercase(), None) };
    let (key, mut value) = (key.trim().to_ascii_lowercase(), value.trim().to_owned());
    if WORD_VALUED.contains(&key.as_str()) {
        value.make_ascii_lowercase();
    }
    (key, Some(value))
}

/// The path of a memif's socket as the driver needs it, which refuses a relative one.
fn spell_socket(file: &str, for_client: bool) -> String {
    let fits = |path: &&str| path.len() + "./".len() <= MAX_SOCKET_PATH && !path.contains(',');
    let absolute = std::path::absolute(file).ok();
    let mut path = match absolute.as_ref().and_then(|path| path.to_str()).filter(fits) {
        _ if file.starts_with('/') => file.to_owned(),
        Some(path) => path.to_owned(),
        None => format!("/proc/self/cwd/{file}"),
    };
    // The driver keeps one record for each spelling of a path. A server that found a client's
    // record, from this same process, would never listen.
    if for_client {
        path.insert_str(path.rfind('/').map_or(0, |slash| slash + 1), "./");
    }
    path
}

/// Virtual devices have plain names. Anything else could name a device on another bus.
fn is_virtual(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
}

/// `[DOMAIN:]BUS:DEVICE.FUNCTION`, spelt as DPDK and sysfs spell it.
fn pci_address(name: &str) -> Option<String> {
    let (rest, function) = name.split_once('.')?;
    let (rest, device) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    let [domain, bus, device, function] =
        [domain, bus, device, function].map(|field| u32::from_str_radix(field, 16).ok());
    Some(format!("{:04x}:{:02x}:{:02x}.{:x}", domain?, bus?, device?, function?))
}
