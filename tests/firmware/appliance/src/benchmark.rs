//! The server of `muslin perf`. A product would leave it out, and most of the RAM with it.

use muslin_perf::{Block, Event, Server, Shelf};
use static_cell::ConstStaticCell;

const LARGEST_MESSAGE: usize = 1 << 20;

static MEMORY: ConstStaticCell<[u8; Shelf::bytes_for(LARGEST_MESSAGE)]> =
    ConstStaticCell::new([0; _]);

pub fn server() -> Server<Block, Shelf> {
    Server::new(Shelf::new(MEMORY.take()))
}

pub fn log(event: Event) {
    match event {
        Event::Started(_, plan) => defmt::info!("perf: began {}", plan),
        Event::Refused(_, why) => defmt::info!("perf: refused a run: {}", why),
        Event::Failed(why) => defmt::warn!("perf: gave a run up: {}", why),
        Event::Served => defmt::info!("perf: a client has finished"),
        Event::Lost(why) => defmt::warn!("perf: lost a client: {}", why),
    }
}
