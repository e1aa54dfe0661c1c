//! The fabric, which holds nothing but the version of the API that the application speaks.

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::{Handle, Header, Object, Out, close, entries, required};
use crate::counter::Counter;
use crate::cq::Cq;
use crate::eq::Eq;
use crate::error::Errno;
use crate::wait::Waitable;
use crate::{domain, eq};

static FID_OPS: FidOps = table!(FidOps { close: close::<Fabric> });
static OPS: FabricOps = table!(FabricOps {
    domain: domain::open,
    domain2: domain::open_with_flags,
    eq_open: eq::open,
    trywait
});

#[repr(C)]
pub struct Fabric {
    header: Header<FabricFid>,
    api_version: u32,
}

// SAFETY: it is `repr(C)`, and `open` starts its header with `Self::fid`.
unsafe impl Object for Fabric {
    const CLASS: usize = FI_CLASS_FABRIC;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

impl Fabric {
    /// It says which fields the application's structs have.
    pub fn api_version(&self) -> u32 {
        self.api_version
    }
}

entries! {
    pub fn open(attr: Option<&FabricAttr>, out: Out<Handle<Fabric>>, context: Context) {
        let api_version = required(attr)?.api_version;
        let header = FabricFid { fid: Fabric::fid(context), ops: &OPS, api_version }.into();
        Fabric { header, api_version }.publish(required(out)?);
        Ok(())
    }

    fn trywait(_: Handle<Fabric>, objects: Array<Option<Handle<Fid>>>, count: c_int) {
        let count = usize::try_from(count).map_err(|_| Errno::INVAL)?;
        // SAFETY: `count` is the length that came with it.
        required(unsafe { objects.get(count) })?.iter().try_for_each(|&object| {
            let object = required(object)?;
            let tried = object.downcast::<Cq>().map(|cq| cq.try_wait());
            let tried =
                tried.or_else(|| object.downcast::<Counter>().map(|counter| counter.try_wait()));
            required(tried.or_else(|| object.downcast::<Eq>().map(|eq| eq.try_wait())))?
        })
    }
}
