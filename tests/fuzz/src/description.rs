//! A window's description, as a peer might send it, and the conversions that it leads to.
#![no_main]

use muslin_core::element::{Conversion, Description, Layout, Narrowing};

libfuzzer_sys::fuzz_target!(|input: ([u8; Description::ENCODED_LEN], &[u8])| {
    if let (Some(local), Some(remote)) = (layout(&input.0), layout(input.1)) {
        for local in [local, remote.clone()] {
            drop(Conversion::new(local, remote.clone(), Narrowing::Refuse));
        }
    }
});

/// Whatever parses must come through being encoded again.
fn layout(bytes: &[u8]) -> Option<Layout> {
    let description = Description::parse(bytes).ok()?;
    assert_eq!(Description::parse(&description.encode()).as_ref(), Ok(&description));
    description.layout
}
