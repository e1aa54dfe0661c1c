//! The test that every [`Nic`] passes. It needs no OS, so it runs on the board itself.
//!
//! Connect the device to something that returns every frame unchanged, in order and without
//! loss: a loopback plug, a PHY in loopback, or a bridge port in hairpin mode. Other traffic is
//! ignored.

mod probe;

use core::time::Duration;

use muslin_core::Instant;
use muslin_core::link::{Checksum, Frame, MIN_DATAGRAM, Nic, NicInfo, Verdict};

pub use self::probe::{Probe, Sum};

/// More frames than a 16-bit ring index can count.
pub const PAST_INDEX_WRAP: u32 = 70_000;

/// How long the device may make no progress. Negotiating a link takes seconds.
const PATIENCE: Duration = Duration::from_secs(20);
/// The most frames in flight, whatever the device claims to hold.
const MAX_WINDOW: usize = 256;
const CRC: usize = 4;
/// What a short frame may be padded to, if it is tagged.
const MIN_FRAME: usize = 64;

/// How a driver broke the contract of [`Nic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Failure {
    /// Its description is unusable, or changed.
    #[error("the description is unusable or changed: {0:?}")]
    Info(NicInfo),
    /// It never had a carrier.
    #[error("the link did not come up")]
    NoCarrier,
    /// It lent too little room, or none when idle, or did not keep the room's contents.
    #[error("reserved room was missing or too short, or changed before it was committed")]
    Room,
    /// It stopped before this frame came back.
    #[error("{0:?} never came back")]
    Lost(Probe),
    /// Something else came in this frame's place.
    #[error("{0:?} came back changed, cut, too long or out of turn")]
    Changed(Probe),
    /// It vouched for a wrong checksum.
    #[error("the device vouched for the wrong checksum of {0:?}")]
    Vouched(Probe),
    /// A frame came back twice, or without being committed.
    #[error("a frame arrived that was not sent")]
    Unsent,
    /// It handed on more frames than it said it took.
    #[error("receive delivered more frames than it counted")]
    Miscounted,
}

/// What a passed test did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Report {
    /// Frames that came back intact.
    pub frames: u32,
    /// Those whose checksum the device finished.
    pub offloaded: u32,
    /// Those whose checksum the device vouched for.
    pub verified: u32,
}

/// Tests `nic` with frames of the lengths at both ends of its range, then `frames` short ones in
/// bursts of every size, tagged and untagged, with each kind of checksum.
///
/// `wait` is called when there is nothing to do. It may sleep briefly, and returns the time.
pub fn run<N: Nic>(
    nic: &mut N,
    frames: u32,
    wait: impl FnMut(&mut N) -> Instant,
) -> Result<Report, Failure> {
    let info = nic.info();
    if info.max_frame < MIN_DATAGRAM + probe::MIN_LEN - 4 || info.receive_frames == 0 {
        return Err(Failure::Info(info));
    }
    let mut test = Test { nic, wait, info, deadline: None, report: Report::default() };
    while !test.nic.link_up() {
        test.idle(Failure::NoCarrier)?;
    }
    test.room_keeps_its_contents()?;

    // Six frames of each length cover both tags and all three sums.
    const EDGE: usize = 80;
    test.exchange(6 * EDGE as u32, |nth| probe::MIN_LEN + nth / 6)?;
    test.exchange(6 * EDGE as u32, |nth| info.max_frame - nth / 6)?;
    test.exchange(600, |nth| probe::MIN_LEN + nth * 61 % (info.max_frame - probe::MIN_LEN))?;
    test.exchange(frames, |nth| probe::MIN_LEN + nth % 53)?;

    let after = test.nic.info();
    if after == info { Ok(test.report) } else { Err(Failure::Info(after)) }
}

struct Test<'a, N, W> {
    nic: &'a mut N,
    wait: W,
    info: NicInfo,
    /// When to give up, counted from the first wait since the last progress.
    deadline: Option<Instant>,
    report: Report,
}

