//! The libfabric that loaded the provider: its log and its list of variables.
//!
//! The provider links no libfabric, since an MPI may bring its own and keep its symbols local.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::mem::{self, MaybeUninit};
use std::panic::Location;
use std::ptr;
use std::sync::OnceLock;

use crate::abi::{FI_LOG_CORE, FI_LOG_INFO, FI_LOG_WARN, FI_PARAM_STRING, Provider};

type Define =
    unsafe extern "C" fn(*const Provider, *const c_char, c_int, *const c_char, ...) -> c_int;
type Enabled = unsafe extern "C" fn(*const Provider, c_int, c_int) -> c_int;
type Log =
    unsafe extern "C" fn(*const Provider, c_int, c_int, *const c_char, c_int, *const c_char, ...);

struct Host {
    provider: *const Provider,
    define: Define,
    enabled: Enabled,
    log: Log,
}

// SAFETY: `provider` is a static that only libfabric reads, in functions that any thread may call.
unsafe impl Sync for Host {}
// SAFETY: as above.
unsafe impl Send for Host {}

static HOST: OnceLock<Host> = OnceLock::new();

/// The loaded file that holds `address`.
fn file_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut file = MaybeUninit::uninit();
    // SAFETY: `dladdr` only compares `address`, and fills `file` when it succeeds.
    unsafe { (libc::dladdr(address, file.as_mut_ptr()) != 0).then(|| file.assume_init()) }
}

fn own_file() -> Option<libc::Dl_info> {
    file_at(ptr::from_ref(&HOST).cast())
}

/// Finds the functions of the library that is calling `fi_prov_ini`.
pub fn attach(provider: *const Provider) -> Option<()> {
    let mut frames = [ptr::null_mut(); 32];
    // SAFETY: it stores at most as many frames as there is room for.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let own = own_file()?.dli_fbase;
    let files = frames.iter().filter_map(|&frame| file_at(frame));
    let caller =
        files.skip_while(|file| file.dli_fbase != own).find(|file| file.dli_fbase != own)?;
    // SAFETY: the file is loaded already, and stays so while it uses the provider. A null handle,
    // which the program itself gives, searches the global scope. The types are libfabric's.
    let host = unsafe {
        let library = libc::dlopen(caller.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let [define, enabled, log] = [c"fi_param_define", c"fi_log_enabled", c"fi_log"]
            .map(|name| libc::dlsym(library, name.as_ptr()));
        if !library.is_null() {
            libc::dlclose(library);
        }
        Host {
            provider,
            define: mem::transmute::<*mut c_void, Option<Define>>(define)?,
            enabled: mem::transmute::<*mut c_void, Option<Enabled>>(enabled)?,
            log: mem::transmute::<*mut c_void, Option<Log>>(log)?,
        }
    };
    HOST.set(host).ok()
}

/// Keeps the provider's code mapped from now on. libfabric unloads it at exit, even from under the
/// threads of an endpoint that was never closed.
pub fn stay_loaded() {
    if let Some(file) = own_file() {
        // SAFETY: it only marks a file that is loaded already.
        unsafe {
            libc::dlopen(file.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
        };
    }
}

/// Lists `FI_MUSLIN_<name>` in `fi_info -e`.
pub fn define(name: &CStr, help: &CStr) {
    if let Some(host) = HOST.get() {
        // SAFETY: the strings are terminated, and the format takes one string.
        unsafe {
            (host.define)(
                host.provider,
                name.as_ptr(),
                FI_PARAM_STRING,
                c"%s".as_ptr(),
                help.as_ptr(),
            )
        };
    }
}

fn shows(level: c_int) -> bool {
    // SAFETY: it only reads the provider's record.
    HOST.get().is_some_and(|host| unsafe { (host.enabled)(host.provider, level, FI_LOG_CORE) } != 0)
}

pub fn shows_info() -> bool {
    shows(FI_LOG_INFO)
}

#[track_caller]
pub fn warn(message: impl Display) {
    log(FI_LOG_WARN, &message);
}

#[track_caller]
pub fn info(message: impl Display) {
    log(FI_LOG_INFO, &message);
}

/// Tells the user of a fault in the set-up, whatever the log level: libfabric is silent by default,
/// and its caller may go on with another provider.
pub fn complain(message: impl Display) {
    use std::io::Write;
    // There is nowhere else to report a closed stderr.
    let _written = std::io::stderr().write_all(format!("muslin: {message}\n").as_bytes());
}

#[track_caller]
fn log(level: c_int, message: &dyn Display) {
    let Some(host) = HOST.get().filter(|_| shows(level)) else { return };
    let place = Location::caller();
    let file = place.file().rsplit("src/").next().unwrap_or_default();
    let [file, text] =
        [file, &message.to_string()].map(|text| CString::new(text).unwrap_or_default());
    let (line, format) = (place.line() as c_int, c"%s\n".as_ptr());
    // SAFETY: the strings are terminated, and the format takes one string.
    unsafe {
        (host.log)(host.provider, level, FI_LOG_CORE, file.as_ptr(), line, format, text.as_ptr())
    };
}
