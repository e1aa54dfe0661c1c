//! A caller's `fi_info`, copied out of C.

use muslin_hosted::Address;

use crate::abi::*;
use crate::error::{Errno, Result, ensure};
use crate::sockaddr;

/// What an `fi_info` asks for. Zero is anything.
#[derive(Default)]
pub struct Hints {
    pub api: u32,
    pub caps: u64,
    pub format: u32,
    pub source: Option<Address>,
    pub destination: Option<Address>,
    pub tx: TxAttr,
    pub rx: RxAttr,
    pub endpoint: EpAttr,
    pub domain: DomainAttr,
    pub fabric: FabricAttr,
}

impl Hints {
    /// Fails with `-FI_ENODATA` for addresses that are not IP's, and for late fields that are set.
    ///
    /// # Safety
    /// Each pointer in `info` is null or valid, and its structs are at least of version `api`. The
    /// names in the result are used only while `info` lives.
    pub unsafe fn read(info: Option<&Info>, api: u32) -> Result<Self> {
        let Some(info) = info else { return Ok(Self { api, ..Self::default() }) };
        let formats =
            [FI_FORMAT_UNSPEC, FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6, FI_SOCKADDR_IP];
        ensure(formats.contains(&info.addr_format), Errno::NODATA)?;
        // SAFETY: the caller's promise. A late field is read only from a version that has it.
        unsafe {
            if !info.domain_attr.is_null() {
                let tail = info.domain_attr.add(1).cast::<DomainAttrTail>();
                ensure(api < version(1, 20) || (*tail).max_ep_auth_key == 0, Errno::NODATA)?;
                ensure(api < version(2, 0) || (*tail).max_group_id == 0, Errno::NODATA)?;
            }
            let address = |raw: *mut u8, len| {
                (!raw.is_null())
                    .then(|| sockaddr::decode(raw, len).ok_or(Errno::NODATA))
                    .transpose()
            };
            Ok(Self {
                api,
                caps: info.caps,
                format: info.addr_format,
                source: address(info.src_addr, info.src_addrlen)?,
                destination: address(info.dest_addr, info.dest_addrlen)?,
                tx: info.tx_attr.as_ref().copied().unwrap_or_default(),
                rx: info.rx_attr.as_ref().copied().unwrap_or_default(),
                endpoint: info.ep_attr.as_ref().copied().unwrap_or_default(),
                domain: info.domain_attr.as_ref().copied().unwrap_or_default(),
                fabric: info.fabric_attr.as_ref().copied().unwrap_or_default(),
            })
        }
    }
}
