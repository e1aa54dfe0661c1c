//! Two cores that share one endpoint through a spin lock. Each polls, takes whichever job has
//! arrived, works on it without the lock, and sends it back. Run it with `-smp 2` on virtio-net.
//!
//! A job is an untagged message of 64 bytes. It returns inverted, with the core's number as its tag.
#![no_std]
#![no_main]

use board::{Board, Devices, Virtio};
use defmt::unwrap;
use muslin_core::link::{Ethernet, EthernetConfig};
use muslin_core::{Address, Completion, Config, Kind, Selector, Static, static_tables};
use muslin_nic::Buffers;
use muslin_nic::virtio::Rings;
use spin::Once;
use spin::mutex::SpinMutex;
use static_cell::{ConstStaticCell, StaticCell};

const SLOTS: usize = 64;
const NETWORK: EthernetConfig =
    EthernetConfig::new(Address::v4([10, 77, 0, 1], Address::DEFAULT_PORT));
/// How long a core that found nothing leaves the lock to the other.
const IDLE_MICROS: u32 = 200;

type Job = &'static mut [u8; 64];
type Tables = static_tables!(Job, Config::FIRMWARE);
type Endpoint = muslin_core::Endpoint<Ethernet<Virtio<'static, SLOTS>>, Static<Job>>;

static ENDPOINT: Once<SpinMutex<Endpoint>> = Once::new();

#[riscv_rt::entry]
fn main(core: usize, device_tree: usize) -> ! {
    if core == 0 {
        // SAFETY: this is the entry point, on one core only, and that is its second argument.
        let board = unsafe { Board::start(device_tree) };
        ENDPOINT.call_once(|| SpinMutex::new(open(board)));
        defmt::info!("serving on two cores");
        board::start_second_core();
    }
    let endpoint = ENDPOINT.wait();
    loop {
        // The buffer moves out with its completion, so it is this core's alone.
        let Some(Completion { kind, result, peer, buffer: Some(job), .. }) = next(endpoint) else {
            board::delay_micros(IDLE_MICROS);
            continue;
        };
        let job = match (kind, result, peer) {
            (Kind::Receive, Ok(()), Some(host)) => {
                job.iter_mut().for_each(|byte| *byte = !*byte);
                let sent = endpoint.lock().send_tagged(host, core as u64, job, 0);
                sent.err().and_then(|refused| refused.buffer)
            }
            _ => Some(job),
        };
        if let Some(job) = job {
            unwrap!(endpoint.lock().receive(Selector::UNTAGGED, job, 0).ok());
        }
    }
}

fn next(endpoint: &SpinMutex<Endpoint>) -> Option<Completion<Job>> {
    let mut endpoint = endpoint.lock();
    // The clock is read under the lock, so that the endpoint never sees it go back.
    endpoint.poll(board::now());
    endpoint.next_completion()
}

fn open(Board { seed, devices, .. }: Board) -> Endpoint {
    static DEVICES: StaticCell<Devices> = StaticCell::new();
    static RINGS: ConstStaticCell<Rings<SLOTS>> = ConstStaticCell::new(Rings::new());
    static BUFFERS: ConstStaticCell<Buffers<SLOTS>> = ConstStaticCell::new(Buffers::new());
    static TABLES: ConstStaticCell<Tables> = ConstStaticCell::new(Tables::new());
    // No more than the endpoint has receives, or transmits, so a post always finds a slot.
    static JOBS: ConstStaticCell<[[u8; 64]; Config::FIRMWARE.receives]> =
        ConstStaticCell::new([[0; _]; _]);

    let port = DEVICES.init(devices).virtio(RINGS.take(), BUFFERS.take(), 1500);
    let link = Ethernet::new(defmt::expect!(port, "cannot open a virtio network device"), NETWORK);
    let tables = TABLES.take().tables();
    let mut endpoint = unwrap!(Endpoint::new(unwrap!(link), &Config::FIRMWARE, tables, seed).ok());
    for job in JOBS.take() {
        unwrap!(endpoint.receive(Selector::UNTAGGED, job, 0).ok());
    }
    endpoint
}
