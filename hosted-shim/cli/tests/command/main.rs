//! The `muslin` command as a user runs it, in private network namespaces.

mod appliance;
mod calls;
mod failures;
mod info;
mod perf;
mod support;
mod verify;
