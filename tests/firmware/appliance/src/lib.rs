//! The reference appliance: one loop that serves every protocol on one port, and sleeps when idle.
#![no_std]

mod echo;

use core::net::Ipv4Addr;
use core::time::Duration;

use board::Port;
use muslin_core::Address;
use muslin_core::link::{Ethernet, EthernetConfig, KeepForeign, Link};
use static_cell::ConstStaticCell;

use self::echo::Echo;

/// The longest IP packet.
pub const MTU: usize = 1500;
/// How many frames the device holds each way.
pub const SLOTS: usize = 64;

const IP: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
const NETWORK: EthernetConfig =
    EthernetConfig::new(Address::v4(IP.octets(), Address::DEFAULT_PORT));

/// How long to sleep with nothing due, which is also how stale the logged carrier can be.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// How long to sleep while the device is too full to send, since it does not say when that ends.
const BUSY_SLEEP: Duration = Duration::from_micros(100);

/// Frames on their way to the TCP stack: a few full windows of them.
static FOREIGN: ConstStaticCell<[u8; 32 << 10]> = ConstStaticCell::new([0; _]);

/// Serves the network on `port` for ever. `seed` must be secret, and new at every boot.
pub fn run(port: impl Port, seed: [u8; 32]) -> ! {
    let mac = port.info().mac;
    let port = KeepForeign::new(port, FOREIGN.take());
    let mut link = defmt::expect!(Ethernet::new(port, NETWORK), "cannot use these addresses");
    // smoltcp's generator is not secret, so nothing else may use these bytes.
    let [.., a, b, c, d, e, f, g, h] = seed;
    let mut echo =
        Echo::new(link.nic_mut(), IP, NETWORK.prefix, u64::from_le_bytes([a, b, c, d, e, f, g, h]));
    defmt::info!("serving at {}/{}, MAC address {:02x}", IP, NETWORK.prefix, mac);

    let mut carrier = false;
    loop {
        let now = board::now();
        let taken = link.receive(now, |path, datagram| {
            defmt::debug!("{} bytes from {}", datagram.len(), path.address);
        });
        let echo_delay = echo.poll(now, link.nic_mut());
        let flushed = link.flush();
        if taken > 0 {
            continue;
        }

        let (_, port) = link.nic_mut().split();
        if carrier != port.link_up() {
            carrier = !carrier;
            defmt::info!("link {=str}", if carrier { "up" } else { "down" });
        }
        let longest = if flushed { LONGEST_SLEEP } else { BUSY_SLEEP };
        board::sleep_until(now + echo_delay.map_or(longest, |delay| delay.min(longest)), port);
    }
}
