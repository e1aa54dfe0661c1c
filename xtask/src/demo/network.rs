//! The example's processes, and the network between them.

use anyhow::{Context, Result};
use clap::ValueEnum;
use muslin_rig::{Bridge, Namespace, Process};
use std::fs::File;
use std::iter;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::Duration;

pub const CLIENTS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(60);
/// Longer than an endpoint takes to close.
const CLOSING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Link {
    /// DPDK taps on a bridge
    #[value(alias = "tap")]
    Dpdk,
    /// Kernel sockets, which need neither root nor DPDK
    Udp,
}

/// Where the example's processes run.
pub struct Network {
    program: PathBuf,
    /// Without one, they use the host's loopback.
    namespace: Option<Namespace>,
    /// Joins their taps. Without one, they use the `udp` link.
    bridge: Option<Bridge>,
}

impl Network {
    pub fn new(link: Link, program: PathBuf) -> Result<Self> {
        if link == Link::Udp {
            return Ok(Self { program, namespace: Namespace::new().ok(), bridge: None });
        }
        let namespace = Namespace::new()?;
        Ok(Self { program, bridge: Some(namespace.bridge("switch")?), namespace: Some(namespace) })
    }

    /// What the server printed, and then each client.
    pub fn run(&self, file: &Path, out: Option<&File>) -> Result<Vec<String>> {
        let mut server = self.host(1);
        server.args(["server", "--clients", &CLIENTS.to_string()]);
        // By descriptor, since a name such as `/dev/stdout` means something else to the server.
        server.args(out.map(|out| format!("--out=/proc/{}/fd/{}", process::id(), out.as_raw_fd())));
        let server = self.start(1, server)?;
        let greeting = server.stdout();
        let address = greeting.split_whitespace().last().context("the server has no address")?;

        let clients = (2..).zip(iter::once(Some(file)).chain([None; CLIENTS - 1]));
        let clients = clients.map(|(host, file)| {
            let mut client = self.host(host);
            client.args(["client", address]).args(file);
            self.start(host, client)
        });
        match clients.collect::<Result<_>>().and_then(finish) {
            Ok(clients) => Ok([vec![server.finish(PATIENCE)?.stdout], clients].concat()),
            // A server that fails takes its clients with it, and only it knows the cause.
            Err(error) if server.exits_within(CLOSING)? => {
                server.finish(PATIENCE).context("the server failed").and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    /// The example, as the host with this number.
    fn host(&self, number: usize) -> Command {
        let mut command = match &self.namespace {
            Some(namespace) => namespace.command(&self.program),
            None => Command::new(&self.program),
        };
        match self.bridge {
            Some(_) => command
                .arg(format!("--link=dpdk:net_tap0,iface=mus{number}"))
                .arg(format!("--addr=10.77.0.{number}")),
            None => command.arg("--addr=127.0.0.1:0"),
        };
        command
    }

    /// Starts a host, and plugs it in once it has said its address.
    fn start(&self, number: usize, command: Command) -> Result<Process> {
        let process = Process::spawn(command)?;
        process.wait_for_output("ready at ", PATIENCE)?;
        if let Some(bridge) = &self.bridge {
            bridge.attach(&format!("mus{number}")).with_context(|| process.to_string())?;
        }
        Ok(process)
    }
}

impl std::fmt::Display for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match (&self.namespace, &self.bridge) {
            (_, Some(_)) => "each on a DPDK net_tap device in a private network namespace",
            (Some(_), None) => "on kernel UDP in a private network namespace",
            (None, None) => "on kernel UDP over loopback",
        })
    }
}

/// What each process printed. The first to fail ends them all; they have their own time limits.
fn finish(processes: Vec<Process>) -> Result<Vec<String>> {
    let mut reports = vec![String::new(); processes.len()];
    let mut running: Vec<_> = processes.into_iter().enumerate().collect();
    while let Some((number, process)) = running.pop() {
        if process.exits_within(Duration::from_millis(20))? {
            reports[number] = process.finish(PATIENCE)?.stdout;
        } else {
            running.insert(0, (number, process));
        }
    }
    Ok(reports)
}
