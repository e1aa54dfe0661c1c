//! What muslin's tests are built on.

pub mod cluster;
pub mod model;
pub mod sim;
