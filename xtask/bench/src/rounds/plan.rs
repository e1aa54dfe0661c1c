//! What a run does: its test, and the points at which that is timed.

use std::iter;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use clap::ValueEnum;

/// The operations that are in flight together.
pub const BATCH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Test {
    /// Ping-pong
    Latency,
    /// Ping-pong, in waits that may sleep
    Blocking,
    /// An 8-byte round trip that is posted behind two messages
    Mixed,
    /// One-way messages
    Stream,
    /// The same, both ways at once; the figures are of one way
    Duplex,
    /// The same, into multi-receive buffers
    Multi,
    /// The same, gathered from and scattered to four pieces
    Vector,
    /// The same, each with a tag of its own
    Tagged,
    /// Tagged messages into receives that ignore the tag
    Wildcard,
    /// Tagged messages that arrive before their receives are posted
    Unexpected,
    /// RMA writes
    Write,
    /// RMA reads
    Read,
    /// Puts to 64-bit integers of the other byte order
    TypedWrite,
    /// Gets from them
    TypedRead,
    /// 64-bit fetch-adds, one operation at a time
    Fetch,
    /// 64-bit adds
    Accumulate,
}

impl Test {
    pub fn round_length(self) -> usize {
        match self {
            Self::Latency | Self::Blocking | Self::Fetch => 1,
            Self::Mixed => 2,
            _ => BATCH,
        }
    }

    pub fn is_ping_pong(self) -> bool {
        matches!(self, Self::Latency | Self::Blocking)
    }

    /// Whether messages go to the client too.
    pub fn is_echoed(self) -> bool {
        self.is_ping_pong() || self == Self::Duplex
    }

    pub fn is_tagged(self) -> bool {
        matches!(self, Self::Mixed | Self::Tagged | Self::Wildcard | Self::Unexpected)
    }

    pub fn is_typed(self) -> bool {
        matches!(self, Self::TypedWrite | Self::TypedRead)
    }

    /// Whether the server has only to drive its endpoint.
    pub fn is_one_sided(self) -> bool {
        matches!(self, Self::Read | Self::TypedRead | Self::Fetch)
    }

    pub fn changes_window(self) -> bool {
        matches!(self, Self::Write | Self::TypedWrite | Self::Accumulate)
    }

    pub fn has_window(self) -> bool {
        self.is_one_sided() || self.changes_window()
    }

    /// Whether the client follows a round's operations with a signal.
    pub fn is_signalled(self) -> bool {
        self.changes_window() || matches!(self, Self::Mixed | Self::Unexpected)
    }
}

#[derive(Clone, Copy)]
pub struct Point {
    pub size: usize,
    pub iterations: usize,
    /// The memory that its operations go round to stay out of cache, or 0 to stay in.
    pub cold_bytes: usize,
}

impl Point {
    /// Operations that go untimed, to connect and to open congestion windows.
    pub fn warm_up(self) -> usize {
        self.iterations / 10 + 1
    }

    pub fn operations(self) -> usize {
        self.warm_up() + self.iterations
    }

    /// The numbers of each round's operations. No round is timed in part.
    pub fn rounds(self, test: Test) -> impl Iterator<Item = Range<usize>> {
        let cut = move |Range::<usize> { start, end }| {
            let firsts = (start..end).step_by(test.round_length());
            firsts.map(move |first| first..end.min(first + test.round_length()))
        };
        iter::chain(cut(0..self.warm_up()), cut(self.warm_up()..self.operations()))
    }
}

impl FromStr for Point {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?;
        match *numbers {
            [size, iterations @ (1..)] => Ok(Self { size, iterations, cold_bytes: 0 }),
            [size, iterations @ (1..), cold_bytes] => Ok(Self { size, iterations, cold_bytes }),
            _ => bail!("write SIZE,ITERATIONS[,COLD_BYTES]"),
        }
    }
}
