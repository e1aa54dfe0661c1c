//! The formats of receive and transmit descriptors.

use bitflags::bitflags;

use crate::dma::{Field, halves};
use crate::layout::UDP_CHECKSUM;

bitflags! {
    /// The status and errors of a receive descriptor (sections 3.2.3.1 and 3.2.3.2). A transmit
    /// descriptor has `DONE` in the same place.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Outcome: u32 {
        const DONE = 1 << 0;
        const END_OF_FRAME = 1 << 1;
        const IGNORE_CHECKSUM = 1 << 2;
        const TRANSPORT_CHECKED = 1 << 5;
        const CRC_ERROR = 1 << 8;
        const SYMBOL_ERROR = 1 << 9;
        const SEQUENCE_ERROR = 1 << 10;
        const CARRIER_ERROR = 1 << 12;
        const TRANSPORT_ERROR = 1 << 13;
        const DATA_ERROR = 1 << 15;
    }

    /// The type and command of a transmit descriptor (sections 3.3.6 and 3.3.7).
    struct Command: u32 {
        const DATA = 1 << 20;
        const END_OF_FRAME = 1 << 24;
        /// In a context descriptor.
        const IPV4 = 1 << 25;
        /// In a data descriptor.
        const ADD_CRC = 1 << 25;
        const REPORT_STATUS = 1 << 27;
        const EXTENDED = 1 << 29;
    }
}

/// POPTS.TXSM in a data descriptor's last word.
const ADD_TRANSPORT_CHECKSUM: u32 = 1 << 9;

impl Outcome {
    pub fn is_damaged(self) -> bool {
        let line = Self::SYMBOL_ERROR | Self::SEQUENCE_ERROR | Self::CARRIER_ERROR;
        self.intersects(line | Self::CRC_ERROR | Self::DATA_ERROR)
    }

    pub fn vouches_for_checksum(self) -> bool {
        self.contains(Self::TRANSPORT_CHECKED)
            && !self.intersects(Self::IGNORE_CHECKSUM | Self::TRANSPORT_ERROR)
    }
}

/// Sixteen bytes, in any of the formats.
#[repr(C)]
pub struct Descriptor([Field<u32>; 4]);

impl Descriptor {
    fn set(&self, words: [u32; 4]) {
        for (field, word) in self.0.iter().zip(words) {
            field.set(word);
        }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::from_bits_retain(self.0[3].get())
    }

    /// The length that the device claims to have received.
    pub fn received_len(&self) -> usize {
        usize::from(self.0[2].get() as u16)
    }

    /// An empty receive buffer (section 3.2.3).
    pub fn set_receive(&self, buffer: u64) {
        let [low, high] = halves(buffer);
        self.set([low, high, 0, 0]);
    }

    /// Tells the device where later frames have their UDP header (section 3.3.6).
    pub fn set_context(&self, udp_start: u16) {
        let offsets = u32::from(udp_start) | u32::from(udp_start + UDP_CHECKSUM) << 8;
        let command = Command::EXTENDED | Command::REPORT_STATUS | Command::IPV4;
        self.set([0, offsets, command.bits(), 0]);
    }

    /// A whole frame to send (section 3.3.7).
    pub fn set_transmit(&self, buffer: u64, len: usize, add_checksum: bool) {
        let [low, high] = halves(buffer);
        let kind = Command::EXTENDED | Command::DATA;
        let command = kind | Command::END_OF_FRAME | Command::ADD_CRC | Command::REPORT_STATUS;
        let options = if add_checksum { ADD_TRANSPORT_CHECKSUM } else { 0 };
        self.set([low, high, command.bits() | len as u32, options]);
    }
}

/// A ring's length is a multiple of 128 bytes (section 13.4.27), and so is its address here.
#[repr(C, align(128))]
pub struct Ring<const SLOTS: usize>([Descriptor; SLOTS]);

impl<const SLOTS: usize> Ring<SLOTS> {
    pub fn at(&self, index: usize) -> &Descriptor {
        &self.0[index % SLOTS]
    }
}
