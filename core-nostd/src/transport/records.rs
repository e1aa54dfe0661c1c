//! What the transport asks of the layer above it.

use crate::Failure;
use crate::fault::Checked;
use crate::storage::PeerIndex;
use crate::wire::datagram::Receipt;

/// What one call wrote into a datagram.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed<T> {
    pub(crate) len: usize,
    /// How much of the stream the records cover; 0 if there are none. Cutting the same records
    /// into several datagrams must give spans that add up to the same.
    pub(crate) span: u16,
    /// Something is waiting for the acknowledgement.
    pub(crate) prompt: bool,
    /// The transfer that the datagram broke off.
    pub(crate) unfinished: Option<T>,
}

/// The source and sink of records. Each peer's arrive exactly once and in order, or its
/// connection ends. The acknowledgement in a datagram is always seen before its records.
pub(crate) trait Records {
    /// Enough to write a datagram's records again. The transport keeps it in place of a copy.
    type Manifest: Copy + Default + 'static;

    /// Names something that takes many datagrams.
    type Transfer: Copy;

    /// A peer for which there is newly something to send.
    fn next_woken(&mut self) -> Checked<Option<PeerIndex>>;

    /// False only if `pack` would write nothing.
    fn has_output(&self, peer: PeerIndex) -> bool;

    /// Writes as many new records as fit, and notes them in the empty `manifest`.
    fn pack(
        &mut self,
        peer: PeerIndex,
        manifest: &mut Self::Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<Self::Transfer>>;

    /// How many datagrams with `room` for records can each be filled by the transfer that the last
    /// one broke off, without ending it or keeping anything else waiting.
    fn middles(&self, peer: PeerIndex, transfer: Self::Transfer, room: usize) -> Checked<u64>;

    /// Writes the next of those. All have the same length and span.
    fn pack_middle(
        &mut self,
        transfer: Self::Transfer,
        manifest: &mut Self::Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<Self::Transfer>>;

    /// From the manifest of one of them, that of the one `count` later.
    fn advanced(manifest: Self::Manifest, count: u16) -> Self::Manifest;

    /// Writes as much of `rest` again as fits, and moves that from it to the empty `manifest`.
    fn repack(
        &mut self,
        rest: &mut Self::Manifest,
        manifest: &mut Self::Manifest,
        room: &mut [u8],
    ) -> Checked<Packed<Self::Transfer>>;

    /// The peer has consumed these records, and all before them.
    fn delivered(&mut self, peer: PeerIndex, manifest: Self::Manifest, receipt: Receipt)
    -> Checked;

    fn consume(&mut self, peer: PeerIndex, records: &[u8]) -> Checked;

    /// What to tell the peer along with an acknowledgement of everything consumed.
    fn receipt(&self, peer: PeerIndex) -> Checked<Receipt>;

    /// Whether the application has news, and so may soon send what can carry an acknowledgement.
    fn may_answer(&self) -> bool;

    /// How much the peer matters.
    fn interest(&self, peer: PeerIndex) -> Checked<Interest>;

    /// The connection has ended, and every manifest for it is void.
    fn disconnected(&mut self, peer: PeerIndex, why: Failure) -> Checked;

    /// The slot has been given to a peer, or taken from one, which nothing can name any more.
    fn renew(&mut self, peer: PeerIndex) -> Checked;
}

/// Each level implies those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(target_os = "none", repr(u32))]
pub(crate) enum Interest {
    /// Its slot may go to another.
    None,
    /// Early messages or receives name it. Its slot should stay, unless the table is full.
    Mentioned,
    /// Its slot must stay.
    Remembered,
    /// Its death must be noticed.
    Awaited,
    /// Operations of ours must finish before an orderly close.
    Owed,
}
