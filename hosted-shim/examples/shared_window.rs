//! Processes on any hosts share one window: each draws a ticket from member 0, and writes it into
//! every member's memory, by a store where that is mapped and by a put where it is not.
//!
//! Start one for each address, within a few seconds of each other:
//!
//! ```text
//! shared_window 0 127.0.0.1:7000 127.0.0.1:7001 &
//! shared_window 1 127.0.0.1:7000 127.0.0.1:7001
//! ```

use std::net::SocketAddr;

use anyhow::{Context, Result};
use clap::Parser;
use muslin_hosted::element::AtomicOp;
use muslin_hosted::group::{Group, Placement};
use muslin_hosted::{Address, Endpoint, WindowOptions};

/// One member of a group that shares a window.
#[derive(Parser)]
struct Arguments {
    /// Which of the members this process is, from 0
    rank: usize,
    /// Every member's IP:PORT, in the same order for all
    #[arg(required = true)]
    members: Vec<SocketAddr>,
}

fn main() -> Result<()> {
    let Arguments { rank, members } = Arguments::parse();
    let own = members.get(rank).context("the rank must be below the number of members")?;
    let endpoint = Endpoint::bind(&own.to_string())?;
    let tickets = share(&Group::new(&endpoint, rank, members.into_iter().map(Address::from))?)?;
    println!("member {rank} has everyone's tickets: {tickets:?}");
    Ok(())
}

fn share(group: &Group<&Endpoint>) -> Result<Vec<u8>> {
    // The next ticket, and then each member's.
    let window =
        group.allocate(1 + group.size(), Placement::Contiguous, WindowOptions::READ_WRITE)?;
    let ticket = window.fetch_value(0, 0, AtomicOp::Sum, 1_u8)?;

    let place = 1 + group.rank();
    for member in 0..group.size() {
        let memory = window.shared_query(member)?.memory;
        if memory.is_empty() {
            println!("member {member} is far");
            window.inject(member, place as u64, &[ticket])?;
        } else {
            println!("member {member} is mapped at {:p}", memory.as_ptr());
            memory.copy_in(place, &[ticket]);
        }
    }
    Ok(window.free()?.to_vec().split_off(1))
}

#[test]
fn every_member_sees_the_same_distinct_tickets() {
    let host = muslin_rig::Namespace::new().unwrap();
    let endpoints = host.run(|| [(); 3].map(|()| Endpoint::bind("127.0.0.1").unwrap()));
    let members = endpoints.each_ref().map(Endpoint::address);
    let member = |rank: usize| share(&Group::new(&endpoints[rank], rank, members)?);
    let [mut first, second, third] = std::thread::scope(|scope| {
        let threads = [0, 1, 2].map(|rank| scope.spawn(move || member(rank)));
        threads.map(|thread| thread.join().unwrap().unwrap())
    });
    assert!(first == second && first == third);
    first.sort_unstable();
    assert_eq!(first, [0, 1, 2]);
}
