//! `cargo xtask soak`: nodes that check each other's work, under loss, pauses and kills.

use crate::arguments;
use crate::setup;
use crate::shell::Run;
use crate::workspace::{self, Workspace};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use muslin_rig::{Bridge, Interface, Namespace, Process, wait_until};
use serde::Deserialize;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

/// Names the built example, to the run of this task that has the right to make namespaces.
const BUILT: &str = "MUSLIN_SOAK_PROGRAM";

const UDP: &str = "udp";
const DPDK: &str = "dpdk:net_af_packet0,iface=eth0";
const LINKS: [&str; 4] = [UDP, DPDK, UDP, DPDK];
/// The first nodes are never killed, so that a leak has the whole run to show.
const IMMORTAL: usize = 2;

const LOSS_PER_THOUSAND: [u32; 5] = [0, 10, 10, 50, 200];
/// Pauses and absences last up to twice the nodes' peer timeout.
const LONGEST_OUTAGE_MS: u64 = 2000;
/// What the allocator may add by chance.
const MEMORY_SLACK_KIB: u64 = 1024;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Task {
    /// How long to run, such as `90s` or `20m`
    #[arg(default_value = "1m", value_parser = arguments::duration)]
    duration: Duration,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let Some(program) = env::var_os(BUILT) else { return build_and_run_again() };
        let mut soak = Soak::start(program.into())?;
        soak.await_work_between_all()?;
        println!("Soaking {} nodes on udp and DPDK for {:?}.", LINKS.len(), self.duration);

        let start = Instant::now();
        soak.disturb_until(start + self.duration / 3)?;
        let early = soak.resident_kib()?;
        soak.disturb_until(start + self.duration)?;
        soak.bridge.drop_per_thousand(0)?;
        soak.await_work_between_all()?;
        let late = soak.resident_kib()?;

        soak.summarise(start.elapsed())?;
        for ((link, early), late) in LINKS.iter().zip(early).zip(late) {
            println!("Memory on {link}: {early} KiB a third of the way in, {late} KiB at the end.");
            ensure!(late <= early + MEMORY_SLACK_KIB, "the memory of the node on {link} grew");
        }
        println!("Nothing was lost, doubled or hung.");
        Ok(())
    }
}

/// The dev profile is optimised enough, and checks for overflow.
fn build_and_run_again() -> Result<()> {
    setup::packages(&[setup::NETWORK, setup::DPDK].concat())?;
    workspace::cargo("build").args(["--package=muslin-hosted", "--example=soak"]).run()?;
    let program = Workspace::load()?.target_directory.join("debug/examples/soak");
    let mut again = muslin_rig::privileged(env::current_exe()?);
    Err(again.args(env::args_os().skip(1)).env(BUILT, program).exec().into())
}

/// What one life of a node has done.
#[derive(Default, Deserialize)]
struct Totals {
    /// Batches that wholly succeeded, by peer.
    batches: Vec<u64>,
    operations: u64,
    failed: u64,
    messages: u64,
    retransmissions: u64,
}

struct Node {
    interface: Interface,
    process: Process,
}

impl Node {
    fn start(program: &Path, interface: Interface, number: usize) -> Result<Self> {
        let mut command = interface.namespace().command(program);
        command.args(["--link", LINKS[number], "--number", &number.to_string()]);
        command.args((0..LINKS.len()).map(address));
        Ok(Self { interface, process: Process::spawn(command)? })
    }

    /// Its latest report. A node ends only when a check fails.
    fn totals(&self) -> Result<Totals> {
        let has_ended = self.process.exits_within(Duration::ZERO)?;
        ensure!(!has_ended, "a node ended: {}", self.process.stderr());
        let reports = self.process.stdout();
        let latest = reports.split_inclusive('\n').rfind(|line| line.ends_with('\n'));
        Ok(latest.map(serde_json::from_str).transpose()?.unwrap_or_default())
    }
}

