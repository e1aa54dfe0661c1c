//! What is compared, and what muslin should reach.

use super::model::Contender::{self, Alone, Datagrams, Fabric, Mpi, Muslin, Provider, Raw, Ucx};
use super::model::Link::{Dpdk, Udp};
use super::model::Target::{AddsAtMost, AtLeast, AtMost};
use super::model::Wire::{Dropping, Loopback, Memif, RenoVeth, Veth};
use super::model::{Comparison, KIB, MIB, Metric, Work};

pub const TCP: Contender = Fabric("tcp");
const RXD: Contender = Fabric("udp;ofi_rxd");
pub const PEERS: &[Contender] = &[TCP, RXD, Ucx];

const PING: Work = Work::new("latency", 8);
const LONG_PING: Work = Work::new("latency", 256 * KIB);
const FETCH_ADD: Work = Work::new("atomic", 8);
const REQUESTS: Work = Work::new("request", 8);
const SMALL: Work = Work::new("stream", 8);
const BULK: Work = Work::new("stream", MIB);
const SMALL_WRITES: Work = Work::new("write", 8);
const BULK_WRITES: Work = Work::new("write", MIB);
const BULK_READS: Work = Work::new("read", MIB);
const WINDOWS: Work = Work::new("windows", 0);
const GROWTH: Work = Work::new("growth", 8);
const BESIDE_TCP: Work = Work::new("write beside TCP", 64 << 10);
pub const IDLE: Work = Work::new("idle", 0);

pub const MEDIAN: Metric = Metric { field: "p50_us", unit: "µs" };
const TAIL: Metric = Metric { field: "p99_us", unit: "µs" };
const MEAN: Metric = Metric { field: "mean_us", unit: "µs" };
pub const RATE: Metric = Metric { field: "msgs_per_s", unit: "/s" };
pub const BANDWIDTH: Metric = Metric { field: "mb_per_s", unit: "MB/s" };
const DURATION: Metric = Metric { field: "seconds", unit: "s" };
const PEER_BYTES: Metric = Metric { field: "bytes_per_idle_peer", unit: "B" };

