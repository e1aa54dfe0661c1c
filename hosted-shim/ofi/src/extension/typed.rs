//! Typed windows: regions with a layout, and views of them in another.

use std::num::NonZeroU32;
use std::sync::Arc;

use muslin_hosted::element::{ByteOrder, Conversion, Description, Field, Layout, Narrowing};
use muslin_hosted::{Access, Key};

use crate::abi::*;
use crate::atomic::{Form, fetching, scalar_of};
use crate::boundary::{Alleged, Handle, Header, Object, Out, close, entries, required};
use crate::domain::Domain;
use crate::endpoint::Endpoint;
use crate::endpoint::rma::Remote;
use crate::error::{Errno, Result, invalid};
use crate::memory::{Span, lent};
use crate::mr::{Mr, Registration};
use crate::port::Side;

static FID_OPS: FidOps = table!(FidOps { close: close::<View> });
pub static OPS: TypedOps = table!(TypedOps { mr_reg, view_open, put, get, accumulate, fetch });

#[repr(C)]
pub struct View {
    header: Header<ViewFid>,
    endpoint: Arc<Endpoint>,
    window: Remote,
    conversion: Arc<Conversion>,
}

// SAFETY: it is `repr(C)`, and `view_open` starts its header with `Self::fid`.
unsafe impl Object for View {
    const CLASS: usize = FI_CLASS_UNSPEC;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

impl View {
    /// The bytes that `count` local elements reach over.
    fn extent(&self, count: usize) -> Result<usize> {
        let extent = self.conversion.local().extent(count as u64);
        extent.and_then(|extent| extent.try_into().ok()).ok_or(Errno::MSGSIZE)
    }

    fn access(
        &self,
        access: impl FnOnce(Arc<Conversion>) -> Access<Arc<Conversion>>,
        memory: Span,
        offset: u64,
        context: Context,
    ) -> Result {
        let manner = self.endpoint.usual(Side::Transmit, context);
        self.endpoint.access(
            access(Arc::clone(&self.conversion)),
            memory,
            Remote { offset, ..self.window },
            manner,
        )
    }
}

fn layout_of(layout: Option<&LayoutAttr>) -> Result<Layout> {
    let layout = required(layout)?;
    // SAFETY: the count is the one that came with it.
    let fields = required(unsafe { layout.fields.get(layout.field_count) })?.iter();
    let fields =
        fields.map(|field| Ok(Field::array(scalar_of(field.datatype)?, field.offset, field.count)));
    let order = match layout.order {
        FI_MUSLIN_NATIVE => ByteOrder::NATIVE,
        FI_MUSLIN_LITTLE_ENDIAN => ByteOrder::Little,
        FI_MUSLIN_BIG_ENDIAN => ByteOrder::Big,
        _ => return Err(Errno::INVAL),
    };
    Ok(Layout::record(&fields.collect::<Result<Vec<_>>>()?, layout.stride)
        .map_err(invalid)?
        .with_order(order))
}

entries! {
    fn mr_reg(
        domain: Alleged<Domain>,
        start: *mut u8,
        len: usize,
        access: u64,
        key: u64,
        layout: Option<&LayoutAttr>,
        unit: u32,
        out: Out<Handle<Mr>>,
        context: Context,
    ) {
        let domain = domain.check()?;
        let elements = Some((layout_of(layout)?, NonZeroU32::new(unit)));
        let registration = Registration { access, offset: 0, key, flags: 0, context, elements };
        registration.register(domain, Ok(lent!(start, len)), out)
    }

    fn view_open(
        endpoint: Alleged<Endpoint>,
        peer: u64,
        key: u64,
        local: Option<&LayoutAttr>,
        narrowing: u32,
        out: Out<Handle<View>>,
        context: Context,
    ) {
        let endpoint = endpoint.check()?;
        let (local, out, window) =
            (layout_of(local)?, required(out)?, Remote { peer, offset: 0, key });
        let narrowing = match narrowing {
            FI_MUSLIN_REFUSE => Narrowing::Refuse,
            FI_MUSLIN_EXACT => Narrowing::Exact,
            FI_MUSLIN_LOSSY => Narrowing::Lossy,
            _ => return Err(Errno::INVAL),
        };
        let port = endpoint.port()?;
        let peer = port.with(|port| port.state.peer(peer))?;
        let opened = port.endpoint().open_typed(peer, Key(key), local, narrowing)?;
        let Description { size, unit, .. } = *opened.description();
        let view = View {
            header: ViewFid { fid: View::fid(context), size, unit }.into(),
            endpoint: endpoint.share(),
            window,
            conversion: Arc::clone(opened.conversion()),
        };
        view.publish(out);
        Ok(())
    }

    fn put(view: Alleged<View>, start: *mut u8, count: usize, at: u64, context: Context) {
        let view = view.check()?;
        let len = view.extent(count)?;
        view.access(Access::Put, lent!(start, len), at, context)
    }

    fn get(view: Alleged<View>, start: *mut u8, count: usize, at: u64, context: Context) {
        let view = view.check()?;
        let len = view.extent(count)?;
        view.access(Access::Get, lent!(start, len), at, context)
    }

    fn accumulate(
        view: Alleged<View>,
        start: *mut u8,
        count: usize,
        at: u64,
        op: u32,
        context: Context,
    ) {
        let view = view.check()?;
        let (op, len) = (Form::Plain.op(op)?, view.extent(count)?);
        view.access(|conversion| Access::Accumulate(op, conversion), lent!(start, len), at, context)
    }

    fn fetch(
        view: Alleged<View>,
        start: *mut u8,
        count: usize,
        at: u64,
        op: u32,
        context: Context,
    ) {
        let view = view.check()?;
        let (op, values) = fetching(op, count)?;
        let len = view.extent(values)?;
        view.access(
            |conversion| Access::GetAccumulate(op, conversion),
            lent!(start, len),
            at,
            context,
        )
    }
}
