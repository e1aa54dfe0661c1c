//! One run of some trials: its two command lines, and the figures that the client prints.

use super::model::{Contender, Link, MIB, Trial, Wire, Work};
use super::orders::{Load, Orders};
use super::programs::Programs;
use super::wire::{End, Network};
use anyhow::{Context, Result, bail, ensure};
use muslin_fabric::{Job, Mpi, Mpich, Rank};
use muslin_rig::{Process, allowed_cores, pin, wait_until};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// How long a pair of programs may take before it counts as failed.
const LIMIT: Duration = Duration::from_secs(60);
/// How long a program may take that does many things in one run.
const SUITE_LIMIT: Duration = Duration::from_secs(300);
const MUSLIN_PORT: u16 = 7515;
const UCX_PORT: u16 = 13337;

/// When the client may start.
enum Ready {
    AtOnce,
    Listening(u16),
    /// Once this table under `/proc/net` lists a socket: `unix` for memif, `packet` for af_packet.
    Socket(&'static str),
}

/// A contender with its network laid, for a trial and those that run with it.
pub struct Runner<'p> {
    trial: Trial,
    network: Network,
    programs: &'p Programs<'p>,
}

impl<'p> Runner<'p> {
    pub fn new(trial: Trial, programs: &'p Programs) -> Result<Self> {
        let link = match trial.contender {
            Contender::Muslin(link)
            | Contender::Raw(link)
            | Contender::Provider(link)
            | Contender::Waiting(link) => link,
            Contender::Datagrams => Link::Dpdk,
            _ => Link::Udp,
        };
        Ok(Self { trial, network: Network::new(trial.wire, link)?, programs })
    }

    /// Runs once, and returns a JSON object with the fields of `muslin perf` for each of `loads`.
    pub fn run(&self, loads: &[Load], verify: bool) -> Result<Vec<Value>> {
        let takes_points = matches!(
            self.trial.contender,
            Contender::Rust | Contender::Provider(_) | Contender::Fabric(_) | Contender::Mpi(_)
        );
        let mut figures = Vec::new();
        for loads in loads.chunks(if takes_points { loads.len() } else { 1 }) {
            let scratch = tempfile::tempdir()?;
            let orders = Orders { loads, verify, scratch: scratch.path() };
            orders.write_key()?;
            let stdout = self.output(orders)?;
            let lines = stdout.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>();
            let lines = lines.ok().filter(|lines| lines.len() == loads.len());
            figures
                .extend(lines.with_context(|| format!("not a line of JSON a point: {stdout:?}"))?);
        }
        Ok(figures)
    }

    fn output(&self, orders: Orders) -> Result<String> {
        let (scratch, load) = (orders.scratch, orders.loads[0]);
        let raw = |subcommand, link| {
            self.ours(
                &self.programs.muslin_bench(),
                subcommand,
                link,
                &raw_arguments(load)?,
                scratch,
            )
        };
        match self.trial.contender {
            Contender::Muslin(link) => self.muslin(link, orders),
            Contender::Rust => self.rust(orders),
            Contender::Raw(link) => raw(&["raw-floor".into()], link),
            Contender::Datagrams => raw(&["raw-floor".into(), "--datagrams".into()], Link::Dpdk),
            Contender::Waiting(link) => {
                self.ours(&self.programs.muslin_bench(), &["idle".into()], link, &[], scratch)
            }
            Contender::Provider(link) => self.fabric("muslin", link, orders),
            Contender::Fabric(provider) => self.fabric(provider, Link::Udp, orders),
            Contender::Mpi(provider) if load.work == Work::MPI4PY => {
                let (line, start) = (Mpich::installed()?.mpi4py_tests(), Instant::now());
                self.mpi(provider, &line, orders, SUITE_LIMIT)?;
                Ok(json!({ "seconds": start.elapsed().as_secs_f64() }).to_string())
            }
            Contender::Mpi(provider) => {
                let mut line = vec![self.programs.mpi_perf().into_os_string()];
                line.extend(orders.arguments().map(Into::into));
                self.mpi(provider, &line, orders, LIMIT)
            }
            Contender::Ucx => Ok(self.ucx(load)?.to_string()),
            Contender::Alone(name) => {
                let mut program = command(&self.network.client, &self.programs.muslin_bench());
                program.arg(name);
                Ok(Process::spawn(program)?.finish(SUITE_LIMIT)?.stdout)
            }
        }
    }