/// Rows with the same wire and work stand together, so that they share their runs. A "minimum"
/// row is the least that is acceptable; the row after it is the aim.
#[rustfmt::skip]
pub fn comparisons() -> Vec<Comparison> {
    let row = Comparison::new;
    let memif = |name, work, metric| row(name, Memif, work, metric).by(Muslin(Dpdk));
    let udp = |name, wire, work, metric| row(name, wire, work, metric).by(Muslin(Udp));
    let best_link = |name, work, metric| udp(name, Veth, work, metric).by(Muslin(Dpdk));
    let provider = |name, work, metric| row(name, Veth, work, metric).by(Provider(Udp));
    let mpi = |name, test, size, metric, target| {
        row(name, Veth, Work::new(test, size), metric).by(Mpi("muslin")).reach(target, &[Mpi("tcp")])
    };
    let (frames, socket) = (&[Raw(Dpdk)], &[Raw(Udp)]);
    // A fetch-add is timed whole and a ping by half, so this is 1.1 times a round trip.
    let round_trip = AtMost(2.0 * 1.1);
    // One run of this program gives both sides of each of its rows.
    let own_run = &[Alone("windows")];
    let window = |name, field, unit| row(name, Loopback, WINDOWS, Metric { field, unit }).by(own_run[0]);
    let beside = |name, field, unit, target, other| window(name, field, unit).reach(target, own_run).reading(Metric { field: other, unit });
    let growth = |name, [few, many]: [_; 2], limit| {
        let (scaling, nanos) = (Alone("scaling"), |field| Metric { field, unit: "ns" });
        row(name, Loopback, GROWTH, nanos(many)).by(scaling).reach(AtMost(limit), &[scaling]).reading(nanos(few))
    };
    // Half of an even share.
    let share = |name, field| row(name, Loopback, BESIDE_TCP, Metric { field, unit: "" }).by(Alone("beside-tcp")).reach(AtLeast(0.25), &[]);
    vec![
        memif("memif 8 B latency, minimum", PING, MEDIAN).reach(AtMost(2.0), frames),
        memif("memif 8 B latency", PING, MEDIAN).reach(AtMost(1.25), frames),
        memif("memif 8 B latency, to datagrams", PING, MEDIAN).reach(AtMost(1.25), &[Datagrams]),
        memif("memif 8 B latency, p99 to median", PING, TAIL).reach(AtMost(2.0), &[Muslin(Dpdk)]).reading(MEDIAN),
        row("memif 8 B latency, libfabric's cost", Memif, PING, MEDIAN).by(Provider(Dpdk)).reach(AddsAtMost(0.1), &[Muslin(Dpdk)]),
        memif("memif fetch-add, to half a round trip", FETCH_ADD, MEDIAN).reach(round_trip, &[Muslin(Dpdk)]).doing(PING),
        memif("memif 8 B requests", REQUESTS, RATE).reach(AtLeast(1.0), frames).doing(SMALL),
        memif("memif 8 B messages", SMALL, RATE).reach(AtLeast(1.5), frames),
        memif("memif 1 MiB messages, minimum", BULK, BANDWIDTH).reach(AtLeast(0.6), frames),
        memif("memif 1 MiB messages", BULK, BANDWIDTH).reach(AtLeast(0.9), frames),
        memif("memif 1 MiB messages, to datagrams", BULK, BANDWIDTH).reach(AtLeast(0.9), &[Datagrams]),
        memif("memif 1 MiB writes, minimum", BULK_WRITES, BANDWIDTH).reach(AtLeast(0.6), frames).doing(BULK),
        memif("memif 1 MiB writes", BULK_WRITES, BANDWIDTH).reach(AtLeast(0.9), frames).doing(BULK),
        memif("memif 1 MiB reads", BULK_READS, BANDWIDTH).reach(AtLeast(0.9), frames).doing(BULK),

        best_link("veth 8 B latency", PING, MEDIAN).reach(AtMost(0.5), PEERS).reach(AtMost(1.1), frames),
        row("veth 8 B latency, DPDK, to datagrams", Veth, PING, MEDIAN).by(Muslin(Dpdk)).reach(AtMost(1.1), &[Datagrams]),
        provider("veth 8 B latency, libfabric", PING, MEDIAN).reach(AtMost(0.75), PEERS),
        udp("veth 8 B latency, udp, to its floor", Veth, PING, MEDIAN).reach(AtMost(1.1), socket),
        udp("veth 256 KiB latency, udp", Veth, LONG_PING, MEDIAN).reach(AtMost(1.0), &[TCP]),
        udp("veth 256 KiB latency, udp, to its floor", Veth, LONG_PING, MEDIAN).reach(AtMost(1.1), socket),
        udp("veth fetch-add, udp, to half a round trip", Veth, FETCH_ADD, MEDIAN).reach(round_trip, &[Muslin(Udp)]).doing(PING),
        best_link("veth 8 B messages, minimum", SMALL, RATE).reach(AtLeast(10.0), &[TCP]),
        best_link("veth 8 B messages", SMALL, RATE).reach(AtLeast(20.0), PEERS),
        provider("veth 8 B messages, libfabric", SMALL, RATE).reach(AtLeast(10.0), PEERS),
        provider("veth 8 B writes, libfabric", SMALL_WRITES, RATE).reach(AtLeast(10.0), PEERS),
        udp("veth 1 MiB messages, udp, minimum", Veth, BULK, BANDWIDTH).reach(AtLeast(1.0), &[TCP]),
        udp("veth 1 MiB messages, udp", Veth, BULK, BANDWIDTH).reach(AtLeast(2.0), PEERS),
        provider("veth 1 MiB messages, libfabric", BULK, BANDWIDTH).reach(AtLeast(2.0), PEERS),
        provider("veth 1 MiB messages, libfabric, beside Reno", BULK, BANDWIDTH).reach(AtLeast(2.0), &[TCP, Ucx]).on(RenoVeth),
        row("veth 1 MiB messages, udp's floor, beside Reno", Veth, BULK, BANDWIDTH).by(Raw(Udp)).reach(AtLeast(2.0), &[TCP, Ucx]).on(RenoVeth),
        udp("veth 1 MiB messages, udp, to its floor", Veth, BULK, BANDWIDTH).reach(AtLeast(0.9), socket),
        row("veth 1 MiB messages, keyed", Veth, BULK.with_key(), BANDWIDTH).by(Muslin(Udp)).reach(AtLeast(0.6), &[Muslin(Udp)]).doing(BULK),
        udp("veth 1 MiB writes, udp", Veth, BULK_WRITES, BANDWIDTH).reach(AtLeast(2.0), PEERS),
        provider("veth 1 MiB writes, libfabric", BULK_WRITES, BANDWIDTH).reach(AtLeast(2.0), PEERS),
        provider("veth 1 MiB writes, libfabric, beside Reno", BULK_WRITES, BANDWIDTH).reach(AtLeast(2.0), &[TCP, Ucx]).on(RenoVeth),
        udp("veth 1 MiB reads, udp", Veth, BULK_READS, BANDWIDTH).reach(AtLeast(2.0), PEERS),
        provider("veth 1 MiB reads, libfabric", BULK_READS, BANDWIDTH).reach(AtLeast(2.0), PEERS),
        provider("veth 1 MiB reads, libfabric, beside Reno", BULK_READS, BANDWIDTH).reach(AtLeast(2.0), &[TCP, Ucx]).on(RenoVeth),

        mpi("MPI 8 B ping-pong", "latency", 8, MEDIAN, AtMost(1.0)),
        mpi("MPI 16 KiB ping-pong", "latency", 16 * KIB, MEDIAN, AtMost(1.0)),
        mpi("MPI 1 MiB ping-pong", "latency", MIB, MEDIAN, AtMost(1.0)),
        mpi("MPI 8 B messages", "stream", 8, RATE, AtLeast(2.0)),
        mpi("MPI 16 KiB messages", "stream", 16 * KIB, BANDWIDTH, AtLeast(1.0)),
        mpi("MPI 1 MiB messages", "stream", MIB, BANDWIDTH, AtLeast(1.0)),
        mpi("MPI 8 B allreduce", "allreduce", 8, MEDIAN, AtMost(1.0)),
        mpi("MPI 16 KiB allreduce", "allreduce", 16 * KIB, MEDIAN, AtMost(1.0)),
        mpi("MPI 1 MiB allreduce", "allreduce", MIB, MEDIAN, AtMost(1.0)),
        mpi("MPI 8 B puts", "write", 8, RATE, AtLeast(2.0)),
        mpi("MPI 16 KiB puts", "write", 16 * KIB, BANDWIDTH, AtLeast(2.0)),
        mpi("MPI 1 MiB puts", "write", MIB, BANDWIDTH, AtLeast(2.0)),
        mpi("MPI 1 MiB puts, beside Reno", "write", MIB, BANDWIDTH, AtLeast(2.0)).on(RenoVeth),
        row("mpi4py's tests", Loopback, Work::MPI4PY, DURATION).by(Mpi("muslin")).reach(AtMost(1.0), &[Mpi("tcp")]),

        udp("loopback 8 B latency", Loopback, PING, MEDIAN).reach(AtMost(1.0), PEERS),

        udp("no loss, 1 MiB messages, to the floor", Dropping(0), BULK, BANDWIDTH).reach(AtLeast(0.9), socket),
        udp("1% loss, 1 MiB messages", Dropping(10), BULK, BANDWIDTH).reach(AtLeast(0.9), &[Muslin(Udp)]).on(Dropping(0)),
        udp("5% loss, 1 MiB messages", Dropping(50), BULK, BANDWIDTH).reach(AtLeast(2.0), &[TCP, RXD]),
        udp("1% loss, mean 8 B latency", Dropping(10), PING, MEAN).reach(AtMost(0.5), &[TCP, RXD]),
        udp("5% loss, mean 8 B latency", Dropping(50), PING, MEAN).reach(AtMost(0.5), &[TCP, RXD]),

        beside("veth 1 MiB put, byte swap, to plain", "swap_mb_per_s", "MB/s", AtLeast(0.85), "plain_mb_per_s"),
        beside("veth 1 MiB put, 8 to 4 B, to plain", "narrow_mb_per_s", "MB/s", AtLeast(0.85), "plain_mb_per_s"),
        beside("veth 1 MiB put, 4 to 8 B, to plain", "widen_mb_per_s", "MB/s", AtLeast(0.85), "plain_mb_per_s"),
        window("peak memory added by a converting 32 MiB put", "peak_growth_kib", "KiB").reach(AtMost(256.0), &[]),
        beside("mapped 1 MiB put, to memcpy", "mapped_mb_per_s", "MB/s", AtLeast(0.9), "memcpy_mb_per_s"),
        beside("mapped 8 B put, to udp", "mapped_put_ns", "ns", AtMost(1.0 / 50.0), "udp_put_ns"),
        beside("mapped fetch-add, to udp", "mapped_add_ns", "ns", AtMost(1.0 / 50.0), "udp_add_ns"),
        window("window slots, 2 processes", "slots_2", "slots").reach(AtMost(1.0), &[]),
        window("window slots, 8 processes", "slots_8", "slots").reach(AtMost(1.0), &[]),
        window("window slots, 32 processes", "slots_32", "slots").reach(AtMost(1.0), &[]),
        // Linear in the number of other members.
        beside("a member's window set-up, 8 to 2 processes", "setup_cpu_us_8", "µs", AtMost(7.0), "setup_cpu_us_2"),
        beside("a member's window set-up, 32 to 8 processes", "setup_cpu_us_32", "µs", AtMost(31.0 / 7.0), "setup_cpu_us_8"),
        share("tbf bottleneck, muslin's share beside CUBIC", "muslin_beside_cubic"),
        share("tbf bottleneck, CUBIC's share", "cubic"),
        share("tbf bottleneck, muslin's share beside the host's default TCP", "muslin_beside_default"),
        share("tbf bottleneck, that TCP's share", "default"),
        share("tbf bottleneck, that TCP's share at first", "default_at_first").reach(AtLeast(0.8), &[Alone("beside-tcp")]).reading(Metric { field: "default_at_first_beside_cubic", unit: "" }),

        growth("10,000 simulated peers to 1, idle poll", ["idle_poll_ns_few", "idle_poll_ns_many"], 1.2),
        growth("10,000 simulated peers to 1, 8 B latency", ["latency_ns_few", "latency_ns_many"], 1.2),
        growth("100,000 unmatched messages to 1,000, simulated", ["unmatched_ns_few", "unmatched_ns_many"], 2.0),
        growth("100,000 posted receives to 1,000, simulated", ["posted_ns_few", "posted_ns_many"], 2.0),
        growth("a search past 100,000 of another peer's to 1,000, simulated", ["search_ns_few", "search_ns_many"], 2.0),

        row("memory of an idle peer", Loopback, IDLE, PEER_BYTES).by(Alone("footprint")).reach(AtMost(256.0), &[]),
    ]
}
