//! The text of links and addresses.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use muslin_hosted::link::{LinkAddress, LinkSpec, ParseError};

libfuzzer_sys::fuzz_target!(|text: &str| {
    check::<LinkSpec>(text);
    check::<LinkAddress>(text);
});

/// Whatever parses must come through being printed.
fn check<T: FromStr<Err = ParseError> + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse(), Ok(value));
    }
}
