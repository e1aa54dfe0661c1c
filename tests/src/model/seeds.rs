//! Which seeds a test runs.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Names one seed, to run alone with a trace of every post and completion.
const ONE: &str = "MUSLIN_SEED";

/// Says how many seeds each test runs.
const COUNT: &str = "MUSLIN_SEEDS";

/// A test stops once so many seeds have failed.
const MAX_FAILURES: usize = 3;

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    let number = text.trim().replace(['_', ','], "").parse();
    Some(number.unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}

/// Whether one seed is being replayed.
pub fn is_replay() -> bool {
    number(ONE).is_some()
}

/// Runs `test` on the seeds from 0 up to `usual`, unless the environment asks for others.
///
/// # Panics
/// If any seed fails, saying how to replay it.
pub fn for_each_seed(usual: u64, mut test: impl FnMut(u64)) {
    let seeds = match number(ONE) {
        Some(seed) => seed..=seed,
        None => 0..=number(COUNT).unwrap_or(usual).saturating_sub(1),
    };
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| test(seed))).is_err();
    let failed: Vec<_> = seeds.filter(fails).take(MAX_FAILURES).collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with {ONE}={}", failed[0]);
}
