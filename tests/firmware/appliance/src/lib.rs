//! The reference appliance: one loop that serves every protocol on one port, and sleeps when idle.
#![no_std]

mod benchmark;
mod commands;
mod echo;
mod strays;
mod telemetry;

use core::net::Ipv4Addr;
use core::time::Duration;

use board::Port;
use muslin_core::link::{Ethernet, EthernetConfig, KeepForeign};
use muslin_core::{Address, Config, Seed, SharedKey, Static, static_tables};
use muslin_perf::Block;
use static_cell::ConstStaticCell;

use self::commands::Commands;
use self::echo::Echo;
use self::strays::Strays;
use self::telemetry::Telemetry;

/// The longest IP packet.
pub const MTU: usize = 1500;
/// How many frames the device holds each way.
pub const SLOTS: usize = 64;

const IP: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
const NETWORK: EthernetConfig =
    EthernetConfig::new(Address::v4(IP.octets(), Address::DEFAULT_PORT));

/// This board has memory to spare, so it keeps a whole device ring in flight, and fetches as much
/// atomically as a host does. [`Config::FIRMWARE`] alone does the same jobs in 24 KiB.
const CONFIG: Config = Config {
    peers: 16,
    transmits: SLOTS,
    events: 4 * SLOTS,
    early: SLOTS,
    services: SLOTS,
    packets: 2 * SLOTS,
    chunks: 64,
    reorder_bytes: SLOTS * MTU,
    max_copy: 4096,
    ..Config::FIRMWARE
};

/// How long to sleep with nothing due, which is also how stale the logged carrier can be.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

type Endpoint<L> = muslin_core::Endpoint<L, Static<Block>>;
type Tables = static_tables!(Block, CONFIG);

static TABLES: ConstStaticCell<Tables> = ConstStaticCell::new(Tables::new());
/// Frames on their way to the TCP stack: a few full windows of them.
static FOREIGN: ConstStaticCell<[u8; 32 << 10]> = ConstStaticCell::new([0; _]);

/// Serves the network on `port` for ever. The seeds are the [`Board`](board::Board)'s.
///
/// With a `key`, only its holders can connect to the endpoint. Ping and TCP stay open to all.
pub fn run(port: impl Port, seed: Seed, public_seed: u64, key: Option<SharedKey>) -> ! {
    let mac = port.info().mac;
    let port = KeepForeign::new(port, FOREIGN.take());
    let mut link = defmt::expect!(Ethernet::new(port, NETWORK), "cannot use these addresses");
    let mut echo = Echo::new(link.nic_mut(), IP, NETWORK.prefix, public_seed);
    let config = Config { key, ..CONFIG };
    let endpoint = &mut or_halt(Endpoint::new(link, &config, TABLES.take().tables(), seed));
    let telemetry = or_halt(Telemetry::open(endpoint));
    let mut commands = Commands::new();
    let mut perf = benchmark::server();
    let mut strays = Strays::default();
    defmt::info!("serving at {}/{}, MAC address {:02x}", IP, NETWORK.prefix, mac);

    let mut carrier = false;
    loop {
        let now = board::now();
        let arrived = endpoint.poll(now);
        while let Some(event) = endpoint.next_peer_event() {
            perf.notice(endpoint, event);
        }
        while let Some(completion) = endpoint.next_completion() {
            if let Some(completion) = perf.offer(endpoint, completion) {
                commands.take(endpoint, &telemetry, completion, now);
            }
        }
        commands.advance(endpoint, now);
        while let Some(event) = perf.advance(endpoint) {
            strays.notice(event);
            benchmark::log(event);
        }
        strays.discard(endpoint);
        let echo_delay = echo.poll(now, endpoint.link_mut().nic_mut());
        if arrived || endpoint.has_completion() {
            continue;
        }

        let longest = echo_delay.map_or(LONGEST_SLEEP, |delay| delay.min(LONGEST_SLEEP));
        let due = endpoint.deadline().min(now + longest);
        let (_, port) = endpoint.link_mut().nic_mut().split();
        if carrier != port.link_up() {
            carrier = !carrier;
            defmt::info!("link {=str}", if carrier { "up" } else { "down" });
        }
        // The device does not say when it has room again, so what it holds back is not slept on.
        if port.flush() {
            board::sleep_until(due, port);
        }
    }
}

/// For steps that fail only if the appliance's own constants are wrong.
fn or_halt<T>(outcome: Result<T, impl core::fmt::Display>) -> T {
    outcome.unwrap_or_else(|error| defmt::panic!("{}", defmt::Display2Format(&error)))
}
