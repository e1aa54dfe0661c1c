//! A row for each feature: beside `tcp` where libfabric can express it, and from Rust elsewhere.

use super::model::Contender::{Alone, Fabric, Provider, Waiting};
use super::model::Link::{Dpdk, Udp};
use super::model::Target::{AtLeast, AtMost};
use super::model::Wire::{Loopback, Memif, Veth};
use super::model::{Comparison, KIB, MIB, Metric, Size, Work};
use super::table::{BANDWIDTH, FETCH_ADD, IDLE, MEDIAN, PING, RATE, RXD, TCP};

/// Tests of `fabric_perf` that stream messages, what they show, and at which sizes.
const STREAMS: [(&str, &str, [usize; 2]); 6] = [
    ("multi", "multi-receive", [8, 4 * KIB]),
    ("tagged", "tagged receives", [8, 64 * KIB]),
    ("wildcard", "wildcard receives", [8, 64 * KIB]),
    ("unexpected", "unexpected messages", [8, 64 * KIB]),
    ("vector", "vectors of 4 pieces", [64, MIB]),
    ("duplex", "both directions at once, each", [8, MIB]),
];

pub fn comparisons() -> Vec<Comparison> {
    let provider =
        |name: &str, work, metric| Comparison::new(name, Veth, work, metric).by(Provider(Udp));
    let streams = STREAMS.into_iter().flat_map(|(test, feature, sizes)| {
        sizes.map(|size| {
            let metric = if size < KIB { RATE } else { BANDWIDTH };
            provider(&format!("{feature}, {}", Size(size)), Work { test, size }, metric)
                .reach(AtLeast(1.0), &[TCP])
        })
    });

    let time = |name, test, field| {
        provider(name, Work { test, ..PING }, Metric { field, unit: "µs" })
            .reach(AtMost(1.0), &[TCP])
    };
    let idle = |name, wire, link| {
        let metric = Metric { field: "core_percent", unit: "% of a core" };
        Comparison::new(name, wire, IDLE, metric).by(Waiting(link)).reach(AtMost(1.0), &[])
    };
    let in_place = |size, in_place, copied| {
        let (program, work) = (Alone("in-place"), Work { test: "in-place", size: 0 });
        let name = format!("reading {} in place, to copying it out", Size(size));
        Comparison::new(&name, Loopback, work, Metric { field: in_place, unit: "ns" })
            .by(program)
            .reach(AtMost(1.0), &[program])
            .reading(Metric { field: copied, unit: "ns" })
    };
    let others = [
        // `tcp` has atomics only under `ofi_rxm`.
        provider("atomics, a fetch-add", FETCH_ADD, MEDIAN)
            .reach(AtMost(1.0), &[Fabric("tcp;ofi_rxm"), RXD]),
        time("blocking waits, 8 B round trip", "blocking", "p50_us"),
        time("8 B round trip during bulk", "mixed", "p50_us"),
        time("8 B round trip during bulk, p99", "mixed", "p99_us"),
        time("start-up", "latency", "open_us"),
        time("first round trip to a new peer", "latency", "first_us"),
        time("close", "latency", "close_us"),
        idle("idle and waiting, udp", Veth, Udp),
        idle("idle and waiting, DPDK af_packet", Veth, Dpdk),
        idle("idle and waiting, DPDK memif", Memif, Dpdk),
        in_place(64, "in_place_ns_64", "copied_ns_64"),
        in_place(KIB, "in_place_ns_1024", "copied_ns_1024"),
        in_place(16 * KIB, "in_place_ns_16384", "copied_ns_16384"),
    ];
    streams.chain(others).collect()
}
