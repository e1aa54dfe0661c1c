//! Completion queues, which read the entries that their endpoints keep.

use std::ffi::{CString, c_char, c_int};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use crate::abi::*;
use crate::bell::Bell;
use crate::boundary::{
    Handle, Header, Object, Out, close, contain, copy_out, copy_text, entries, held, required,
};
use crate::domain::Domain;
use crate::error::{Errno, Result, ensure, known_flags};
use crate::port::{Entry, Locked, Port, Problem, Side, Topic, relax};
use crate::sockaddr;
use crate::wait::{Waitable, control};

static FID_OPS: FidOps = table!(FidOps { close: close::<Cq>, control: control::<Cq> });
static OPS: CqOps = table!(CqOps { read, readfrom, readerr, sread, sreadfrom, signal, strerror });

#[repr(C)]
pub struct Cq {
    header: Header<CqFid>,
    pub domain: Arc<Domain>,
    /// Each format is a prefix of the next, so its size says it all.
    entry_size: usize,
    ports: RwLock<Vec<(Arc<Port>, Side)>>,
    /// The port that the next read starts with, so that none starves.
    turn: AtomicUsize,
    bell: Arc<Bell>,
    /// How often it has been signalled, and how many of those times somebody has been told of.
    signals: AtomicU64,
    signals_told: AtomicU64,
    /// A read has met an error, which comes before any further entry of any port.
    met_error: AtomicBool,
    /// The text of each `prov_errno` that has been reported.
    texts: Mutex<Vec<(c_int, CString)>>,
    /// Room for any `sockaddr`, written under the lock of `texts`. It is lent as `err_data`, and
    /// comes back as the application's own buffer if that reuses its entry, so it never moves.
    err_data: [AtomicU64; 4],
}

// SAFETY: it is `repr(C)`, and `open` starts its header with `Self::fid`.
unsafe impl Object for Cq {
    const CLASS: usize = FI_CLASS_CQ;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

/// The application's arrays for one read.
struct Output {
    entries: *mut u8,
    sources: *mut u64,
    room: usize,
    filled: usize,
}

impl Cq {
    pub fn attach(&self, port: &Arc<Port>, side: Side) {
        held(self.ports.write()).push((Arc::clone(port), side));
        self.wake();
    }

    pub fn detach(&self, port: &Arc<Port>) {
        held(self.ports.write()).retain(|(known, _)| !Arc::ptr_eq(known, port));
        self.bell.ring();
    }

    /// Moves entries to `out` until it is full, or the next is an error.
    #[inline(always)]
    fn take(&self, port: &mut Locked<'_>, side: Side, out: &mut Output) {
        let queue = port.state.entries.queue(side);
        while out.filled < out.room
            && let Some(Entry { fields, source, .. }) = queue.pop()
        {
            // SAFETY: `read` was promised `room` entries of this size, and sources unless null.
            unsafe {
                let to = out.entries.add(out.filled * self.entry_size);
                if self.entry_size == size_of::<CqEntry>() {
                    to.cast::<CqEntry>().write_unaligned(fields);
                } else {
                    ptr::copy_nonoverlapping(ptr::from_ref(&fields).cast(), to, self.entry_size);
                }
                if !out.sources.is_null() {
                    out.sources.add(out.filled).write(source);
                }
            }
            out.filled += 1;
        }
    }

    /// # Safety
    /// `entries` has room for `room` entries of the queue's format, and so has `sources` if any.
    unsafe fn read(&self, entries: *mut u8, room: usize, sources: *mut u64) -> Result<usize> {
        ensure(room == 0 || !entries.is_null(), Errno::INVAL)?;
        if self.met_error.load(Ordering::Relaxed) && self.has_error() {
            return Err(Errno::AVAIL);
        }
        let mut out = Output { entries, sources, room, filled: 0 };
        let (mut idle, mut waiting, mut failed) = (true, false, false);
        let ports = held(self.ports.read());
        let turn = self.turn.load(Ordering::Relaxed);
        let (before, after) = ports.split_at(if turn < ports.len() { turn } else { 0 });
        self.turn.store(before.len() + 1, Ordering::Relaxed);
        for &(ref port, side) in after.iter().chain(before) {
            port.with(|port| {
                // Taking what is there without a poll lets the answers to it share datagrams.
                let filled = out.filled;
                port.drain();
                self.take(port, side, &mut out);
                if out.filled == filled {
                    idle &= port.poll();
                    self.take(port, side, &mut out);
                } else {
                    port.note_work();
                }
                let queue = port.state.entries.queue(side);
                waiting |= !queue.is_empty();
                failed |= queue.has_error();
            });
        }
        drop(ports);
        if failed {
            self.met_error.store(true, Ordering::Relaxed);
        }
        match out.filled {
            0 if waiting && !failed => Ok(0),
            0 => {
                relax(idle);
                Err(if failed { Errno::AVAIL } else { Errno::AGAIN })
            }
            filled => Ok(filled),
        }
    }

