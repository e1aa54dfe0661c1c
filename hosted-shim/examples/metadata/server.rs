//! The server: one loop over completions.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use muslin_hosted::{Endpoint, Key, Kind, Memory, Selector, Target};

use crate::protocol::{GROW, LEAVE, PATIENCE, PIECE_BYTES, Request, STORE, Transfer};

/// Each request starts a cache line, though it is only half as long.
const ALIGNMENT: usize = 64;
const BUFFERS: usize = 4;
const BUFFER_BYTES: usize = 64 << 10;

pub fn run(endpoint: &Endpoint, clients: usize, out: Option<&Path>) -> Result<()> {
    let mut out = out.map(File::create).transpose().context("cannot create the copy")?;
    let post = |buffer| endpoint.receive_multi(Selector::UNTAGGED, buffer, size_of::<Request>(), 0);
    endpoint.set_alignment(ALIGNMENT)?;
    for _ in 0..BUFFERS {
        post(Memory::from(vec![0u8; BUFFER_BYTES]))?;
    }
    println!("ready at {}", endpoint.address());

    let mut sizes = HashMap::new();
    let mut transfer = None;
    let (mut requests, mut address_bits, mut left) = (0u64, 0, 0);
    while left < clients {
        let done = endpoint.wait(PATIENCE)?;
        done.result?;
        match (done.kind, done.peer) {
            (Kind::Message, Some(client)) => {
                let mut endpoint = endpoint.lock();
                // No copy and no parsing: this is a reference into the posted buffer.
                let request: &Request = endpoint.view_as(&done)?;
                requests += 1;
                address_bits |= std::ptr::from_ref(request).addr();

                match *request {
                    Request { operation: GROW, inode, len, .. } => {
                        let size = sizes.entry((client, inode)).or_insert(0u64);
                        *size = size.saturating_add(len);
                        endpoint.inject_tagged(client, inode, &size.to_le_bytes())?;
                    }
                    Request { operation: STORE, inode, len, key } if len <= PIECE_BYTES as u64 => {
                        transfer.get_or_insert_with(Transfer::start);
                        let piece = vec![0u8; len as usize];
                        endpoint.read(Target::new(client, Key(key)), piece, inode)?;
                    }
                    Request { operation: LEAVE, .. } => left += 1,
                    _ => bail!("a request makes no sense"),
                }
            }
            // A buffer is full, and all of its requests have been seen.
            (Kind::Released, _) => _ = post(done.buffer.context("no buffer came back")?)?,
            (Kind::Read, Some(client)) => {
                let piece = done.buffer.and_then(|piece| piece.into_vec::<u8>().ok());
                let (piece, transfer) = piece.zip(transfer.as_mut()).context("a stray read")?;
                if let Some(out) = &mut out {
                    out.write_all(&piece).context("cannot write the copy")?;
                }
                endpoint.inject_tagged(client, done.context, &transfer.add(&piece))?;
            }
            (kind, _) => bail!("an unexpected completion: {kind:?}"),
        }
    }

    let alignment = 1usize << address_bits.trailing_zeros().min(usize::BITS - 1);
    println!("read {requests} requests in place, each aligned to {alignment} bytes");
    if let Some(transfer) = transfer {
        println!("pulled {}", transfer.report());
    }
    Ok(())
}
