//! A window of records, which hosts read in their own layout without the application's help.

use core::ffi::{c_long, c_ulong};

use muslin_core::link::Link;
use muslin_core::{Error, Instant, Key, WindowOptions, layout};
use static_cell::ConstStaticCell;
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

use crate::Endpoint;

const CHANNELS: usize = 8;

/// The state of one channel. A `long` is 4 bytes here, and 8 on a host.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
struct Record {
    channel: u8,
    padding: [u8; 3],
    /// In millivolts.
    setpoint: c_long,
    /// How many commands have set it.
    changes: c_ulong,
    /// The setpoint, converted.
    volts: f32,
    /// Nanoseconds from power-on to its last change.
    changed_at: u64,
}

static RECORDS: ConstStaticCell<[Record; CHANNELS]> = ConstStaticCell::new(
    [Record { channel: 0, padding: [0; _], setpoint: 0, changes: 0, volts: 0.0, changed_at: 0 }; _],
);

/// The open window. The endpoint owns its memory.
pub struct Telemetry {
    /// Unguessable, and new at every boot.
    pub key: Key,
}

impl Telemetry {
    pub fn open(endpoint: &mut Endpoint<impl Link>) -> Result<Self, Error> {
        let records = RECORDS.take();
        records.iter_mut().zip(0..).for_each(|(record, channel)| record.channel = channel);
        let layout = layout!(Record { channel, setpoint, changes, volts, changed_at });
        // Hosts are strangers here, so the key alone lets them in.
        let options = WindowOptions::READ_ONLY.layout(layout).open_to_all();
        Ok(Self { key: endpoint.open_window(records.as_mut_bytes(), options)? })
    }

    /// Changes a channel, if there is one of that number. A record is sent whole during a poll, so
    /// no host sees half of a change.
    pub fn set(
        &self,
        endpoint: &mut Endpoint<impl Link>,
        channel: u32,
        setpoint: c_long,
        now: Instant,
    ) -> Option<()> {
        let records = <[Record]>::mut_from_bytes(endpoint.window_mut(self.key).ok()?.as_mut());
        let record = records.ok()?.get_mut(channel as usize)?;
        *record = Record {
            setpoint,
            changes: record.changes.wrapping_add(1),
            volts: setpoint as f32 / 1000.0,
            changed_at: now.as_nanos(),
            ..*record
        };
        Some(())
    }
}
