//! One window over a group of processes, near and far.
//!
//! Every member makes a [`Group`] from the same list, and then calls [`allocate`](Group::allocate)
//! or [`create`](Group::create). The [`Window`] that it gets maps the memory of the members on this
//! host, and reaches the others over the link.
//!
//! ```
//! use muslin_hosted::group::{Group, Placement};
//! use muslin_hosted::{Endpoint, WindowOptions};
//!
//! let endpoints = [Endpoint::bind("127.0.0.1")?, Endpoint::bind("127.0.0.1")?];
//! let members = endpoints.each_ref().map(Endpoint::address);
//! let member = |rank: usize| -> Result<(), muslin_hosted::group::Error> {
//!     let group = Group::new(&endpoints[rank], rank, members)?;
//!     let window = group.allocate(8, Placement::Contiguous, WindowOptions::READ_WRITE)?;
//!     window.put(1 - rank, 0, "greeting")?;
//!     window.barrier()?;
//!     assert_eq!(window.shared_query(rank)?.memory.to_vec(), b"greeting");
//!     window.free().map(drop).map_err(|failed| failed.error)
//! };
//! std::thread::scope(|scope| {
//!     scope.spawn(|| member(1).unwrap());
//!     member(0)
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod channel;
mod error;
mod flights;
mod setup;
mod typed;
mod window;

use std::collections::HashMap;
use std::ops::Deref;
use std::time::Duration;

use muslin_core::{Address, Buffer, PeerId};

pub use self::access::Pending;
pub use self::error::{Error, Failed};
pub use self::setup::Placement;
pub use self::typed::Typed;
pub use self::window::{Segment, Window};
use crate::{Endpoint, SharedMemory};

/// How a group holds its endpoint: `&Endpoint`, `Arc<Endpoint>`, or the like.
pub trait Handle: Clone + Deref<Target = Endpoint<<Self as Handle>::Buffer>> {
    /// The endpoint's buffer type.
    type Buffer: Buffer + From<SharedMemory> + From<Vec<u8>> + 'static;
}

impl<B, H> Handle for H
where
    B: Buffer + From<SharedMemory> + From<Vec<u8>> + 'static,
    H: Clone + Deref<Target = Endpoint<B>>,
{
    type Buffer = B;
}

/// How one member names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    /// By its place in the endpoint's address table.
    Peer(PeerId),
    /// By its address.
    Address(Address),
}

impl From<PeerId> for Member {
    fn from(peer: PeerId) -> Self {
        Self::Peer(peer)
    }
}

impl From<Address> for Member {
    fn from(address: Address) -> Self {
        Self::Address(address)
    }
}

/// The processes that make windows together, as one of them sees them.
///
/// A *collective* call is one that every member makes, in the same order. Its messages are
/// [`apart`](crate::Options::apart): the application's receives, completions and counters never see
/// them. If a member fails, leaves or dies before its part is done, the call fails for the others.
#[derive(Clone)]
pub struct Group<H> {
    endpoint: H,
    rank: usize,
    /// By rank, with none for this member.
    peers: Vec<Option<PeerId>>,
    name: u64,
    timeout: Duration,
}

impl<H: Handle> Group<H> {
    /// The group of `members`, of which this process is number `rank`; its own entry is not looked
    /// at. The others become added peers of the endpoint. Nothing is sent.
    pub fn new(
        endpoint: H,
        rank: usize,
        members: impl IntoIterator<Item = impl Into<Member>>,
    ) -> Result<Self, Error> {
        let members: Vec<Member> = members.into_iter().map(Into::into).collect();
        if rank >= members.len() {
            return Err(Error::NoSuchMember { member: rank, size: members.len() });
        }
        let mut core = endpoint.lock();
        let mut ranks = HashMap::from([(core.address(), rank)]);
        let mut peers = vec![None; members.len()];
        for (index, member) in members.into_iter().enumerate().filter(|(index, _)| *index != rank) {
            let address = match member {
                Member::Peer(peer) => core.peer(peer)?.address,
                Member::Address(address) => address,
            };
            if let Some(first) = ranks.insert(address, index) {
                return Err(Error::Duplicate { members: [first, index], address });
            }
            peers[index] = Some(core.add_peer(address)?);
        }
        drop(core);
        Ok(Self { endpoint, rank, peers, name: 0, timeout: Duration::from_secs(60) })
    }

    /// Tells this group from others with some of the same members, which is needed only if they
    /// make windows at the same time. Every member gives the same name. The default is 0.
    pub fn named(self, name: u64) -> Self {
        Self { name, ..self }
    }

    /// How long a call waits for a member that is alive. The default is a minute. A dead one is
    /// noticed within [`Config::peer_timeout`](crate::Config::peer_timeout) anyway.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// This member's number.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many members there are.
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// The rank and peer of every member but this one.
    fn others(&self) -> impl Iterator<Item = (usize, PeerId)> {
        self.peers.iter().enumerate().filter_map(|(rank, peer)| Some((rank, (*peer)?)))
    }
}