    /// # Safety
    /// As for [`Self::read`].
    unsafe fn read_blocking(
        &self,
        entries: *mut u8,
        room: usize,
        sources: *mut u64,
        timeout: c_int,
    ) -> Result<usize> {
        let told = self.signals_told.load(Ordering::SeqCst);
        // SAFETY: the caller's promise.
        let read = self.block(timeout, || match unsafe { self.read(entries, room, sources) } {
            Err(Errno::AGAIN) if self.signalled_since(told) => Ok(None),
            outcome => outcome.map(Some),
        });
        read?.ok_or(Errno::AGAIN)
    }

    /// Each caller brings its own count, so one signal ends every read that is blocked.
    fn signalled_since(&self, told: u64) -> bool {
        let signals = self.signals.load(Ordering::SeqCst);
        self.signals_told.fetch_max(signals, Ordering::SeqCst);
        signals != told
    }

    /// Whether the next entry of any port is an error.
    #[cold]
    fn has_error(&self) -> bool {
        let mut failed = false;
        for (port, side) in held(self.ports.read()).iter() {
            port.with(|port| {
                port.note_call();
                failed |= port.state.entries.queue(*side).has_error();
            });
        }
        self.met_error.store(failed, Ordering::Relaxed);
        failed
    }

    fn pop_error(&self) -> Option<(Entry, Problem)> {
        held(self.ports.read()).iter().find_map(|(port, side)| {
            port.with(|port| {
                port.drain();
                port.state.entries.queue(*side).pop_error()
            })
        })
    }
}

impl Waitable for Cq {
    fn bell(&self) -> &Arc<Bell> {
        &self.bell
    }

    fn each_port(&self, mut visit: impl FnMut(&Arc<Port>, Topic)) {
        held(self.ports.read()).iter().for_each(|(port, side)| visit(port, Topic::Entries(*side)));
    }

