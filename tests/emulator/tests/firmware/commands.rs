//! The appliance's commands and telemetry, from a Rust host, in good times and bad.

use anyhow::{Context, Result};
use muslin_emulator::{APPLIANCES, PATIENCE, Site};
use muslin_hosted::element::{Conversion, Description, Narrowing};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_hosted::{
    Access, Completion, Config, Endpoint, Failure, Key, Memory, PeerId, Selector, Target, layout,
};
use std::ffi::{c_long, c_ulong};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const CHANNELS: u32 = 8;

/// The appliance's record as this host would have it: in another order, wider, and padded.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Record {
    changed_at: u64,
    changes: c_ulong,
    setpoint: c_long,
    volts: f32,
    channel: u16,
    padding: u16,
}

struct Host {
    endpoint: Endpoint,
    appliance: PeerId,
}

impl Host {
    fn new(site: &Site) -> Result<Self> {
        let endpoint = site.host.run(|| Endpoint::bind(Site::HOST))?;
        Ok(Self { appliance: endpoint.add_peer(Site::BOARD)?, endpoint })
    }

    fn finish(&self) -> Result<Completion<Memory>> {
        let completion = self.endpoint.wait(PATIENCE)?;
        completion.result?;
        Ok(completion)
    }

    /// Sends all the commands at once. Returns whether each was done, and the telemetry's key.
    fn command(&self, commands: &[(u32, i32)]) -> Result<(Vec<bool>, Key)> {
        for (id, (channel, setpoint)) in (0u64..).zip(commands) {
            let command = [id.as_bytes(), channel.as_bytes(), setpoint.as_bytes()].concat();
            self.endpoint.receive(Selector::UNTAGGED, vec![0u64; 3], id)?;
            self.endpoint.inject(self.appliance, &command)?;
        }
        let (mut outcomes, mut telemetry) = (Vec::new(), Key(0));
        for expected in 0..commands.len() as u64 {
            let reply = self.finish()?.buffer.context("a receive has a buffer")?.to_vec();
            let [id, done, key] = <[u64; 3]>::read_from_bytes(&reply).expect("it has that size");
            assert_eq!(id, expected);
            outcomes.push(done == 1);
            telemetry = Key(key);
        }
        Ok((outcomes, telemetry))
    }

    fn telemetry(&self, key: Key) -> Result<Vec<Record>> {
        let window = Target::new(self.appliance, key);
        self.endpoint.access(window, Access::Describe, vec![0u8; Description::ENCODED_LEN], 0)?;
        let description =
            Description::parse(&self.finish()?.buffer.context("no buffer")?.to_vec())?;
        let theirs = description.layout.context("the window has no layout")?;
        let ours = layout!(Record { channel, setpoint, changes, volts, changed_at });
        assert_ne!(ours.stride(), theirs.stride());
        let get = Access::Get(Arc::new(Conversion::new(ours, theirs, Narrowing::Refuse)?));
        self.endpoint.access(window, get, vec![Record::new_zeroed(); CHANNELS as usize], 0)?;
        self.finish()?.buffer.and_then(|records| records.into_vec().ok()).context("no records")
    }

    /// Sets every channel `rounds` times, and checks that each command took effect once, in order.
    fn exercise(&self, rounds: u32) -> Result<Key> {
        let (_, key) = self.command(&[(CHANNELS, 0)])?;
        let before = self.telemetry(key)?;
        let setpoint = |nth: u32| -250 * nth as i32;
        let commands: Vec<_> =
            (0..rounds * CHANNELS).map(|nth| (nth % CHANNELS, setpoint(nth))).collect();
        assert!(self.command(&commands)?.0.into_iter().all(|done| done));
        for (channel, (after, before)) in (0..).zip(self.telemetry(key)?.iter().zip(before)) {
            let last = setpoint((rounds - 1) * CHANNELS + channel);
            assert_eq!(u32::from(after.channel), channel);
            assert_eq!((after.setpoint, after.volts), (last.into(), last as f32 / 1000.0));
            assert_eq!(after.changes, before.changes + c_ulong::from(rounds));
            assert!(after.changed_at > before.changed_at, "{before:?} became {after:?}");
        }
        Ok(key)
    }
}

fn failure<T>(outcome: Result<T>) -> Option<Failure> {
    outcome.err()?.downcast().ok()
}

#[test]
fn commands_change_telemetry_that_a_host_reads_in_its_own_layout() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        let host = Host::new(&site)?;
        let key = host.exercise(100)?;

        // After each of these, only alignment lets the next command be read in place.
        for len in [0, 1, 3, 17, 2000] {
            host.endpoint.send(host.appliance, vec![0u8; len], 0)?;
            host.finish()?;
            assert_eq!(host.command(&[(0, 1), (CHANNELS, 1)])?.0, [true, false]);
        }
        host.endpoint.write(Target::new(host.appliance, key), "vandal", 0)?;
        assert_eq!(failure(host.finish()), Some(Failure::NoRight));
        assert_eq!(failure(host.telemetry(Key(!key.0))), Some(Failure::NotTrusted));
        site.guest.wait_for_log("ignored a message of 17 bytes", PATIENCE)?;
        println!("{appliance:?}:\n{}", site.guest.log()?);
    }
    Ok(())
}

