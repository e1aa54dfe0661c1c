//! The adaptors, over one looped-back device that speaks both smoltcp's and Embassy's interface.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use embassy_net_driver as embassy;
use muslin_core::link::{Nic, Verdict};
use muslin_nic::OpenError;
use muslin_nic::adaptor::{Adaptor, Embassy, Smoltcp};
use muslin_nic::conformance::PAST_INDEX_WRAP;
use smoltcp::phy;
use smoltcp::time::Instant;

use crate::{MAC, arrivals, conform, send};

/// Fewer than the receive ring holds, so that the adaptor meets a full device.
const TRANSMIT_RING: usize = 3;
const RECEIVE_RING: usize = 8;

#[derive(Default)]
pub struct State {
    max_frame: usize,
    outgoing: Vec<Vec<u8>>,
    incoming: VecDeque<Vec<u8>>,
    lends_too_little: bool,
    no_carrier: bool,
    waker: Option<Waker>,
}

#[derive(Clone)]
pub struct Loop(Rc<RefCell<State>>);

impl Loop {
    pub fn new(max_frame: usize) -> Self {
        Self(Rc::new(RefCell::new(State { max_frame, ..State::default() })))
    }

    pub fn step(&self) {
        let State { outgoing, incoming, waker, .. } = &mut *self.0.borrow_mut();
        incoming.extend(outgoing.drain(..));
        waker.take().into_iter().for_each(Waker::wake);
    }

    pub fn smoltcp(&self) -> Result<Adaptor<Smoltcp<Self>>, OpenError> {
        Adaptor::new(Smoltcp::new(self.clone(), MAC, || Instant::ZERO), RECEIVE_RING)
    }

    pub fn embassy(&self) -> Result<Adaptor<Embassy<Self>>, OpenError> {
        Adaptor::new(Embassy::new(self.clone()), RECEIVE_RING)
    }

    fn arrival(&self) -> Option<(Arrival, Self)> {
        Some((Arrival(self.0.borrow_mut().incoming.pop_front()?), self.clone()))
    }

    fn room(&self) -> Option<Self> {
        (self.0.borrow().outgoing.len() < TRANSMIT_RING).then(|| self.clone())
    }

    fn send<R>(self, len: usize, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        let mut state = self.0.borrow_mut();
        let mut frame = vec![0xaa; len - usize::from(state.lends_too_little)];
        let result = fill(&mut frame);
        state.outgoing.push(frame);
        result
    }
}

pub struct Arrival(Vec<u8>);

impl phy::RxToken for Arrival {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Loop {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        self.send(len, fill)
    }
}

impl phy::Device for Loop {
    type RxToken<'a> = Arrival;
    type TxToken<'a> = Self;

    fn receive(&mut self, _: Instant) -> Option<(Arrival, Self)> {
        self.arrival()
    }
    fn transmit(&mut self, _: Instant) -> Option<Self> {
        self.room()
    }
    fn capabilities(&self) -> phy::DeviceCapabilities {
        let mut capabilities = phy::DeviceCapabilities::default();
        capabilities.max_transmission_unit = self.0.borrow().max_frame;
        capabilities
    }
}

impl embassy::RxToken for Arrival {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(mut self, read: F) -> R {
        read(&mut self.0)
    }
}

impl embassy::TxToken for Loop {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        self.send(len, fill)
    }
}

impl embassy::Driver for Loop {
    type RxToken<'a> = Arrival;
    type TxToken<'a> = Self;

    fn receive(&mut self, context: &mut Context) -> Option<(Arrival, Self)> {
        self.0.borrow_mut().waker = Some(context.waker().clone());
        self.arrival()
    }
    fn transmit(&mut self, _: &mut Context) -> Option<Self> {
        self.room()
    }
    fn link_state(&mut self, _: &mut Context) -> embassy::LinkState {
        if self.0.borrow().no_carrier { embassy::LinkState::Down } else { embassy::LinkState::Up }
    }
    fn capabilities(&self) -> embassy::Capabilities {
        let mut capabilities = embassy::Capabilities::default();
        capabilities.max_transmission_unit = self.0.borrow().max_frame;
        capabilities
    }
    fn hardware_address(&self) -> embassy::HardwareAddress {
        embassy::HardwareAddress::Ethernet(MAC)
    }
}

