//! The hosted server: the portable one, with a heap and a voice.

use anyhow::{Context, Result};
use muslin_hosted::{PeerId, Report};
use muslin_perf::{Event, Plan, Server};

use super::memory::FromHeap;
use super::spin;
use crate::network::Local;

/// Serves until one client has had its runs and left.
pub fn serve(local: &Local) -> Result<()> {
    let endpoint = local.listen()?;
    let name = |peer: PeerId| {
        let info = endpoint.lock().peer(peer);
        info.map_or_else(|_| "a client".into(), |info| info.address.to_string())
    };
    let mut server = Server::alone(FromHeap);
    let mut outcome = Ok(());
    loop {
        match spin::until(&endpoint, |core| server.serve(core)) {
            Event::Started(peer, Plan { test, size, .. }) => {
                eprintln!("Serving {}: {test}, {size} B", name(peer));
            }
            Event::Refused(peer, why) => eprintln!("The server refused {}: {why}", name(peer)),
            Event::Failed(why) => outcome = Err(why),
            Event::Lost(cause) if outcome.is_ok() => {
                eprintln!("Lost the client: {cause}. Waiting for another.");
            }
            Event::Served | Event::Lost(_) => {
                eprintln!("{}", Report::of(&endpoint.lock()));
                return outcome.context("a run failed");
            }
        }
    }
}
