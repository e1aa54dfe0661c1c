//! A TCP echo service (RFC 862) on smoltcp, which shares the port and the IP address with muslin.

use core::net::Ipv4Addr;
use core::time::Duration;

use muslin_core::Instant;
use muslin_core::link::{KeepForeign, Nic};
use muslin_nic::adaptor::ForeignFrames;
use smoltcp::iface::{Config, Interface, SocketSet, SocketStorage};
use smoltcp::socket::{Socket, tcp};
use smoltcp::wire::{EthernetAddress, IpCidr};
use static_cell::ConstStaticCell;

const PORT: u16 = 7;
const CLIENTS: usize = 4;
const WINDOW: usize = 4096;
/// A client that vanishes gives up its socket after three unanswered probes.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

static SOCKETS: ConstStaticCell<[SocketStorage<'static>; CLIENTS]> =
    ConstStaticCell::new([SocketStorage::EMPTY; _]);
static WINDOWS: ConstStaticCell<[[[u8; WINDOW]; 2]; CLIENTS]> =
    ConstStaticCell::new([[[0; _]; _]; _]);

pub struct Echo {
    interface: Interface,
    sockets: SocketSet<'static>,
}

impl Echo {
    pub fn new(
        port: &mut KeepForeign<impl Nic, impl AsMut<[u8]>>,
        ip: Ipv4Addr,
        prefix: u8,
        seed: u64,
    ) -> Self {
        let mut config = Config::new(EthernetAddress(port.info().mac).into());
        config.random_seed = seed;
        let start = smoltcp::time::Instant::ZERO;
        let mut interface = Interface::new(config, &mut ForeignFrames(port), start);
        interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(ip.into(), prefix)]));

        let mut sockets = SocketSet::new(&mut SOCKETS.take()[..]);
        for windows in WINDOWS.take() {
            let [incoming, outgoing] =
                windows.each_mut().map(|it| tcp::SocketBuffer::new(&mut it[..]));
            let mut socket = tcp::Socket::new(incoming, outgoing);
            socket.set_nagle_enabled(false);
            socket.set_ack_delay(None);
            socket.set_keep_alive(Some(KEEP_ALIVE.into()));
            socket.set_timeout(Some((4 * KEEP_ALIVE).into()));
            serve(&mut socket);
            sockets.add(socket);
        }
        Self { interface, sockets }
    }

    /// Handles the frames that muslin left, and returns how soon it must be called again.
    pub fn poll(
        &mut self,
        now: Instant,
        port: &mut KeepForeign<impl Nic, impl AsMut<[u8]>>,
    ) -> Option<Duration> {
        let now = smoltcp::time::Instant::from_micros((now.as_nanos() / 1000) as i64);
        self.interface.poll(now, &mut ForeignFrames(port), &mut self.sockets);
        for (_, socket) in self.sockets.iter_mut() {
            if let Socket::Tcp(socket) = socket {
                serve(socket);
            }
        }
        self.interface.poll_delay(now, &self.sockets).map(Duration::from)
    }
}

fn serve(socket: &mut tcp::Socket<'_>) {
    if !socket.is_open() {
        defmt::unwrap!(socket.listen(PORT).ok());
    }
    // Only what was queued to go back is taken, so a client that does not read is slowed.
    let mut chunk = [0; 512];
    while let Ok(len @ 1..) = socket.peek_slice(&mut chunk)
        && let Ok(queued @ 1..) = socket.send_slice(&chunk[..len])
    {
        defmt::unwrap!(socket.recv_slice(&mut chunk[..queued]).ok());
    }
    if socket.state() == tcp::State::CloseWait && !socket.can_recv() {
        defmt::info!("echo: a client has finished");
        socket.close();
    }
}
