//! What the tasks share in reading their arguments.

use std::time::Duration;

/// A mistake in a task's arguments, which ends it with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(pub String);

/// Reads an argument such as `90s` or `1h 30m`.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.trim().to_lowercase())
}
