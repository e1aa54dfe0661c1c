//! The reference appliance, as a host on its network sees it.

use anyhow::{Result, ensure};
use muslin_emulator::{Device, Guest, Image, PATIENCE};
use muslin_rig::{Namespace, wait_until};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};
use std::{fs, thread};

const APPLIANCE: &str = "10.77.0.1";
const ECHO_PORT: u16 = 7;

fn exercise(image: Image, device: Device) -> Result<()> {
    let host = Namespace::new()?;
    let tap = host.tap("tap0")?;
    tap.add_address("10.77.0.2/24")?;
    let guest = Guest::boot(image, device, &tap)?;
    guest.wait_for_log("link up", PATIENCE)?;

    for size in ["0", "56", "1472"] {
        host.tool("ping", &["-c", "3", "-i", "0.01", "-w", "25", "-s", size, APPLIANCE])?;
    }
    // More clients in all than it has sockets, so that each socket is used again.
    for round in 0..3 {
        let clients = [1, 1460, 300_000].map(|len| host.spawn(move || echo(len, round)));
        clients.into_iter().try_for_each(|client| client.join().expect("the echo differs"))?;
    }
    wait_until("an idle appliance to leave its core free", PATIENCE, || is_asleep(&guest))?;
    println!("{image:?} on {device:?}:\n{}", guest.log()?);
    Ok(())
}

fn echo(len: usize, salt: usize) -> Result<()> {
    let sent: Vec<u8> = (0..len).map(|at| ((at + salt) % 251) as u8).collect();
    let mut stream = None;
    // The last round's sockets may still be closing.
    wait_until("a free socket", PATIENCE, || {
        stream = TcpStream::connect((APPLIANCE, ECHO_PORT)).ok();
        Ok(stream.is_some())
    })?;
    let stream = &stream.expect("it connected");
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut echoed = Vec::new();
    thread::scope(|scope| {
        let writer = scope
            .spawn(|| { stream }.write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write)));
        { stream }.read_to_end(&mut echoed).and(writer.join().expect("writing does not panic"))
    })?;
    assert!(echoed == sent, "{len} bytes came back as {} others", echoed.len());
    Ok(())
}

/// Whether QEMU's threads together ran, or wanted to, for under a tenth of a short while. Time
/// spent waiting for a core counts, so that a busy machine cannot pass a spinning image.
fn is_asleep(guest: &Guest) -> Result<bool> {
    let awake = || -> Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", guest.process().id()))? {
            // A thread may end between the listing and the read.
            let times = fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            nanos += times.split(' ').take(2).flat_map(str::parse::<u64>).sum::<u64>();
        }
        ensure!(nanos > 0, "this kernel does not report threads' running times");
        Ok(Duration::from_nanos(nanos))
    };
    let (start, before) = (Instant::now(), awake()?);
    thread::sleep(Duration::from_millis(600));
    Ok(awake()?.checked_sub(before).is_some_and(|awake| awake < start.elapsed() / 10))
}

#[test]
fn on_virtio_it_answers_ping_echoes_tcp_and_then_sleeps() -> Result<()> {
    exercise(Image::ApplianceVirtio, Device::VIRTIO)
}

#[test]
fn on_an_e1000_it_answers_ping_echoes_tcp_and_then_sleeps() -> Result<()> {
    exercise(Image::ApplianceE1000, Device::E1000)
}

#[test]
fn on_an_e1000e_it_answers_ping_echoes_tcp_and_then_sleeps() -> Result<()> {
    exercise(Image::ApplianceE1000, Device::E1000e)
}

#[test]
fn without_its_device_it_says_so_and_exits() -> Result<()> {
    let tap = Namespace::new()?.tap("tap0")?;
    let failure = Guest::boot(Image::ApplianceVirtio, Device::E1000, &tap)?.finish(PATIENCE);
    let failure = format!("{:#}", failure.unwrap_err());
    assert!(failure.contains("cannot open a virtio network device"), "{failure}");
    Ok(())
}
