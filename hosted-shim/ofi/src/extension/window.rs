//! Windows over a group, and the memory that its members on one host can map.

use std::num::NonZeroU32;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use muslin_hosted::element::Conversion;
use muslin_hosted::group::{self, Group, Member, Placement};
use muslin_hosted::{Access, SharedMemory, WindowOptions};

use crate::abi::*;
use crate::atomic::{Form, fetching, scalar_of};
use crate::boundary::{Alleged, Handle, Header, Object, Out, close, entries, required};
use crate::endpoint::Endpoint;
use crate::error::{Errno, Result, known_flags};
use crate::memory::{Memory, Span, lent};
use crate::port::Port;

static MEMORY_FID_OPS: FidOps = table!(FidOps { close: close::<Shareable> });
static WINDOW_FID_OPS: FidOps = table!(FidOps { close: close::<Window> });
pub static OPS: WindowOps = table!(WindowOps {
    memory_alloc,
    allocate,
    create,
    shared_query,
    put,
    get,
    accumulate,
    fetch,
    flush,
    barrier,
    destroy
});

#[repr(C)]
pub struct Shareable {
    header: Header<MemoryFid>,
    _memory: SharedMemory,
}

// SAFETY: it is `repr(C)`, and `memory_alloc` starts its header with `Self::fid`.
unsafe impl Object for Shareable {
    const CLASS: usize = FI_CLASS_UNSPEC;

    fn ops() -> &'static FidOps {
        &MEMORY_FID_OPS
    }
}

#[repr(C)]
pub struct Window {
    header: Header<WindowFid>,
    window: group::Window<Holder>,
}

// SAFETY: it is `repr(C)`, and `Window::open` starts its header with `Self::fid`.
unsafe impl Object for Window {
    const CLASS: usize = FI_CLASS_UNSPEC;

    fn ops() -> &'static FidOps {
        &WINDOW_FID_OPS
    }

    // The application's buffers are its own again once the window is closed.
    fn retire(&self) {
        let _unreported = self.window.flush_all();
    }
}

/// How a group holds an endpoint, which cannot be closed meanwhile.
#[derive(Clone)]
struct Holder {
    port: Arc<Port>,
    _endpoint: Arc<Endpoint>,
}

impl Deref for Holder {
    type Target = muslin_hosted::Endpoint<Memory>;

    fn deref(&self) -> &Self::Target {
        self.port.endpoint()
    }
}

fn join(endpoint: Handle<Endpoint>, attr: &WindowAttr) -> Result<(Group<Holder>, WindowOptions)> {
    known_flags(attr.flags, FI_MUSLIN_PAGE_ALIGNED)?;
    // SAFETY: the count is the one that came with it.
    let addresses = required(unsafe { attr.members.get(attr.member_count) })?;
    let port = Arc::clone(endpoint.port()?);
    let members = port.with(|port| {
        let own = Member::Address(port.core.address());
        let member = |(rank, &address)| {
            if rank == attr.rank { Ok(own) } else { port.state.peer(address).map(Member::Peer) }
        };
        addresses.iter().enumerate().map(member).collect::<Result<Vec<_>>>()
    })?;
    let group = Group::new(Holder { port, _endpoint: endpoint.share() }, attr.rank, members)?
        .named(attr.name);
    let group = match u64::try_from(attr.timeout) {
        Ok(0) => group,
        millis => group.timeout(millis.map_or(Duration::MAX, Duration::from_millis)),
    };
    Ok((
        group,
        WindowOptions::READ_WRITE.unit(NonZeroU32::new(attr.unit).unwrap_or(NonZeroU32::MIN)),
    ))
}

/// Where shared memory starts, for C: null if it is empty.
fn base_of(memory: &SharedMemory) -> usize {
    if memory.is_empty() { 0 } else { memory.as_ptr().expose_provenance() }
}

impl Window {
    fn open(window: group::Window<Holder>, (base, size): (usize, usize), context: Context) -> Self {
        Self { header: WindowFid { fid: Self::fid(context), base, size }.into(), window }
    }

