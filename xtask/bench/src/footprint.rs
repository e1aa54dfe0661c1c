//! Measures the resident memory that an endpoint gains for each idle, connected peer.
//!
//! Visitors come one at a time from loopback addresses of their own. Each delivers a message and
//! vanishes without closing, so that only the server's memory grows.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muslin_core::{Instant, Seed, Tables};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_hosted::{Address, Config, Core, PeerState, Selector};

/// These come before the first reading, and touch the memory that all peers share.
const FIRST_PEERS: u32 = 256;
const ALL_PEERS: u32 = Config::HOSTED.peers as u32;

pub fn run() -> Result<()> {
    // A huge page would add 64 bytes to each peer, or not, by where the tables happen to end.
    rustix::thread::disable_transparent_huge_pages(true)?;
    let epoch = std::time::Instant::now();
    let clock = || Instant::ZERO + epoch.elapsed();
    let mut server = endpoint(0, &Config::HOSTED)?;

    (1..=FIRST_PEERS).try_for_each(|number| visit(&mut server, number, clock))?;
    let before = resident_bytes()?;
    (FIRST_PEERS + 1..=ALL_PEERS).try_for_each(|number| visit(&mut server, number, clock))?;
    let gained = resident_bytes()? - before;

    let connected = (1..=ALL_PEERS).filter(|&number| {
        let peer = server.find_peer(address(number)).and_then(|peer| server.peer(peer).ok());
        peer.is_some_and(|peer| peer.state == PeerState::Connected)
    });
    ensure!(connected.count() == ALL_PEERS as usize, "some peers are no longer connected");
    let bytes_per_idle_peer = gained.div_ceil((ALL_PEERS - FIRST_PEERS).into());
    println!("{}", serde_json::json!({ "bytes_per_idle_peer": bytes_per_idle_peer }));
    Ok(())
}

fn address(number: u32) -> Address {
    let ip = Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 1).to_bits() + number);
    Address::new(IpAddr::V4(ip), Address::DEFAULT_PORT)
}

fn endpoint(number: u32, config: &Config) -> Result<Core> {
    let link = AnyLink::open(&LinkSpec::default(), address(number).into())?;
    let seed = Seed::from_entropy(u128::from(number).to_le_bytes());
    Ok(Core::new(link, config, Tables::allocate(config)?, seed)?)
}

fn visit(server: &mut Core, number: u32, clock: impl Fn() -> Instant) -> Result<()> {
    let mut visitor = endpoint(number, &Config::FIRMWARE)?;
    let peer = visitor.add_peer(server.address())?;
    server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
    visitor.inject(peer, b"hello")?;
    let limit = clock() + Duration::from_secs(10);
    let received = loop {
        ensure!(clock() < limit, "the message of visitor {number} never came");
        visitor.poll(clock());
        server.poll(clock());
        if let Some(completion) = server.next_completion() {
            break completion;
        }
    };
    Ok(received.result?)
}

/// The process's private pages, counted from its page tables.
fn resident_bytes() -> Result<u64> {
    let totals = fs::read_to_string("/proc/self/smaps_rollup")?;
    let kib = totals.lines().find_map(|line| line.strip_prefix("Anonymous:")?.strip_suffix("kB"));
    Ok(kib.context("the kernel did not say how much is resident")?.trim().parse::<u64>()? * 1024)
}
