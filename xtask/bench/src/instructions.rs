//! Runs one kind of work over a [cable](crate::cable), so that callgrind can count each side.
//!
//! `cargo xtask instructions` counts inside `sender_turn` or `receiver_turn`, from the call of
//! `warm_up_ends` on. It knows these three by name.

use std::hint::black_box;

use clap::ValueEnum;
use muslin_hosted::{Completion, Kind, Memory, Selector, Target, WindowOptions};
use serde_json::json;

use crate::cable::Side;

const BATCH: usize = 64;
const BULK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Work {
    /// Polls with nothing to do.
    Idle,
    /// 8-byte messages, each answered before the next.
    PingPong,
    /// Injected 8-byte messages into multi-receive buffers.
    Stream,
    /// Tagged 8-byte messages, from and into buffers of their own.
    Tagged,
    /// 8-byte writes.
    Write,
    /// 1 MiB writes.
    Bulk,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Without one, list them
    work: Option<Work>,
    /// How many polls, messages or writes
    count: Option<usize>,
}

impl Side {
    /// Reads a message in place, or posts its buffer again. True for a message.
    fn take(&mut self, completion: Completion<Memory>) -> bool {
        if completion.kind == Kind::Message {
            black_box(self.endpoint.view_as::<u64>(&completion).expect("an aligned word"));
        } else if let Some(buffer) = completion.buffer {
            self.endpoint.receive_multi(Selector::UNTAGGED, buffer, 8, 0).expect("a free slot");
        }
        completion.kind == Kind::Message
    }
}

/// One turn of the side that starts the work. Returns how many operations it posted.
#[inline(never)]
fn sender_turn(side: &mut Side, work: Work, target: Target) -> usize {
    side.poll(|side, completion| match completion.kind {
        Kind::Send | Kind::Write => side.spare.extend(completion.buffer),
        _ => drop(side.take(completion)),
    });
    let posts = match work {
        Work::Idle => return 1,
        Work::PingPong => 1,
        Work::Stream => BATCH,
        Work::Tagged | Work::Write | Work::Bulk => side.spare.len().min(BATCH),
    };
    for _ in 0..posts {
        let posted = match side.spare.pop() {
            Some(buffer) if work == Work::Tagged => {
                side.endpoint.send_tagged(side.peer, 7, buffer, 0)
            }
            Some(buffer) => side.endpoint.write(target, buffer, 0),
            None => side.endpoint.inject(side.peer, black_box(&[0; 8])),
        };
        posted.expect("a free slot");
    }
    posts
}

/// One turn of the other side.
#[inline(never)]
fn receiver_turn(side: &mut Side, work: Work) {
    side.poll(|side, completion| {
        if let (Kind::Receive, Some(buffer)) = (completion.kind, &completion.buffer) {
            black_box(buffer);
            let buffer = completion.buffer.expect("a receive's buffer");
            side.endpoint.receive(Selector::tag(7), buffer, 0).expect("a free slot");
        } else if side.take(completion) && work == Work::PingPong {
            side.endpoint.inject(side.peer, black_box(&[0; 8])).expect("a free slot");
        }
    });
}

#[inline(never)]
fn warm_up_ends() {
    black_box("the warm-up ends");
}

pub fn run(&Arguments { work, count }: &Arguments) -> anyhow::Result<()> {
    let Some(work) = work else {
        let kinds = Work::value_variants().iter().filter_map(Work::to_possible_value);
        let kinds = kinds
            .map(|kind| (kind.get_name().to_owned(), kind.get_help().map(ToString::to_string)));
        println!("{}", json!(kinds.collect::<Vec<_>>()));
        return Ok(());
    };
    let count = count.unwrap_or(if work == Work::Bulk { 16 } else { 20_000 });
    let [mut sender, mut receiver] = Side::pair()?;
    for side in [&mut sender, &mut receiver] {
        for _ in 0..4 {
            side.endpoint.receive_multi(Selector::UNTAGGED, vec![0u8; 16 << 10], 8, 0)?;
        }
    }
    for _ in 0..4 * BATCH {
        receiver.endpoint.receive(Selector::tag(7), vec![0u8; 8], 0)?;
    }
    let key = receiver.endpoint.open_window(vec![0u8; BULK_BYTES], WindowOptions::READ_WRITE)?;
    let (buffers, bytes) = match work {
        Work::Tagged | Work::Write => (4 * BATCH, 8),
        Work::Bulk => (2, BULK_BYTES),
        _ => (0, 0),
    };
    sender.spare = (0..buffers).map(|_| vec![1u8; bytes].into()).collect();

    sender.endpoint.watch(sender.peer, true)?;
    for _ in 0..10 {
        [&mut sender, &mut receiver].into_iter().for_each(|side| side.poll(|_, _| {}));
    }
    let target = Target::new(sender.peer, key);
    let mut take_turns = |count| {
        let mut posted = 0;
        while posted < count {
            posted += sender_turn(&mut sender, work, target);
            receiver_turn(&mut receiver, work);
        }
        posted
    };
    take_turns(count / 4);
    warm_up_ends();
    println!("{}", json!({ "operations": take_turns(count) }));
    Ok(())
}
