//! Checks that one peer's messages come whole, once and in order, and that none is lost.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use muslin_hosted::{Completion, Core, Endpoint, Memory, PeerId, Selector};

use crate::message::{Header, MAX_LEN};

/// Fewer than a batch may have, so that some messages come early.
const RECEIVES: u64 = 4;

pub struct Inflow {
    selector: Selector,
    /// Receives match in the order of their contexts, but a long one may end after a short one.
    ended: BTreeMap<u64, Completion<Memory>>,
    next_context: u64,
    last: Option<Header>,
    /// How many of the era's messages came before the first gap.
    unbroken: u64,
    pub checked: u64,
}

impl Inflow {
    pub fn new(core: &mut Core, peer: PeerId) -> Result<Self> {
        let selector = Selector::UNTAGGED.from(peer);
        for context in 0..RECEIVES {
            core.receive(selector, vec![1u8; MAX_LEN], context)?;
        }
        let ended = BTreeMap::new();
        Ok(Self { selector, ended, next_context: 0, last: None, unbroken: 0, checked: 0 })
    }

    pub fn complete(&mut self, endpoint: &Endpoint, done: Completion<Memory>) -> Result<()> {
        let is_new = done.context >= self.next_context;
        ensure!(is_new && self.ended.insert(done.context, done).is_none(), "a receive ended twice");
        while let Some(done) = self.ended.remove(&self.next_context) {
            let buffer = done.buffer.context("a receive kept its buffer")?;
            match done.result {
                Ok(()) => self.check(Header::check(&buffer.to_vec()[..done.len])?)?,
                Err(why) => ensure!(why.is_disconnection(), "a receive failed: {why}"),
            }
            endpoint.receive(self.selector, buffer, self.next_context + RECEIVES)?;
            self.next_context += 1;
        }
        Ok(())
    }

    fn check(&mut self, new: Header) -> Result<()> {
        if let Some(last) = self.last.replace(new) {
            let place = |header: Header| (header.life, header.era, header.number);
            ensure!(place(last) < place(new), "doubled or out of order: {new:?} after {last:?}");
            if (last.life, last.era + 1) == (new.life, new.era) {
                ensure!(self.unbroken >= new.confirmed_before, "lost: {new:?} after {last:?}");
            }
            if (last.life, last.era) != (new.life, new.era) {
                self.unbroken = 0;
            }
        }
        // A gap is in order only if the sender has not been told that the message arrived.
        ensure!(self.unbroken >= new.confirmed, "message {} was lost: {new:?}", self.unbroken);
        self.unbroken += u64::from(new.number == self.unbroken);
        self.checked += 1;
        Ok(())
    }
}
