//! Shareable memory, and windows over groups of real processes.

mod access;
mod failures;
mod job;
mod memory;
mod windows;
