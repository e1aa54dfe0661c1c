//! Each way of getting muslin, tried outside the checkout, up to a verified transfer.

mod command;
mod crates;
mod debian;
mod support;