impl<N: Nic, W: FnMut(&mut N) -> Instant> Test<'_, N, W> {
    fn idle(&mut self, otherwise: Failure) -> Result<(), Failure> {
        let now = (self.wait)(self.nic);
        if now > *self.deadline.get_or_insert(now + PATIENCE) { Err(otherwise) } else { Ok(()) }
    }

    /// Also leaves a probe uncommitted. If it is sent, it arrives out of turn later.
    fn room_keeps_its_contents(&mut self) -> Result<(), Failure> {
        let NicInfo { mac, max_frame, .. } = self.info;
        let probe = Probe { number: u32::MAX, len: max_frame, tagged: false, sum: Sum::Right };
        let room = self.nic.reserve().filter(|room| room.len() >= max_frame);
        probe.write(mac, room.ok_or(Failure::Room)?);
        self.nic.flush();
        self.nic.receive(|_| Verdict::Foreign);
        let kept = self.nic.reserve().is_some_and(|room| probe.matches(mac, room));
        if kept { Ok(()) } else { Err(Failure::Room) }
    }

    /// Sends `count` probes of lengths `len_of(0..count)`, and checks each as it returns.
    fn exchange(&mut self, count: u32, len_of: impl Fn(usize) -> usize) -> Result<(), Failure> {
        let (first, end) = (self.report.frames, self.report.frames + count);
        let offloaded = if self.info.offloads_checksum { Sum::Offloaded } else { Sum::Right };
        let probe = |number: u32| Probe {
            number,
            len: len_of((number - first) as usize),
            tagged: number % 2 == 1,
            sum: [Sum::Right, offloaded, Sum::Wrong][number as usize % 3],
        };
        let mut bursts = (1..=self.info.receive_frames.min(MAX_WINDOW) as u32).rev().cycle();
        let (mut sent, mut burst_end) = (first, first);
        while self.report.frames < end {
            let before = (sent, self.report.frames);
            if self.report.frames == burst_end {
                burst_end = end.min(burst_end + bursts.next().unwrap_or(1));
            }
            while sent < burst_end && self.send(probe(sent))? {
                sent += 1;
            }
            self.nic.flush();
            self.check_arrivals(|number| (number < sent).then(|| probe(number)))?;
            if before == (sent, self.report.frames) {
                self.idle(Failure::Lost(probe(self.report.frames)))?;
            } else {
                self.deadline = None;
            }
        }
        Ok(())
    }

    fn send(&mut self, probe: Probe) -> Result<bool, Failure> {
        let Some(room) = self.nic.reserve() else { return Ok(false) };
        if room.len() < self.info.max_frame {
            return Err(Failure::Room);
        }
        let checksum = probe.write(self.info.mac, room);
        self.report.offloaded += u32::from(checksum != Checksum::Complete);
        self.nic.commit(probe.len, checksum);
        Ok(true)
    }

    fn check_arrivals(&mut self, sent: impl Fn(u32) -> Option<Probe>) -> Result<(), Failure> {
        let (mac, report) = (self.info.mac, &mut self.report);
        let mut check = |frame: &Frame<'_>| {
            let probe = sent(report.frames).ok_or(Failure::Unsent)?;
            let too_long = frame.bytes.len() > probe.len.max(MIN_FRAME) + CRC;
            if too_long || !probe.matches(mac, frame.bytes) {
                return Err(Failure::Changed(probe));
            }
            if frame.checksum_verified && probe.sum == Sum::Wrong {
                return Err(Failure::Vouched(probe));
            }
            report.frames += 1;
            report.verified += u32::from(frame.checksum_verified);
            Ok(())
        };
        let (mut delivered, mut result) = (0, Ok(()));
        let taken = self.nic.receive(|frame| {
            delivered += 1;
            if !Probe::is_one(frame.bytes) {
                return Verdict::Foreign;
            }
            result = result.and_then(|()| check(&frame));
            // Receivers decrypt in place, which must not harm later frames.
            frame.bytes.fill(0xee);
            Verdict::Consumed
        });
        if delivered > taken { Err(Failure::Miscounted) } else { result }
    }
}
