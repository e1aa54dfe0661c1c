//! The structs that cross the boundary. A pointer that the provider never follows is a `usize`.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use super::tables::*;
use crate::boundary::Handle;

/// The application's name for an operation or an object.
pub type Context = usize;

/// A pointer that the provider has no use for, such as a memory descriptor.
pub type Unused = usize;

/// A string from C, or null.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// A copy on C's heap, for libfabric to free.
    pub fn duplicate(text: &str) -> Self {
        // SAFETY: `strndup` reads at most `len` bytes, all of them in `text`.
        Self(unsafe { libc::strndup(text.as_ptr().cast(), text.len()) })
    }

    /// A copy on Rust's.
    pub fn get(self) -> Option<String> {
        // SAFETY: a `Text` comes from C or from `duplicate`, so it is null or terminated.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
    }
}

/// An array from C, whose length travels beside it.
#[repr(transparent)]
pub struct Array<T>(*mut T);

impl<T> Array<T> {
    /// Its elements, or `None` if it should have some and is null.
    ///
    /// # Safety
    /// `count` is the length that the caller gave with it.
    #[inline]
    pub unsafe fn get(&self, count: usize) -> Option<&[T]> {
        if count == 0 {
            return Some(&[]);
        }
        // SAFETY: the caller of the C function lends `count` elements for the call.
        unsafe { ptr::slice_from_raw_parts(self.0, count).as_ref() }
    }
}

