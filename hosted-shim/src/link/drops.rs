//! What a link lost, by cause.

/// Datagrams or frames that a link lost since it was opened. The transport sends them again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drops {
    /// Arrivals that the kernel or device discarded, nearly always for lack of room.
    pub receive_missed: u64,
    /// Arrivals that were damaged or cut short.
    pub receive_damaged: u64,
    /// Not sent: there was no route, or the interface was down.
    pub send_unreachable: u64,
    /// Not sent: a firewall or routing rule forbade it.
    pub send_forbidden: u64,
    /// Not sent: longer than the path's MTU.
    pub send_too_long: u64,
    /// Not sent for any other cause, such as a lack of kernel memory.
    pub send_failed: u64,
}
