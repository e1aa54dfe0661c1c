//! An endpoint's life: opened, bound, named, enabled and closed.

mod atomics;
mod messages;
mod options;
mod post;
pub mod rma;

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use muslin_core::link::Link;
use muslin_hosted::link::AnyLink;
use muslin_hosted::{Config, StartError};

use self::options::{cancel, getopt, rx_size_left, setopt, tx_size_left};
use crate::abi::*;
use crate::av::Av;
use crate::boundary::{Handle, Header, Object, Out, close, entries, held, required};
use crate::counter::{Counter, EVENTS};
use crate::cq::Cq;
use crate::domain::Domain;
use crate::eq::Eq;
use crate::error::{Errno, Result, ensure, known_flags};
use crate::extension::ops_open;
use crate::info::{CONFIG, Hints, Offer, Place, Reservation};
use crate::port::{Entries, Port, Side};
use crate::{host, settings, sockaddr};

static FID_OPS: FidOps = table!(FidOps { close: close::<Endpoint>, bind, control, ops_open });
static OPS: EndpointOps =
    table!(EndpointOps { cancel, getopt, setopt, rx_size_left, tx_size_left });
static CM_OPS: CmOps = table!(CmOps { setname, getname });
static COLLECTIVE_OPS: CollectiveOps = CollectiveOps::NONE;

/// The most room for peers that an address vector's `count` can ask for.
const MAX_PEERS: usize = 1 << 22;

#[repr(C)]
pub struct Endpoint {
    header: Header<EndpointFid>,
    /// There from `fi_enable` on.
    port: OnceLock<Arc<Port>>,
    caps: u64,
    /// The flags of calls that take none, by [`Side`].
    default_flags: [AtomicU64; 2],
    /// `FI_COMPLETION` for each side that reports every operation, and otherwise 0.
    forced_flags: [AtomicU64; 2],
    min_multi_recv: AtomicUsize,
    setup: Mutex<Setup>,
    pub domain: Arc<Domain>,
}

/// What the control calls gather for `fi_enable`.
struct Setup {
    place: Place,
    /// Open already if the application asked for the endpoint's name.
    link: Option<AnyLink>,
    reservation: Option<Reservation>,
    alignment: usize,
    av: Option<Arc<Av>>,
    queues: [Option<Arc<Cq>>; 2],
    counters: Vec<(Arc<Counter>, u64)>,
    eq: Option<Arc<Eq>>,
}

// SAFETY: it is `repr(C)`, and `create` starts its header with `Self::fid`.
unsafe impl Object for Endpoint {
    const CLASS: usize = FI_CLASS_EP;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }

    fn retire(&self) {
        if let Some(port) = self.port.get() {
            held(self.setup.lock()).dismantle(&self.domain, port);
        }
    }
}

impl Setup {
    fn take_link(&mut self) -> Result<AnyLink> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        host::stay_loaded();
        self.reservation = None;
        let (link, reservation) = self.place.open()?;
        self.reservation = reservation;
        Ok(link)
    }

    fn assemble(&mut self, domain: &Domain, caps: u64) -> Result<Arc<Port>> {
        let av = self.av.clone().ok_or(Errno::NOAV)?;
        let counted = self.counters.iter().fold(0, |all, (_, events)| all | events);
        for (queue, events) in self.queues.iter().zip([FI_SEND | FI_READ | FI_WRITE, FI_RECV]) {
            ensure(queue.is_some() || caps & events == 0 || counted & events != 0, Errno::NOCQ)?;
        }
        let peers = CONFIG.peers.max(av.peers().saturating_mul(2).min(MAX_PEERS));
        let (key, peer_traffic) = (settings::key()?, host::shows_info());
        let config = Config { peers, alignment: self.alignment, key, peer_traffic, ..CONFIG };
        let endpoint = muslin_hosted::Endpoint::new(self.take_link()?, &config).map_err(
            |error| match error {
                StartError::Config(error) => error.into(),
                StartError::System(error) => error.into(),
                error => Errno::OTHER.because(error),
            },
        )?;
        host::info(format_args!("enabling {} in domain {}", endpoint.address(), self.place.domain));

        let [transmit, receive] = &self.queues;
        let shared =
            transmit.as_ref().zip(receive.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        let routes = [
            transmit.as_ref().map(|_| Side::Transmit),
            receive.as_ref().map(|_| if shared { Side::Transmit } else { Side::Receive }),
        ];
        let port =
            Arc::new(Port::new(endpoint, caps, Entries::new(routes, caps & FI_SOURCE_ERR != 0)));
        transmit.iter().for_each(|queue| queue.attach(&port, Side::Transmit));
        receive.iter().filter(|_| !shared).for_each(|queue| queue.attach(&port, Side::Receive));
        self.counters.iter().for_each(|(counter, events)| counter.attach(&port, *events, None));
        let attached = av.attach(&port).and_then(|()| held(domain.regions.lock()).attach(&port));
        attached.inspect_err(|_| self.dismantle(domain, &port))?;
        Ok(port)
    }

    fn dismantle(&self, domain: &Domain, port: &Arc<Port>) {
        // First, so that what closing cancels is neither reported nor counted.
        self.queues.iter().flatten().for_each(|queue| queue.detach(port));
        self.counters.iter().for_each(|(counter, _)| counter.detach(port, None));
        port.close();
        self.av.iter().for_each(|av| av.detach(port));
        held(domain.regions.lock()).detach(port);
    }
}

impl Endpoint {
    #[inline]
    pub fn port(&self) -> Result<&Arc<Port>> {
        self.port.get().ok_or(Errno::OPBADSTATE)
    }

