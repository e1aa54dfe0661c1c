//! The `FI_MUSLIN_*` variables.

use std::env;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use muslin_hosted::link::{LinkAddress, LinkSpec, ParseError};
use muslin_hosted::{KeyFileError, SharedKey, read_key_file};

use crate::error::Errno;
use crate::host;

pub const LINK: &str = "FI_MUSLIN_LINK";
pub const ADDR: &str = "FI_MUSLIN_ADDR";
const KEY_FILE: &str = "FI_MUSLIN_KEY_FILE";

/// Lists the variables in `fi_info -e`.
pub fn define() {
    host::define(
        c"link",
        c"The link: udp, or dpdk: and a device, as in dpdk:0000:3b:00.0. Of several, separated by \
          semicolons, each endpoint on a host claims one. (default: udp)",
    );
    host::define(
        c"addr",
        c"The address, IP[/PREFIX][:PORT]. A DPDK link needs one. Of several, separated by \
          semicolons, each endpoint on a host claims one, with the link in the same position. \
          (default: that of the interface with the default route)",
    );
    host::define(
        c"key_file",
        c"A file with a key from `muslin keygen`. Connections are then encrypted, and made only \
          with holders of the same key. (default: none)",
    );
}

/// Why the variables cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SettingError {
    #[error("{0}={1:?}: {2}")]
    Malformed(&'static str, String, ParseError),
    #[error(
        "{LINK} lists {0} links and {ADDR} {1} addresses; give one link, or one for each address"
    )]
    Unpaired(usize, usize),
    #[error("{LINK} names {0}, which needs an IPv4 address in {ADDR}, such as 10.77.0.1/24")]
    NoAddress(LinkSpec),
    #[error("{LINK} names {0}, but this build of the provider has no DPDK")]
    NoDpdk(LinkSpec),
    #[error("{ADDR} has {0}, but no interface of this host that is up has that address")]
    NotLocal(String),
    #[error("{KEY_FILE}: {0}")]
    Key(#[from] KeyFileError),
}

impl From<SettingError> for Errno {
    fn from(error: SettingError) -> Self {
        /// A program asks many times, and should be told once.
        static COMPLAINED: AtomicBool = AtomicBool::new(false);
        if !COMPLAINED.swap(true, Ordering::Relaxed) {
            host::complain(error);
        }
        Self::NODATA
    }
}

/// The key of every connection, if there is one.
pub fn key() -> Result<Option<SharedKey>, SettingError> {
    let path = env::var_os(KEY_FILE).filter(|path| !path.is_empty());
    Ok(path.map(read_key_file).transpose()?)
}

/// A link, and an address on it. On `udp` the address may be unspecified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    pub link: LinkSpec,
    pub address: LinkAddress,
}

impl Seat {
    pub fn is_udp(&self) -> bool {
        matches!(self.link, LinkSpec::Udp(_))
    }
}

/// What the variables offer: at least one seat.
pub fn seats() -> Result<Vec<Seat>, SettingError> {
    // A device's arguments have commas, so a comma ends a link only where another begins.
    let links: Vec<LinkSpec> = list(LINK, |rest| {
        let rest = rest.trim_start().to_ascii_lowercase();
        rest.starts_with("dpdk:") || rest.starts_with("udp")
    })?;
    let addresses: Vec<LinkAddress> = list(ADDR, |_| true)?;
    if links.len() > 1 && links.len() != addresses.len() {
        return Err(SettingError::Unpaired(links.len(), addresses.len()));
    }
    let seat = |position: usize| {
        let link = links.get(position).or(links.first()).cloned().unwrap_or_default();
        let address = addresses.get(position).copied().unwrap_or_default();
        match link {
            LinkSpec::Dpdk(_) if cfg!(not(feature = "dpdk")) => Err(SettingError::NoDpdk(link)),
            LinkSpec::Dpdk(_) if address.ip.is_unspecified() || address.ip.is_ipv6() => {
                Err(SettingError::NoAddress(link))
            }
            _ => Ok(Seat { link, address }),
        }
    };
    (0..addresses.len().max(1)).map(seat).collect()
}

/// The items of a variable. A semicolon ends one, and so does a comma if `starts_item` says that
/// of what follows it.
fn list<T: FromStr<Err = ParseError>>(
    name: &'static str,
    starts_item: fn(&str) -> bool,
) -> Result<Vec<T>, SettingError> {
    let value = env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    let separated: String = value
        .char_indices()
        .map(|(at, c)| if c == ',' && starts_item(&value[at + 1..]) { ';' } else { c })
        .collect();
    let items = separated.split([';', '\n']).map(str::trim).filter(|item| !item.is_empty());
    items
        .map(|item| {
            item.parse().map_err(|error| SettingError::Malformed(name, value.clone(), error))
        })
        .collect()
}