#[test]
fn both_adaptors_conform_at_the_smaller_of_the_two_frame_limits() {
    for (device_limit, limit) in [(590, 590), (1514, 1514), (usize::MAX, 1518)] {
        let device = Loop::new(device_limit);
        let (mut smoltcp, mut embassy) = (device.smoltcp().unwrap(), device.embassy().unwrap());
        assert_eq!((smoltcp.info().max_frame, embassy.info().max_frame), (limit, limit));
        conform(&mut smoltcp, PAST_INDEX_WRAP, || device.step()).unwrap();
        conform(&mut embassy, PAST_INDEX_WRAP, || device.step()).unwrap();
    }
}

#[test]
fn both_adaptors_conform_with_jumbo_frames() {
    let device = Loop::new(9018);
    let smoltcp = Smoltcp::<_, 9018>::new(device.clone(), MAC, || Instant::ZERO);
    let mut smoltcp = Adaptor::<_, 9018>::new(smoltcp, RECEIVE_RING).unwrap();
    let mut embassy = Adaptor::<_, 9018>::new(Embassy::new(device.clone()), RECEIVE_RING).unwrap();
    conform(&mut smoltcp, 100, || device.step()).unwrap();
    conform(&mut embassy, 100, || device.step()).unwrap();
}

#[test]
fn a_device_with_too_small_an_mtu_is_refused() {
    assert_eq!(Loop::new(589).smoltcp().err(), Some(OpenError::Mtu { mtu: 575, max: 1504 }));
    assert_eq!(Loop::new(0).embassy().err(), Some(OpenError::Mtu { mtu: 0, max: 1504 }));
}

#[test]
fn frames_of_impossible_lengths_are_dropped_and_a_flood_comes_in_bursts() {
    fn check(device: &Loop, mut nic: impl Nic) {
        device.0.borrow_mut().incoming = [0, 13, 1519, 70_000, 60].map(|len| vec![1; len]).into();
        assert_eq!(arrivals(&mut nic), [[1; 60]]);
        device.0.borrow_mut().incoming = vec![vec![1; 60]; 1000].into();
        assert_eq!(nic.receive(|_| Verdict::Consumed), 32);
    }
    let device = Loop::new(1514);
    check(&device, device.smoltcp().unwrap());
    check(&device, device.embassy().unwrap());
}

#[test]
fn a_full_device_holds_one_frame_back_and_says_so() {
    let device = Loop::new(1514);
    let mut nic = device.smoltcp().unwrap();
    assert_eq!((0..100).filter(|&value| send(&mut nic, value, 60)).count(), TRANSMIT_RING + 1);
    assert!(!nic.flush());
    device.step();
    assert!(nic.flush());
    device.step();
    assert_eq!(arrivals(&mut nic), [[0; 60], [1; 60], [2; 60], [3; 60]]);
}

#[test]
fn a_frame_is_not_cut_to_fit_room_that_is_too_short() {
    let device = Loop::new(1514);
    let mut nic = device.embassy().unwrap();
    device.0.borrow_mut().lends_too_little = true;
    assert!(send(&mut nic, 1, 60) && nic.flush());
    assert_eq!(device.0.borrow().outgoing, [[0; 59]]);
}

#[test]
fn an_embassy_driver_reports_its_carrier_and_wakes_the_task() {
    struct Task(AtomicBool);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (device, task) = (Loop::new(1514), Arc::new(Task(AtomicBool::new(false))));
    let mut nic = device.embassy().unwrap();
    nic.device_mut().set_waker(&task.clone().into());
    assert!(arrivals(&mut nic).is_empty());
    device.step();
    assert!(task.0.load(Ordering::Relaxed));
    device.0.borrow_mut().no_carrier = true;
    assert!(!nic.link_up());
}
