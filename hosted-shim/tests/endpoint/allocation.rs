//! Nothing allocates after set-up.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Instant;

use anyhow::{Result, ensure};
use muslin_hosted::{Endpoint, Memory, Selector, Target, WindowOptions};

use crate::support::{PATIENCE, loopback};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work, and the counter needs no allocation.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `System` gave this memory, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Holds both locks throughout, so that all of the work is done on the thread that is counted.
pub fn assert_allocates_nothing(client: &Endpoint, server: &Endpoint) -> Result<()> {
    const SIZES: [usize; 3] = [8, 20_000, 600_000];
    let (mut client, mut server) = (client.lock(), server.lock());
    let at_start = ALLOCATIONS.get();
    let mut buffers = SIZES.map(|len| [(); 4].map(|()| Memory::from(vec![1u8; len]))).into_iter();
    let (window, many) = (vec![0u8; 1 << 20], vec![0u8; 1 << 20]);
    let after_set_up = ALLOCATIONS.get();
    ensure!(after_set_up > at_start, "the allocator does not count");

    let peer = client.add_peer(server.address())?;
    server.add_peer(client.address())?;
    let target = Target::new(peer, server.open_window(window, WindowOptions::READ_WRITE)?);
    server.receive_multi(Selector::UNTAGGED, many, 1, 0)?;
    for [sent, received, written, read] in &mut buffers {
        client.inject(peer, &[7; 1000])?;
        client.send_tagged(peer, 1, sent, 0)?;
        server.receive(Selector::tag(1), received, 0)?;
        client.write(target, written, 0)?;
        client.read(target, read, 0)?;
        let (start, mut completions) = (Instant::now(), 0);
        while completions < 5 {
            ensure!(start.elapsed() < PATIENCE, "only {completions} operations ended");
            for end in [&mut client, &mut server] {
                end.progress();
                if let Some(done) = end.next_completion() {
                    done.result?;
                    completions += 1;
                }
            }
        }
    }
    assert_eq!(ALLOCATIONS.get(), after_set_up);
    Ok(())
}

#[test]
fn the_udp_link_connects_and_carries_everything_without_allocating() -> Result<()> {
    let (client, server, _) = loopback()?;
    assert_allocates_nothing(&client, &server)
}
