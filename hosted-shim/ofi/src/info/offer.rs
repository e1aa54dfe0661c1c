//! The capability table in libfabric's terms, narrowed to a caller's hints.

use muslin_core::PROTOCOL_VERSION;
use muslin_hosted::{Capabilities, Config, Feature, Limit};

use super::Hints;
use crate::abi::*;
use crate::error::{Errno, Result};
use crate::host;
use crate::sockaddr::Family;

/// The configuration of every endpoint, but for room for a large address vector.
pub const CONFIG: Config = Config {
    alignment: 1,
    // MPI libraries keep the user's tag here, and always ignore some protocol bits above it.
    hashed_tag_bits: (1 << 31) - 1,
    ..Config::HOSTED
};

pub const TABLE: Capabilities = Capabilities::of(&CONFIG);

/// The flags that may be an endpoint's default.
pub const TX_FLAGS: u64 = FI_COMPLETION
    | FI_INJECT
    | FI_INJECT_COMPLETE
    | FI_TRANSMIT_COMPLETE
    | FI_DELIVERY_COMPLETE
    | FI_MATCH_COMPLETE;
pub const RX_FLAGS: u64 = FI_COMPLETION | FI_MULTI_RECV;

/// Each capability, and the features that it stands for.
const CAPS: &[(u64, &[Feature])] = &[
    (FI_MSG | FI_SEND | FI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_REMOTE_COMM, &[Feature::Messages]),
    (FI_TAGGED, &[Feature::Tagged, Feature::Peek, Feature::Claim, Feature::Discard]),
    (FI_RMA | ACCESSES, &[Feature::Write, Feature::WriteWithData, Feature::Read]),
    (FI_ATOMIC, &[Feature::Atomic, Feature::FetchAtomic, Feature::CompareAtomic]),
    (FI_DIRECTED_RECV, &[Feature::DirectedReceive]),
    (FI_MULTI_RECV, &[Feature::MultiReceive]),
    (FI_RMA_EVENT, &[Feature::Write, Feature::Counters]),
    (FI_FENCE, &[Feature::Fence]),
    (FI_LOCAL_COMM, &[Feature::SendToSelf]),
];

const ACCESSES: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
const FAMILIES: u64 = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
const DOMAIN_CAPS: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
const TX_CAPS: u64 = FAMILIES | FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
const RX_CAPS: u64 = !(FI_SEND | FI_READ | FI_WRITE | FI_FENCE | DOMAIN_CAPS);

/// Accesses take effect in order, and a message overtakes neither a message nor a write.
const ORDER: u64 = FI_ORDER_SAS
    | FI_ORDER_SAW
    | (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW)
    | (FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)
    | (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW);

/// A provider's own protocol has the top bit set.
const PROTOCOL: u32 = 1 << 31 | 0x515;

/// Every bit of the tag is a field of its own.
const ANY_TAG_FORMAT: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// Queues, counters and endpoints are bounded only by memory and descriptors.
const OBJECTS: usize = 1 << 16;

/// The attributes of an answer.
pub struct Offer {
    pub caps: u64,
    pub tx: TxAttr,
    pub rx: RxAttr,
    pub endpoint: EpAttr,
    pub domain: DomainAttr,
}

fn unmet(what: &str, wanted: impl std::fmt::LowerHex) -> Errno {
    host::info(format_args!("the hint {what} = {wanted:#x} cannot be met"));
    Errno::NODATA
}

/// Fails unless the listed hints are each at most, or each among the bits of, the offer's.
macro_rules! check {
    ($hints:ident <= $offer:ident: $($part:ident . $field:ident),+) => {$(
        if $hints.$part.$field > $offer.$part.$field {
            return Err(unmet(stringify!($part.$field), $hints.$part.$field));
        }
    )+};
    ($hints:ident in $offer:ident: $($part:ident . $field:ident),+) => {$(
        if $hints.$part.$field & !$offer.$part.$field != 0 {
            return Err(unmet(stringify!($part.$field), $hints.$part.$field));
        }
    )+};
}

/// `wanted`, unless that is zero.
fn or<T: Default + PartialEq>(wanted: T, default: T) -> T {
    if wanted == T::default() { default } else { wanted }
}

/// The primary capabilities that were asked for, and the secondary ones that change nothing.
fn capabilities(hints: &Hints) -> Result<u64> {
    let offered =
        CAPS.iter().filter(|(_, features)| features.iter().all(|&feature| TABLE.supports(feature)));
    let offered = offered.fold(0, |all, (caps, _)| all | caps);
    let asked = hints.caps | hints.tx.caps | hints.rx.caps | hints.domain.caps;
    if asked & !offered != 0 || (asked & FI_SOURCE_ERR != 0 && asked & FI_SOURCE == 0) {
        return Err(unmet("caps", asked));
    }
    let mut caps = asked | FI_FENCE | DOMAIN_CAPS;
    if asked & FAMILIES == 0 {
        caps |= offered & if hints.caps == 0 { FAMILIES | FI_DIRECTED_RECV } else { FAMILIES };
    }
    // A family with none of its modifiers has them all.
    for (families, modifiers) in
        [(FI_MSG | FI_TAGGED, FI_SEND | FI_RECV), (FI_RMA | FI_ATOMIC, ACCESSES)]
    {
        if caps & families != 0 && or(hints.caps, asked) & modifiers == 0 {
            caps |= modifiers;
        }
    }
    if caps & FI_RECV != 0 {
        caps |= FI_MULTI_RECV | FI_SOURCE;
    }
    if caps & (FI_REMOTE_READ | FI_REMOTE_WRITE) != 0 {
        caps |= FI_RMA_EVENT;
    }
    Ok(caps & offered)
}

