//! The conformance test fails drivers that deserve it.

use muslin_core::link::{Checksum, Frame, Nic, NicInfo, Verdict};
use muslin_nic::conformance::Failure;

use crate::adaptors::Loop;
use crate::conform;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    NoCarrier,
    ClearsRoom,
    CutsLongFrames,
    FakesOffload,
    VouchesForAll,
    CountsNothing,
    StallsAtIndexWrap,
}

struct Faulty<N> {
    nic: N,
    fault: Fault,
    sent: u32,
}

impl<N: Nic> Nic for Faulty<N> {
    fn info(&self) -> NicInfo {
        NicInfo { offloads_checksum: self.fault == Fault::FakesOffload, ..self.nic.info() }
    }
    fn link_up(&mut self) -> bool {
        self.fault != Fault::NoCarrier
    }
    fn receive(&mut self, mut deliver: impl FnMut(Frame<'_>) -> Verdict) -> usize {
        let checksum_verified = self.fault == Fault::VouchesForAll;
        let taken = self.nic.receive(|frame| deliver(Frame { checksum_verified, ..frame }));
        if self.fault == Fault::CountsNothing { 0 } else { taken }
    }
    fn reserve(&mut self) -> Option<&mut [u8]> {
        let room = self.nic.reserve()?;
        if self.fault == Fault::ClearsRoom {
            room.fill(0);
        }
        Some(room)
    }
    fn commit(&mut self, len: usize, checksum: Checksum) {
        self.sent += 1;
        match self.fault {
            Fault::CutsLongFrames => self.nic.commit(len.min(1514), checksum),
            Fault::StallsAtIndexWrap if self.sent > 0xffff => {}
            _ => self.nic.commit(len, checksum),
        }
    }
    fn flush(&mut self) -> bool {
        self.nic.flush()
    }
}

#[test]
fn each_fault_is_caught_and_named() {
    let failure = |fault| {
        let device = Loop::new(1518);
        let mut nic = Faulty { nic: device.embassy().unwrap(), fault, sent: 0 };
        conform(&mut nic, muslin_nic::conformance::PAST_INDEX_WRAP, || device.step()).unwrap_err()
    };
    assert_eq!(failure(Fault::NoCarrier), Failure::NoCarrier);
    assert_eq!(failure(Fault::ClearsRoom), Failure::Room);
    assert!(matches!(failure(Fault::CutsLongFrames), Failure::Changed(probe) if probe.len == 1518));
    assert!(matches!(failure(Fault::FakesOffload), Failure::Changed(_)));
    assert!(matches!(failure(Fault::VouchesForAll), Failure::Vouched(_)));
    assert_eq!(failure(Fault::CountsNothing), Failure::Miscounted);
    let stalled = failure(Fault::StallsAtIndexWrap);
    assert!(matches!(stalled, Failure::Lost(probe) if probe.number == 0xffff));
}