    fn muslin(&self, link: Link, orders: Orders) -> Result<String> {
        let Load { work: Work { test, size, .. }, iterations } = orders.loads[0];
        let mut work = vec![
            format!("--test={test}"),
            format!("--size={size}"),
            format!("--iters={iterations}"),
            "--json".into(),
        ];
        work.extend(orders.verify.then(|| "--verify".into()));
        let subcommand = Vec::from_iter(["perf".into()].into_iter().chain(orders.key_argument()));
        self.ours(&self.programs.muslin(), &subcommand, link, &work, orders.scratch)
    }

    fn rust(&self, orders: Orders) -> Result<String> {
        let commands = self.ends().map(|(role, end)| {
            let mut command = command(end, &self.programs.muslin_bench());
            command.args(["rounds", role, "--addr", &end.address.to_string()]);
            command.arg("--exchange").arg(orders.scratch);
            command.args(orders.key_argument()).args(orders.arguments());
            command
        });
        self.run_pair(commands, Ready::AtOnce)
    }

    /// A program that takes links and addresses as `muslin perf` does.
    fn ours(
        &self,
        program: &Path,
        subcommand: &[String],
        link: Link,
        work: &[String],
        scratch: &Path,
    ) -> Result<String> {
        let [server, mut client] = self.ends().map(|(role, end)| {
            let device = self.device(link, role, end, scratch);
            let mut command = command(end, program);
            command.args(subcommand).args(["--link", &device, "--addr", &end.address.to_string()]);
            command
        });
        client.arg(self.network.server.address.to_string()).args(work);
        let ready = match (link, self.trial.wire) {
            (Link::Udp, _) => Ready::Listening(MUSLIN_PORT),
            (Link::Dpdk, Wire::Memif) => Ready::Socket("unix"),
            (Link::Dpdk, _) => Ready::Socket("packet"),
        };
        self.run_pair([server, client], ready)
    }

    /// The text that names `link` at one end.
    fn device(&self, link: Link, role: &str, end: &End, scratch: &Path) -> String {
        match (link, self.trial.wire) {
            (Link::Udp, _) => "udp".into(),
            (Link::Dpdk, Wire::Memif) => {
                format!("dpdk:net_memif0,role={role},socket={}/memif", scratch.display())
            }
            (Link::Dpdk, _) => format!("dpdk:net_af_packet0,iface={}", end.interface.name()),
        }
    }

    fn fabric(&self, provider: &str, link: Link, orders: Orders) -> Result<String> {
        let commands = self.ends().map(|(role, end)| {
            let mut command = command(end, &self.programs.fabric_perf());
            command.args([role, "--provider", provider, "--addr", &end.address.to_string()]);
            self.programs.offer_provider(&mut command);
            // It brings a libibverbs with which the distribution's DPDK cannot start.
            if link == Link::Udp {
                self.programs.prefer_newer_libfabric(&mut command);
            }
            command.env("FI_MUSLIN_LINK", self.device(link, role, end, orders.scratch));
            command.envs(orders.key_variable());
            command.env("FI_MUSLIN_ADDR", end.address.to_string());
            command.arg("--exchange").arg(orders.scratch).args(orders.arguments());
            command
        });
        self.run_pair(commands, Ready::AtOnce)
    }

    /// Runs `line` as two ranks of MPICH, and returns their output.
    fn mpi(
        &self,
        provider: &'static str,
        line: &[OsString],
        orders: Orders,
        limit: Duration,
    ) -> Result<String> {
        let ranks = self.ends().into_iter().zip(two_cores()?);
        let ranks = ranks.map(|((_, end), core)| Rank::on(end.interface.namespace()).pinned(core));
        let End { interface, address } = &self.network.server;
        let launcher = (interface.namespace().clone(), *address);
        let job = Job { mpi: Mpi::Mpich, provider, launcher, ranks: ranks.collect() };
        let mut command = job.command(line)?;
        self.programs.offer_provider(&mut command);
        command.envs(orders.key_variable());
        Ok(Process::spawn(command)?.finish(limit)?.stdout)
    }

