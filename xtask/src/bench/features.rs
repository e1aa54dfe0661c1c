//! The features that have no curve against size.

use super::model::Contender::{Alone, Mpi, Provider, Rust, Waiting};
use super::model::Link::{Dpdk, Udp};
use super::model::Target::AtMost;
use super::model::Wire::{Loopback, Memif, Veth};
use super::model::{Comparison, KIB, MIB, Metric, Size, Work};
use super::table::{IDLE, TCP};

pub fn comparisons() -> Vec<Comparison> {
    let mut rows = Vec::new();
    let mut once = |name: &str, size, field| {
        let (work, metric) = (Work::new("latency", size), Metric { field, unit: "µs" });
        for (ours, peer) in [(Rust, TCP), (Provider(Udp), TCP), (Mpi("muslin"), Mpi("tcp"))] {
            let row = Comparison::new(&format!("{name}, {}", ours.interface()), Veth, work, metric);
            rows.push(row.by(ours).reach(AtMost(1.0), &[peer]));
        }
    };
    once("start-up", 8, "open_us");
    once("close", 8, "close_us");
    for size in [8, 64 * KIB, 4 * MIB] {
        once(&format!("first round trip to a new peer, {}", Size(size)), size, "first_us");
    }

    let idle = |name, wire, link| {
        let metric = Metric { field: "core_percent", unit: "% of a core" };
        Comparison::new(name, wire, IDLE, metric).by(Waiting(link)).reach(AtMost(1.0), &[])
    };
    let in_place = |size, in_place, copied| {
        let (program, work) = (Alone("in-place"), Work::new("in-place", 0));
        let name = format!("reading {} in place, to copying it out", Size(size));
        Comparison::new(&name, Loopback, work, Metric { field: in_place, unit: "ns" })
            .by(program)
            .reach(AtMost(1.0), &[program])
            .reading(Metric { field: copied, unit: "ns" })
    };
    rows.extend([
        idle("idle and waiting, udp", Veth, Udp),
        idle("idle and waiting, DPDK af_packet", Veth, Dpdk),
        idle("idle and waiting, DPDK memif", Memif, Dpdk),
        in_place(64, "in_place_ns_64", "copied_ns_64"),
        in_place(KIB, "in_place_ns_1024", "copied_ns_1024"),
        in_place(16 * KIB, "in_place_ns_16384", "copied_ns_16384"),
    ]);
    rows
}
