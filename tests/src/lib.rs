//! What muslin's tests are built on.

pub mod sim;