    fn ucx(&self, Load { work: Work { test, size, .. }, iterations }: Load) -> Result<Value> {
        let test = match test {
            "latency" => "tag_lat",
            "stream" => "tag_bw",
            "write" => "ucp_put_bw",
            "read" => "ucp_get",
            _ => bail!("ucx_perftest has nothing like the test {test}"),
        };
        let [server, mut client] = self.ends().map(|(_, End { interface, .. })| {
            let mut command =
                interface.namespace().command_with_sysfs(self.programs.ucx_perftest());
            command.env("UCX_TLS", "tcp").env("UCX_NET_DEVICES", interface.name());
            command
        });
        client.arg(self.network.server.address.to_string()).args(["-f", "-v", "-t", test]);
        client.args([
            format!("-s{size}"),
            format!("-n{iterations}"),
            format!("-w{}", iterations / 10 + 1),
        ]);
        // As many outstanding as the others have. Its own default is 1 for gets, and 32 otherwise.
        client.args((test != "tag_lat").then_some("-O64"));
        let csv = self.run_pair([server, client], Ready::Listening(UCX_PORT))?;

        let rows = csv
            .lines()
            .map(|line| line.trim().split(',').map(str::parse).collect::<Result<Vec<f64>, _>>());
        let Some(&[_, median, _, mean, _, _, _, rate]) = rows.flatten().last().as_deref() else {
            bail!("no figures in the output of ucx_perftest: {csv:?}");
        };
        // It counts both messages of a round trip, where the others count the trip.
        let rate = if test == "tag_lat" { rate / 2.0 } else { rate };
        // Its own bandwidth column counts in 2^20 bytes.
        let mb_per_s = rate * size as f64 / 1e6;
        Ok(json!({ "p50_us": median, "mean_us": mean, "msgs_per_s": rate, "mb_per_s": mb_per_s }))
    }

    fn ends(&self) -> [(&'static str, &End); 2] {
        [("server", &self.network.server), ("client", &self.network.client)]
    }

    /// Runs a server and a client on a core each, and returns the client's output.
    fn run_pair(&self, [mut server, mut client]: [Command; 2], ready: Ready) -> Result<String> {
        let [server_core, client_core] = two_cores()?;
        pin(&mut server, server_core);
        pin(&mut client, client_core);

        let server = Process::spawn(server)?;
        let output = self
            .await_server(&server, ready)
            .and_then(|()| Process::spawn(client)?.finish(LIMIT))
            .with_context(|| format!("with the server {server}"))?;
        server.finish(LIMIT)?;
        Ok(output.stdout)
    }

    fn await_server(&self, server: &Process, ready: Ready) -> Result<()> {
        let namespace = self.network.server.interface.namespace();
        wait_until("the server to be ready", LIMIT, || {
            ensure!(!server.exits_within(Duration::ZERO)?, "the server ended early");
            Ok(match ready {
                Ready::AtOnce => true,
                Ready::Listening(port) => namespace.has_listener(port)?,
                Ready::Socket(table) => {
                    let sockets = fs::read_to_string(format!("/proc/{}/net/{table}", server.id()))?;
                    sockets.lines().count() > 1
                }
            })
        })
    }
}

/// The first core takes most interrupts, so a larger machine leaves it out.
fn two_cores() -> Result<[usize; 2]> {
    allowed_cores()?.last_chunk().copied().context("the benchmarks need two cores")
}

fn command(end: &End, program: &Path) -> Command {
    end.interface.namespace().command(program)
}

fn raw_arguments(Load { work, iterations }: Load) -> Result<[String; 3]> {
    let (test, ping) = match (work.test, work.size) {
        ("latency", size) => ("latency", size),
        ("stream", 8) => ("stream", 8),
        ("stream", MIB) => ("bulk", 8),
        _ => bail!("the raw floor has nothing like {work}"),
    };
    Ok([format!("--test={test}"), format!("--size={ping}"), format!("--iters={iterations}")])
}
