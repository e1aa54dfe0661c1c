//! The server as firmware runs it: static memory, tiny pools, and an application beside it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_hosted::{Config, Endpoint, Kind, Selector};
use muslin_perf::{Block, Event, Server, Shelf, Test};
use muslin_rig::Namespace;

use crate::support::{PATIENCE, assert_fails, start, verified_run};

const MAX_SIZE: usize = 1 << 20;
const COMMANDS: u64 = 1;

/// Serves until `stop`. Returns how many clients were served, and the application's commands.
fn appliance(endpoint: &Endpoint<Block>, stop: &AtomicBool) -> (usize, Vec<Vec<u8>>) {
    let mut server = Server::new(Shelf::new(vec![0; Shelf::bytes_for(MAX_SIZE)].leak()));
    let (mut served, mut commands) = (0, Vec::new());
    endpoint.receive_multi(Selector::UNTAGGED, vec![0; 256].leak(), 1, COMMANDS).unwrap();
    while !stop.load(Ordering::Relaxed) {
        let _tick = endpoint.wait_until(Duration::from_millis(50), |core| {
            while let Some(event) = core.next_peer_event() {
                server.notice(core, event);
            }
            while let Some(completion) = core.next_completion() {
                if let Some(own) = server.offer(core, completion) {
                    assert_eq!((own.kind, own.context), (Kind::Message, COMMANDS));
                    commands.push(core.view(&own).unwrap().to_vec());
                }
            }
            while let Some(event) = server.advance(core) {
                served += usize::from(event == Event::Served);
            }
            None::<()>
        });
    }
    (served, commands)
}

fn visit(host: &Namespace, endpoint: &Endpoint<Block>) -> Result<()> {
    for test in Test::ALL {
        let largest = if test == Test::Atomic { Config::FIRMWARE.max_copy } else { MAX_SIZE };
        for size in [0, 9, largest] {
            verified_run(host, "127.0.0.1", test.name(), size as u64)?;
        }
        let too_much =
            start(host, &format!("perf 127.0.0.1 --test {test} --size {}", largest + 1))?;
        assert_fails(too_much, 1, &format!("only up to {largest} bytes"));
    }
    let operator = host.run(|| Endpoint::bind("127.0.0.1"))?;
    operator.inject(operator.add_peer(endpoint.address())?, b"reboot")?;
    Ok(operator.flush(None, PATIENCE)?)
}

#[test]
fn a_firmware_sized_server_takes_clients_in_turn_beside_an_application() -> Result<()> {
    let (host, address) = (Namespace::new()?, "127.0.0.1:7515".parse()?);
    let link = host.run(|| AnyLink::open(&LinkSpec::default(), address))?;
    let (endpoint, stop) = (Endpoint::new(link, &Config::FIRMWARE)?, AtomicBool::new(false));
    let (visits, outcome) = thread::scope(|scope| {
        let appliance = scope.spawn(|| appliance(&endpoint, &stop));
        let visits = scope.spawn(|| visit(&host, &endpoint)).join();
        stop.store(true, Ordering::Relaxed);
        (visits, appliance.join())
    });
    visits.unwrap()?;
    assert_eq!(outcome.unwrap(), (3 * Test::ALL.len(), vec![b"reboot".to_vec()]));
    Ok(())
}