fn address(number: usize) -> String {
    format!("10.77.0.{}/24", number + 1)
}

struct Soak {
    program: PathBuf,
    bridge: Bridge,
    nodes: Vec<Node>,
    /// The last report of each node that was killed.
    killed: Vec<Totals>,
    rng: Rng,
}

impl Soak {
    fn start(program: PathBuf) -> Result<Self> {
        let bridge = Namespace::new()?.bridge("switch")?;
        let start = |number| {
            let interface = bridge.add_host(&format!("node{number}"))?;
            if LINKS[number] == UDP {
                interface.send_finished_frames()?;
                interface.add_address(&address(number))?;
            }
            Node::start(&program, interface, number)
        };
        let nodes = (0..LINKS.len()).map(start).collect::<Result<_>>()?;
        Ok(Self { program, bridge, nodes, killed: Vec::new(), rng: Rng::new() })
    }

    /// Runs rounds, at least one, each with a rate of loss, a pause and a kill.
    fn disturb_until(&mut self, end: Instant) -> Result<()> {
        loop {
            let loss = LOSS_PER_THOUSAND[self.rng.usize(..LOSS_PER_THOUSAND.len())];
            self.bridge.drop_per_thousand(loss)?;
            let [calm, pause, absence] =
                [(); 3].map(|()| Duration::from_millis(self.rng.u64(..LONGEST_OUTAGE_MS)));
            sleep(calm);

            let paused = &self.nodes[self.rng.usize(..LINKS.len())].process;
            paused.pause()?;
            sleep(pause);
            paused.resume()?;

            let number = self.rng.usize(IMMORTAL..LINKS.len());
            self.killed.push(self.totals()?.swap_remove(number));
            let Node { interface, process } = self.nodes.remove(number);
            drop(process);
            // Half of the restarts come at once, before any peer can have noticed.
            sleep(absence * self.rng.u32(..2));
            self.nodes.insert(number, Node::start(&self.program, interface, number)?);
            if Instant::now() >= end {
                return Ok(());
            }
        }
    }

    /// Waits for two more good batches each way, the second of which vouches for what came before.
    fn await_work_between_all(&self) -> Result<()> {
        let before = self.totals()?;
        wait_until("every node to work with every other", PATIENCE, || {
            sleep(Duration::from_millis(200));
            Ok(self.totals()?.iter().zip(&before).all(|(now, before)| {
                let count = |totals: &Totals, peer| totals.batches.get(peer).copied().unwrap_or(0);
                (0..LINKS.len() - 1).all(|peer| count(now, peer) >= count(before, peer) + 2)
            }))
        })
    }

    fn totals(&self) -> Result<Vec<Totals>> {
        self.nodes.iter().map(Node::totals).collect()
    }

    /// The private memory of each node that is never killed.
    fn resident_kib(&self) -> Result<Vec<u64>> {
        self.totals()?;
        let resident = |node: &Node| {
            let status = fs::read_to_string(format!("/proc/{}/status", node.process.id()))?;
            let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
            Ok(kib.context("the kernel gave no RssAnon")?.replace("kB", "").trim().parse()?)
        };
        self.nodes[..IMMORTAL].iter().map(resident).collect()
    }

    fn summarise(&self, elapsed: Duration) -> Result<()> {
        let living = self.totals()?;
        let sum =
            |field: fn(&Totals) -> u64| living.iter().chain(&self.killed).map(field).sum::<u64>();
        let rounds = self.killed.len();
        println!("In {elapsed:.0?}, with {rounds} pauses and {rounds} kills:");
        println!("{:>10} operations succeeded", sum(|totals| totals.operations));
        println!("{:>10} ended with their connection", sum(|totals| totals.failed));
        println!("{:>10} messages were checked", sum(|totals| totals.messages));
        println!("{:>10} datagrams were sent again", sum(|totals| totals.retransmissions));
        Ok(())
    }
}
