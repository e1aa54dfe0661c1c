//! A metadata server and its clients. `cargo xtask demo` runs them on a private network.
//!
//! Small requests land in the server's aligned multi-receive buffers and are read where they lie.
//! Bulk data stays with the client until the server pulls it by RMA.

mod client;
mod protocol;
mod server;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use muslin_hosted::Endpoint;
use muslin_hosted::link::{LinkAddress, LinkSpec};

/// A metadata server and its clients.
#[derive(Parser)]
struct Arguments {
    /// `udp`, or `dpdk:` and a device
    #[arg(long, default_value = "udp")]
    link: LinkSpec,
    /// This end's address, IP[/PREFIX][:PORT]
    #[arg(long, default_value = "127.0.0.1")]
    addr: LinkAddress,
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Serve until some clients have left
    Server {
        /// How many
        #[arg(long, default_value_t = 1)]
        clients: usize,
        /// Where to keep the file that a client stores
        #[arg(long)]
        out: Option<PathBuf>,
    },
    /// Make requests, and store a file
    Client { server: LinkAddress, file: Option<PathBuf> },
}

fn main() -> anyhow::Result<()> {
    let Arguments { link, addr, role } = Arguments::parse();
    match role {
        Role::Server { clients, out } => {
            server::run(&Endpoint::open(&link, addr.or_default_port())?, clients, out.as_deref())
        }
        Role::Client { server, file } => {
            let server = server.or_default_port().address();
            client::run(&Endpoint::open(&link, addr)?, server, file.as_deref())
        }
    }
}
