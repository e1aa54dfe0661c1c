//! Many messages or receives that wait, each with its own tag, and are taken last first.
//!
//! A figure is the nanoseconds for one message: its send, its receive and its completion.

use std::hint::black_box;

use muslin_core::{Address, Selector};

use super::{CLIENT, Ends, SERVER, nanos_each};

/// A measurement repeats its backlog until it has had this many messages.
const MESSAGES: u64 = 100_000;
const SEARCHES: u64 = 10_000;

/// Sends and completions go in batches, so that only the backlog differs between two cases.
const BATCH: u64 = 500;

pub fn unmatched(ends: &mut Ends, count: u64) -> f64 {
    repeat(count, || {
        batches(count).for_each(|tags| send(ends, tags));
        for tags in batches(count).rev() {
            receive(ends, tags.clone().rev());
            take(ends, tags.rev());
        }
    })
}

pub fn posted(ends: &mut Ends, count: u64) -> f64 {
    repeat(count, || {
        receive(ends, 0..count);
        for tags in batches(count).rev() {
            send(ends, tags.clone().rev());
            take(ends, tags.rev());
        }
    })
}

/// The search alone, for another peer's message, when all that wait have the tag that is sought.
pub fn other_senders(ends: &mut Ends, count: u64) -> f64 {
    let other = ends.end(SERVER).add_peer(Address::v4([10, 0, 0, 3], 1)).expect("there is room");
    batches(count).for_each(|batch| send(ends, batch.map(|_| 0)));
    let mut search = || ends.end(SERVER).peek(black_box(Selector::tag(0).from(other)));
    let nanos = nanos_each(SEARCHES, || (0..SEARCHES).for_each(|_| assert!(search().is_none())));
    for batch in batches(count) {
        receive(ends, batch.clone().map(|_| 0));
        take(ends, batch.map(|_| 0));
    }
    nanos
}

fn repeat(count: u64, mut backlog: impl FnMut()) -> f64 {
    nanos_each(MESSAGES, || (0..MESSAGES / count).for_each(|_| backlog()))
}

fn batches(count: u64) -> impl DoubleEndedIterator<Item = std::ops::Range<u64>> {
    (0..count / BATCH).map(|batch| batch * BATCH..(batch + 1) * BATCH)
}

fn send(ends: &mut Ends, tags: impl Iterator<Item = u64>) {
    let server = ends.joined.peers[CLIENT];
    for tag in tags {
        ends.end(CLIENT).inject_tagged(server, tag, &tag.to_le_bytes()).expect("there is room");
    }
    ends.flush();
}

fn receive(ends: &mut Ends, tags: impl Iterator<Item = u64>) {
    for tag in tags {
        ends.end(SERVER).receive(Selector::tag(tag), [0; 8], tag).expect("there is room");
    }
}

fn take(ends: &mut Ends, tags: impl Iterator<Item = u64>) {
    for tag in tags {
        let done = ends.end(SERVER).next_completion().expect("the message has matched");
        assert_eq!((done.context, done.buffer), (tag, Some(tag.to_le_bytes())));
    }
}
