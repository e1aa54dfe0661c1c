//! The options that say where this end is, and where a server is.

use std::net::{IpAddr, Ipv6Addr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use muslin_hosted::link::{AnyLink, LinkAddress, LinkSpec, ParseError};
use muslin_hosted::{Address, Config, Endpoint, PeerId, read_key_file};

/// This end.
#[derive(clap::Args)]
pub struct Local {
    /// `udp`, or `dpdk:` and a device, as in dpdk:net_tap0,iface=mus0 or dpdk:0000:3b:00.0
    #[arg(long, default_value_t)]
    pub link: LinkSpec,

    /// This end's IP[/PREFIX][:PORT]. A DPDK link needs one [default: all IPv4 addresses]
    #[arg(long = "addr", value_name = "ADDRESS")]
    address: Option<LinkAddress>,

    /// Encrypt and authenticate with the key in this file, which `muslin keygen` prints
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,

    /// Write every datagram to this pcap file, or to a numbered one if it is taken
    #[arg(long, value_name = "PATH")]
    capture: Option<PathBuf>,
}

impl Local {
    fn open(&self, address: LinkAddress) -> Result<Endpoint> {
        let key = self.key_file.as_ref().map(read_key_file).transpose()?;
        let mut link = AnyLink::open(&self.link, address)?;
        if let Some(file) = &self.capture {
            link = link.capture(file)?;
        }
        let endpoint = Endpoint::new(link, &Config { key, peer_traffic: true, ..Config::HOSTED })?;
        if let AnyLink::Capture(capture) = endpoint.lock().link() {
            eprintln!("Capturing to {:?}", capture.file());
        }
        Ok(endpoint)
    }

    /// Opens an endpoint at the servers' port, unless another was given, and says where it is.
    pub fn listen(&self) -> Result<Endpoint> {
        let local = self.address.unwrap_or_default().or_default_port();
        let endpoint = self.open(local)?;
        let bound = Address::new(local.ip, endpoint.address().port());
        eprintln!("Listening on {bound} over {}", self.link);
        Ok(endpoint)
    }

    /// Opens an endpoint that connects to `server` and watches it.
    pub fn connect(&self, server: &ServerName) -> Result<(Endpoint, PeerId, Address)> {
        let server = server.resolve(self.address.is_some_and(|local| local.ip.is_ipv6()))?;
        let local = self.address.unwrap_or_else(|| match server.ip() {
            IpAddr::V4(_) => LinkAddress::default(),
            IpAddr::V6(_) => IpAddr::V6(Ipv6Addr::UNSPECIFIED).into(),
        });
        let endpoint = self.open(local)?;
        let peer = endpoint.add_peer(server)?;
        endpoint.lock().watch(peer, true)?;
        Ok((endpoint, peer, server))
    }
}

/// A server as the user names it: an address or a host name, and perhaps a port.
#[derive(Clone)]
pub enum ServerName {
    Address(Address),
    Host(String, u16),
}

impl ServerName {
    /// A server listens on IPv4 by default, so that is preferred unless this end is on IPv6.
    fn resolve(&self, prefer_ipv6: bool) -> Result<Address> {
        match self {
            Self::Address(address) => Ok(*address),
            Self::Host(host, port) => (host.as_str(), *port)
                .to_socket_addrs()
                .with_context(|| format!("cannot find the host {host:?}"))?
                .min_by_key(|address| address.is_ipv6() != prefer_ipv6)
                .map(Address::from)
                .with_context(|| format!("the host {host:?} has no address")),
        }
    }
}

impl FromStr for ServerName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.parse::<LinkAddress>() {
            Ok(address) => Ok(Self::Address(address.or_default_port().address())),
            Err(ParseError::Ip(host)) if is_host_name(&host) => {
                let port = text.split_once(':').map(|(_, port)| port.trim());
                let port = port.map(|port| port.parse().map_err(|_| ParseError::Port(port.into())));
                Ok(Self::Host(host, port.transpose()?.unwrap_or(Address::DEFAULT_PORT)))
            }
            Err(error) => Err(error),
        }
    }
}

/// Digits and dots alone are a mistyped address, which the resolver would read as another one.
fn is_host_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && text.chars().any(char::is_alphabetic)
}
