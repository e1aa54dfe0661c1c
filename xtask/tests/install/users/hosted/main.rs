//! A user of `muslin-hosted`: one large message between two endpoints.

use muslin_hosted::{Endpoint, Selector};
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sent: Vec<u8> = (0..1_000_000).map(|at| (at % 251) as u8).collect();
    let (client, server) = (Endpoint::bind("127.0.0.1")?, Endpoint::bind("127.0.0.1")?);
    server.receive(Selector::UNTAGGED, vec![0u8; sent.len()], 0)?;
    client.send(client.add_peer(server.address())?, sent.clone(), 0)?;

    let done = server.wait(Duration::from_secs(60))?;
    done.result?;
    assert!(done.buffer.is_some_and(|received| received.to_vec() == sent));
    println!("{} bytes arrived intact", done.len);
    Ok(())
}