#[test]
fn more_hosts_than_it_has_room_for_can_come_one_after_another() -> Result<()> {
    let site = Site::new(APPLIANCES[0])?;
    (0..40).try_for_each(|_| Host::new(&site)?.exercise(1).map(drop))
}

#[test]
fn hosts_that_leave_stray_tagged_messages_do_not_lock_others_out() -> Result<()> {
    let site = Site::new(APPLIANCES[0])?;
    for tag in 0..40 {
        let host = Host::new(&site)?;
        host.endpoint.inject_tagged(host.appliance, tag, b"stray")?;
        host.exercise(1)?;
    }
    Ok(())
}

#[test]
fn a_host_that_takes_no_replies_does_not_silence_the_appliance() -> Result<()> {
    let site = Site::new(APPLIANCES[0])?;
    let address = Site::HOST.to_string().parse()?;
    let link = site.host.run(|| AnyLink::open(&LinkSpec::default(), address))?;
    let deaf: Endpoint = Endpoint::new(link, &Config { early: 8, ..Config::HOSTED })?;
    let appliance = deaf.add_peer(Site::BOARD)?;
    for id in 0..300u64 {
        deaf.inject(appliance, [id, CHANNELS.into()].as_bytes())?;
    }
    site.guest.wait_for_log("a host that takes none", PATIENCE)?;
    Host::new(&site)?.exercise(10).map(drop)
}

#[test]
fn commands_take_effect_once_through_5_percent_loss() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        site.switch.drop_per_thousand(50)?;
        let host = Host::new(&site)?;
        (0..30).try_for_each(|_| host.exercise(10).map(drop))?;
        assert!(host.endpoint.lock().traffic().retransmissions > 0, "nothing was lost");
    }
    Ok(())
}

/// Sends noise of every length to the endpoint and to a closed port, half of it behind the first
/// bytes of a real datagram, until told to stop.
fn flood(socket: &UdpSocket, sent: &AtomicBool, stop: &AtomicBool) {
    let mut noise = DefaultHasher::new();
    for nth in (0usize..).take_while(|_| !stop.load(Relaxed)) {
        let mut next = || {
            nth.hash(&mut noise);
            noise.finish().to_le_bytes()
        };
        let mut junk: Vec<u8> =
            std::iter::repeat_with(&mut next).flatten().take(nth % 1700).collect();
        if let ([version, kind, ..], 0) = (&mut junk[..], nth % 2) {
            (*version, *kind) = (1, *kind % 16);
        }
        let port = if nth % 7 == 0 { 9 } else { Site::BOARD.port() };
        socket.send_to(&junk, (Site::BOARD.ip(), port)).expect("the switch is up");
        sent.store(nth > 20_000, Relaxed);
        if nth % 256 == 0 {
            // Bursts overflow the device's ring, and the pauses leave QEMU a core.
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn it_keeps_working_through_a_flood_of_junk() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        let socket = site.host.run(|| UdpSocket::bind((Site::HOST, 0)))?;
        let flags = Arc::new([false; 2].map(AtomicBool::new));
        let flooder = thread::spawn({
            let flags = Arc::clone(&flags);
            move || flood(&socket, &flags[0], &flags[1])
        });
        let [enough, stop] = &*flags;
        let host = Host::new(&site)?;
        let mut outcome = host.exercise(10);
        while outcome.is_ok() && !enough.load(Relaxed) && !flooder.is_finished() {
            outcome = host.exercise(10);
        }
        stop.store(true, Relaxed);
        flooder.join().expect("the flood ran to its end");
        outcome?;
    }
    Ok(())
}

#[test]
fn a_reset_fails_what_was_under_way_and_the_next_operation_works() -> Result<()> {
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        let host = Host::new(&site)?;
        let old_key = host.exercise(1)?;

        site.guest.process().pause()?;
        host.endpoint.read(Target::new(host.appliance, old_key), vec![0u8; 8], 0)?;
        let _site = site.reset()?;
        // It is lost instead if a busy machine takes longer to boot than the host waits.
        let cause = failure(host.finish());
        assert!(matches!(cause, Some(Failure::PeerRestarted | Failure::PeerLost)), "{cause:?}");

        assert_ne!(host.exercise(1)?, old_key, "the seed was the same");
        assert_eq!(failure(host.telemetry(old_key)), Some(Failure::NotTrusted));
    }
    Ok(())
}
