//! The hosted endpoint: a core endpoint with a clock, a lock, and a thread that keeps it moving.

mod awaiting;
mod background;
mod calls;
mod shared;
mod tasks;
mod typed;
mod waiting;

use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use muslin_core::{Buffer, Config, Error, Seed, Tables};

use self::background::Background;
pub use self::shared::Guard;
use self::shared::Shared;
pub use self::typed::{RemoteWindowError, TypedWindow};
pub use self::waiting::{Event, TimedOut};
use crate::link::{AnyLink, LinkAddress, LinkSpec, OpenError, ParseError};
use crate::random::random;
use crate::{Heap, Memory};

/// How long dropping an endpoint waits for its transmits to finish.
const LINGER: Duration = Duration::from_secs(2);

/// The core endpoint inside a hosted one.
pub type Core<B = Memory> = muslin_core::Endpoint<AnyLink, Heap<B>>;

/// Why an endpoint could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The link or address is not in a form that is understood.
    #[error(transparent)]
    Parse(#[from] ParseError),
    /// The link could not be opened.
    #[error(transparent)]
    Link(#[from] OpenError),
    /// The configuration cannot work.
    #[error(transparent)]
    Config(#[from] Error),
    /// The system refused a thread, a descriptor or random bytes.
    #[error("cannot start the endpoint: {0}")]
    System(#[from] io::Error),
}

/// One end of the fabric. Threads can share it.
///
/// Any call that waits also makes progress. After about a millisecond without a poll, a
/// background thread takes over: it acknowledges, sends what was posted and serves RMA.
///
/// The common operations are here, and each takes the lock once. [`lock`](Self::lock) gives all
/// of them, and suits a batch. Dropping it closes it in order, waiting up to two seconds.
pub struct Endpoint<B: Buffer + 'static = Memory> {
    shared: Arc<Shared<B>>,
    /// Dropped after `drop` has closed the endpoint.
    background: Background<B>,
}

impl Endpoint {
    /// An endpoint on the `udp` link at `address`, written `IP[:PORT]`. Without a port, or with
    /// port 0, it picks one.
    pub fn bind(address: &str) -> Result<Self, StartError> {
        Self::open(&LinkSpec::default(), address.parse()?)
    }

    /// An endpoint on any link, with [`Config::HOSTED`].
    pub fn open(link: &LinkSpec, address: LinkAddress) -> Result<Self, StartError> {
        Self::new(AnyLink::open(link, address)?, &Config::HOSTED)
    }

    /// An endpoint for each of `count` threads, which share no lock. They have one IP address, and
    /// a UDP port each. See [`AnyLink::open_queues`].
    pub fn open_queues(
        link: &LinkSpec,
        address: LinkAddress,
        count: u16,
    ) -> Result<Vec<Self>, StartError> {
        let links = AnyLink::open_queues(link, address, count)?;
        links.into_iter().map(|link| Self::new(link, &Config::HOSTED)).collect()
    }
}

impl<B: Buffer + Send + 'static> Endpoint<B> {
    /// An endpoint on a link that is open already, with any configuration and buffer type.
    ///
    /// If the variable `MUSLIN_CAPTURE` names a file, the link is [captured](AnyLink::capture).
    pub fn new(link: AnyLink, config: &Config) -> Result<Self, StartError> {
        Self::prepared(link, config, |_| ()).map(|(endpoint, ())| endpoint)
    }

    /// The same, once `prepare` has run, before which no peer is heard. A server that restarts at
    /// a known address adds its peers and opens its windows there, or an early access would fail.
    pub fn prepared<T>(
        link: AnyLink,
        config: &Config,
        prepare: impl FnOnce(&mut Core<B>) -> T,
    ) -> Result<(Self, T), StartError> {
        let link = match env::var_os("MUSLIN_CAPTURE").filter(|file| !file.is_empty()) {
            Some(file) if !matches!(link, AnyLink::Capture(_)) => link.capture(file)?,
            _ => link,
        };
        let mut core =
            Core::new(link, config, Tables::allocate(config)?, Seed::from_entropy(random()?))?;
        let keyed = if config.key.is_some() { "with" } else { "without" };
        log::info!("opened an endpoint at {}, {keyed} a key", core.address());
        let prepared = prepare(&mut core);
        let shared = Arc::new(Shared::new(core)?);
        Ok((Self { background: Background::start(Arc::clone(&shared))?, shared }, prepared))
    }
}

impl<B: Buffer + 'static> Endpoint<B> {
    /// Locks the endpoint, which keeps all progress out but the guard's own. Views of messages and
    /// windows borrow from the guard. Calling the endpoint while holding its guard deadlocks.
    #[inline]
    pub fn lock(&self) -> Guard<'_, B> {
        self.shared.enter()
    }

    /// Closes every connection in order, after waiting up to `linger` for transmits to finish.
    /// What has not finished by then is cancelled. The completions can still be taken.
    pub fn close(&self, linger: Duration) {
        self.lock().close(linger);
        // The core gives up by itself once `linger` is over.
        let _closed = self.wait_until(Duration::MAX, |core| core.is_closed().then_some(()));
    }
}

impl<B: Buffer + 'static> Drop for Endpoint<B> {
    fn drop(&mut self) {
        // A forked child shares the socket, and must not close its parent's connections.
        if self.background.is_in_this_process() {
            self.close(LINGER);
            log::info!("closed the endpoint at {}", self.address());
        }
    }
}