    fn enable(&self) -> Result {
        let mut setup = held(self.setup.lock());
        if self.port.get().is_none() {
            let port = setup.assemble(&self.domain, self.caps)?;
            self.port.get_or_init(|| port);
        }
        Ok(())
    }

    fn bind_queue(&self, setup: &mut Setup, queue: Handle<Cq>, flags: u64) -> Result {
        self.domain.ensure_same(&queue.domain)?;
        known_flags(flags, FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION)?;
        ensure(flags & (FI_SEND | FI_RECV) != 0, Errno::BADFLAGS)?;
        let sides = || (0..2).filter(|&side| flags & [FI_SEND, FI_RECV][side] != 0);
        ensure(sides().all(|side| setup.queues[side].is_none()), Errno::INVAL)?;
        for side in sides() {
            setup.queues[side] = Some(queue.share());
            let forced = if flags & FI_SELECTIVE_COMPLETION == 0 { FI_COMPLETION } else { 0 };
            self.forced_flags[side].store(forced, Ordering::Relaxed);
        }
        Ok(())
    }
}

fn create(
    domain: Handle<Domain>,
    info: Option<&Info>,
    out: Out<Handle<Endpoint>>,
    context: Context,
) -> Result {
    // SAFETY: the `fi_info` is the caller's, of the version that it opened the fabric with.
    let hints = unsafe { Hints::read(Some(required(info)?), domain.fabric.api_version()) };
    let (offer, source) = hints
        .and_then(|hints| Ok((Offer::meeting(&hints)?, hints.source)))
        .map_err(|_| Errno::INVAL.because("the fi_info asks for what fi_getinfo does not offer"))?;

    let setup = Setup {
        place: domain.place.narrowed(source)?,
        link: None,
        reservation: None,
        alignment: CONFIG.alignment,
        av: None,
        queues: [None, None],
        counters: Vec::new(),
        eq: None,
    };
    let header = EndpointFid {
        fid: Endpoint::fid(context),
        ops: &OPS,
        cm: &CM_OPS,
        msg: &messages::OPS,
        rma: &rma::OPS,
        tagged: &messages::TAGGED_OPS,
        atomic: &atomics::OPS,
        collective: &COLLECTIVE_OPS,
    };
    let endpoint = Endpoint {
        header: header.into(),
        port: OnceLock::new(),
        caps: offer.caps,
        default_flags: [offer.tx.op_flags.into(), offer.rx.op_flags.into()],
        forced_flags: Default::default(),
        min_multi_recv: AtomicUsize::new(0),
        setup: Mutex::new(setup),
        domain: domain.share(),
    };
    endpoint.publish(required(out)?);
    Ok(())
}

entries! {
    pub fn open(
        domain: Handle<Domain>,
        info: Option<&Info>,
        out: Out<Handle<Endpoint>>,
        context: Context,
    ) {
        create(domain, info, out, context)
    }

    pub fn open_with_flags(
        domain: Handle<Domain>,
        info: Option<&Info>,
        out: Out<Handle<Endpoint>>,
        flags: u64,
        context: Context,
    ) {
        known_flags(flags, 0)?;
        create(domain, info, out, context)
    }

    fn bind(endpoint: Handle<Endpoint>, other: Option<Handle<Fid>>, flags: u64) {
        let (other, mut setup) = (required(other)?, held(endpoint.setup.lock()));
        ensure(endpoint.port.get().is_none(), Errno::OPBADSTATE)?;
        if let Some(counter) = other.downcast::<Counter>() {
            endpoint.domain.ensure_same(&counter.domain)?;
            known_flags(flags, EVENTS)?;
            ensure(setup.counters.iter().all(|(_, events)| events & flags == 0), Errno::INVAL)?;
            setup.counters.push((counter.share(), flags));
        } else if let Some(queue) = other.downcast::<Cq>() {
            endpoint.bind_queue(&mut setup, queue, flags)?;
        } else if let Some(av) = other.downcast::<Av>() {
            endpoint.domain.ensure_same(&av.domain)?;
            ensure(setup.av.is_none(), Errno::INVAL)?;
            setup.av = Some(av.share());
        } else {
            setup.eq = Some(required(other.downcast::<Eq>())?.share());
        }
        Ok(())
    }

    fn control(endpoint: Handle<Endpoint>, command: c_int, argument: *mut u64) {
        // SAFETY: the commands that this is used for take a pointer to flags.
        let flags = || required(unsafe { argument.as_mut() });
        match command {
            FI_ENABLE => endpoint.enable(),
            FI_GETOPSFLAG => endpoint.get_default_flags(flags()?),
            FI_SETOPSFLAG => endpoint.set_default_flags(*flags()?),
            _ => Err(Errno::NOSYS),
        }
    }

    fn setname(endpoint: Handle<Endpoint>, raw: *const u8, len: usize) {
        let mut setup = held(endpoint.setup.lock());
        ensure(endpoint.port.get().is_none(), Errno::OPBADSTATE)?;
        // SAFETY: fi_cm(3) requires `len` bytes at `raw`.
        let source = required(unsafe { sockaddr::decode(raw, len) })?;
        setup.place = endpoint.domain.place.narrowed(Some(source))?;
        setup.link = None;
        Ok(())
    }

    fn getname(endpoint: Handle<Endpoint>, out: *mut u8, len: Option<&mut usize>) {
        let (len, mut setup) = (required(len)?, held(endpoint.setup.lock()));
        let address = match endpoint.port.get() {
            Some(port) => port.with(|port| port.core.address()),
            None => {
                let link = setup.take_link()?;
                setup.link.insert(link).local_address()
            }
        };
        // SAFETY: fi_cm(3) requires `len` bytes at `out`.
        ensure(unsafe { sockaddr::store(address, out, len) }, Errno::TOOSMALL)
    }
}
