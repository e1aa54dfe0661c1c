//! A client: many small requests at once, and then a file for the server to pull.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muslin_hosted::{Address, Endpoint, Event, PeerId, Selector, WindowOptions};
use zerocopy::IntoBytes;

use crate::protocol::{GROW, LEAVE, PATIENCE, PIECE_BYTES, Request, STORE, Transfer};

const INODES: u64 = 100;
const ROUNDS: u64 = 100;

pub fn run(endpoint: &Endpoint, server: Address, file: Option<&Path>) -> Result<()> {
    // Adding the server also lets it use this endpoint's windows.
    let client = Client { endpoint, server: endpoint.add_peer(server)? };
    // Check that it lives even while we only wait for it.
    endpoint.lock().watch(client.server, true)?;
    println!("ready at {}", endpoint.address());
    client.grow_inodes()?;
    if let Some(file) = file {
        client.store(File::open(file).with_context(|| format!("cannot read {file:?}"))?)?;
    }
    // Dropping the endpoint waits for this to be delivered.
    endpoint
        .inject(client.server, Request { operation: LEAVE, ..Request::default() }.as_bytes())?;
    Ok(())
}

struct Client<'a> {
    endpoint: &'a Endpoint,
    server: PeerId,
}

impl Client<'_> {
    /// Keeps a request outstanding for every inode. Those that queue up share datagrams.
    fn grow_inodes(&self) -> Result<()> {
        for round in 1..=ROUNDS {
            for inode in 0..INODES {
                self.ask(Request { operation: GROW, inode, len: inode, key: 0 })?;
            }
            for _ in 0..INODES {
                let (inode, size) = self.next_reply()?;
                ensure!(size == (round * inode).to_le_bytes(), "inode {inode} has the wrong size");
            }
        }
        println!("checked the replies to {} requests", ROUNDS * INODES);
        Ok(())
    }

    /// Lends the server each piece in turn. Its reads are served while we wait for the reply.
    fn store(&self, file: File) -> Result<()> {
        let mut transfer = Transfer::start();
        loop {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            let len = (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
            let key = self.endpoint.open_window(piece, WindowOptions::READ_ONLY)?;
            self.ask(Request { operation: STORE, inode: INODES, len: len as u64, key: key.0 })?;
            let (_, digest) = self.next_reply()?;
            let piece = self.endpoint.close_window(key)?.to_vec();
            ensure!(digest == transfer.add(&piece), "the server's copy differs");
            if len < PIECE_BYTES {
                println!("served {}", transfer.report());
                return Ok(());
            }
        }
    }

    fn ask(&self, request: Request) -> Result<()> {
        let reply = Selector::tag(request.inode).from(self.server);
        self.endpoint.receive(reply, vec![0u8; 32], request.inode)?;
        self.endpoint.inject(self.server, request.as_bytes())?;
        Ok(())
    }

    /// The next reply, and the inode that it is about.
    fn next_reply(&self) -> Result<(u64, Vec<u8>)> {
        let done = match self.endpoint.wait_event(PATIENCE)? {
            Event::Completion(done) => done,
            Event::Peer(gone) => return Err(gone.cause.into()),
        };
        done.result?;
        let mut reply = done.buffer.context("no buffer came back")?.to_vec();
        reply.truncate(done.len);
        Ok((done.context, reply))
    }
}
