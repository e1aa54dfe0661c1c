//! An application that owns the EAL, a port and a pool lends one queue to muslin, and gets back
//! the frames that are not muslin's. The port is a memif, so this needs no privilege.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muslin_core::Address;
use muslin_core::link::{Ethernet, EthernetConfig, Link, Path};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_nic::dpdk::{Dpdk, Mbuf, Mempool};

const PORT: u16 = 0;
const QUEUE: u16 = 0;
const MUSLIN: Address = Address::v4([10, 77, 0, 1], Address::DEFAULT_PORT);
/// Another service of the application, on the same IP address.
const SYSLOG: Address = Address::v4([10, 77, 0, 1], 514);

// The application's own bindings to DPDK.
#[link(name = "rte_eal")]
#[link(name = "rte_ethdev")]
#[link(name = "rte_mbuf")]
#[link(name = "rte_mempool")]
unsafe extern "C" {
    fn rte_eal_init(argc: c_int, argv: *mut *mut c_char) -> c_int;
    fn rte_pktmbuf_pool_create(
        name: *const c_char,
        mbufs: c_uint,
        cache: c_uint,
        private: u16,
        room: u16,
        socket: c_int,
    ) -> *mut Mempool;
    fn rte_eth_dev_configure(port: u16, rx: u16, tx: u16, conf: *const c_void) -> c_int;
    fn rte_eth_rx_queue_setup(
        port: u16,
        queue: u16,
        descriptors: u16,
        socket: c_int,
        conf: *const c_void,
        pool: *mut Mempool,
    ) -> c_int;
    fn rte_eth_tx_queue_setup(
        port: u16,
        queue: u16,
        descriptors: u16,
        socket: c_int,
        conf: *const c_void,
    ) -> c_int;
    fn rte_eth_dev_start(port: u16) -> c_int;
    fn rte_pktmbuf_free_bulk(mbufs: *mut *mut Mbuf, count: c_uint);
    fn rte_mempool_in_use_count(pool: *const Mempool) -> c_uint;
}

/// What any DPDK application does first. Its pool is tiny, to show that muslin lives within it.
fn start_application(socket: &str) -> Result<NonNull<Mempool>> {
    let device = format!("--vdev=net_memif0,role=server,socket-abstract=no,socket={socket}");
    let arguments = ["app", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", &device];
    let mut argv = Vec::new();
    for argument in arguments {
        argv.push(CString::new(argument)?.into_raw());
    }
    // All zeros is the default `rte_eth_conf`.
    let conf = [0u64; 1024];
    // SAFETY: DPDK's documented start-up sequence, with arguments that outlive each call.
    unsafe {
        ensure!(rte_eal_init(argv.len() as c_int, argv.as_mut_ptr()) >= 0, "no EAL");
        let pool = rte_pktmbuf_pool_create(c"app".as_ptr(), 8, 0, 0, 2176, -1);
        ensure!(
            rte_eth_dev_configure(PORT, 1, 1, conf.as_ptr().cast()) == 0
                && rte_eth_rx_queue_setup(PORT, QUEUE, 0, -1, ptr::null(), pool) == 0
                && rte_eth_tx_queue_setup(PORT, QUEUE, 0, -1, ptr::null()) == 0
                && rte_eth_dev_start(PORT) == 0,
            "the port did not start"
        );
        NonNull::new(pool).context("no pool")
    }
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let socket = format!("{}/memif", directory.path().display());
    let pool = start_application(&socket)?;

    let handed_back = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&handed_back);
    let on_foreign_frame = move |mbuf: NonNull<Mbuf>| {
        counter.fetch_add(1, Relaxed);
        // SAFETY: the mbuf is now the application's, to process, forward or free.
        unsafe { rte_pktmbuf_free_bulk(&mut mbuf.as_ptr(), 1) };
    };
    // SAFETY: the port stays started and the pool alive, and nothing else polls this queue.
    let nic = unsafe { Dpdk::attach(PORT, QUEUE, pool, on_foreign_frame) }?;
    let mut link = AnyLink::Dpdk(Box::new(Ethernet::new(nic, EthernetConfig::new(MUSLIN))?));

    // A peer on the other end of the memif writes to both services.
    let device = LinkSpec::Dpdk(format!("net_memif1,role=client,socket={socket}"));
    let mut peer = AnyLink::open(&device, "10.77.0.2".parse()?)?;
    let mut unsent = [MUSLIN, SYSLOG].repeat(100);
    let (start, mut received) = (Instant::now(), 0);
    while received < 100 {
        ensure!(start.elapsed() < Duration::from_secs(30), "only {received} datagrams came");
        let now = muslin_core::Instant::ZERO + start.elapsed();
        if let Some(&address) = unsent.last()
            && let Ok(room) = peer.reserve(&mut Path { address, ..Path::default() })
        {
            room[..5].copy_from_slice(b"hello");
            peer.commit(5);
            unsent.pop();
        }
        peer.flush();
        peer.receive(now, |_, _| {});
        link.receive(now, |_, datagram| received += usize::from(datagram == b"hello"));
        link.flush();
    }

    drop(link);
    let handed_back = handed_back.load(Relaxed);
    println!("muslin took {received} datagrams and handed back {handed_back} frames");
    ensure!(handed_back >= 100, "the application missed some of its frames");
    // SAFETY: the pool is alive.
    ensure!(unsafe { rte_mempool_in_use_count(pool.as_ptr()) } == 0, "mbufs leaked");
    Ok(())
}

#[test]
fn an_application_gets_back_its_frames_and_all_its_mbufs() -> Result<()> {
    main()
}
