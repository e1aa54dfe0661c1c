//! `cargo xtask`: the project's tasks, each of which installs what it needs.
//!
//! A task is one file with a `Task` of arguments and its `run`, and a variant of [`Task`] here.

mod arguments;
mod bench;
mod demo;
mod dist;
mod firmware;
mod fuzz;
mod install;
mod instructions;
mod lint;
mod markdown;
mod sanitize;
mod setup;
mod shell;
mod soak;
mod test;
mod workspace;

use clap::Parser;
use std::process::ExitCode;

/// muslin's tasks. Each installs what it needs, and says so.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a metadata server and its clients, and pull a file by RMA
    Demo(demo::Task),
    /// Run every test, or one suite
    Test(test::Task),
    /// Check formatting, lints and docs, each feature alone, and the bare-metal targets
    Lint(lint::Task),
    /// Build the firmware images, exercise them under QEMU, and print their sizes
    Firmware(firmware::Task),
    /// Time muslin beside its peers and the raw floors
    Bench(bench::Task),
    /// Run nodes on real links under loss, pauses and kills, and check all that they do
    Soak(soak::Task),
    /// Fuzz the parsers and the endpoint behind them
    Fuzz(fuzz::Task),
    /// Run the tests of the `unsafe` edges under AddressSanitizer
    Sanitize(sanitize::Task),
    /// Count the instructions of a send, a receive and an idle poll
    Instructions(instructions::Task),
    /// Build for release and install under a prefix
    Install(install::Task),
    /// Make a Debian package, or the crates for a registry
    Dist(dist::Task),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(task) => task.run(),
        Task::Test(task) => task.run(),
        Task::Lint(task) => task.run(),
        Task::Firmware(task) => task.run(),
        Task::Bench(task) => task.run(),
        Task::Soak(task) => task.run(),
        Task::Fuzz(task) => task.run(),
        Task::Sanitize(task) => task.run(),
        Task::Instructions(task) => task.run(),
        Task::Install(task) => task.run(),
        Task::Dist(task) => task.run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<arguments::WrongCall>() { 2 } else { 1 })
}
