//! The tables of operations. Whatever a table leaves out answers `-FI_ENOSYS`.

/// A function in a table. Its signature is the one that C declares for its place.
#[repr(transparent)]
pub struct Slot(pub *const ());

// SAFETY: it points at code, which nobody writes.
unsafe impl Sync for Slot {}

/// C's callers clean up their own arguments, so this one function can stand in for any.
extern "C" fn unsupported() -> isize {
    -libc::ENOSYS as isize
}

macro_rules! tables {
    ($($name:ident = $c_name:ident { $($slot:ident $(since $since:literal)?),+ })+) => {
        records! { $($name = $c_name { size: usize, $($slot: Slot $(; since $since)?,)+ })+ }

        $(impl $name {
            /// The table that supports nothing.
            pub const NONE: Self =
                Self { size: size_of::<Self>(), $($slot: Slot(unsupported as *const ()),)+ };
        })+
    };
}

/// A table with the given functions, each in the slot of its name unless another is given.
macro_rules! table {
    ($table:ident { $($slot:ident $(: $function:expr)?),* $(,)? }) => {
        $table { $($slot: $crate::abi::table!(@slot $slot $($function)?),)* ..$table::NONE }
    };
    (@slot $slot:ident) => { $crate::abi::Slot($slot as *const ()) };
    (@slot $slot:ident $function:expr) => { $crate::abi::Slot($function as *const ()) };
}
pub(crate) use table;

tables! {
    FidOps = fi_ops { close, bind, control, ops_open, tostr, ops_set }
    FabricOps = fi_ops_fabric { domain, passive_ep, eq_open, wait_open, trywait, domain2 }
    DomainOps = fi_ops_domain {
        av_open, cq_open, endpoint, scalable_ep, cntr_open, poll_open, stx_ctx, srx_ctx,
        query_atomic, query_collective, endpoint2, xpu_ctx since 207
    }
    MrOps = fi_ops_mr { reg, regv, regattr }
    AvOps = fi_ops_av {
        insert, insertsvc, insertsym, remove, lookup, straddr, av_set, insert_auth_key since 120,
        lookup_auth_key since 120, set_user_id since 120, lookup2 since 207
    }
    EqOps = fi_ops_eq { read, readerr, write, sread, strerror }
    CqOps = fi_ops_cq {
        read, readfrom, readerr, sread, sreadfrom, signal, strerror, export_xpu since 207
    }
    CounterOps = fi_ops_cntr { read, readerr, add, set, wait, adderr, seterr, export_xpu since 207 }
    EndpointOps = fi_ops_ep {
        cancel, getopt, setopt, tx_ctx, rx_ctx, rx_size_left, tx_size_left, export_xpu since 207
    }
    CmOps = fi_ops_cm { setname, getname, getpeer, connect, listen, accept, reject, shutdown, join }
    MsgOps = fi_ops_msg { recv, recvv, recvmsg, send, sendv, sendmsg, inject, senddata, injectdata }
    TaggedOps = fi_ops_tagged {
        recv, recvv, recvmsg, send, sendv, sendmsg, inject, senddata, injectdata
    }
    RmaOps = fi_ops_rma {
        read, readv, readmsg, write, writev, writemsg, inject, writedata, injectdata
    }
    AtomicOps = fi_ops_atomic {
        write, writev, writemsg, inject, readwrite, readwritev, readwritemsg, compwrite, compwritev,
        compwritemsg, writevalid, readwritevalid, compwritevalid
    }
    CollectiveOps = fi_ops_collective {
        barrier, broadcast, alltoall, allreduce, allgather, reduce_scatter, reduce, scatter, gather,
        msg, barrier2
    }
    TypedOps = fi_muslin_ops_typed { mr_reg, view_open, put, get, accumulate, fetch }
    WindowOps = fi_muslin_ops_window {
        memory_alloc, allocate, create, shared_query, put, get, accumulate, fetch, flush, barrier,
        destroy
    }
}
