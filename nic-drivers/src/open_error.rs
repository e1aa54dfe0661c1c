//! Why a bare-metal driver refused to start.

/// Why a device could not be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum OpenError {
    /// The device is not of the driver's kind.
    #[error("the device is not an Ethernet controller that this driver knows")]
    WrongDevice,
    /// The device did not come out of reset in time.
    #[error("the device did not come out of reset; check its address, clock and power")]
    NoResponse,
    /// The device has no unicast address.
    #[error("the device has no unicast MAC address; give it one")]
    NoMacAddress,
    /// The device does not offer or accept what the driver needs.
    #[error("the device refused the driver's features, or is a legacy one without ANY_LAYOUT")]
    Features,
    /// The MTU is out of range for the device or the buffers.
    #[error("an MTU of {mtu} is outside the 576 to {max} that the device and its buffers allow")]
    Mtu {
        /// What was asked for.
        mtu: usize,
        /// The most that would work.
        max: usize,
    },
    /// The device's queues are shorter than the rings.
    #[error("the device's queues hold {max} buffers, not {slots}; use fewer slots")]
    TooManySlots {
        /// What was asked for.
        slots: usize,
        /// The most that would work.
        max: usize,
    },
    /// The device cannot reach the rings.
    #[error("the rings' bus address is beyond the device's reach or not page-aligned")]
    RingAddress,
}

impl OpenError {
    pub(crate) fn check_mtu(mtu: usize, max: usize) -> Result<(), Self> {
        const MIN_IPV4_MTU: usize = 576;
        if (MIN_IPV4_MTU..=max).contains(&mtu) { Ok(()) } else { Err(Self::Mtu { mtu, max }) }
    }

    pub(crate) fn check_mac(mac: [u8; 6]) -> Result<[u8; 6], Self> {
        if mac != [0; 6] && mac[0] & 1 == 0 { Ok(mac) } else { Err(Self::NoMacAddress) }
    }
}
