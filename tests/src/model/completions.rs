//! Checking and recording each completion as it is taken.

use muslin_core::{Failure, Kind};

use super::World;
use super::history::{Fate, Form, OpId, RemoteWrite, Taking, UNTOUCHED};
use super::posting::identify;
use crate::cluster::Done;

impl World {
    pub(super) fn on_completion(&mut self, host: usize, mut done: Done) {
        self.trace(format_args!("host {host} takes {:?}", done.completion));
        let peer = done.peer.map(|peer| self.host_of(host, peer));
        let is_forged = self.is_forged(host) || peer.is_some_and(|peer| self.is_forged(peer));
        if done.result.is_err_and(Failure::is_disconnection) {
            let is_expected = self.troubled[host] || peer.is_some_and(|peer| self.troubled[peer]);
            assert!(is_expected, "host {host} lost a sound connection: {:?}", done.completion);
        }
        if done.window().is_some() {
            assert_eq!(done.result, Ok(()));
            if !is_forged {
                self.history.remote_writes.push(RemoteWrite {
                    op: done.data.expect("only data brings such a completion") as OpId,
                    from: peer.expect("it names its peer"),
                    key: done.window(),
                    offset: done.offset,
                    len: done.len,
                });
            }
            return;
        }

        let id = done.context as OpId;
        let op = &self.history.ops[id];
        assert!(op.host == host && op.fate == Fate::Open, "{op:?} got {:?}", done.completion);
        if done.kind == Kind::Message {
            return self.on_multi_message(id, done);
        }
        assert_eq!(done.kind, op.kind, "the kind of {id}");
        assert!(op.peer.is_none() || op.peer == peer, "{id} names the wrong peer");
        assert!(!op.manner.is_quiet || done.result.is_err(), "{id} was to succeed quietly");
        if !is_forged {
            assert_eq!(done.result == Err(Failure::Cancelled), op.was_cancelled, "{op:?}");
        }
        let (buffer, parts) = done.completion.buffer.take().map(identify).unzip();
        assert_eq!(parts, op.parts, "{id} did not get its own buffer back");
        let contents = buffer.map(|buffer| buffer.to_vec()).unwrap_or_default();

        let ended = Some(self.next_tick());
        self.lives[host].open.retain(|&open| open != id);
        let op = &mut self.history.ops[id];
        (op.fate, op.ended) = (done.result.map_or_else(Fate::Failed, |()| Fate::Succeeded), ended);
        match done.kind {
            Kind::Receive if !op.was_cancelled => self.on_received(id, &done, contents),
            Kind::Receive => assert!(is_untouched(&contents), "{id} was cancelled, yet written"),
            Kind::Read | Kind::Fetch | Kind::Released => op.returned = contents,
            _ => {}
        }
    }

    fn on_received(&mut self, id: OpId, done: &Done, mut stored: Vec<u8>) {
        let rest = stored.split_off(done.len);
        match done.result {
            Ok(()) => assert!(is_untouched(&rest), "{id} was written beyond its message"),
            Err(Failure::Truncated) => {
                assert!(rest.is_empty(), "{id} was truncated with room left")
            }
            Err(_) => {}
        }
        let (taker, taking) = self.taking(id, done, stored);
        let Some(claimed) = self.history.takers[taker].takings.first_mut() else {
            return self.note_taking(taker, taking);
        };
        assert_eq!(
            (taking.from, taking.tag, taking.data, taking.len.or(claimed.len)),
            (claimed.from, claimed.tag, claimed.data, claimed.len),
            "{id} is not the message that was claimed"
        );
        claimed.stored = taking.stored;
    }

    fn on_multi_message(&mut self, id: OpId, mut done: Done) {
        let (address, stored) = done.view.take().expect("a message can be viewed in its buffer");
        let (taker, taking) = self.taking(id, &done, stored);
        let Form::Multi(buffer) = self.history.takers[taker].form else {
            panic!("{id} is not a multi-receive buffer");
        };
        assert_eq!(address, buffer.address + done.offset, "a message of {id} is not in place");
        assert!(address.is_multiple_of(buffer.alignment), "a message of {id} is misaligned");
        self.note_taking(taker, taking);
    }

    fn taking(&self, id: OpId, done: &Done, stored: Vec<u8>) -> (usize, Taking) {
        let op = &self.history.ops[id];
        let from = self.host_of(op.host, done.peer.expect("a message names its sender"));
        assert_eq!(done.result == Err(Failure::Truncated), done.overflow > 0, "{done:?}");
        let len = match done.result {
            Ok(()) | Err(Failure::Truncated) => Some(done.len as u64 + done.overflow),
            Err(why) if why.is_disconnection() || self.plan.has_forgeries => None,
            Err(why) => panic!("receive {id} failed: {why}"),
        };
        let (offset, stamp) = (done.offset, self.stamp(op.host, from));
        let taking = Taking { from, tag: done.tag, data: done.data, len, stored, offset, stamp };
        (op.taker.expect("only receives take messages"), taking)
    }
}

pub(super) fn is_untouched(bytes: &[u8]) -> bool {
    bytes == vec![UNTOUCHED; bytes.len()]
}
