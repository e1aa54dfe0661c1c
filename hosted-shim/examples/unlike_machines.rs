//! A server reads and updates an appliance's records, which differ in byte order, width and padding.
//!
//! Both ends are in this process, on loopback. The appliance's memory is laid out as a 32-bit
//! big-endian C compiler would have it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muslin_hosted::element::{AtomicOp, ByteOrder, Field, Layout, Narrowing, Scalar};
use muslin_hosted::{Endpoint, Memory, WindowOptions, layout};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The server's form of `struct sensor { uint16_t channel; long total; }`. A buffer's type spells
/// out its padding; the layout leaves it out.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Sensor {
    channel: u16,
    padding: [u8; 6],
    total: i64,
}

fn sensor(channel: u16, total: i64) -> Sensor {
    Sensor { channel, total, ..Sensor::default() }
}

/// Waits for the one operation under way, and takes its buffer back.
fn finish(endpoint: &Endpoint) -> Result<Memory> {
    let done = endpoint.wait(Duration::from_secs(10))?;
    done.result?;
    done.buffer.context("the operation had no buffer")
}

fn main() -> Result<()> {
    let (appliance, server) = (Endpoint::bind("127.0.0.1")?, Endpoint::bind("127.0.0.1")?);
    appliance.add_peer(server.address())?;
    let peer = server.add_peer(appliance.address())?;

    let fields = [Field::new(Scalar::U16, 0), Field::new(Scalar::I32, 4)];
    let theirs = Layout::record(&fields, 8)?.with_order(ByteOrder::Big);
    let key = appliance.open_window(vec![0u32; 6], WindowOptions::READ_WRITE.layout(theirs))?;

    let ours = layout!(Sensor { channel, total });
    let sensors = server.open_typed(peer, key, ours, Narrowing::Refuse)?;
    println!("here:  {}", sensors.conversion().local());
    println!("there: {}", sensors.conversion().remote());

    sensors.put(1, vec![sensor(7, -2), sensor(8, 1000)], 0)?;
    finish(&server)?;
    sensors.accumulate(2, AtomicOp::Sum, vec![sensor(0, 24)], 0)?;
    finish(&server)?;
    println!("the appliance holds {:02x?}", appliance.lock().window(key)?.to_vec());

    sensors.get(1, vec![Sensor::default(); 2], 0)?;
    let read = finish(&server)?.into_vec::<Sensor>().ok().context("the buffer changed type")?;
    ensure!(read == [sensor(7, -2), sensor(8, 1024)], "read {read:?}");
    for Sensor { channel, total, .. } in read {
        println!("channel {channel} has a total of {total}");
    }

    let too_large = sensors.put(0, vec![sensor(9, 1 << 40)], 0).err();
    println!("refused: {}", too_large.context("a value was cut short")?);
    let floats = Layout::record(&[Field::new(Scalar::U16, 0), Field::new(Scalar::F64, 8)], 16)?;
    let impossible = server.open_typed(peer, key, floats, Narrowing::Refuse).err();
    println!("refused: {}", impossible.context("a float was paired with an integer")?);
    Ok(())
}

#[test]
fn the_example_runs() -> Result<()> {
    muslin_rig::Namespace::new()?.run(main)
}
