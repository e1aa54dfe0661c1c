//! muslin beside smoltcp's TCP, as a server of 64-byte requests for four peers.

use crate::{CORTEX_M4, Guest, Linked, PATIENCE, TARGET};
use anyhow::{Result, bail, ensure};
use std::fmt;

/// One figure, for muslin and then for smoltcp.
type Row = (String, [f64; 2]);

/// The sizes of the two servers, and the instructions that each takes for a request and its reply.
#[derive(Debug)]
pub struct Comparison(pub Vec<Row>);

impl Comparison {
    /// Links both for a Cortex-M4, and runs both on RISC-V, where every reply is checked.
    pub fn measure() -> Result<Self> {
        let [ours, theirs] = ["fabric-server", "tcp-server"].map(|program| {
            Linked::build(("comparison", program), "", CORTEX_M4, "small")?.flash_and_ram()
        });
        let (ours, theirs) = (ours?, theirs?);
        let mut rows = vec![
            ("Cortex-M4 flash, bytes".into(), [ours.0, theirs.0].map(|it| it as f64)),
            ("Cortex-M4 RAM, bytes".into(), [ours.1, theirs.1].map(|it| it as f64)),
        ];
        for (profile, aim) in [("small", "size"), ("release", "speed")] {
            let image = Linked::build(("comparison", "count"), "", TARGET, profile)?;
            let log = Guest::counting(image.path())?.finish(PATIENCE)?;
            let (ours, theirs) = (counts(&log, "muslin:")?, counts(&log, "smoltcp:")?);
            ensure!(!ours.is_empty() && ours.len() == theirs.len(), "counts are missing:\n{log}");
            rows.extend(ours.into_iter().zip(theirs).map(|((load, ours), (_, theirs))| {
                (format!("RV32 instructions, built for {aim}, {load}"), [ours, theirs])
            }));
        }
        Ok(Self(rows))
    }
}

/// Each load that `stack` logged, and the instructions for one request under it.
fn counts(log: &str, stack: &str) -> Result<Vec<(String, f64)>> {
    let read = |(_, line): (_, &str)| {
        let numbers: Vec<f64> = line.split([' ', ':']).flat_map(str::parse).collect();
        let [peers, depth, instructions, _, requests] = numbers[..] else {
            bail!("no counts in {line:?}")
        };
        Ok((format!("{peers} x {depth} at once"), instructions / requests))
    };
    log.lines().filter_map(|line| line.split_once(stack)).map(read).collect()
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:52}muslin  smoltcp  ratio", "A server of 64-byte requests for 4 peers")?;
        for (what, [ours, theirs]) in &self.0 {
            writeln!(f, "{what:50}{ours:8.0}{theirs:9.0}{:7.2}", ours / theirs)?;
        }
        writeln!(f, "The aim for instructions is a ratio of 0.50.")
    }
}
