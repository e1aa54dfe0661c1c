//! Where an endpoint can be: the host's interfaces, or the links that the variables name.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};

use muslin_hosted::Address;
use muslin_hosted::link::{
    AnyLink, Interface, LinkAddress, LinkSpec, OpenError, interfaces, route_to,
};

use super::Hints;
use crate::abi::{FI_SOCKADDR_IN, FI_SOCKADDR_IN6};
use crate::error::{Errno, Result, ensure};
use crate::host;
use crate::settings::{self, ADDR, LINK, Seat, SettingError};
use crate::sockaddr::Family;

/// The domain whose endpoints each claim a seat from the variables' lists.
const FIRST_FREE: &str = "first-free";

/// One answer of `fi_getinfo`.
#[derive(Clone, Debug)]
pub struct Place {
    pub fabric: String,
    pub domain: String,
    pub destination: Option<Address>,
    /// At least one. An endpoint takes the first that is free.
    seats: Vec<Seat>,
}

/// A seat that no other endpoint on the host can take. It is the name of an abstract socket, which
/// the kernel gives back however the process ends.
pub struct Reservation {
    _name: UnixDatagram,
}

impl Reservation {
    fn take(seat: &Seat) -> io::Result<Self> {
        // A device's arguments can be longer than a name.
        let mut hasher = DefaultHasher::new();
        (seat.link.to_string(), seat.address.to_string()).hash(&mut hasher);
        let name =
            unix::SocketAddr::from_abstract_name(format!("muslin/seat/{:x}", hasher.finish()))?;
        Ok(Self { _name: UnixDatagram::bind_addr(&name)? })
    }
}

impl Place {
    fn new(seat: Seat, domain: String) -> Self {
        // Open MPI spreads ranks over the answers that share a fabric, so each has its own.
        let fabric = format!("{}/{}", seat.address.ip, seat.address.prefix);
        Self { fabric, domain, destination: None, seats: vec![seat] }
    }

    pub fn source(&self) -> Address {
        self.seats[0].address.address()
    }

    pub fn family(&self) -> Family {
        Family::of(self.source().ip())
    }

    /// The place of an endpoint in this domain that asks for `source`, or for any port.
    pub fn narrowed(&self, source: Option<Address>) -> Result<Self> {
        let any_port = || Address::new(self.source().ip(), 0);
        let source =
            source.unwrap_or_else(|| if self.seats.len() > 1 { self.source() } else { any_port() });
        ensure(Family::of(source.ip()) == self.family(), Errno::INVAL)?;
        if source == self.source() {
            return Ok(self.clone());
        }
        let ip = if source.ip().is_unspecified() { self.source().ip() } else { source.ip() };
        let request =
            Request { sources: vec![Address::new(ip, source.port())], ..Request::default() };
        let place = request.places().ok().and_then(|places| places.into_iter().next());
        place.ok_or_else(|| {
            Errno::ADDRNOTAVAIL.because(format_args!("no link has the address {ip}"))
        })
    }

    /// Opens the link of the first free seat.
    pub fn open(&self) -> Result<(AnyLink, Option<Reservation>)> {
        for seat in &self.seats {
            let reservation =
                match (self.seats.len() > 1 || !seat.is_udp()).then(|| Reservation::take(seat)) {
                    Some(Err(error)) if error.kind() == ErrorKind::AddrInUse => continue,
                    reservation => reservation.transpose()?,
                };
            return match AnyLink::open(&seat.link, seat.address) {
                Ok(link) => Ok((link, reservation)),
                Err(OpenError::Udp { cause, .. }) if std::env::var_os(ADDR).is_none() => {
                    Err(cause.into())
                }
                Err(error) => {
                    host::complain(format_args!(
                        "{LINK}={} with {ADDR}={}: {error}",
                        seat.link, seat.address
                    ));
                    Err(if let OpenError::Udp { cause, .. } = error {
                        cause.into()
                    } else {
                        Errno::NODEV
                    })
                }
            };
        }
        let seats = self.seats.len();
        host::complain(format_args!(
            "all {seats} of {LINK} and {ADDR} are in use on this host; list one for each endpoint"
        ));
        Err(Errno::ADDRINUSE)
    }
}

/// What a caller asks of a place. Of several addresses, any will do.
#[derive(Debug, Default)]
pub struct Request {
    pub sources: Vec<Address>,
    pub destinations: Vec<Address>,
    family: Option<Family>,
    fabric: Option<String>,
    domain: Option<String>,
}

