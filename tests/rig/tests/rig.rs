//! The rig's networks carry and lose what they should, and its processes end when they should.

use anyhow::Result;
use muslin_rig::{Namespace, Pair, Process, allowed_cores, pin, wait_until};
use std::net::{Ipv4Addr, UdpSocket};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

const LIMIT: Duration = Duration::from_secs(60);

/// A connected socket on each host of a pair.
struct Sockets {
    server: UdpSocket,
    client: UdpSocket,
}

impl Sockets {
    fn on(pair: &Pair) -> Result<Self> {
        let server = pair.server.namespace().run(|| UdpSocket::bind((Pair::SERVER, 7515)))?;
        let client = pair.client.namespace().run(|| UdpSocket::bind((Pair::CLIENT, 0)))?;
        client.connect(server.local_addr()?)?;
        Ok(Self { server, client })
    }

    /// Sends `count` datagrams, one at a time, and counts those that arrive.
    fn delivered_of(&self, count: usize, patience: Duration) -> Result<usize> {
        self.server.set_read_timeout(Some(patience))?;
        let arrives =
            |_: &usize| self.client.send(b"x").is_ok() && self.server.recv(&mut [0]).is_ok();
        Ok((0..count).filter(arrives).count())
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// Waits for the end of the process whose id `parent` printed after "child ", once `end` has run.
fn child_dies_after(parent: Process, end: impl FnOnce(Process)) -> Result<()> {
    parent.wait_for_output(" started", LIMIT)?;
    let stdout = parent.stdout();
    let id = stdout.split("child ").nth(1).and_then(|rest| rest.split(' ').next());
    let stat = format!("/proc/{}/stat", id.expect("the id was printed"));
    let running = || fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z "));
    assert!(running());
    end(parent);
    wait_until("the child's death", LIMIT, || Ok(!running()))
}

#[test]
fn namespaces_have_loopback_and_do_not_share_ports() -> Result<()> {
    let bind = || UdpSocket::bind((Ipv4Addr::LOCALHOST, 7515));
    let (first, second) = (Namespace::new()?, Namespace::new()?);
    let _taken = first.run(bind)?;
    first.wait_for_listener(7515)?;
    assert!(first.spawn(bind).join().unwrap().is_err());
    second.run(bind)?;
    Ok(())
}

#[test]
fn a_veth_carries_datagrams_only_while_it_is_up() -> Result<()> {
    let pair = Pair::veth()?;
    let sockets = Sockets::on(&pair)?;
    assert_eq!(sockets.delivered_of(3, LIMIT)?, 3);
    pair.client.down()?;
    assert_eq!(sockets.delivered_of(3, Duration::from_millis(10))?, 0);
    pair.client.up()?;
    pair.client.wait_for_carrier()?;
    pair.server.wait_for_carrier()?;
    assert_eq!(sockets.delivered_of(3, LIMIT)?, 3);
    Ok(())
}

#[test]
fn a_bridge_drops_the_share_that_it_is_told_to() -> Result<()> {
    let (pair, bridge) = Pair::bridged()?;
    pair.skip_arp()?;
    let sockets = Sockets::on(&pair)?;
    let brief = Duration::from_millis(1);
    assert_eq!(sockets.delivered_of(10, LIMIT)?, 10);
    bridge.drop_per_thousand(1000)?;
    assert_eq!(sockets.delivered_of(10, brief)?, 0);
    bridge.drop_per_thousand(250)?;
    let delivered = sockets.delivered_of(400, brief)?;
    assert!((240..=360).contains(&delivered), "{delivered} of 400 is seven deviations from 300");
    bridge.drop_per_thousand(0)?;
    assert_eq!(sockets.delivered_of(100, LIMIT)?, 100);
    Ok(())
}

#[test]
fn a_bridge_takes_a_tap_that_appears_later() -> Result<()> {
    let namespace = Namespace::new()?;
    let bridge = namespace.bridge("switch")?;
    let attached = thread::spawn(move || bridge.attach("mus0"));
    namespace.tap("mus0")?;
    attached.join().unwrap()?;
    assert!(namespace.tool("ip", &["link", "show", "mus0"])?.contains("master switch"));
    Ok(())
}

#[test]
fn interface_settings_reach_the_kernel() -> Result<()> {
    // A veth goes when either of its namespaces does.
    let Pair { server: host, client: _other_end } = Pair::bare_veth()?;
    host.send_finished_frames()?;
    host.set_mtu(1234)?;
    assert!(host.namespace().tool("ethtool", &["-k", "eth0"])?.contains("tx-checksumming: off"));
    let mut command = host.namespace().command_with_sysfs("cat");
    command.arg("/sys/class/net/eth0/mtu");
    assert_eq!(Process::spawn(command)?.finish(LIMIT)?.stdout, "1234\n");
    Ok(())
}

#[test]
fn a_failure_is_reported_with_its_status_and_output() -> Result<()> {
    let script = "echo out; echo $((6 * 7)) >&2; exit 3";
    let output = Process::spawn(shell(script))?.wait(LIMIT)?;
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(3), "out\n", "42\n")
    );
    let error = Process::spawn(shell(script))?.finish(LIMIT).unwrap_err().to_string();
    assert!(error.contains("exit status: 3") && error.contains("42"), "{error}");
    Ok(())
}

#[test]
fn a_process_that_overruns_its_limit_is_an_error() -> Result<()> {
    let error = Process::spawn(shell("sleep 600"))?.wait(Duration::from_millis(20)).unwrap_err();
    assert!(error.to_string().contains("still running after 20ms"), "{error}");
    Ok(())
}

#[test]
fn a_pinned_process_has_one_core() -> Result<()> {
    let core = *allowed_cores()?.last().unwrap();
    let mut command = shell("grep Cpus_allowed_list /proc/self/status | cut -f2");
    pin(&mut command, core);
    assert_eq!(Process::spawn(command)?.finish(LIMIT)?.stdout, format!("{core}\n"));
    Ok(())
}

#[test]
fn a_process_outlives_the_thread_that_started_it() -> Result<()> {
    let process = thread::spawn(|| Process::spawn(shell("sleep 0.2"))).join().unwrap()?;
    process.finish(LIMIT).map(drop)
}

#[test]
fn dropping_a_process_kills_its_children_too() -> Result<()> {
    child_dies_after(Process::spawn(shell("sleep 600 & echo child $! started; wait"))?, drop)
}

#[test]
fn a_process_dies_when_its_owner_is_killed() -> Result<()> {
    // The test runs itself as the owner. The owner's child has a group of its own, which the
    // signal to the owner's group does not reach.
    if env::var_os("RIG_TEST_OWNER").is_some() {
        let child = Process::spawn(shell("exec sleep 600"))?;
        println!("child {} started", child.id());
        return child.wait(LIMIT).map(drop);
    }
    let mut owner = Command::new(env::current_exe()?);
    owner.args(["--nocapture", "its_owner_is_killed"]).env("RIG_TEST_OWNER", "1");
    child_dies_after(Process::spawn(owner)?, drop)
}
