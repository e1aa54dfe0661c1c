//! Address vectors. Both types are tables, copied into each endpoint that is bound to them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ffi::{c_char, c_int};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, OnceLock};

use muslin_hosted::Address;

use crate::abi::*;
use crate::boundary::{
    Handle, Header, Object, Out, close, contain, copy_text, entries, held, required,
};
use crate::domain::Domain;
use crate::eq::Eq;
use crate::error::{Errno, Result, ensure, invalid, known_flags};
use crate::port::Port;
use crate::sockaddr::{self, Family};

static FID_OPS: FidOps = table!(FidOps { close: close::<Av>, bind });
static OPS: AvOps = table!(AvOps { insert, insertsvc, insertsym, remove, lookup, straddr });

#[repr(C)]
pub struct Av {
    header: Header<AvFid>,
    pub domain: Arc<Domain>,
    /// How many addresses the application expects to insert.
    expected: usize,
    /// Whether insertions are reported to `eq`, as versions before 2.0 can ask.
    reports: bool,
    eq: OnceLock<Arc<Eq>>,
    table: Mutex<Table>,
}

// SAFETY: it is `repr(C)`, and `open` starts its header with `Self::fid`.
unsafe impl Object for Av {
    const CLASS: usize = FI_CLASS_AV;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

#[derive(Default)]
struct Table {
    /// Each address, and how many of its insertions have not been removed.
    slots: Vec<Option<(Address, usize)>>,
    indices: HashMap<Address, usize>,
    vacant: BinaryHeap<Reverse<usize>>,
    ports: Vec<Arc<Port>>,
}

impl Table {
    fn insert(&mut self, address: Address) -> Result<usize> {
        if let Some(&index) = self.indices.get(&address) {
            self.slots[index].iter_mut().for_each(|(_, uses)| *uses += 1);
            return Ok(index);
        }
        let index = self.vacant.pop().map_or(self.slots.len(), |Reverse(index)| index);
        self.slots.resize(self.slots.len().max(index + 1), None);
        self.slots[index] = Some((address, 1));
        self.indices.insert(address, index);
        let added =
            self.ports.iter().try_for_each(|port| port.with(|port| port.add_peer(index, address)));
        added.map(|()| index).or_else(|error| self.remove(index).and(Err(error.into())))
    }

    fn remove(&mut self, index: usize) -> Result {
        let (address, uses) = required(self.slots.get_mut(index).and_then(Option::as_mut))?;
        *uses -= 1;
        if *uses == 0 {
            self.indices.remove(address);
            self.slots[index] = None;
            self.vacant.push(Reverse(index));
            self.ports.iter().for_each(|port| port.with(|port| port.remove_peer(index)));
        }
        Ok(())
    }
}

/// Where the results of an insertion go.
struct Results {
    addresses: *mut u64,
    flags: u64,
    /// With `FI_SYNC_ERR` an array of `int`, and otherwise the context of the event.
    context: *mut c_int,
}

impl Av {
    /// How many peers an endpoint should have room for.
    pub fn peers(&self) -> usize {
        self.expected.max(held(self.table.lock()).slots.len())
    }

    pub fn attach(&self, port: &Arc<Port>) -> Result {
        let mut table = held(self.table.lock());
        table.ports.push(Arc::clone(port));
        port.with(|port| {
            table
                .indices
                .iter()
                .try_for_each(|(&address, &index)| Ok(port.add_peer(index, address)?))
        })
    }

    pub fn detach(&self, port: &Arc<Port>) {
        held(self.table.lock()).ports.retain(|known| !Arc::ptr_eq(known, port));
    }

    fn family(&self) -> Family {
        self.domain.place.family()
    }