    #[inline]
    fn access(
        &self,
        member: usize,
        at: u64,
        access: Access<Arc<Conversion>>,
        memory: Span,
    ) -> Result {
        let started = self.window.access(member, at, access, Memory::Span(memory));
        started.map(drop).map_err(|failed| failed.error.into())
    }
}

entries! {
    fn memory_alloc(len: usize, out: Out<Handle<Shareable>>, context: Context) {
        let memory = SharedMemory::allocate(len).map_err(group::Error::from)?;
        let header =
            MemoryFid { fid: Shareable::fid(context), base: base_of(&memory), size: len }.into();
        Shareable { header, _memory: memory }.publish(required(out)?);
        Ok(())
    }

    fn allocate(
        endpoint: Alleged<Endpoint>,
        attr: Option<&WindowAttr>,
        len: usize,
        out: Out<Handle<Window>>,
        context: Context,
    ) {
        let endpoint = endpoint.check()?;
        let (attr, out) = (required(attr)?, required(out)?);
        let (group, options) = join(endpoint, attr)?;
        let placement =
            if attr.flags == 0 { Placement::Contiguous } else { Placement::PageAligned };
        let window = group.allocate(len, placement, options)?;
        let base = base_of(&window.shared_query(attr.rank)?.memory);
        Window::open(window, (base, len), context).publish(out);
        Ok(())
    }

    fn create(
        endpoint: Alleged<Endpoint>,
        attr: Option<&WindowAttr>,
        start: *mut u8,
        len: usize,
        out: Out<Handle<Window>>,
        context: Context,
    ) {
        let endpoint = endpoint.check()?;
        let (out, (group, options)) = (required(out)?, join(endpoint, required(attr)?)?);
        let memory = lent!(start, len).into_window();
        let window = group.create(memory, options).map_err(|failed| failed.error)?;
        Window::open(window, (start.expose_provenance(), len), context).publish(out);
        Ok(())
    }

    fn shared_query(
        it: Alleged<Window>,
        member: usize,
        size: Out<usize>,
        unit: Out<u32>,
        base: Out<usize>,
    ) {
        let it = it.check()?;
        let segment = if member == FI_MUSLIN_ANY_MEMBER {
            it.window.first_shared()
        } else {
            it.window.shared_query(member)?
        };
        required(size)?.write(segment.memory.len());
        required(unit)?.write(segment.unit);
        required(base)?.write(base_of(&segment.memory));
        Ok(())
    }

    fn put(it: Alleged<Window>, start: *mut u8, len: usize, member: usize, at: u64) {
        let it = it.check()?;
        it.access(member, at, Access::Write, lent!(start, len))
    }

    fn get(it: Alleged<Window>, start: *mut u8, len: usize, member: usize, at: u64) {
        let it = it.check()?;
        it.access(member, at, Access::Read, lent!(start, len))
    }

    fn accumulate(
        it: Alleged<Window>,
        start: *mut u8,
        count: usize,
        member: usize,
        at: u64,
        datatype: u32,
        op: u32,
    ) {
        let it = it.check()?;
        let (op, scalar) = (Form::Plain.op(op)?, scalar_of(datatype)?);
        it.access(
            member,
            at,
            Access::Atomic(op, scalar),
            lent!(start, count.saturating_mul(scalar.size())),
        )
    }

    fn fetch(
        it: Alleged<Window>,
        start: *mut u8,
        count: usize,
        member: usize,
        at: u64,
        datatype: u32,
        op: u32,
    ) {
        let it = it.check()?;
        let ((op, values), scalar) = (fetching(op, count)?, scalar_of(datatype)?);
        it.access(
            member,
            at,
            Access::Fetch(op, scalar),
            lent!(start, values.saturating_mul(scalar.size())),
        )
    }

    fn flush(it: Alleged<Window>, member: usize) {
        let it = it.check()?;
        Ok(if member == FI_MUSLIN_ANY_MEMBER {
            it.window.flush_all()
        } else {
            it.window.flush(member)
        }?)
    }

    fn barrier(it: Alleged<Window>) {
        let it = it.check()?;
        Ok(it.window.barrier()?)
    }

    fn destroy(it: Alleged<Window>) {
        let it = it.check()?;
        it.reclaim()?.window.free().map(drop).map_err(|failed| Errno::from(failed.error))
    }
}
