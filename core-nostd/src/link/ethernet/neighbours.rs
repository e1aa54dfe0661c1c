//! The ARP cache, and the pace of ARP requests.
//!
//! Only an answer takes a place in the cache, so absent hosts cannot crowd out live ones.

use super::headers::{Ip, Mac};
use crate::Instant;

/// The least time between two requests for one address.
const ASK_INTERVAL_NANOS: u64 = 50_000_000;

/// The age from which an answer is checked again while still in use. An endpoint consults the
/// cache when a peer has gone quiet, which is just when its MAC address may have changed.
const FRESH_NANOS: u64 = 500_000_000;

/// The age at which an answer is no longer used.
const LIFETIME_NANOS: u64 = 30_000_000_000;

/// The latest `N` facts about IP addresses, each with the moment at which it lapses.
struct Recent<T, const N: usize>([Fact<T>; N]);

#[derive(Clone, Copy, Default)]
struct Fact<T> {
    ip: Ip,
    value: T,
    until: Instant,
}

impl<T: Copy + Default, const N: usize> Recent<T, N> {
    fn new() -> Self {
        Self([Fact::default(); N])
    }

    fn get(&self, ip: Ip, now: Instant) -> Option<&Fact<T>> {
        self.0.iter().find(|fact| fact.ip == ip && now < fact.until)
    }

    /// The place of what is known about `ip`, or else of the oldest fact.
    fn place_for(&mut self, ip: Ip) -> Option<&mut Fact<T>> {
        self.0.iter_mut().min_by_key(|fact| (fact.ip != ip, fact.until))
    }
}

/// How much an ARP packet's word about its sender is wanted.
#[derive(Clone, Copy)]
pub(super) enum Interest {
    /// It was meant for another host, and only corrects what is known.
    Overheard,
    /// The sender asked for this host. It may take a free place.
    Caller,
    /// It answers this host, and may displace the oldest entry.
    Answer,
}

pub(super) struct Neighbours {
    known: Recent<Mac, 32>,
    asked: Recent<(), 8>,
}

impl Neighbours {
    pub fn new() -> Self {
        Self { known: Recent::new(), asked: Recent::new() }
    }

    pub fn lookup(&self, ip: Ip, now: Instant) -> Option<Mac> {
        self.known.get(ip, now).map(|fact| fact.value)
    }

    /// Whether a request for `ip` is due.
    pub fn should_ask(&self, ip: Ip, now: Instant) -> bool {
        let has_fresh_answer = self.known.get(ip, now.plus_nanos(LIFETIME_NANOS - FRESH_NANOS));
        has_fresh_answer.is_none() && self.asked.get(ip, now).is_none()
    }

    pub fn note_request(&mut self, ip: Ip, now: Instant) {
        if let Some(place) = self.asked.place_for(ip) {
            *place = Fact { ip, value: (), until: now.plus_nanos(ASK_INTERVAL_NANOS) };
        }
    }

    pub fn learn(&mut self, ip: Ip, mac: Mac, interest: Interest, now: Instant) {
        let Some(place) = self.known.place_for(ip) else { return };
        let may_take = match interest {
            Interest::Overheard => false,
            Interest::Caller => place.until <= now,
            Interest::Answer => true,
        };
        if place.ip == ip || may_take {
            *place = Fact { ip, value: mac, until: now.plus_nanos(LIFETIME_NANOS) };
        }
        // An entry that is displaced before its use can be asked for again at once.
        if let Some(request) = self.asked.place_for(ip).filter(|request| request.ip == ip) {
            request.until = Instant::ZERO;
        }
    }
}
