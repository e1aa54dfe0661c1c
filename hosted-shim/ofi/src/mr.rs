//! Memory regions. One that peers may reach is a window in every endpoint of its domain.

use std::collections::HashMap;
use std::ffi::c_int;
use std::num::NonZeroU32;
use std::sync::Arc;

use muslin_hosted::element::Layout;
use muslin_hosted::{Key, WindowOptions};

use crate::abi::*;
use crate::boundary::{Handle, Header, Object, Out, close, entries, held, required};
use crate::counter::{Counter, EVENTS};
use crate::domain::Domain;
use crate::endpoint::Endpoint;
use crate::error::{Errno, Result, ensure, known_flags};
use crate::host;
use crate::info::CONFIG;
use crate::memory::{Parts, Span, Spans};
use crate::port::Port;

static FID_OPS: FidOps = table!(FidOps { close: close::<Mr>, bind, control });
pub static OPS: MrOps = table!(MrOps { reg, regv, regattr });

const REMOTE: u64 = FI_REMOTE_READ | FI_REMOTE_WRITE;

#[repr(C)]
pub struct Mr {
    header: Header<MrFid>,
    domain: Arc<Domain>,
    /// A region for local use alone needs nothing done, and takes no key.
    window: Option<Key>,
}

// SAFETY: it is `repr(C)`, and `register` starts its header with `Self::fid`.
unsafe impl Object for Mr {
    const CLASS: usize = FI_CLASS_MR;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }

    fn retire(&self) {
        if let Some(key) = self.window {
            held(self.domain.regions.lock()).remove(key);
        }
    }
}

/// A typed window's layout, and its unit of displacement if that is not the layout's stride.
pub type Elements = (Layout, Option<NonZeroU32>);

struct Region {
    memory: Span,
    access: u64,
    elements: Option<Elements>,
    counters: Vec<(Arc<Counter>, u64)>,
}

impl Region {
    fn open_in(&self, port: &Arc<Port>, key: Key) -> Result {
        let allows = |right| self.access & port.caps & right != 0;
        let mut options =
            WindowOptions::allowing(allows(FI_REMOTE_READ), allows(FI_REMOTE_WRITE)).key(key);
        if let Some((layout, unit)) = &self.elements {
            options =
                unit.iter().copied().fold(options.layout(layout.clone()), WindowOptions::unit);
        }
        let opened = port.with(|port| port.core.open_window(self.memory.into_window(), options));
        opened.map_err(|refused| refused.error)?;
        self.counters.iter().for_each(|(counter, events)| counter.attach(port, *events, Some(key)));
        Ok(())
    }

    fn close_in(&self, port: &Arc<Port>, key: Key) {
        self.counters.iter().for_each(|(counter, _)| counter.detach(port, Some(key)));
        // It is not open there if opening it is what failed.
        let _closed = port.with(|port| port.core.close_window(key));
    }
}

/// A domain's windows, and the endpoints that serve them.
#[derive(Default)]
pub struct Regions {
    by_key: HashMap<Key, Region>,
    ports: Vec<Arc<Port>>,
}

impl Regions {
    pub fn attach(&mut self, port: &Arc<Port>) -> Result {
        self.ports.push(Arc::clone(port));
        self.by_key.iter().try_for_each(|(&key, region)| region.open_in(port, key))
    }

    pub fn detach(&mut self, port: &Arc<Port>) {
        self.ports.retain(|known| !Arc::ptr_eq(known, port));
        self.by_key.iter().for_each(|(&key, region)| region.close_in(port, key));
    }

    fn insert(&mut self, key: Key, region: Region) -> Result {
        ensure(!self.by_key.contains_key(&key), Errno::NOKEY)?;
        ensure(self.by_key.len() < CONFIG.windows, Errno::NOSPC)?;
        let opened = self.ports.iter().try_for_each(|port| region.open_in(port, key));
        self.by_key.insert(key, region);
        opened.inspect_err(|_| self.remove(key))
    }

    fn remove(&mut self, key: Key) {
        if let Some(region) = self.by_key.remove(&key) {
            self.ports.iter().for_each(|port| region.close_in(port, key));
        }
    }
}

