//! `fi_getinfo`: what the provider offers, without opening any device.

mod hints;
mod offer;
mod place;

use std::ptr;

pub use self::hints::Hints;
pub use self::offer::{CONFIG, Offer, RX_FLAGS, TABLE, TX_FLAGS};
pub use self::place::{Place, Request, Reservation};
use crate::abi::*;
use crate::boundary::{Out, entries, required};
use crate::domain::Domain;
use crate::error::{Errno, Result, ensure};
use crate::{settings, sockaddr};

/// The flag with which a utility provider asks for one to layer itself on.
const CORE_PROVIDER_ONLY: u64 = 1 << 59;

/// libfabric copies each part of an `fi_info` by its own idea of the size, which grows.
const SPARE_BYTES: usize = 256;

/// A copy of `values` on C's heap, followed by zeros.
fn allocate<T>(values: &[T]) -> *mut T {
    // SAFETY: `calloc` aligns for any C type, and the copy fits in what it gave.
    unsafe {
        let copy = libc::calloc(1, size_of_val(values) + SPARE_BYTES).cast::<T>();
        assert!(!copy.is_null(), "out of memory");
        ptr::copy_nonoverlapping(values.as_ptr(), copy, values.len());
        copy
    }
}

/// An `fi_info` for libfabric to free.
fn describe(offer: &Offer, hints: &Hints, place: &Place, next: *mut Info) -> *mut Info {
    let source = sockaddr::encode(place.source());
    let destination = place.destination.map(sockaddr::encode);
    let domain = allocate(&[DomainAttr { name: Text::duplicate(&place.domain), ..offer.domain }]);
    let tail = DomainAttrTail {
        max_ep_auth_key: 0,
        max_group_id: 0,
        max_cntr_value: u64::MAX,
        max_err_cntr_value: u64::MAX,
    };
    // SAFETY: the tail lies in the spare bytes, and is aligned as the struct before it is.
    unsafe { domain.add(1).cast::<DomainAttrTail>().write(tail) };
    let name = Text::duplicate(&place.fabric);
    allocate(&[Info {
        next,
        caps: offer.caps,
        mode: 0,
        addr_format: if hints.format == FI_FORMAT_UNSPEC {
            place.family().format()
        } else {
            hints.format
        },
        src_addrlen: source.len(),
        dest_addrlen: destination.as_ref().map_or(0, Vec::len),
        src_addr: allocate(&source),
        dest_addr: destination.as_deref().map_or(ptr::null_mut(), allocate),
        handle: 0,
        tx_attr: allocate(&[offer.tx]),
        rx_attr: allocate(&[offer.rx]),
        ep_attr: allocate(&[offer.endpoint]),
        domain_attr: domain,
        fabric_attr: allocate(&[FabricAttr {
            fabric: hints.fabric.fabric,
            name,
            ..FabricAttr::default()
        }]),
        nic: 0,
    }])
}

fn request(
    hints: &Hints,
    node: Option<String>,
    service: Option<String>,
    flags: u64,
) -> Result<Request> {
    let mut request = Request::from(hints);
    if let Some(open) = hints.domain.domain {
        request.keep_to(&open.downcast::<Domain>().ok_or(Errno::NODATA)?.place);
    }
    if node.is_some() || service.is_some() {
        let resolve =
            |node| sockaddr::resolve(node, service.as_deref(), flags & FI_NUMERICHOST != 0);
        let (found, side) = match node.as_deref() {
            node if flags & FI_SOURCE != 0 => (resolve(node), &mut request.sources),
            // As for getaddrinfo, a peer with no node is on this host.
            None => (
                [resolve(Some("127.0.0.1")), resolve(Some("::1"))].concat(),
                &mut request.destinations,
            ),
            node => (resolve(node), &mut request.destinations),
        };
        ensure(!found.is_empty(), Errno::NODATA)?;
        *side = found;
    }
    Ok(request)
}

entries! {
    pub fn getinfo(
        api: u32,
        node: Text,
        service: Text,
        flags: u64,
        hints: Option<&Info>,
        out: Out<*mut Info>,
    ) {
        let out = required(out)?;
        ensure(flags & CORE_PROVIDER_ONLY == 0, Errno::NODATA)?;
        // SAFETY: the hints are the caller's, of the version that it names.
        let hints = unsafe { Hints::read(hints, api) }?;
        settings::key()?;
        let offer = Offer::meeting(&hints)?;
        let places = request(&hints, node.get(), service.get(), flags)?.places()?;
        out.write(
            places
                .iter()
                .rfold(ptr::null_mut(), |next, place| describe(&offer, &hints, place, next)),
        );
        Ok(())
    }
}
