//! A domain: a place on a link, and the memory regions that all its endpoints serve.

use std::sync::{Arc, Mutex, OnceLock};

use crate::abi::*;
use crate::atomic::query_atomic;
use crate::boundary::{Handle, Header, Object, Out, close, entries, required};
use crate::eq::Eq;
use crate::error::{Errno, Result, ensure, known_flags};
use crate::extension::ops_open;
use crate::fabric::Fabric;
use crate::info::{Hints, Place, Request};
use crate::mr::Regions;
use crate::{av, counter, cq, endpoint, mr};

static FID_OPS: FidOps = table!(FidOps { close: close::<Domain>, bind, ops_open });
static OPS: DomainOps = table!(DomainOps {
    av_open: av::open,
    cq_open: cq::open,
    cntr_open: counter::open,
    endpoint: endpoint::open,
    endpoint2: endpoint::open_with_flags,
    query_atomic,
});

#[repr(C)]
pub struct Domain {
    header: Header<DomainFid>,
    pub fabric: Arc<Fabric>,
    /// Where its endpoints are, unless they name an address of their own.
    pub place: Place,
    pub regions: Mutex<Regions>,
    /// Its event queue, and whether registrations are reported there.
    pub eq: OnceLock<(Arc<Eq>, bool)>,
}

// SAFETY: it is `repr(C)`, and `create` starts its header with `Self::fid`.
unsafe impl Object for Domain {
    const CLASS: usize = FI_CLASS_DOMAIN;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

impl Domain {
    /// Fails unless `other` is this domain.
    pub fn ensure_same(&self, other: &Self) -> Result {
        ensure(std::ptr::eq(self, other), Errno::DOMAIN)
    }
}

fn create(
    fabric: Handle<Fabric>,
    info: Option<&Info>,
    out: Out<Handle<Domain>>,
    context: Context,
) -> Result {
    // SAFETY: the `fi_info` is the caller's, of the version that it opened the fabric with.
    let hints = unsafe { Hints::read(Some(required(info)?), fabric.api_version()) };
    let places =
        hints.and_then(|hints| Request::from(&hints).places()).map_err(|_| Errno::INVAL)?;
    let domain = Domain {
        header: DomainFid { fid: Domain::fid(context), ops: &OPS, mr: &mr::OPS }.into(),
        fabric: fabric.share(),
        place: required(places.into_iter().next())?,
        regions: Mutex::default(),
        eq: OnceLock::new(),
    };
    domain.publish(required(out)?);
    Ok(())
}

entries! {
    pub fn open(
        fabric: Handle<Fabric>,
        info: Option<&Info>,
        out: Out<Handle<Domain>>,
        context: Context,
    ) {
        create(fabric, info, out, context)
    }

    pub fn open_with_flags(
        fabric: Handle<Fabric>,
        info: Option<&Info>,
        out: Out<Handle<Domain>>,
        flags: u64,
        context: Context,
    ) {
        known_flags(flags, 0)?;
        create(fabric, info, out, context)
    }

    fn bind(domain: Handle<Domain>, other: Option<Handle<Fid>>, flags: u64) {
        known_flags(flags, FI_REG_MR)?;
        let eq = required(required(other)?.downcast::<Eq>())?;
        domain.eq.set((eq.share(), flags != 0)).map_err(|_| Errno::INVAL)
    }
}
