//! The tables of `rdma/fi_ext_muslin.h`, which `fi_open_ops` hands out.

mod typed;
mod window;

use std::ptr;

use crate::abi::{Text, Unused};
use crate::boundary::{Out, entries, required};
use crate::error::{Errno, known_flags};

entries! {
    pub fn ops_open(_: Unused, name: Text, flags: u64, out: Out<*const ()>, _: Unused) {
        let table = match required(name.get())?.as_str() {
            "muslin typed 1" => ptr::from_ref(&typed::OPS).cast(),
            "muslin window 1" => ptr::from_ref(&window::OPS).cast(),
            _ => return Err(Errno::NOSYS),
        };
        known_flags(flags, 0)?;
        required(out)?.write(table);
        Ok(())
    }
}
