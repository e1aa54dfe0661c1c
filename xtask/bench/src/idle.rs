//! The share of a core that a connected endpoint uses while it waits and nothing comes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muslin_hosted::link::{LinkAddress, LinkSpec};
use muslin_hosted::{Endpoint, Selector};
use serde_json::json;

use crate::timing::processor_time;

const WAIT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The server's address; without one, be the server
    server: Option<LinkAddress>,
    /// `udp`, or `dpdk:` and device arguments
    #[arg(long, default_value_t)]
    link: LinkSpec,
    /// This end's address
    #[arg(long, default_value_t)]
    addr: LinkAddress,
}

pub fn run(Arguments { server, link, addr }: &Arguments) -> Result<()> {
    let Some(server) = server else { return serve(&Endpoint::open(link, addr.or_default_port())?) };
    let endpoint = Endpoint::open(link, *addr)?;
    let server = endpoint.add_peer(server.or_default_port().address())?;
    let greet = || {
        endpoint.send(server, "hello", 0)?;
        anyhow::Ok(endpoint.wait(PATIENCE)?.result?)
    };
    greet()?;
    endpoint.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;

    let (start, used) = (Instant::now(), processor_time());
    ensure!(endpoint.wait(WAIT).is_err(), "something came during the wait");
    let share = (processor_time() - used).div_duration_f64(start.elapsed());

    greet()?;
    println!("{}", json!({ "core_percent": 100.0 * share }));
    Ok(())
}

/// Takes the greetings before and after the client's wait.
fn serve(endpoint: &Endpoint) -> Result<()> {
    for _ in 0..2 {
        endpoint.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
        endpoint.wait(PATIENCE)?.result?;
    }
    Ok(())
}
