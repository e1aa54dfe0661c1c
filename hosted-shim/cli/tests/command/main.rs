//! The `muslin` command as a user runs it, in private network namespaces.

mod appliance;
mod calls;
mod capture;
mod failures;
mod info;
mod keys;
mod logs;
mod perf;
mod support;
mod verify;
