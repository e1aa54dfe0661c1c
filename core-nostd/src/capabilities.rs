//! What an endpoint can do and every limit, known before anything is opened.

use bitflags::bitflags;

use crate::config::MAX_ALIGNMENT;
use crate::element::{AtomicOp, MAX_FIELDS, MAX_PACKED, Scalar};
use crate::{Config, MAX_PARTS};

bitflags! {
    /// The optional parts of the protocol that an endpoint serves, as its handshake says.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Services: u8 {
        /// It applies atomic operations to its windows.
        const ATOMICS = 1;
        /// It serves typed access to its windows.
        const LAYOUTS = 2;
        /// It has a key, and speaks only to those that hold the same.
        const KEYED = 4;
    }
}

impl Services {
    /// What this build serves.
    pub const LOCAL: Self = Self::from_bits_retain(
        (ATOMICS as u8 * Self::ATOMICS.bits()) | (LAYOUTS as u8 * Self::LAYOUTS.bits()),
    );
}

/// Code behind a false one of these is not linked.
pub(crate) const ATOMICS: bool = cfg!(feature = "atomics");
pub(crate) const LAYOUTS: bool = cfg!(feature = "layouts");
pub(crate) const PEER_TRAFFIC: bool = cfg!(feature = "peer-traffic");

macro_rules! entries {
    ($(#[$doc:meta])* $table:ident { $($variant:ident $name:literal $summary:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $table {
            $(#[doc = $summary] $variant,)+
        }

        impl $table {
            /// Every entry, in the order of the table.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in `muslin info`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// What it means, in one line.
            pub const fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => $summary,)+
                }
            }
        }
    };
}

entries! {
    /// Something that an endpoint can do.
    Feature {
        Messages "messages" "Reliable messages, matched in the order sent",
        Tagged "tagged" "Messages matched by a 64-bit tag, with wildcard bits",
        DirectedReceive "directed_receive" "Receives that match one peer",
        MultiReceive "multi_receive" "Many aligned messages in one buffer, read in place",
        Peek "peek" "Looking at an early message without receiving it",
        Claim "claim" "Reserving an early message for one receive",
        Discard "discard" "Dropping an early message",
        Cancel "cancel" "Cancelling a receive, or a transmit that has not started",
        RemoteData "remote_data" "64 bits that travel to the peer's completion",
        Inject "inject" "Transmits that copy their data, and need no buffer",
        Vectors "vectors" "Buffers in several parts",
        Fence "fence" "Holding an operation until the earlier ones to its peer complete",
        DeliveryComplete "delivery_complete" "Completion once the peer has applied or stored it",
        MatchComplete "match_complete" "Completion once a receive has matched the message",
        SendToSelf "send_to_self" "Every operation, with the endpoint itself as the peer",
        Write "write" "RMA write",
        WriteWithData "write_with_data" "RMA write that gives the target a completion",
        Read "read" "RMA read",
        Counters "counters" "Counts of local and remote completions and failures",
        Atomic "atomic" "Atomic updates of vectors",
        FetchAtomic "fetch_atomic" "Atomic updates that return the old values",
        CompareAtomic "compare_atomic" "Atomic compare-and-swap and masked swap",
        TypedAccess "typed_access" "Put and get that convert byte order, width and padding",
        TypedAtomic "typed_atomic" "Atomics that convert likewise",
        Keyed "keyed" "Every operation, encrypted and authenticated under a shared key",
    }
}

entries! {
    /// A number that bounds what an endpoint can do.
    Limit {
        MessageBytes "max_message_bytes" "The longest message, write or read",
        InjectBytes "max_inject_bytes" "The longest injected transmit",
        FetchBytes "max_fetch_bytes" "The most that one atomic operation returns",
        EagerBytes "max_eager_bytes" "The longest message sent before it is matched",
        Parts "max_vector_parts" "Parts in a vector",
        TagBits "tag_bits" "Bits in a tag",
        DataBits "remote_data_bits" "Bits of remote data",
        KeyBits "key_bits" "Bits in a window's key",
        DefaultAlignment "default_alignment" "The minimum alignment that an endpoint starts with",
        MaxAlignment "max_alignment" "The largest minimum alignment",
        LayoutFields "max_layout_fields" "Fields in a record layout",
        LayoutBytes "max_layout_bytes" "Bytes in a record, without its padding",
        Peers "max_peers" "Peers in the address table",
        Windows "max_windows" "Open windows",
        Transmits "max_transmits" "Unfinished sends, RMA and atomics",
        Receives "max_receives" "Posted receives and multi-receive buffers",
        Early "max_early_messages" "Unmatched messages kept before senders are slowed",
    }
}

/// The capability table of this build with one configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities(Config);

impl Capabilities {
    /// The table for an endpoint made with `config`.
    pub const fn of(config: &Config) -> Self {
        Self(*config)
    }

    /// Whether `feature` works, in every variant.
    pub const fn supports(&self, feature: Feature) -> bool {
        let windows = self.0.windows > 0;
        match feature {
            Feature::Peek | Feature::Claim | Feature::Discard => self.0.early > 0,
            Feature::Write | Feature::WriteWithData | Feature::Read => windows,
            Feature::Atomic | Feature::FetchAtomic | Feature::CompareAtomic => windows && ATOMICS,
            Feature::TypedAccess => windows && LAYOUTS,
            Feature::TypedAtomic => windows && LAYOUTS && ATOMICS,
            Feature::Keyed => cfg!(feature = "keyed"),
            _ => true,
        }
    }

    /// Whether the atomic operation `op` applies to `scalar`.
    pub const fn supports_atomic(&self, op: AtomicOp, scalar: Scalar) -> bool {
        self.supports(Feature::Atomic) && op.supports(scalar)
    }

    /// The value of `limit`; 0 where its feature is missing.
    pub const fn limit(&self, limit: Limit) -> usize {
        match limit {
            Limit::FetchBytes if !self.supports(Feature::FetchAtomic) => 0,
            Limit::LayoutFields | Limit::LayoutBytes if !self.supports(Feature::TypedAccess) => 0,
            Limit::MessageBytes => isize::MAX.unsigned_abs(),
            Limit::InjectBytes | Limit::FetchBytes => self.0.max_copy,
            Limit::EagerBytes => self.0.max_eager,
            Limit::Parts => MAX_PARTS,
            Limit::TagBits | Limit::DataBits | Limit::KeyBits => u64::BITS as usize,
            Limit::DefaultAlignment => self.0.alignment,
            Limit::MaxAlignment => MAX_ALIGNMENT,
            Limit::LayoutFields => MAX_FIELDS,
            Limit::LayoutBytes => MAX_PACKED,
            Limit::Peers => self.0.peers,
            Limit::Windows => self.0.windows,
            Limit::Transmits => self.0.transmits,
            Limit::Receives => self.0.receives,
            Limit::Early => self.0.early,
        }
    }
}