    fn is_ready(&self) -> bool {
        // SAFETY: with no room, nothing is stored.
        let read = unsafe { self.read(ptr::null_mut(), 0, ptr::null_mut()) };
        read != Err(Errno::AGAIN) || self.signalled_since(self.signals_told.load(Ordering::SeqCst))
    }
}

entries! {
    pub fn open(
        domain: Handle<Domain>,
        attr: Option<&mut CqAttr>,
        out: Out<Handle<Cq>>,
        context: Context,
    ) {
        let (attr, out) = (required(attr)?, required(out)?);
        known_flags(attr.flags, FI_AFFINITY)?;
        ensure(attr.wait_cond <= FI_CQ_COND_THRESHOLD, Errno::INVAL)?;
        if attr.format == FI_CQ_FORMAT_UNSPEC {
            attr.format = FI_CQ_FORMAT_CONTEXT;
        }
        let entry_size = match attr.format {
            FI_CQ_FORMAT_CONTEXT => offset_of!(CqEntry, flags),
            FI_CQ_FORMAT_MSG => offset_of!(CqEntry, buf),
            FI_CQ_FORMAT_DATA => offset_of!(CqEntry, tag),
            FI_CQ_FORMAT_TAGGED => size_of::<CqEntry>(),
            _ => return Err(Errno::INVAL),
        };
        let cq = Cq {
            header: CqFid { fid: Cq::fid(context), ops: &OPS }.into(),
            domain: domain.share(),
            entry_size,
            ports: RwLock::default(),
            turn: AtomicUsize::new(0),
            bell: Arc::new(Bell::new(attr.wait_obj)?),
            signals: AtomicU64::new(0),
            signals_told: AtomicU64::new(0),
            met_error: AtomicBool::new(false),
            texts: Mutex::default(),
            err_data: Default::default(),
        };
        cq.publish(out);
        Ok(())
    }

    fn read(cq: Handle<Cq>, entries: *mut u8, count: usize) {
        // SAFETY: fi_cq(3) requires room for `count` entries.
        unsafe { cq.read(entries, count, ptr::null_mut()) }
    }

    fn readfrom(cq: Handle<Cq>, entries: *mut u8, count: usize, sources: *mut u64) {
        // SAFETY: fi_cq(3) requires room for `count` entries and sources.
        unsafe { cq.read(entries, count, sources) }
    }

    // A threshold is only a hint, so these return as soon as there is anything.
    fn sread(cq: Handle<Cq>, entries: *mut u8, count: usize, _: Unused, timeout: c_int) {
        // SAFETY: as for `read`.
        unsafe { cq.read_blocking(entries, count, ptr::null_mut(), timeout) }
    }

    fn sreadfrom(
        cq: Handle<Cq>,
        entries: *mut u8,
        count: usize,
        sources: *mut u64,
        _: Unused,
        timeout: c_int,
    ) {
        // SAFETY: as for `readfrom`.
        unsafe { cq.read_blocking(entries, count, sources, timeout) }
    }

    fn signal(cq: Handle<Cq>) {
        cq.signals.fetch_add(1, Ordering::SeqCst);
        cq.wake();
        Ok(())
    }

    fn readerr(cq: Handle<Cq>, out: *mut CqErrEntry, _: u64) {
        ensure(!out.is_null(), Errno::INVAL)?;
        let (Entry { fields, source, .. }, problem) = cq.pop_error().ok_or(Errno::AGAIN)?;
        let api = cq.domain.fabric.api_version();
        let mut texts = held(cq.texts.lock());
        // The core's codes are below 256. Above are the errors that have none.
        let prov_errno = problem.failure.map_or(256 + problem.errno.0, |failure| failure as c_int);
        if texts.iter().all(|(known, _)| *known != prov_errno) {
            let text = problem.failure.and_then(|failure| CString::new(failure.to_string()).ok());
            texts.push((prov_errno, text.unwrap_or(problem.errno.text().into())));
        }
        let data = problem.stranger.map(sockaddr::encode).unwrap_or_default();
        let lent = cq.err_data.as_ptr().cast::<u8>().cast_mut();

        // SAFETY: `out` has the fields of the caller's version, and no other is touched. Its
        // `err_data`, if it gives a size, has that much room. `lent` points to cells.
        unsafe {
            out.cast::<CqEntry>().write(fields);
            ((*out).olen, (*out).err, (*out).prov_errno) =
                (problem.overflow, problem.errno.0, prov_errno);
            let room = if api >= version(1, 5) { (*out).err_data_size } else { 0 };
            let size = if room > 0 && (*out).err_data != lent {
                copy_out(&data, (*out).err_data, room)
            } else {
                (*out).err_data = if data.is_empty() { ptr::null_mut() } else { lent };
                copy_out(&data, lent, size_of_val(&cq.err_data))
            };
            if api >= version(1, 5) {
                (*out).err_data_size = size;
            }
            if api >= version(1, 20) {
                (*out).src_addr = source;
            }
        }
        Ok(1)
    }
}

unsafe extern "C" fn strerror(
    cq: Handle<Cq>,
    prov_errno: c_int,
    _: Unused,
    out: *mut c_char,
    room: usize,
) -> *const c_char {
    contain(c"".as_ptr(), || {
        let texts = held(cq.texts.lock());
        let known = texts.iter().find(|(known, _)| *known == prov_errno);
        let text = known.map_or(Errno::OTHER.text(), |(_, text)| text);
        // SAFETY: fi_cq(3) requires `out` to be null, or to have `room` bytes.
        unsafe { copy_text(text.to_bytes(), out, room) };
        text.as_ptr()
    })
}
