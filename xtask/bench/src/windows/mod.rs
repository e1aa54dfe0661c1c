//! Measures windows over a group.
//!
//! It starts copies of itself as the members, in network namespaces of their own.

mod measure;

use std::collections::BTreeMap;
use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use muslin_hosted::group::Group;
use muslin_hosted::{Address, Endpoint};
use muslin_rig::{Namespace, Pair, Process, allowed_cores, pin};

type Figures = BTreeMap<String, f64>;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Job {
    /// Puts that convert, beside plain ones, over a veth.
    Typed,
    /// Access to a mapped member, beside `memcpy` and `udp` on loopback.
    Mapped,
    /// Making a window.
    Setup,
}

/// Without arguments, runs every job. With them, is one member of one.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(requires_all = ["rank", "members"])]
    job: Option<Job>,
    rank: Option<usize>,
    members: Vec<SocketAddr>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let figures = match arguments {
        Arguments { job: Some(job), rank: Some(rank), members } => take_part(job, rank, &members)?,
        _ => run_all()?,
    };
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}

fn take_part(job: Job, rank: usize, members: &[SocketAddr]) -> Result<Figures> {
    let Some(own) = members.get(rank) else { bail!("there is no member {rank}") };
    let endpoint = Endpoint::bind(&own.to_string())?;
    let group = Group::new(&endpoint, rank, members.iter().copied().map(Address::from))?;
    match job {
        Job::Typed => measure::typed(&group),
        Job::Mapped => measure::mapped(&group),
        Job::Setup => measure::setup(&group, &endpoint),
    }
}

fn run_all() -> Result<Figures> {
    let (pair, host) = (Pair::veth()?, Namespace::new()?);
    let apart = [(pair.client.namespace(), Pair::CLIENT), (pair.server.namespace(), Pair::SERVER)];
    let local = |size| vec![(&host, Ipv4Addr::LOCALHOST); size];
    let mut figures = Figures::new();
    run_job(Job::Typed, &apart, &mut figures)?;
    run_job(Job::Mapped, &local(2), &mut figures)?;
    for size in [2, 8, 32] {
        run_job(Job::Setup, &local(size), &mut figures)?;
    }
    Ok(figures)
}

/// Of a figure that several members report, the greatest is kept.
fn run_job(job: Job, places: &[(&Namespace, Ipv4Addr)], figures: &mut Figures) -> Result<()> {
    let addresses: Vec<_> =
        places.iter().zip(7000..).map(|((_, ip), port)| format!("{ip}:{port}")).collect();
    let cores = allowed_cores()?;
    let members = places.iter().enumerate().map(|(rank, (namespace, _))| {
        let mut command = namespace.command(env::current_exe()?);
        command.arg("windows");
        command.args([format!("{job:?}").to_lowercase(), rank.to_string()]).args(&addresses);
        pin(&mut command, cores[cores.len() - 1 - rank % cores.len()]);
        Process::spawn(command)
    });
    for member in members.collect::<Result<Vec<_>>>()? {
        let output = member.finish(Duration::from_secs(50))?;
        for (name, value) in serde_json::from_str::<Figures>(&output.stdout)? {
            figures.entry(name).and_modify(|known| *known = known.max(value)).or_insert(value);
        }
    }
    Ok(())
}