records! {
    Provider = fi_provider {
        version: u32,
        fi_version: u32,
        context: [usize; 4],
        name: *const c_char,
        getinfo: Slot,
        fabric: Slot,
        cleanup: Slot,
    }
    Fid = fid {
        fclass: usize,
        context: Context,
        ops: &'static FidOps,
    }
    FabricFid = fid_fabric {
        fid: Fid,
        ops: &'static FabricOps,
        api_version: u32,
    }
    DomainFid = fid_domain {
        fid: Fid,
        ops: &'static DomainOps,
        mr: &'static MrOps,
    }
    AvFid = fid_av {
        fid: Fid,
        ops: &'static AvOps,
    }
    EqFid = fid_eq {
        fid: Fid,
        ops: &'static EqOps,
    }
    CqFid = fid_cq {
        fid: Fid,
        ops: &'static CqOps,
    }
    CounterFid = fid_cntr {
        fid: Fid,
        ops: &'static CounterOps,
    }
    MrFid = fid_mr {
        fid: Fid,
        mem_desc: usize,
        key: u64,
    }
    EndpointFid = fid_ep {
        fid: Fid,
        ops: &'static EndpointOps,
        cm: &'static CmOps,
        msg: &'static MsgOps,
        rma: &'static RmaOps,
        tagged: &'static TaggedOps,
        atomic: &'static AtomicOps,
        collective: &'static CollectiveOps,
    }
    Info = fi_info {
        next: *mut Info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        dest_addrlen: usize,
        src_addr: *mut u8,
        dest_addr: *mut u8,
        handle: usize,
        tx_attr: *mut TxAttr,
        rx_attr: *mut RxAttr,
        ep_attr: *mut EpAttr,
        domain_attr: *mut DomainAttr,
        fabric_attr: *mut FabricAttr,
        nic: usize,
    }
    #[derive(Clone, Copy, Default)]
    TxAttr = fi_tx_attr {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        inject_size: usize,
        size: usize,
        iov_limit: usize,
        rma_iov_limit: usize,
        tclass: u32,
    }
    #[derive(Clone, Copy, Default)]
    RxAttr = fi_rx_attr {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        total_buffered_recv: usize,
        size: usize,
        iov_limit: usize,
    }
    #[derive(Clone, Copy, Default)]
    EpAttr = fi_ep_attr {
        r#type: u32,
        protocol: u32,
        protocol_version: u32,
        max_msg_size: usize,
        msg_prefix_size: usize,
        max_order_raw_size: usize,
        max_order_war_size: usize,
        max_order_waw_size: usize,
        mem_tag_format: u64,
        tx_ctx_cnt: usize,
        rx_ctx_cnt: usize,
        auth_key_size: usize,
        auth_key: usize,
    }
    #[derive(Clone, Copy, Default)]
    DomainAttr = fi_domain_attr {
        domain: Option<Handle<Fid>>,
        name: Text,
        threading: u32,
        control_progress: u32,
        data_progress: u32,
        resource_mgmt: u32,
        av_type: u32,
        mr_mode: u32,
        mr_key_size: usize,
        cq_data_size: usize,
        cq_cnt: usize,
        ep_cnt: usize,
        tx_ctx_cnt: usize,
        rx_ctx_cnt: usize,
        max_ep_tx_ctx: usize,
        max_ep_rx_ctx: usize,
        max_ep_stx_ctx: usize,
        max_ep_srx_ctx: usize,
        cntr_cnt: usize,
        mr_iov_limit: usize,
        caps: u64,
        mode: u64,
        auth_key: usize,
        auth_key_size: usize,
        max_err_data: usize,
        mr_cnt: usize,
        tclass: u32,
    }
    #[derive(Clone, Copy, Default)]
    FabricAttr = fi_fabric_attr {
        fabric: usize,
        name: Text,
        prov_name: Text,
        prov_version: u32,
        api_version: u32,
    }
    AvAttr = fi_av_attr {
        r#type: u32,
        rx_ctx_bits: c_int,
        count: usize,
        ep_per_node: usize,
        name: Text,
        map_addr: usize,
        flags: u64,
    }
    MrAttr = fi_mr_attr {
        mr_iov: Array<Iovec>,
        iov_count: usize,
        access: u64,
        offset: u64,
        requested_key: u64,
        context: Context,
        auth_key_size: usize,
        auth_key: usize,
        iface: u32,
    }
    EqAttr = fi_eq_attr {
        size: usize,
        flags: u64,
        wait_obj: u32,
    }
    CqAttr = fi_cq_attr {
        size: usize,
        flags: u64,
        format: u32,
        wait_obj: u32,
        signaling_vector: c_int,
        wait_cond: u32,
    }
    CounterAttr = fi_cntr_attr {
        events: u32,
        wait_obj: u32,
        wait_set: usize,
        flags: u64,
    }
    AtomicAttr = fi_atomic_attr {
        count: usize,
        size: usize,
    }
    #[derive(Clone, Copy, Default)]
    EqEntry = fi_eq_entry {
        fid: usize,
        context: Context,
        data: u64,
    }
    #[derive(Clone, Copy, Default)]
    EqErrEntry = fi_eq_err_entry {
        fid: usize,
        context: Context,
        data: u64,
        err: c_int,
        prov_errno: c_int,
        err_data: usize,
        err_data_size: usize,
    }
    #[derive(Clone, Copy, Default)]
    CqEntry = fi_cq_tagged_entry {
        op_context: Context,
        flags: u64,
        len: usize,
        buf: usize,
        data: u64,
        tag: u64,
    }
    CqErrEntry = fi_cq_err_entry {
        op_context: Context,
        flags: u64,
        len: usize,
        buf: usize,
        data: u64,
        tag: u64,
        olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: *mut u8,
        err_data_size: usize,
        src_addr: u64; since 120,
    }
    Iovec = iovec {
        iov_base: *mut u8,
        iov_len: usize,
    }
    Ioc = fi_ioc {
        addr: *mut u8,
        count: usize,
    }
    RmaIov = fi_rma_iov {
        addr: u64,
        len: usize,
        key: u64,
    }
    RmaIoc = fi_rma_ioc {
        addr: u64,
        count: usize,
        key: u64,
    }
    Msg = fi_msg {
        msg_iov: Array<Iovec>,
        desc: Unused,
        iov_count: usize,
        addr: u64,
        context: Context,
        data: u64,
    }
    TaggedMsg = fi_msg_tagged {
        msg_iov: Array<Iovec>,
        desc: Unused,
        iov_count: usize,
        addr: u64,
        tag: u64,
        ignore: u64,
        context: Context,
        data: u64,
    }
    RmaMsg = fi_msg_rma {
        msg_iov: Array<Iovec>,
        desc: Unused,
        iov_count: usize,
        addr: u64,
        rma_iov: Array<RmaIov>,
        rma_iov_count: usize,
        context: Context,
        data: u64,
    }
    AtomicMsg = fi_msg_atomic {
        msg_iov: Array<Ioc>,
        desc: Unused,
        iov_count: usize,
        addr: u64,
        rma_iov: Array<RmaIoc>,
        rma_iov_count: usize,
        datatype: u32,
        op: u32,
        context: Context,
        data: u64,
    }
    FieldAttr = fi_muslin_field {
        datatype: u32,
        offset: usize,
        count: usize,
    }
    LayoutAttr = fi_muslin_layout {
        fields: Array<FieldAttr>,
        field_count: usize,
        stride: usize,
        order: u32,
    }
    ViewFid = fid_muslin_view {
        fid: Fid,
        size: u64,
        unit: u32,
    }
    MemoryFid = fid_muslin_memory {
        fid: Fid,
        base: usize,
        size: usize,
    }
    WindowFid = fid_muslin_window {
        fid: Fid,
        base: usize,
        size: usize,
    }
    WindowAttr = fi_muslin_window_attr {
        members: Array<u64>,
        member_count: usize,
        rank: usize,
        name: u64,
        unit: u32,
        timeout: c_int,
        flags: u64,
    }
}

/// What follows [`DomainAttr`] in later versions.
#[repr(C)]
pub struct DomainAttrTail {
    /// Since 1.20.
    pub max_ep_auth_key: usize,
    /// Since 2.0.
    pub max_group_id: u32,
    /// Since 2.5, as is the next.
    pub max_cntr_value: u64,
    pub max_err_cntr_value: u64,
}
