//! The muslin fabric on Linux, over kernel UDP or DPDK.

pub mod link;
