//! What aligned multi-receive saves: the receiver's time for each message when it reads the words
//! where they landed, and when it first copies them to aligned memory of its own.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muslin_hosted::{Kind, Selector};
use zerocopy::IntoBytes;

use crate::cable::Side;
use crate::timing::median;

const SIZES: [usize; 3] = [64, 1 << 10, 16 << 10];
const BUFFERS: usize = 4;
const BUFFER_BYTES: usize = 256 << 10;

/// The bytes in flight, and the bytes of one turn.
const FLIGHT_BYTES: usize = 64 << 10;
const TURN_BYTES: usize = 2 << 20;
/// The two ways alternate this often, so that drift in the machine touches both alike.
const TURNS: usize = 21;

#[derive(Clone, Copy)]
enum Reading {
    InPlace,
    Copied,
}

pub fn run() -> Result<()> {
    let mut figures = BTreeMap::new();
    for size in SIZES {
        let mut sides = Side::pair()?;
        for _ in 0..BUFFERS {
            sides[1].endpoint.receive_multi(
                Selector::UNTAGGED,
                vec![0u8; BUFFER_BYTES],
                size,
                0,
            )?;
        }
        let (mut in_place, mut copied) = (Vec::new(), Vec::new());
        for _ in 0..TURNS {
            in_place.push(turn(&mut sides, size, Reading::InPlace)?);
            copied.push(turn(&mut sides, size, Reading::Copied)?);
        }
        figures.insert(format!("in_place_ns_{size}"), median(in_place));
        figures.insert(format!("copied_ns_{size}"), median(copied));
    }
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}

/// The receiver's nanoseconds for each message: its polls, and adding up the words.
fn turn([sender, receiver]: &mut [Side; 2], size: usize, reading: Reading) -> Result<f64> {
    let mut own = vec![1u64; size / size_of::<u64>()];
    let message: Arc<[u8]> = own.as_bytes().into();
    let add = |words: &[u64]| black_box(words).iter().sum::<u64>();
    let count = TURN_BYTES / size;
    let (mut sent, mut received, mut sum, mut spent) = (0, 0, 0, Duration::ZERO);
    while received < count {
        while sent < count.min(received + FLIGHT_BYTES / size) {
            sender.endpoint.send(sender.peer, Arc::clone(&message), 0)?;
            sent += 1;
        }
        sender.poll(|_, _| {});
        let start = Instant::now();
        receiver.poll(|Side { endpoint, .. }, completion| {
            if completion.kind == Kind::Message {
                received += 1;
                sum += match reading {
                    Reading::InPlace => add(endpoint.view_as(&completion).expect("aligned words")),
                    Reading::Copied => {
                        let bytes = endpoint.view(&completion).expect("a message");
                        own.as_mut_bytes().copy_from_slice(bytes);
                        add(&own)
                    }
                };
            } else if let Some(buffer) = completion.buffer {
                endpoint.receive_multi(Selector::UNTAGGED, buffer, size, 0).expect("a free slot");
            }
        });
        spent += start.elapsed();
    }
    ensure!(sum == (count * own.len()) as u64, "the words of {size}-byte messages are wrong");
    Ok(spent.as_nanos() as f64 / count as f64)
}
