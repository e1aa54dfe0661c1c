//! What the core takes of a Cortex-M4.

use crate::{CORTEX_M4, Chain, Linked};
use anyhow::Result;
use std::fmt;

/// The core with some of its features, for 4 peers and 16 operations, on the Ethernet adaptor.
#[derive(Debug)]
pub struct Footprint {
    /// The features, comma-separated.
    pub features: &'static str,
    /// Bytes of code and constants.
    pub flash: usize,
    /// Bytes of the endpoint and its tables.
    pub ram: usize,
    /// The calls of a poll that take the most stack.
    pub deepest: Chain,
    /// Calls that lead to a panic from a poll or any other call.
    pub panic: Option<Chain>,
}

impl Footprint {
    /// Links and measures it. A poll that can recurse is an error.
    pub fn measure(features: &'static str) -> Result<Self> {
        let linked = Linked::core(features, CORTEX_M4)?;
        let ((flash, ram), calls) = (linked.flash_and_ram()?, linked.call_graph()?);
        Ok(Self {
            features,
            flash,
            ram,
            deepest: calls.deepest(Budgets::POLL)?,
            panic: calls.route("_start", Budgets::PANIC)?,
        })
    }
}

/// The core with no feature, and then with more and more.
#[derive(Debug)]
pub struct Budgets(pub Vec<Footprint>);

impl Budgets {
    /// The most bytes of flash, with no feature.
    pub const FLASH: usize = 48 << 10;
    /// The most bytes of RAM.
    pub const RAM: usize = 24 << 10;
    /// The most bytes of stack for a poll.
    pub const STACK: usize = 2 << 10;

    /// The function of the measured program that polls.
    pub const POLL: &str = "muslin_poll";
    /// The one that every panic calls.
    pub const PANIC: &str = "budget::panicked";
    /// Every feature that bare metal can have.
    pub const ALL_FEATURES: &str = "atomics,defmt,keyed,layouts";

    /// Links and measures each.
    pub fn measure() -> Result<Self> {
        let sets = ["", "atomics", "layouts", "atomics,defmt,layouts", Self::ALL_FEATURES];
        sets.into_iter().map(Footprint::measure).collect::<Result<_>>().map(Self)
    }
}

impl fmt::Display for Budgets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = &self.0[0];
        writeln!(f, "The core on a Cortex-M4, in bytes")?;
        writeln!(f, "{:38} flash    added      RAM    stack   panics", "features")?;
        writeln!(
            f,
            "{:35}{:9}{:18}{:9}     none",
            "(budget)",
            Self::FLASH,
            Self::RAM,
            Self::STACK
        )?;
        for Footprint { features, flash, ram, deepest, panic, .. } in &self.0 {
            let name = if features.is_empty() { "none" } else { features };
            let (added, stack) = (flash.saturating_sub(bare.flash), deepest.stack());
            let panics = if panic.is_some() { "some" } else { "none" };
            writeln!(f, "{name:37}{flash:7}{added:9}{ram:9}{stack:9}{panics:>9}")?;
        }
        write!(f, "\nThe deepest calls of a poll, with no feature\n{}", bare.deepest)
    }
}
