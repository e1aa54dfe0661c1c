//! What users of a fabric rely on, each as a story told through the core's public calls.

mod capabilities;
mod counters;
mod crowds;
mod keyed;
mod limits;
mod matching;
mod multi_receive;
mod own_storage;
mod packing;
mod peers;
mod refusals;
mod rma;
mod strangers;
mod support;
mod wires;
