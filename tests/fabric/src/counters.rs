//! The counters that the provider logs when an endpoint closes.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::ops::Index;

/// One endpoint's counters, by name.
#[derive(Debug, Default)]
pub struct Counters(BTreeMap<String, u64>);

impl Counters {
    /// The variables that make the provider log them.
    pub const LOGGING: [(&str, &str); 2] = [("FI_LOG_LEVEL", "info"), ("FI_LOG_PROV", "muslin")];

    /// Finds those of just so many `endpoints` in a `log`, and checks that none saw a fault in
    /// itself or its peers.
    pub fn in_log(log: &str, endpoints: usize) -> Result<Vec<Self>> {
        let mut by_address = BTreeMap::<_, Self>::new();
        let lines = log.lines().filter_map(|line| line.split_once("closing ")?.1.split_once("; "));
        for (address, line) in lines {
            if let Some(("operations" | "traffic" | "connections" | "provider", words)) =
                line.split_once(':')
            {
                by_address.entry(address).or_default().0.extend(Self::parse(words)?.0);
            }
        }
        let all = Vec::from_iter(by_address.into_values());
        ensure!(all.len() == endpoints, "not {endpoints} endpoints' counters in:\n{log}");
        for counters in &all {
            ensure!(counters["broken_invariants"] == 0, "muslin found a fault: {counters:?}");
        }
        Ok(all)
    }

    fn parse(words: &str) -> Result<Self> {
        let counter = |word: &str| {
            let (name, value) = word.split_once('=')?;
            Some((name.to_owned(), value.parse().ok()?))
        };
        let counters = words.split_whitespace().map(counter).collect::<Option<_>>();
        counters.map(Self).with_context(|| format!("not counters: {words:?}"))
    }
}

impl Index<&str> for Counters {
    type Output = u64;

    fn index(&self, name: &str) -> &u64 {
        self.0.get(name).unwrap_or_else(|| panic!("no counter {name:?} among {self:?}"))
    }
}
