//! MPI programs on the provider, under MPICH and Open MPI.

use anyhow::Result;
use muslin_fabric::{Counters, Job, MPI4PY_TESTS, Mpi, Mpich, Provider, Rank};
use muslin_rig::{Bridge, Output, Pair, Process};
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// Runs a job to its end, and returns its output and each rank's counters.
fn run(job: &Job, line: &[impl AsRef<OsStr>]) -> Result<(Output, Vec<Counters>)> {
    // Ranks spin while they wait, so two jobs at once take far longer than one after the other.
    static CORES: Mutex<()> = Mutex::new(());
    let mut command = job.command(line)?;
    Provider::installed()?.select(&mut command);
    command.envs(Counters::LOGGING);
    let _cores = CORES.lock().unwrap_or_else(PoisonError::into_inner);
    let output = Process::spawn(command)?.finish(Duration::from_secs(300))?;
    let counters = Counters::in_log(&output.stderr, job.ranks.len())?;
    Ok((output, counters))
}

#[test]
fn mpi4py_passes_its_own_tests_with_messages_and_rma_going_through_muslin() -> Result<()> {
    let (output, ranks) = run(&Job::on_one_host(2)?, &Mpich::installed()?.mpi4py_tests())?;
    let summary = format!("Ran {MPI4PY_TESTS} tests");
    assert_eq!(output.stderr.matches(&summary).count(), 2, "{}", output.stderr);
    for counters in ranks {
        for kind in ["sends", "receives", "writes", "reads"] {
            assert!(counters[kind] > 1000, "too few {kind}: {counters:?}");
        }
    }
    Ok(())
}

#[test]
fn two_ranks_that_add_to_one_word_by_muslins_atomics_never_fetch_the_same_value() -> Result<()> {
    const ADDITIONS: u64 = 10_000;
    let program = Mpi::Mpich.compile("tests/fabric/mpi/tickets.c")?;
    let line = [program.into_os_string(), ADDITIONS.to_string().into()];
    let (output, ranks) = run(&Job::on_one_host(2)?, &line)?;
    assert_eq!(output.stdout, format!("{} tickets, each drawn once\n", 2 * ADDITIONS));
    for counters in ranks {
        assert!(counters["atomics"] >= ADDITIONS, "MPICH used messages instead: {counters:?}");
    }
    Ok(())
}

/// Runs `exercise.c` on `ranks`, launched from the bridge that joins their hosts.
fn exercise(mpi: Mpi, bridge: &Bridge, ranks: Vec<Rank>) -> Result<Vec<Counters>> {
    // Only forwarded frames are dropped, so the launcher's own traffic is not.
    let address = Ipv4Addr::new(10, 77, 0, 254);
    bridge.interface().add_address(&format!("{address}/24"))?;
    let launcher = (bridge.interface().namespace().clone(), address);
    let job = Job { mpi, provider: "muslin", launcher, ranks };
    let program = mpi.compile("tests/fabric/mpi/exercise.c")?;
    let (output, counters) = run(&job, &[program])?;
    assert_eq!(output.stdout, format!("verified on {} ranks\n", job.ranks.len()));
    assert!(counters.iter().all(|rank| rank["sends"] > 100), "{counters:?}");
    Ok(counters)
}

/// Nothing is configured: each rank finds its host's interface.
fn four_ranks_on_a_lossy_network(mpi: Mpi) -> Result<()> {
    let (pair, bridge) = Pair::bridged()?;
    pair.skip_arp()?;
    bridge.drop_per_thousand(10)?;
    let hosts = [&pair.server, &pair.server, &pair.client, &pair.client];
    let counters = exercise(mpi, &bridge, hosts.map(|host| Rank::on(host.namespace())).into())?;
    let repeated: u64 = counters.iter().map(|rank| rank["retransmissions"]).sum();
    assert!(repeated > 0, "nothing was lost: {counters:?}");
    Ok(())
}

/// The ranks' addresses are known to no kernel, so only DPDK can carry their traffic.
fn two_ranks_over_dpdk(mpi: Mpi) -> Result<()> {
    let (pair, bridge) = Pair::bridged()?;
    let ends = pair.server.namespace().veth("data", pair.client.namespace(), "data")?;
    let ranks = ends.iter().zip(["10.78.0.1", "10.78.0.2"]).map(|(end, address)| {
        Rank::on(end.namespace())
            .env("FI_MUSLIN_LINK", "dpdk:net_af_packet0,iface=data")
            .env("FI_MUSLIN_ADDR", address)
    });
    exercise(mpi, &bridge, ranks.collect())?;
    for end in ends {
        assert!(end.bytes_sent()? > 1 << 20, "the data took another way");
    }
    Ok(())
}

#[test]
fn mpich_runs_four_ranks_on_two_hosts_that_lose_one_frame_in_a_hundred() -> Result<()> {
    four_ranks_on_a_lossy_network(Mpi::Mpich)
}

#[test]
fn open_mpi_runs_four_ranks_on_two_hosts_that_lose_one_frame_in_a_hundred() -> Result<()> {
    four_ranks_on_a_lossy_network(Mpi::OpenMpi)
}

#[test]
fn mpich_runs_on_two_hosts_over_dpdk() -> Result<()> {
    two_ranks_over_dpdk(Mpi::Mpich)
}

#[test]
fn open_mpi_runs_on_two_hosts_over_dpdk() -> Result<()> {
    two_ranks_over_dpdk(Mpi::OpenMpi)
}
