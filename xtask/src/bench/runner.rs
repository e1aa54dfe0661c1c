//! One run of a trial: its two command lines, and the figures that the client prints.

use super::model::{Contender, Link, Trial, Wire, Work};
use super::programs::Programs;
use super::wire::{End, Network};
use crate::shell::Run;
use anyhow::{Context, Result, bail, ensure};
use muslin_fabric::{Job, Mpi, Mpich, Rank};
use muslin_rig::{Process, allowed_cores, pin, wait_until};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// How long a program may take that does many things in one run.
const SUITE_LIMIT: Duration = Duration::from_secs(300);
const MUSLIN_PORT: u16 = 7515;
const UCX_PORT: u16 = 13337;

/// How much one run does.
#[derive(Clone, Copy)]
pub struct Load {
    pub iterations: u64,
    /// Whether every byte is checked, by the contenders that can.
    pub verify: bool,
}

/// When the client may start.
enum Ready {
    AtOnce,
    Listening(u16),
    /// Once this table under `/proc/net` lists a socket: `unix` for memif, `packet` for af_packet.
    Socket(&'static str),
}

/// A trial with its network laid.
pub struct Runner<'p> {
    trial: Trial,
    network: Network,
    programs: &'p Programs<'p>,
    /// How long a pair of programs may take before it counts as failed.
    limit: Duration,
}

impl<'p> Runner<'p> {
    pub fn new(trial: Trial, programs: &'p Programs, limit: Duration) -> Result<Self> {
        let link = match trial.contender {
            Contender::Muslin(link)
            | Contender::Raw(link)
            | Contender::Provider(link)
            | Contender::Waiting(link) => link,
            Contender::Datagrams => Link::Dpdk,
            _ => Link::Udp,
        };
        Ok(Self { trial, network: Network::new(trial.wire, link)?, programs, limit })
    }

    /// Runs once, and returns a JSON object with the fields of `muslin perf`.
    pub fn run(&self, load: Load) -> Result<Value> {
        let scratch = tempfile::tempdir()?;
        let scratch = scratch.path();
        let stdout = match self.trial.contender {
            Contender::Muslin(link) => self.muslin(&["perf"], link, load, scratch),
            Contender::Keyed => {
                let key = scratch.join("key");
                std::fs::write(&key, Command::new(self.programs.muslin()).arg("keygen").read()?)?;
                self.muslin(
                    &["perf", "--key-file", &key.to_string_lossy()],
                    Link::Udp,
                    load,
                    scratch,
                )
            }
            Contender::Raw(link) => self.raw(&["raw-floor"], link, load, scratch),
            Contender::Datagrams => {
                self.raw(&["raw-floor", "--datagrams"], Link::Dpdk, load, scratch)
            }
            Contender::Waiting(link) => {
                self.ours(&self.programs.muslin_bench(), &["idle"], link, &[], scratch)
            }
            Contender::Provider(link) => self.fabric("muslin", link, load, scratch),
            Contender::Fabric(provider) => self.fabric(provider, Link::Udp, load, scratch),
            Contender::Mpi(provider) if self.trial.work == Work::MPI4PY => {
                return self.mpi4py(provider);
            }
            Contender::Mpi(provider) => {
                let mut line = vec![self.programs.mpi_perf().into_os_string()];
                line.extend(work_arguments(self.trial.work, load).into_iter().map(Into::into));
                self.mpi(provider, &line, self.limit)
            }
            Contender::Ucx => return self.ucx(load),
            Contender::Alone(name) => {
                let mut program = command(&self.network.client, &self.programs.muslin_bench());
                program.arg(name);
                Ok(Process::spawn(program)?.finish(SUITE_LIMIT)?.stdout)
            }
        }?;
        serde_json::from_str(&stdout).with_context(|| format!("not JSON: {stdout:?}"))
    }

    fn muslin(
        &self,
        subcommand: &[&str],
        link: Link,
        load: Load,
        scratch: &Path,
    ) -> Result<String> {
        let work = [work_arguments(self.trial.work, load), vec!["--json".into()]].concat();
        self.ours(&self.programs.muslin(), subcommand, link, &work, scratch)
    }

    fn raw(&self, subcommand: &[&str], link: Link, load: Load, scratch: &Path) -> Result<String> {
        let work = raw_arguments(self.trial.work, load)?;
        self.ours(&self.programs.muslin_bench(), subcommand, link, &work, scratch)
    }

    /// A program that takes links and addresses as `muslin perf` does.
    fn ours(
        &self,
        program: &Path,
        subcommand: &[&str],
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

    fn fabric(&self, provider: &str, link: Link, load: Load, scratch: &Path) -> Result<String> {
        let commands = self.ends().map(|(role, end)| {
            let mut command = command(end, &self.programs.fabric_perf());
            command.args([role, "--provider", provider, "--addr", &end.address.to_string()]);
            self.programs.offer_provider(&mut command);
            // It brings a libibverbs with which the distribution's DPDK cannot start.
            if link == Link::Udp {
                self.programs.prefer_newer_libfabric(&mut command);
            }
            command.env("FI_MUSLIN_LINK", self.device(link, role, end, scratch));
            command.env("FI_MUSLIN_ADDR", end.address.to_string());
            command.arg("--exchange").arg(scratch).args(work_arguments(self.trial.work, load));
            command
        });
        self.run_pair(commands, Ready::AtOnce)
    }

    /// Runs `line` as two ranks of MPICH, and returns their output.
    fn mpi(&self, provider: &'static str, line: &[OsString], limit: Duration) -> Result<String> {
        let ranks = self.ends().into_iter().zip(two_cores()?);
        let ranks = ranks.map(|((_, end), core)| Rank::on(end.interface.namespace()).pinned(core));
        let End { interface, address } = &self.network.server;
        let launcher = (interface.namespace().clone(), *address);
        let job = Job { mpi: Mpi::Mpich, provider, launcher, ranks: ranks.collect() };
        let mut command = job.command(line)?;
        self.programs.offer_provider(&mut command);
        Ok(Process::spawn(command)?.finish(limit)?.stdout)
    }

    fn mpi4py(&self, provider: &'static str) -> Result<Value> {
        let (line, start) = (Mpich::installed()?.mpi4py_tests(), Instant::now());
        self.mpi(provider, &line, SUITE_LIMIT)?;
        Ok(json!({ "seconds": start.elapsed().as_secs_f64() }))
    }

    fn ucx(&self, Load { iterations, .. }: Load) -> Result<Value> {
        let Work { test, size } = self.trial.work;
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
            .and_then(|()| Process::spawn(client)?.finish(self.limit))
            .with_context(|| format!("with the server {server}"))?;
        server.finish(self.limit)?;
        Ok(output.stdout)
    }

    fn await_server(&self, server: &Process, ready: Ready) -> Result<()> {
        let namespace = self.network.server.interface.namespace();
        wait_until("the server to be ready", self.limit, || {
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

fn work_arguments(Work { test, size }: Work, Load { iterations, verify }: Load) -> Vec<String> {
    let mut arguments =
        vec![format!("--test={test}"), format!("--size={size}"), format!("--iters={iterations}")];
    arguments.extend(verify.then(|| "--verify".into()));
    arguments
}

fn raw_arguments(work: Work, load: Load) -> Result<[String; 2]> {
    let test = match work {
        Work { test: test @ ("latency" | "stream"), size: 8 } => test,
        Work { test: "stream", size: 0x10_0000 } => "bulk",
        _ => bail!("the raw floor has nothing like {work:?}"),
    };
    Ok([format!("--test={test}"), format!("--iters={}", load.iterations)])
}