/// What every way of registering says.
pub struct Registration {
    pub access: u64,
    pub offset: u64,
    pub key: u64,
    pub flags: u64,
    pub context: Context,
    pub elements: Option<Elements>,
}

impl Registration {
    pub fn register(
        self,
        domain: Handle<Domain>,
        memory: Result<impl Parts>,
        out: Out<Handle<Mr>>,
    ) -> Result {
        let Self { access, offset, key, flags, context, elements } = self;
        let out = required(out)?;
        known_flags(flags, FI_RMA_EVENT)?;
        ensure(
            offset == 0 && access & !(EVENTS | FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC) == 0,
            Errno::INVAL,
        )?;
        // All of the address space, which MPICH tries, would let a stray address crash the process.
        let Some(memory) = memory.ok().and_then(|memory| memory.single()) else {
            host::info("a memory region is one range of the process's memory");
            return Err(Errno::INVAL);
        };
        let window = (access & REMOTE != 0).then_some(Key(key));
        if let Some(key) = window {
            held(domain.regions.lock())
                .insert(key, Region { memory, access, elements, counters: Vec::new() })?;
        }
        let header = MrFid { fid: Mr::fid(context), mem_desc: 0, key }.into();
        let mr = Mr { header, domain: domain.share(), window }.publish(out);
        if let Some((eq, true)) = domain.eq.get() {
            eq.report(FI_MR_COMPLETE, EqEntry { fid: mr.address(), context, data: 0 });
        }
        Ok(())
    }
}

entries! {
    fn reg(
        domain: Handle<Domain>,
        start: *mut u8,
        len: usize,
        access: u64,
        offset: u64,
        key: u64,
        flags: u64,
        out: Out<Handle<Mr>>,
        context: Context,
    ) {
        // SAFETY: fi_mr(3) requires the memory to stay valid until the region is closed.
        let memory = unsafe { Span::new(start, len) };
        Registration { access, offset, key, flags, context, elements: None }
            .register(domain, memory, out)
    }

    fn regv(
        domain: Handle<Domain>,
        iov: Array<Iovec>,
        count: usize,
        access: u64,
        offset: u64,
        key: u64,
        flags: u64,
        out: Out<Handle<Mr>>,
        context: Context,
    ) {
        // SAFETY: as for `reg`.
        let memory = unsafe { Spans::of_bytes(&iov, count) };
        Registration { access, offset, key, flags, context, elements: None }
            .register(domain, memory, out)
    }

    fn regattr(domain: Handle<Domain>, attr: Option<&MrAttr>, flags: u64, out: Out<Handle<Mr>>) {
        let attr = required(attr)?;
        let api = domain.fabric.api_version();
        ensure(api < version(1, 5) || attr.auth_key_size == 0, Errno::INVAL)?;
        ensure(api < version(1, 10) || attr.iface == FI_HMEM_SYSTEM, Errno::NOSYS)?;
        known_flags(flags, FI_RMA_EVENT)?;
        let &MrAttr { access, offset, requested_key: key, context, .. } = attr;
        // SAFETY: as for `reg`.
        let memory = unsafe { Spans::of_bytes(&attr.mr_iov, attr.iov_count) };
        Registration { access, offset, key, flags, context, elements: None }
            .register(domain, memory, out)
    }

    fn bind(mr: Handle<Mr>, other: Option<Handle<Fid>>, events: u64) {
        let other = required(other)?;
        if let Some(endpoint) = other.downcast::<Endpoint>() {
            // Every endpoint of the domain serves it already.
            return known_flags(events, 0).and(mr.domain.ensure_same(&endpoint.domain));
        }
        let counter = required(other.downcast::<Counter>())?;
        mr.domain.ensure_same(&counter.domain)?;
        known_flags(events, REMOTE)?;
        let Regions { by_key, ports } = &mut *held(mr.domain.regions.lock());
        if let Some(region) = mr.window.and_then(|key| by_key.get_mut(&key)) {
            ports.iter().for_each(|port| counter.attach(port, events, mr.window));
            region.counters.push((counter.share(), events));
        }
        Ok(())
    }

    // A region works from the start, and follows the process's page tables by itself.
    fn control(_: Handle<Mr>, command: c_int, _: Unused) {
        ensure(matches!(command, FI_ENABLE | FI_REFRESH), Errno::NOSYS)
    }
}