    fn resolve(&self, node: &str, service: Option<&str>) -> Option<Address> {
        sockaddr::resolve(Some(node), service, false)
            .into_iter()
            .find(|found| Family::of(found.ip()) == self.family())
    }
}

/// # Safety
/// The arrays of `results` are null, or have an element for each address.
unsafe fn insert_all(
    av: Handle<Av>,
    addresses: impl Iterator<Item = Option<Address>>,
    results: Results,
) -> Result<usize> {
    known_flags(results.flags, FI_MORE | FI_SYNC_ERR)?;
    let wants_errors = results.flags & FI_SYNC_ERR != 0;
    ensure(!wants_errors || !(av.reports || results.context.is_null()), Errno::INVAL)?;
    let eq = av.eq.get().or(av.domain.eq.get().map(|(eq, _)| eq));
    let eq = av.reports.then(|| eq.ok_or(Errno::NOEQ)).transpose()?;
    let event =
        |data| EqEntry { fid: av.address(), context: results.context.addr(), data: data as u64 };
    let mut inserted = 0;
    for (position, address) in addresses.enumerate() {
        let address = address.filter(|address| {
            let ip = address.ip();
            Family::of(ip) == av.family()
                && address.port() != 0
                && !ip.is_unspecified()
                && !ip.is_multicast()
        });
        let address = address.ok_or_else(|| invalid(Errno::INVAL.text().to_string_lossy()));
        let index = address.and_then(|address| held(av.table.lock()).insert(address));
        // SAFETY: the caller's promise.
        unsafe {
            if !results.addresses.is_null() {
                results
                    .addresses
                    .add(position)
                    .write(index.map_or(FI_ADDR_NOTAVAIL, |index| index as u64));
            }
            if wants_errors {
                results.context.add(position).write(index.err().map_or(0, |errno| errno.0));
            }
        }
        match (index, eq) {
            (Ok(_), _) => inserted += 1,
            (Err(errno), Some(eq)) => eq.report_error(event(position), errno),
            (Err(_), None) => {}
        }
    }
    let Some(eq) = eq else { return Ok(inserted) };
    eq.report(FI_AV_COMPLETE, event(inserted));
    Ok(0)
}

/// The name `step` places after `name`: the next addresses, or the next numbers at its end.
fn successor(name: &str, step: usize) -> Option<String> {
    Some(match name.parse() {
        _ if step == 0 => name.into(),
        Ok(IpAddr::V4(ip)) => {
            Ipv4Addr::from_bits(ip.to_bits().checked_add(step.try_into().ok()?)?).to_string()
        }
        Ok(IpAddr::V6(ip)) => {
            Ipv6Addr::from_bits(ip.to_bits().checked_add(step as u128)?).to_string()
        }
        Err(_) => {
            let (stem, digits) =
                name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
            format!("{stem}{:01$}", digits.parse::<usize>().ok()?.checked_add(step)?, digits.len())
        }
    })
}

entries! {
    pub fn open(
        domain: Handle<Domain>,
        attr: Option<&mut AvAttr>,
        out: Out<Handle<Av>>,
        context: Context,
    ) {
        let (attr, out) = (required(attr)?, required(out)?);
        ensure(attr.name.get().is_none() && attr.rx_ctx_bits == 0, Errno::NOSYS)?;
        ensure(attr.r#type <= FI_AV_TABLE, Errno::INVAL)?;
        known_flags(attr.flags, FI_EVENT | FI_SYMMETRIC)?;
        if attr.r#type == 0 {
            attr.r#type = FI_AV_TABLE;
        }
        let av = Av {
            header: AvFid { fid: Av::fid(context), ops: &OPS }.into(),
            domain: domain.share(),
            expected: attr.count,
            reports: attr.flags & FI_EVENT != 0,
            eq: OnceLock::new(),
            table: Mutex::default(),
        };
        av.publish(out);
        Ok(())
    }

    fn bind(av: Handle<Av>, other: Option<Handle<Fid>>, flags: u64) {
        known_flags(flags, 0)?;
        av.eq.set(required(required(other)?.downcast::<Eq>())?.share()).map_err(|_| Errno::INVAL)
    }

    fn insert(
        av: Handle<Av>,
        raw: *const u8,
        count: usize,
        addresses: *mut u64,
        flags: u64,
        context: *mut c_int,
    ) {
        ensure(count == 0 || !raw.is_null(), Errno::INVAL)?;
        let size = av.family().size();
        // SAFETY: fi_av(3) requires `count` addresses of the domain's format, and as many results.
        unsafe {
            let decoded =
                (0..count).map(|position| sockaddr::decode(raw.add(position * size), size));
            insert_all(av, decoded, Results { addresses, flags, context })
        }
    }

    fn insertsvc(
        av: Handle<Av>,
        node: Text,
        service: Text,
        addresses: *mut u64,
        flags: u64,
        context: *mut c_int,
    ) {
        let address = av.resolve(&required(node.get())?, service.get().as_deref());
        // SAFETY: fi_av(3) requires room for one result.
        unsafe { insert_all(av, [address].into_iter(), Results { addresses, flags, context }) }
    }

    fn insertsym(
        av: Handle<Av>,
        node: Text,
        nodes: usize,
        service: Text,
        services: usize,
        addresses: *mut u64,
        flags: u64,
        context: *mut c_int,
    ) {
        let (node, service) = (required(node.get())?, required(service.get())?);
        let last = |name, count: usize| required(successor(name, count.saturating_sub(1)));
        last(&node, nodes).and(last(&service, services))?;
        let at =
            |host, port| av.resolve(&successor(&node, host)?, Some(&successor(&service, port)?));
        let all = (0..nodes).flat_map(|host| (0..services).map(move |port| at(host, port)));
        // SAFETY: fi_av(3) requires room for a result for each node and service.
        unsafe { insert_all(av, all, Results { addresses, flags, context }) }
    }

    fn remove(av: Handle<Av>, addresses: Array<u64>, count: usize, flags: u64) {
        known_flags(flags, 0)?;
        let mut table = held(av.table.lock());
        // SAFETY: `count` is the length that came with it.
        let addresses = required(unsafe { addresses.get(count) })?;
        addresses.iter().map(|&index| table.remove(index as usize)).fold(Ok(()), Result::and)
    }

    fn lookup(av: Handle<Av>, index: u64, out: *mut u8, len: Option<&mut usize>) {
        let (address, _) =
            required(held(av.table.lock()).slots.get(index as usize).copied().flatten())?;
        // SAFETY: fi_av(3) requires `len` bytes at `out`.
        unsafe { sockaddr::store(address, out, required(len)?) };
        Ok(())
    }
}

unsafe extern "C" fn straddr(
    av: Handle<Av>,
    raw: *const u8,
    out: *mut c_char,
    len: Option<&mut usize>,
) -> *const c_char {
    contain((), || {
        let Some(len) = len else { return };
        // SAFETY: fi_av(3) requires an address of the domain's format, and `len` bytes at `out`.
        unsafe {
            let text =
                sockaddr::decode(raw, av.family().size()).map(sockaddr::text).unwrap_or_default();
            copy_text(text.as_bytes(), out, *len);
            *len = text.len() + 1;
        }
    });
    out
}
