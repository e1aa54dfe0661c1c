//! libfabric's binary interface, written by hand so that one library serves 1.17 through 2.6.
//!
//! A record has the fields of 1.17, which every caller has. Later ones are in records of their own.

/// Declares constants, and lists them for the check against the headers.
macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr $(; since $since:literal)?,)+ })+) => {
        $($(pub const $name: $type = $value;)+)+

        #[cfg(test)]
        pub(super) fn facts() -> Vec<super::check::Fact> {
            vec![$($(super::check::Fact {
                expression: stringify!($name).into(),
                value: $name as i64,
                since: 0 $(+ $since)?,
            },)+)+]
        }
    };
}

/// Declares C structs, and lists their layouts for the check against the headers.
macro_rules! records {
    ($($(#[$meta:meta])* $name:ident = $c_name:ident {
        $($field:ident: $type:ty $(; since $since:literal)?,)+
    })+) => {
        $(
            $(#[$meta])*
            #[doc = concat!("`struct ", stringify!($c_name), "`.")]
            #[repr(C)]
            pub struct $name {
                $(pub $field: $type,)+
            }
        )+

        #[cfg(test)]
        pub(super) fn facts() -> Vec<super::check::Fact> {
            [$($(super::check::Fact::of_field(
                (stringify!($c_name), stringify!($field)),
                (std::mem::offset_of!($name, $field), size_of::<$type>()),
                0 $(+ $since)?,
            ),)+)+].into_iter().flatten().collect()
        }
    };
}

#[cfg(test)]
mod check;
mod constants;
mod records;
mod tables;

pub use constants::*;
pub use records::*;
pub use tables::*;

/// `FI_VERSION(major, minor)`.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}
