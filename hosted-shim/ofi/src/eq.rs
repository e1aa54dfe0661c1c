//! Event queues. Endpoints are connectionless, so events come from the application, and from
//! address vectors and domains that were asked to report there.

use std::collections::VecDeque;
use std::ffi::{c_char, c_int};
use std::sync::{Arc, Mutex};

use crate::abi::*;
use crate::bell::Bell;
use crate::boundary::{
    Handle, Header, Object, Out, close, copy_out, copy_text, entries, held, required,
};
use crate::error::{Errno, Result, ensure, known_flags};
use crate::fabric::Fabric;
use crate::port::{Port, Topic};
use crate::wait::{Waitable, control};

static FID_OPS: FidOps = table!(FidOps { close: close::<Eq>, control: control::<Eq> });
static OPS: EqOps = table!(EqOps { read, readerr, write, sread, strerror });

#[repr(C)]
pub struct Eq {
    header: Header<EqFid>,
    fabric: Arc<Fabric>,
    events: Mutex<VecDeque<Event>>,
    bell: Arc<Bell>,
}

enum Event {
    Plain(u32, Vec<u8>),
    Error(EqEntry, Errno),
}

// SAFETY: it is `repr(C)`, and `open` starts its header with `Self::fid`.
unsafe impl Object for Eq {
    const CLASS: usize = FI_CLASS_EQ;

    fn ops() -> &'static FidOps {
        &FID_OPS
    }
}

impl Eq {
    pub fn report(&self, kind: u32, entry: EqEntry) {
        let bytes =
            [&entry.fid.to_ne_bytes()[..], &entry.context.to_ne_bytes(), &entry.data.to_ne_bytes()];
        self.push(Event::Plain(kind, bytes.concat()));
    }

    pub fn report_error(&self, entry: EqEntry, errno: Errno) {
        self.push(Event::Error(entry, errno));
    }

    fn push(&self, event: Event) {
        held(self.events.lock()).push_back(event);
        self.bell.ring();
    }

    /// # Safety
    /// `out` is null, or has room for `room` bytes.
    unsafe fn read(
        &self,
        kind: &mut Out<u32>,
        out: *mut u8,
        room: usize,
        flags: u64,
    ) -> Result<usize> {
        known_flags(flags, FI_PEEK)?;
        let mut events = held(self.events.lock());
        let Event::Plain(found, bytes) = events.front().ok_or(Errno::AGAIN)? else {
            return Err(Errno::AVAIL);
        };
        ensure(!out.is_null() && bytes.len() <= room, Errno::TOOSMALL)?;
        if let Some(kind) = kind {
            kind.write(*found);
        }
        // SAFETY: the caller's promise.
        let len = unsafe { copy_out(bytes, out, room) };
        events.pop_front_if(|_| flags & FI_PEEK == 0);
        if events.is_empty() {
            self.bell.silence();
        }
        Ok(len)
    }
}

impl Waitable for Eq {
    fn bell(&self) -> &Arc<Bell> {
        &self.bell
    }

    fn each_port(&self, _: impl FnMut(&Arc<Port>, Topic)) {}

    fn is_ready(&self) -> bool {
        !held(self.events.lock()).is_empty()
    }
}

entries! {
    pub fn open(
        fabric: Handle<Fabric>,
        attr: Option<&EqAttr>,
        out: Out<Handle<Eq>>,
        context: Context,
    ) {
        let (attr, out) = (required(attr)?, required(out)?);
        known_flags(attr.flags, FI_WRITE | FI_AFFINITY)?;
        let eq = Eq {
            header: EqFid { fid: Eq::fid(context), ops: &OPS }.into(),
            fabric: fabric.share(),
            events: Mutex::default(),
            bell: Arc::new(Bell::new(attr.wait_obj)?),
        };
        eq.publish(out);
        Ok(())
    }

    fn read(eq: Handle<Eq>, kind: Out<u32>, out: *mut u8, room: usize, flags: u64) {
        // SAFETY: fi_eq(3) requires `room` bytes at `out`.
        unsafe { eq.read(&mut { kind }, out, room, flags) }
    }

    fn sread(
        eq: Handle<Eq>,
        kind: Out<u32>,
        out: *mut u8,
        room: usize,
        timeout: c_int,
        flags: u64,
    ) {
        let mut kind = kind;
        // SAFETY: as for `read`.
        eq.block(timeout, || unsafe { eq.read(&mut kind, out, room, flags) })
    }

    fn write(eq: Handle<Eq>, kind: u32, bytes: Array<u8>, len: usize, _: u64) {
        // SAFETY: `len` is the length that came with it.
        eq.push(Event::Plain(kind, required(unsafe { bytes.get(len) })?.to_vec()));
        Ok(len)
    }

    fn readerr(eq: Handle<Eq>, out: *mut EqErrEntry, flags: u64) {
        ensure(!out.is_null(), Errno::INVAL)?;
        let mut events = held(eq.events.lock());
        let Some(&Event::Error(entry, errno)) = events.front() else { return Err(Errno::AGAIN) };
        events.pop_front_if(|_| flags & FI_PEEK == 0);
        // SAFETY: `out` has the fields of the caller's version, and no other is touched.
        unsafe {
            out.cast::<EqEntry>().write(entry);
            ((*out).err, (*out).prov_errno) = (errno.0, errno.0);
            if eq.fabric.api_version() < version(1, 5)
                || std::mem::take(&mut (*out).err_data_size) == 0
            {
                (*out).err_data = 0;
            }
        }
        Ok(size_of::<EqErrEntry>())
    }
}

unsafe extern "C" fn strerror(
    _: Handle<Eq>,
    prov_errno: c_int,
    _: Unused,
    out: *mut c_char,
    room: usize,
) -> *const c_char {
    let text = Errno(prov_errno).text();
    // SAFETY: fi_eq(3) requires `out` to be null, or to have `room` bytes.
    unsafe { copy_text(text.to_bytes(), out, room) };
    text.as_ptr()
}
