//! Running a test's body in several processes, each a copy of this program.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Result, ensure};
use muslin_hosted::group::{Group, Placement, Window};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_hosted::{Address, Config, Endpoint, WindowOptions};
use muslin_rig::{Pair, Process, wait_until};
use rustix::process::{Signal, getpid, kill_process};

pub const PATIENCE: Duration = Duration::from_secs(30);
const RANK: &str = "MUSLIN_TEST_RANK";
const DIRECTORY: &str = "MUSLIN_TEST_DIRECTORY";

/// Where a member runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Near,
    /// On the same host, in another network namespace.
    NextDoor,
    /// With process ids and a `/proc` of its own too, so it can neither map nor be mapped.
    Far,
}

pub struct Member {
    pub rank: usize,
    pub endpoint: Endpoint,
    pub addresses: Vec<Address>,
    places: Vec<Place>,
    directory: PathBuf,
}

impl Member {
    pub fn group(&self) -> Group<&Endpoint> {
        Group::new(&self.endpoint, self.rank, self.addresses.clone()).unwrap().timeout(PATIENCE)
    }

    /// A window of plain bytes.
    pub fn window(&self, len: usize) -> Result<Window<&Endpoint>> {
        Ok(self.group().allocate(len, Placement::PageAligned, WindowOptions::READ_WRITE)?)
    }

    pub fn can_map(&self, other: usize) -> bool {
        other == self.rank || [self.rank, other].iter().all(|&rank| self.places[rank] != Place::Far)
    }

    /// Waits for all members, without muslin.
    pub fn meet(&self, occasion: &str) -> Result<()> {
        let file = |rank| self.directory.join(format!("{occasion}-{rank}"));
        fs::write(file(self.rank), "")?;
        wait_until(
            occasion,
            PATIENCE,
            || Ok((0..self.places.len()).all(|rank| file(rank).exists())),
        )
    }

    pub fn die(&self) -> ! {
        println!("{}", last_words(self.rank));
        kill_process(getpid(), Signal::KILL).unwrap();
        unreachable!("the process was killed");
    }
}

fn last_words(rank: usize) -> String {
    format!("member {rank} did its part")
}

/// Runs `body` as one member in each of `places`, and fails unless each finishes it or dies on
/// purpose.
pub fn run(places: &[Place], body: fn(&Member) -> Result<()>) -> Result<()> {
    if let Ok(rank) = env::var(RANK) {
        let member = join(places, rank.parse()?)?;
        body(&member)?;
        ensure!(member.endpoint.lock().traffic().broken_invariants == 0, "an invariant was broken");
        println!("{}", last_words(member.rank));
        return Ok(());
    }
    let (pair, directory) = (Pair::veth()?, tempfile::tempdir()?);
    let start = |(rank, place): (usize, &Place)| {
        let mut command = match place {
            Place::Near => pair.server.namespace().command(env::current_exe()?),
            Place::NextDoor => pair.client.namespace().command(env::current_exe()?),
            Place::Far => {
                let mut command = pair.client.namespace().command("unshare");
                command.args(["--pid", "--mount-proc", "--kill-child"]).arg(env::current_exe()?);
                command
            }
        };
        command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        command.env(RANK, rank.to_string()).env(DIRECTORY, directory.path());
        Process::spawn(command)
    };
    let members = places.iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
    let mut complaints = String::new();
    for (rank, member) in members.into_iter().enumerate() {
        let output = member.wait(2 * PATIENCE)?;
        if !output.stdout.contains(&last_words(rank)) {
            complaints += &format!("member {rank}: {}\n{}\n", output.status, output.stderr);
        }
    }
    ensure!(complaints.is_empty(), complaints);
    Ok(())
}

fn join(places: &[Place], rank: usize) -> Result<Member> {
    let address = |(place, port): (&Place, u16)| {
        let ip = if *place == Place::Near { Pair::SERVER } else { Pair::CLIENT };
        Address::from(SocketAddr::from((ip, port)))
    };
    let addresses: Vec<_> = places.iter().zip(7000..).map(address).collect();
    let link = AnyLink::open(&LinkSpec::default(), addresses[rank].to_string().parse()?)?;
    let config = Config { peer_timeout: Duration::from_secs(3), ..Config::HOSTED };
    let member = Member {
        rank,
        endpoint: Endpoint::new(link, &config)?,
        addresses,
        places: places.to_vec(),
        directory: env::var(DIRECTORY)?.into(),
    };
    member.meet("start")?;
    Ok(member)
}