impl From<&Hints> for Request {
    fn from(hints: &Hints) -> Self {
        Self {
            sources: hints.source.into_iter().collect(),
            destinations: hints.destination.into_iter().collect(),
            family: match hints.format {
                FI_SOCKADDR_IN => Some(Family::V4),
                FI_SOCKADDR_IN6 => Some(Family::V6),
                _ => None,
            },
            fabric: hints.fabric.name.get(),
            domain: hints.domain.name.get(),
        }
    }
}

impl Request {
    /// Asks for the domain that is open at `place`.
    pub fn keep_to(&mut self, place: &Place) {
        (self.fabric, self.domain) = (Some(place.fabric.clone()), Some(place.domain.clone()));
    }

    /// The places that meet it, best first, or `-FI_ENODATA`.
    pub fn places(&self) -> Result<Vec<Place>> {
        let places = self.candidates()?;
        let mut places: Vec<_> = places.into_iter().filter_map(|place| self.fit(place)).collect();
        // The kernel knows best which interface reaches a peer.
        places.sort_by_cached_key(|place| {
            place.destination.and_then(route_to) != Some(place.source().ip())
        });
        if places.is_empty() {
            host::info(format_args!("no link meets {self:?}"));
            return Err(Errno::NODATA);
        }
        Ok(places)
    }

    fn candidates(&self) -> std::result::Result<Vec<Place>, SettingError> {
        let (seats, interfaces) = (settings::seats()?, interfaces());
        let on = |interface: &Interface, ip, seat: &Seat| {
            let address = LinkAddress { ip, prefix: interface.prefix, ..seat.address };
            Place::new(Seat { address, link: seat.link.clone() }, interface.name.clone())
        };
        let mut places = Vec::new();
        for seat in &seats {
            let ip = seat.address.ip;
            if let LinkSpec::Dpdk(_) = seat.link {
                places.push(Place::new(seat.clone(), seat.link.to_string()));
            } else if !ip.is_unspecified() {
                places.extend(
                    interfaces
                        .iter()
                        .find(|interface| interface.has(ip))
                        .map(|found| on(found, ip, seat)),
                );
            } else {
                for interface in
                    interfaces.iter().filter(|interface| ip.is_ipv4() || interface.ip.is_ipv6())
                {
                    let asked = self.sources.iter().map(Address::ip).find(|&ip| interface.has(ip));
                    places.push(on(interface, asked.unwrap_or(interface.ip), seat));
                }
            }
        }
        // A list may serve a whole cluster, so only having none of its addresses is a fault.
        if places.is_empty() && seats.iter().any(|seat| !seat.address.ip.is_unspecified()) {
            let listed: Vec<_> = seats.iter().map(|seat| seat.address.to_string()).collect();
            return Err(SettingError::NotLocal(listed.join("; ")));
        }
        let is_free_to_choose = self.sources.iter().all(|source| source.ip().is_unspecified());
        if seats.len() > 1
            && places.len() > 1
            && self.domain.as_ref().map_or(is_free_to_choose, |name| name == FIRST_FREE)
        {
            let family = places[0].family();
            let seats = places
                .iter()
                .filter(|place| place.family() == family)
                .flat_map(|place| place.seats.clone());
            return Ok(vec![Place {
                domain: FIRST_FREE.into(),
                seats: seats.collect(),
                ..places[0].clone()
            }]);
        }
        Ok(places)
    }

    /// `place` with the port and destination that were asked for, if it meets the request.
    fn fit(&self, mut place: Place) -> Option<Place> {
        let (ip, family) = (place.source().ip(), place.family());
        let named = |wanted: &Option<String>, name: &String| {
            wanted.as_ref().is_none_or(|wanted| wanted == name)
        };
        if self.family.is_some_and(|wanted| wanted != family)
            || !named(&self.fabric, &place.fabric)
            || !named(&self.domain, &place.domain)
        {
            return None;
        }
        if !self.sources.is_empty() {
            let any = |source: IpAddr| {
                source.is_unspecified() && (source.is_ipv4() || family == Family::V6)
            };
            let source =
                self.sources.iter().find(|source| source.ip() == ip || any(source.ip()))?;
            if source.port() != 0 && *source != place.source() {
                place.seats.iter_mut().for_each(|seat| seat.address.port = Some(source.port()));
            }
        }
        if !self.destinations.is_empty() {
            let is_within_reach = |peer: &&Address| {
                let may_leave_host = !ip.is_loopback() || !self.sources.is_empty();
                Family::of(peer.ip()) == family && (may_leave_host || peer.ip().is_loopback())
            };
            place.destination = Some(*self.destinations.iter().find(is_within_reach)?);
        }
        Some(place)
    }
}
