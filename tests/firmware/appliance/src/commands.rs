//! Commands, which are read where they land in aligned multi-receive buffers, and their replies.

use core::time::Duration;

use heapless::{Deque, Vec};
use muslin_core::link::Link;
use muslin_core::{Completion, Instant, Kind, PeerId, Pool, Selector};
use muslin_perf::Block;
use static_cell::ConstStaticCell;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::telemetry::Telemetry;
use crate::{CONFIG, Endpoint, or_halt};

const _: () = assert!(cfg!(target_endian = "little"), "commands and replies are little-endian");

/// An untagged message that sets a channel.
#[derive(Clone, Copy, FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Command {
    id: u64,
    channel: u32,
    setpoint: i32,
}

/// The untagged message that answers it.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Reply {
    id: u64,
    /// 1 if it was carried out, and 0 if there is no such channel.
    done: u64,
    /// The key of the telemetry window.
    telemetry: u64,
}

const INBOXES: usize = 2;
const COMMANDS_PER_INBOX: usize = 32;

/// How many unfinished replies a host may have, which leaves every other host as many.
const QUOTA: usize = CONFIG.transmits / CONFIG.peers;
/// A host that stays at its quota for this long gets no further replies until it takes one.
const PATIENCE: Duration = Duration::from_secs(5);

/// They need no alignment of their own: the endpoint aligns each message.
static MEMORY: ConstStaticCell<[[u8; COMMANDS_PER_INBOX * size_of::<Command>()]; INBOXES]> =
    ConstStaticCell::new([[0; _]; _]);

pub struct Commands {
    /// Inboxes are posted only while no reply waits. So the replies always fit, and a host that
    /// sends faster than it is answered is slowed.
    unposted: Vec<Block, INBOXES>,
    replies: Deque<(PeerId, Reply), { INBOXES * COMMANDS_PER_INBOX }>,
    /// By [`PeerId::index`], each host that is at its quota, and when patience with it ends.
    stalled: [Option<(PeerId, Instant)>; CONFIG.peers],
}

impl Commands {
    pub fn new() -> Self {
        let unposted = MEMORY.take().iter_mut().map(|inbox| Block::from(&mut inbox[..])).collect();
        Self { unposted, replies: Deque::new(), stalled: [None; _] }
    }

    /// Carries out a command, or takes an inbox back.
    pub fn take(
        &mut self,
        endpoint: &mut Endpoint<impl Link>,
        telemetry: &Telemetry,
        completion: Completion<Block>,
        now: Instant,
    ) {
        match (completion.kind, completion.result, completion.peer) {
            (Kind::Released, ..) => self.unposted.extend(completion.buffer),
            (Kind::Message, Ok(()), Some(host)) => {
                let Ok(&Command { id, channel, setpoint }) = endpoint.view_as(&completion) else {
                    return defmt::warn!("commands: ignored a message of {} bytes", completion.len);
                };
                let done = telemetry.set(endpoint, channel, setpoint, now).is_some();
                let reply = Reply { id, done: done.into(), telemetry: telemetry.key.0 };
                defmt::unwrap!(self.replies.push_back((host, reply)).ok());
            }
            (kind, result, _) => defmt::warn!("commands: a {} ended with {}", kind, result),
        }
    }

    /// Sends the replies for which there is room, and then makes room for more commands.
    pub fn advance(&mut self, endpoint: &mut Endpoint<impl Link>, now: Instant) {
        // No transmit finishes meanwhile, so each host's replies stay in order.
        for _ in 0..self.replies.len() {
            let Some((host, reply)) = self.replies.pop_front() else { break };
            if !self.dispose(endpoint, host, &reply, now) {
                defmt::unwrap!(self.replies.push_back((host, reply)).ok());
            }
        }
        while self.replies.is_empty()
            && endpoint.vacant(Pool::Receives) > 0
            && let Some(inbox) = self.unposted.pop()
        {
            or_halt(endpoint.receive_multi(Selector::UNTAGGED, inbox, size_of::<Command>(), 0));
        }
    }

    /// Sends a reply or gives it up. Returns false if it must wait.
    fn dispose(
        &mut self,
        endpoint: &mut Endpoint<impl Link>,
        host: PeerId,
        reply: &Reply,
        now: Instant,
    ) -> bool {
        let stalled = &mut self.stalled[host.index()];
        if endpoint.unfinished(Some(host)) >= QUOTA {
            stalled.take_if(|(earlier, _)| *earlier != host);
            let overdue = stalled.get_or_insert((host, now + PATIENCE)).1 <= now;
            if overdue {
                defmt::warn!("commands: dropped a reply to a host that takes none");
            }
            return overdue;
        }
        *stalled = None;
        let has_room = endpoint.vacant(Pool::Transmits) > 0;
        if has_room && endpoint.inject(host, reply.as_bytes()).is_err() {
            defmt::warn!("commands: a host left before its reply");
        }
        has_room
    }
}
