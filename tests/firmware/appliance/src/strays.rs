//! Discards tagged messages that nothing will receive. Each would keep an early slot, and its
//! sender's place among the peers, until the next reset.

use heapless::Vec;
use muslin_core::link::Link;
use muslin_core::{Envelope, PeerId, Pool, Selector};
use muslin_perf::Event;
use muslin_perf::protocol::{DATA_TAG, REQUEST_TAG};

use crate::{CONFIG, Endpoint};

/// Knows which tagged messages have an owner. Only the perf server has any.
#[derive(Default)]
pub struct Strays {
    perf_client: Option<PeerId>,
}

impl Strays {
    pub fn notice(&mut self, event: Event) {
        match event {
            Event::Started(client, _) => self.perf_client = Some(client),
            Event::Failed(_) | Event::Served | Event::Lost(_) => self.perf_client = None,
            Event::Refused(..) => {}
        }
    }

    fn is_owned(&self, Envelope { peer, tag, .. }: Envelope) -> bool {
        tag == Some(REQUEST_TAG) || (tag == Some(DATA_TAG) && self.perf_client == Some(peer))
    }

    /// Discards each host's strays, up to its first message that has an owner.
    pub fn discard(&self, endpoint: &mut Endpoint<impl Link>) {
        if endpoint.vacant(Pool::Early) == CONFIG.early {
            return;
        }
        for host in endpoint.peers().collect::<Vec<_, { CONFIG.peers }>>() {
            let tagged = Selector::ANY_TAG.from(host);
            while endpoint.peek(tagged).is_some_and(|message| !self.is_owned(message))
                && let Some(stray) = endpoint.claim(tagged)
                && endpoint.discard(stray).is_ok()
            {
                defmt::warn!("discarded a message with tag {}", stray.envelope.tag);
            }
        }
    }
}
