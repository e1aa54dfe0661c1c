//! An endpoint's options and default flags, and its other small operations.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use muslin_hosted::{Config, Limit, Pool};

use super::Endpoint;
use crate::abi::*;
use crate::boundary::{Handle, entries, held, required};
use crate::error::{Errno, Result, ensure, known_flags};
use crate::info::{CONFIG, RX_FLAGS, TABLE, TX_FLAGS};
use crate::port::Side;

/// The side that the argument of `FI_GETOPSFLAG` or `FI_SETOPSFLAG` names.
fn side_of(flags: u64) -> Result<Side> {
    match flags & (FI_SEND | FI_RECV) {
        FI_SEND => Ok(Side::Transmit),
        FI_RECV => Ok(Side::Receive),
        _ => Err(Errno::INVAL),
    }
}

/// The value of an option that is one of the table's limits.
fn limit_of(option: c_int) -> Result<usize> {
    Ok(TABLE.limit(match option {
        FI_OPT_MAX_MSG_SIZE..FI_OPT_MAX_ATOMIC_SIZE => Limit::MessageBytes,
        FI_OPT_MAX_ATOMIC_SIZE => Limit::FetchBytes,
        FI_OPT_INJECT_MSG_SIZE..=FI_OPT_INJECT_ATOMIC_SIZE => Limit::InjectBytes,
        _ => return Err(Errno::NOPROTOOPT),
    }))
}

impl Endpoint {
    pub(super) fn get_default_flags(&self, flags: &mut u64) -> Result {
        *flags = self.defaults(side_of(*flags)?);
        Ok(())
    }

    pub(super) fn set_default_flags(&self, flags: u64) -> Result {
        let (side, flags) = (side_of(flags)?, flags & !(FI_SEND | FI_RECV));
        known_flags(flags, [TX_FLAGS, RX_FLAGS][side as usize])?;
        self.default_flags[side as usize].store(flags, Ordering::Relaxed);
        Ok(())
    }

    fn set_alignment(&self, alignment: usize) -> Result {
        Config { alignment, ..CONFIG }.check()?;
        let mut setup = held(self.setup.lock());
        setup.alignment = alignment;
        self.port
            .get()
            .map_or(Ok(()), |port| Ok(port.with(|port| port.core.set_alignment(alignment))?))
    }

    fn vacant(&self, pool: Pool) -> Result<usize> {
        Ok(self.port()?.with(|port| {
            port.drain();
            port.core.vacant(pool)
        }))
    }
}

entries! {
    pub fn getopt(
        endpoint: Handle<Endpoint>,
        level: c_int,
        option: c_int,
        out: *mut usize,
        len: Option<&mut usize>,
    ) {
        ensure(level == FI_OPT_ENDPOINT, Errno::NOPROTOOPT)?;
        let value = match option {
            FI_OPT_MIN_MULTI_RECV => endpoint.min_multi_recv.load(Ordering::Relaxed),
            FI_OPT_MIN_MSG_ALIGNMENT => held(endpoint.setup.lock()).alignment,
            _ => limit_of(option)?,
        };
        let room = std::mem::replace(required(len)?, size_of::<usize>());
        ensure(room >= size_of::<usize>(), Errno::TOOSMALL)?;
        ensure(!out.is_null(), Errno::INVAL)?;
        // SAFETY: the caller says that there is room for it.
        unsafe { out.write_unaligned(value) };
        Ok(())
    }

    pub fn setopt(
        endpoint: Handle<Endpoint>,
        level: c_int,
        option: c_int,
        value: *const usize,
        len: usize,
    ) {
        ensure(level == FI_OPT_ENDPOINT, Errno::NOPROTOOPT)?;
        let is_size = len == size_of::<usize>() && !value.is_null();
        // SAFETY: the caller says that it has that size.
        let value = required(is_size.then(|| unsafe { value.read_unaligned() }));
        match option {
            FI_OPT_MIN_MULTI_RECV => {
                value.map(|value| endpoint.min_multi_recv.store(value, Ordering::Relaxed))
            }
            FI_OPT_MIN_MSG_ALIGNMENT => endpoint.set_alignment(value?),
            // A promise to stay below a limit changes nothing.
            _ => ensure(limit_of(option)? >= value?, Errno::INVAL),
        }
    }

    pub fn cancel(endpoint: Handle<Endpoint>, context: Context) {
        // Injected operations have no context, and must not be found by that.
        ensure(context != 0, Errno::INVAL)?;
        endpoint
            .port()?
            .with(|port| port.core.find(context as u64).map(|ticket| port.core.cancel(ticket)));
        Ok(())
    }

    pub fn rx_size_left(endpoint: Handle<Endpoint>) {
        endpoint.vacant(Pool::Receives)
    }

    pub fn tx_size_left(endpoint: Handle<Endpoint>) {
        endpoint.vacant(Pool::Transmits)
    }
}
