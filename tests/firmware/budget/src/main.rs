//! An endpoint on Ethernet, with every call made on arguments of which the compiler knows nothing.
//!
//! Its sections are the core's flash and RAM, and the calls from `muslin_poll` are a poll's stack.
//! The function `panicked` is in it only if something can panic. It is never run.
#![no_std]
#![no_main]

use core::hint::black_box;

use muslin_core::link::{Checksum, Ethernet, EthernetConfig, Frame, Nic, NicInfo, Verdict};
use muslin_core::{Config, Instant, Seed, Static, static_tables};
use static_cell::{ConstStaticCell, StaticCell};

type Buffer = &'static mut [u8];
type Endpoint = muslin_core::Endpoint<Ethernet<AnyNic>, Static<Buffer>>;

type Tables = static_tables!(Buffer, Config::FIRMWARE);

static TABLES: ConstStaticCell<Tables> = ConstStaticCell::new(Tables::new());
static ENDPOINT: StaticCell<Endpoint> = StaticCell::new();

/// A value that could be any of its type.
fn any<T>() -> T {
    // SAFETY: the image is never run.
    unsafe { black_box(core::ptr::dangling::<T>()).read() }
}

/// A device that may do whatever the trait allows, and has no memory of its own.
struct AnyNic;

impl Nic for AnyNic {
    fn info(&self) -> NicInfo {
        any()
    }

    fn link_up(&mut self) -> bool {
        any()
    }

    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        while let Some(frame) = any::<Option<Frame<'_>>>() {
            if cfg!(feature = "canary") {
                canary(frame.bytes);
            }
            black_box(deliver(frame));
        }
        any()
    }

    fn reserve(&mut self) -> Option<&mut [u8]> {
        any()
    }

    fn commit(&mut self, len: usize, checksum: Checksum) {
        black_box((len, checksum));
    }

    fn flush(&mut self) -> bool {
        any()
    }
}

#[inline(never)]
fn canary(bytes: &[u8]) {
    if bytes[100] != 0 {
        canary(any());
    }
    black_box(());
}

#[inline(never)]
fn start() -> Option<&'static mut Endpoint> {
    let link = Ethernet::new(AnyNic, EthernetConfig::new(any())).ok()?;
    let tables = TABLES.try_take()?.tables();
    let config = Config { key: any(), ..Config::FIRMWARE };
    let endpoint = Endpoint::new(link, &config, tables, Seed::from_entropy(any())).ok()?;
    ENDPOINT.try_init(endpoint)
}

#[inline(never)]
#[unsafe(no_mangle)]
fn muslin_poll(endpoint: &mut Endpoint, now: Instant) -> bool {
    endpoint.poll(now)
}

/// Calls each method with any arguments, and keeps its result.
macro_rules! call {
    ($endpoint:ident: $($method:ident($($argument:ty),*);)+) => {
        $(black_box(&black_box(&mut *$endpoint).$method($(any::<$argument>()),*));)+
    };
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    use muslin_core::{Address, Options};

    let Some(endpoint) = start() else { return };
    black_box(muslin_poll(black_box(endpoint), any()));
    call! { endpoint:
        deadline();
        next_completion();
        cancel(_);
        close(_);
        is_closed();

        add_peer(Address);
        remove_peer(_);
        watch(_, _);
        next_peer_event();

        post_send(_, _, _, _);
        receive(_, Buffer, Options);
        receive_multi(_, Buffer, _, _);
        view(_);
        peek(_);
        claim(_);
        receive_claimed(_, Buffer, Options);
        discard(_);

        open_window(Buffer, _);
        close_window(_);
        window_mut(_);
        post_access(_, _, _, _);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    panicked()
}

#[inline(never)]
fn panicked() -> ! {
    loop {
        black_box(());
    }
}
