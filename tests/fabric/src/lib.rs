//! Installs, builds and launches the libfabric and MPI programs that test and time the provider.
//!
//! Whatever is installed or built goes under `target/fabric`.

mod build;
mod counters;
mod job;
mod mpich;
mod provider;

pub use build::{c_files, compile};
pub use counters::Counters;
pub use job::{Job, Mpi, Rank};
pub use mpich::{MPI4PY_TESTS, Mpich};
pub use provider::Provider;

/// The Debian packages that building against libfabric and installing [`Mpich`] take.
pub const PACKAGES: &[&str] =
    &["gcc", "libc6-dev", "libfabric-dev", "libfabric-bin", "python3-venv"];

/// Those that building and running programs under either [`Mpi`] take.
pub const MPI_PACKAGES: &[&str] =
    &["gcc", "libc6-dev", "libfabric-dev", "libopenmpi-dev", "openmpi-bin", "python3-venv"];