impl Offer {
    /// What the provider gives to `hints`, or `-FI_ENODATA`.
    pub fn meeting(hints: &Hints) -> Result<Self> {
        let offer = Self::shaped_by(hints, capabilities(hints)?);
        check!(hints in offer:
            tx.op_flags, tx.msg_order, tx.comp_order, rx.op_flags, rx.msg_order, rx.comp_order
        );
        check!(hints <= offer:
            tx.inject_size, tx.size, tx.iov_limit, tx.rma_iov_limit, rx.size, rx.iov_limit,
            endpoint.protocol_version, endpoint.max_msg_size, endpoint.max_order_raw_size,
            endpoint.max_order_war_size, endpoint.max_order_waw_size, endpoint.tx_ctx_cnt,
            endpoint.rx_ctx_cnt, endpoint.auth_key_size, domain.threading, domain.resource_mgmt,
            domain.av_type, domain.mr_key_size, domain.cq_data_size, domain.cq_cnt, domain.ep_cnt,
            domain.tx_ctx_cnt, domain.rx_ctx_cnt, domain.max_ep_tx_ctx, domain.max_ep_rx_ctx,
            domain.max_ep_stx_ctx, domain.max_ep_srx_ctx, domain.cntr_cnt, domain.mr_iov_limit,
            domain.auth_key_size, domain.mr_cnt
        );
        if or(hints.endpoint.r#type, FI_EP_RDM) != FI_EP_RDM {
            return Err(unmet("endpoint.type", hints.endpoint.r#type));
        }
        if or(hints.endpoint.protocol, PROTOCOL) != PROTOCOL {
            return Err(unmet("endpoint.protocol", hints.endpoint.protocol));
        }
        // This bit demands virtual addresses. The others are only what the caller tolerates.
        if hints.domain.mr_mode & (FI_MR_BASIC | FI_MR_SCALABLE) == FI_MR_BASIC {
            return Err(unmet("domain.mr_mode", hints.domain.mr_mode));
        }
        Ok(offer)
    }

    fn shaped_by(hints: &Hints, caps: u64) -> Self {
        let limit = |limit| TABLE.limit(limit);
        let longest = limit(Limit::MessageBytes);
        let wanted = &hints.domain;
        let names_its_mode =
            (version(1, 0)..version(1, 5)).contains(&hints.api) || wanted.mr_mode == FI_MR_SCALABLE;
        Self {
            caps,
            tx: TxAttr {
                caps: caps & TX_CAPS,
                op_flags: hints.tx.op_flags & TX_FLAGS,
                msg_order: ORDER,
                inject_size: limit(Limit::InjectBytes),
                size: limit(Limit::Transmits),
                iov_limit: limit(Limit::Parts),
                rma_iov_limit: 1,
                tclass: hints.tx.tclass,
                ..TxAttr::default()
            },
            rx: RxAttr {
                caps: caps & RX_CAPS,
                op_flags: hints.rx.op_flags & RX_FLAGS,
                msg_order: ORDER,
                size: limit(Limit::Receives),
                iov_limit: limit(Limit::Parts),
                ..RxAttr::default()
            },
            endpoint: EpAttr {
                r#type: FI_EP_RDM,
                protocol: PROTOCOL,
                protocol_version: PROTOCOL_VERSION.into(),
                max_msg_size: longest,
                max_order_raw_size: usize::MAX,
                max_order_war_size: usize::MAX,
                max_order_waw_size: usize::MAX,
                mem_tag_format: or(hints.endpoint.mem_tag_format, ANY_TAG_FORMAT),
                tx_ctx_cnt: 1,
                rx_ctx_cnt: 1,
                ..EpAttr::default()
            },
            domain: DomainAttr {
                domain: wanted.domain,
                threading: or(wanted.threading, FI_THREAD_SAFE).min(FI_THREAD_ENDPOINT),
                control_progress: or(wanted.control_progress, FI_PROGRESS_AUTO),
                data_progress: or(wanted.data_progress, FI_PROGRESS_AUTO),
                resource_mgmt: FI_RM_ENABLED,
                av_type: wanted.av_type.min(FI_AV_TABLE),
                mr_mode: if names_its_mode { FI_MR_SCALABLE } else { 0 },
                mr_key_size: limit(Limit::KeyBits) / 8,
                cq_data_size: limit(Limit::DataBits) / 8,
                cq_cnt: OBJECTS,
                ep_cnt: OBJECTS,
                tx_ctx_cnt: OBJECTS,
                rx_ctx_cnt: OBJECTS,
                max_ep_tx_ctx: 1,
                max_ep_rx_ctx: 1,
                cntr_cnt: OBJECTS,
                mr_iov_limit: 1,
                caps: caps & DOMAIN_CAPS,
                max_err_data: Family::V6.size(),
                mr_cnt: limit(Limit::Windows),
                tclass: wanted.tclass,
                ..DomainAttr::default()
            },
        }
    }
}
