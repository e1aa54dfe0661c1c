//! The words in which a comparison is written.

use serde::Serialize;
use std::fmt;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// What joins the two ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Wire {
    /// DPDK's shared-memory rings.
    Memif,
    /// A veth at MTU 1500 between two namespaces.
    Veth,
    /// The same, where TCP uses Reno whatever the host's default. Like CUBIC, Reno does not pace.
    RenoVeth,
    /// One namespace's `lo`.
    Loopback,
    /// A bridge that drops this many of each thousand frames, each way.
    Dropping(u32),
}

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Work {
    /// As the contender's program names it.
    pub test: &'static str,
    pub size: usize,
    /// Whether the buffers are out of cache.
    pub cold: bool,
    /// Whether muslin's connection has a key.
    pub keyed: bool,
}

impl Work {
    /// mpi4py's own tests, as one run that takes no size and no count.
    pub const MPI4PY: Self = Self::new("mpi4py", 0);

    pub const fn new(test: &'static str, size: usize) -> Self {
        Self { test, size, cold: false, keyed: false }
    }

    pub const fn with_key(self) -> Self {
        Self { keyed: true, ..self }
    }

    /// Its size, and whether it is cold.
    pub fn point(self) -> String {
        format!("{}{}", Size(self.size), if self.cold { " cold" } else { "" })
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}, {}", if self.keyed { "keyed " } else { "" }, self.test, self.point())
    }
}

/// A size as people write it: in the largest unit that keeps it whole.
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ MIB.. if bytes % MIB == 0 => write!(f, "{} MiB", bytes / MIB),
            bytes @ KIB.. if bytes % KIB == 0 => write!(f, "{} KiB", bytes / KIB),
            bytes => write!(f, "{bytes} B"),
        }
    }
}

/// How one of our programs reaches the wire.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Link {
    Udp,
    /// The DPDK driver that suits the wire: memif, or else af_packet.
    Dpdk,
}

/// Who does the work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Contender {
    /// `muslin perf`.
    Muslin(Link),
    /// `muslin-bench rounds`: the tests of `fabric_perf`, on the Rust API and `udp`.
    Rust,
    /// Frames with no protocol: `muslin-bench raw-floor`.
    Raw(Link),
    /// The same on DPDK, with IP and UDP headers and checksums.
    Datagrams,
    /// `fabric_perf` over muslin's libfabric provider.
    Provider(Link),
    /// `fabric_perf` over this other provider.
    Fabric(&'static str),
    /// `mpi_perf`, or mpi4py's tests, under MPICH over this provider.
    Mpi(&'static str),
    /// `ucx_perftest` over UCX's `tcp`.
    Ucx,
    /// An endpoint that only waits: `muslin-bench idle`.
    Waiting(Link),
    /// A program of `muslin-bench`, by name, that measures something with no other end.
    Alone(&'static str),
}

impl Contender {
    /// Whether this is somebody else's library, installed for the comparison.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Fabric(_) | Self::Ucx)
    }

    /// What its program calls.
    pub fn interface(self) -> &'static str {
        match self {
            Self::Provider(_) | Self::Fabric(_) => "libfabric",
            Self::Mpi(_) => "MPI",
            Self::Ucx => "UCX",
            _ => "Rust",
        }
    }

    /// Whether this runs without muslin's protocol.
    pub fn is_reference(self) -> bool {
        match self {
            Self::Mpi(provider) => provider != "muslin",
            _ => self.is_peer() || matches!(self, Self::Raw(_) | Self::Datagrams),
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Muslin(Link::Udp) => write!(f, "muslin udp"),
            Self::Muslin(Link::Dpdk) => write!(f, "muslin dpdk"),
            Self::Rust => write!(f, "Rust muslin udp"),
            Self::Raw(Link::Udp) => write!(f, "raw udp"),
            Self::Raw(Link::Dpdk) => write!(f, "raw frames"),
            Self::Datagrams => write!(f, "raw datagrams"),
            Self::Fabric(provider) => write!(f, "libfabric {provider}"),
            Self::Provider(Link::Udp) => write!(f, "libfabric muslin udp"),
            Self::Provider(Link::Dpdk) => write!(f, "libfabric muslin dpdk"),
            Self::Mpi(provider) => write!(f, "MPICH {provider}"),
            Self::Ucx => write!(f, "UCX tcp"),
            Self::Waiting(link) => Self::Muslin(*link).fmt(f),
            Self::Alone(name) => write!(f, "{name}"),
        }
    }
}

/// Something that can be run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Trial {
    pub contender: Contender,
    pub wire: Wire,
    pub work: Work,
}

impl Trial {
    /// Whether the two differ in no more than their sizes and caches, so that they run together.
    pub fn runs_with(self, other: Self) -> bool {
        let Work { size, cold, .. } = self.work;
        self == Self { work: Work { size, cold, ..other.work }, ..other }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} on {:?}", self.contender, self.work, self.wire)
    }
}

/// A field of a contender's JSON.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Metric {
    pub field: &'static str,
    pub unit: &'static str,
}

/// The bound on muslin's figure divided by the reference's, or on the figure itself where there
/// is no reference. It also says which way is better.
#[derive(Clone, Copy, Debug, Serialize)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// A bound on the difference, in the metric's unit, instead of the ratio.
    AddsAtMost(f64),
}

/// A target against the best of some references.
pub struct Goal {
    pub target: Target,
    pub references: Vec<Trial>,
    /// What is read from the references.
    pub metric: Metric,
}

/// One row: the best of `subjects` has to reach one of the `goals`.
pub struct Comparison {
    pub name: String,
    pub wire: Wire,
    pub work: Work,
    pub metric: Metric,
    pub subjects: Vec<Trial>,
    pub goals: Vec<Goal>,
}

impl Comparison {
    pub fn new(name: &str, wire: Wire, work: Work, metric: Metric) -> Self {
        Self { name: name.into(), wire, work, metric, subjects: Vec::new(), goals: Vec::new() }
    }

    /// Adds a contender on muslin's side.
    pub fn by(mut self, contender: Contender) -> Self {
        self.subjects.push(self.trial(contender));
        self
    }

    /// Adds a goal against `references` that do the same work on the same wire. With several
    /// goals, reaching any one is enough.
    pub fn reach(mut self, target: Target, references: &[Contender]) -> Self {
        let references = references.iter().map(|&contender| self.trial(contender)).collect();
        self.goals.push(Goal { target, references, metric: self.metric });
        self
    }

    /// Gives the last goal's references other work.
    pub fn doing(mut self, work: Work) -> Self {
        self.last_goal().references.iter_mut().for_each(|trial| trial.work = work);
        self
    }

    /// Puts the last goal's references on another wire.
    pub fn on(mut self, wire: Wire) -> Self {
        self.last_goal().references.iter_mut().for_each(|trial| trial.wire = wire);
        self
    }

    /// Reads another figure from the last goal's references.
    pub fn reading(mut self, metric: Metric) -> Self {
        self.last_goal().metric = metric;
        self
    }

    /// Everything that has to run for this row.
    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        self.subjects.iter().chain(self.goals.iter().flat_map(|goal| &goal.references)).copied()
    }

    fn trial(&self, contender: Contender) -> Trial {
        Trial { contender, wire: self.wire, work: self.work }
    }

    fn last_goal(&mut self) -> &mut Goal {
        self.goals.last_mut().expect("`reach` comes before what changes its references")
    }
}
