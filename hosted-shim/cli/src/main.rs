//! The `muslin` command.
#![allow(rustdoc::broken_intra_doc_links, reason = "doc comments are the text of `--help`")]

mod info;
mod network;
mod perf;
mod ping;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  muslin info                  What this build can do
  muslin perf                  Serve one benchmark client
  muslin perf node7            Measure the latency to it, at every size
  muslin ping node7            See whether it answers

The exit status is 1 after a failure, and 2 after a wrong call.";

/// A reliable fabric over UDP and DPDK
#[derive(Parser)]
#[command(name = "muslin", version, after_help = EXAMPLES)]
struct Call {
    #[command(subcommand)]
    command: Command,

    /// Log connections as they are made, refused and ended. RUST_LOG gives finer control
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Info(info::Arguments),
    Perf(perf::Arguments),
    Ping(ping::Arguments),
    /// Print a new random key for --key-file
    #[command(after_help = "Example:\n  (umask 077; muslin keygen > fabric.key)")]
    Keygen,
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(muslin completions bash)")]
    Completions {
        /// The shell that will read it
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

fn main() -> ExitCode {
    let Call { command, verbose } = Call::parse();
    let level = if verbose { "debug" } else { "warn" };
    env_logger::init_from_env(env_logger::Env::default().default_filter_or(level));
    match run(command, &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("muslin: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, out: &mut impl Write) -> Result<()> {
    match command {
        Command::Info(arguments) => info::run(&arguments, out),
        Command::Perf(arguments) => perf::run(&arguments, out),
        Command::Ping(arguments) => ping::run(&arguments, out),
        Command::Keygen => Ok(writeln!(out, "{}", muslin_hosted::generate_key()?)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Call::command(), "muslin", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}

/// A reader such as `head` has had enough.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
