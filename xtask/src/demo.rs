//! `cargo xtask demo`: the `metadata` example's server and clients, on a private network.

use crate::arguments::WrongCall;
use crate::setup;
use crate::shell::Run;
use crate::workspace::{self, Workspace};
use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use muslin_rig::{Bridge, Namespace, Privilege, Process};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{self, Command};
use std::time::Duration;
use std::{env, iter};
use tempfile::NamedTempFile;

const CLIENTS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(60);
/// Longer than an endpoint takes to close.
const CLOSING: Duration = Duration::from_secs(3);

/// Names the built example, to the run of this task that has the right to make namespaces.
const BUILT: &str = "MUSLIN_DEMO_PROGRAM";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Link {
    /// DPDK taps on a bridge
    #[value(alias = "tap")]
    Dpdk,
    /// Kernel sockets, which need neither root nor DPDK
    Udp,
}

#[derive(clap::Args)]
pub struct Task {
    /// The file that the server pulls; without one, the `cargo` program
    #[arg(allow_hyphen_values = true)]
    file: Option<PathBuf>,
    /// Where to keep the pulled copy
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    out: Option<PathBuf>,
    /// What carries the traffic: `dpdk` (taps), or `udp`, which needs neither root nor DPDK
    #[arg(long, default_value = "dpdk", value_parser = |text: &str| Link::from_str(text.trim(), true))]
    link: Link,
    /// Build without full optimisation, which is sooner done
    #[arg(long)]
    debug: bool,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let file = readable(self.file.as_deref().unwrap_or(Path::new(env!("CARGO"))))?;
        let out = self.out.as_deref().map(|out| Out::prepare(out, &file)).transpose()?;
        let Some(program) = env::var_os(BUILT) else {
            // That was only to fail before the build. The next run prepares its own.
            drop(out);
            return self.build_and_run_again();
        };
        let network = Network::new(self.link, program.into())?;
        let (mut stdout, size) = (io::stdout(), fs::metadata(&file)?.len());
        writeln!(stdout, "A metadata server and {CLIENTS} clients, {network}.")?;
        writeln!(stdout, "The server will pull {file:?}, of {size} bytes.")?;
        let reports = network.run(&file, out.as_ref().map_or(Ok(None), Out::open)?.as_ref())?;
        let kept = out.map(Out::keep).transpose()?;

        for (number, report) in reports.iter().enumerate() {
            let name = if number == 0 { "server".into() } else { format!("client {number}") };
            report.lines().try_for_each(|line| writeln!(stdout, "{name:>8}: {line}"))?;
        }
        writeln!(stdout, "The digests agree{}.", kept.unwrap_or_default())?;
        Ok(writeln!(stdout, "The source is in hosted-shim/examples/metadata/.")?)
    }

    /// Builds without privilege, and then takes what it needs.
    fn build_and_run_again(&self) -> Result<()> {
        let mut build = workspace::cargo("build");
        build.args(["--package=muslin-hosted", "--example=metadata"]);
        build.args((!self.debug).then_some("--release"));
        let mut again = match self.link {
            Link::Dpdk => {
                setup::packages(&[setup::NETWORK, setup::DPDK].concat())?;
                build.run()?;
                muslin_rig::privileged(env::current_exe()?)
            }
            Link::Udp => {
                build.arg("--no-default-features").run()?;
                match Privilege::available() {
                    Privilege::Sudo => Command::new(env::current_exe()?),
                    way => way.command(env::current_exe()?),
                }
            }
        };
        let profile = if self.debug { "debug" } else { "release" };
        let program = Workspace::load()?.target_directory.join(profile).join("examples/metadata");
        Err(again.args(env::args_os().skip(1)).env(BUILT, program).exec().into())
    }
}

/// The absolute path of `file`, if it is a file that can be read.
fn readable(file: &Path) -> Result<PathBuf> {
    if file.as_os_str().as_encoded_bytes().starts_with(b"-") && !file.exists() {
        bail!(WrongCall(format!("{file:?} is neither an option nor a file; try --help")));
    }
    let check = || {
        let found = fs::metadata(file)?;
        ensure!(!found.is_dir(), "it is a directory");
        ensure!(found.is_file(), "it is not a regular file");
        File::open(file)?;
        Ok(fs::canonicalize(file)?)
    };
    check().with_context(|| format!("cannot read {file:?}"))
}

/// Where the pulled copy goes.
enum Out {
    /// Nowhere, since the original is there already.
    Original,
    /// Straight into a device or a pipe.
    Stream(PathBuf),
    /// Beside its final place, which changes only once the copy is whole and checked.
    Staged(NamedTempFile, PathBuf),
}

impl Out {
    fn prepare(out: &Path, file: &Path) -> Result<Self> {
        let prepare = || {
            let original = fs::metadata(file)?;
            let (place, permissions) = match fs::metadata(out) {
                Ok(old) if (old.dev(), old.ino()) == (original.dev(), original.ino()) => {
                    return Ok(Self::Original);
                }
                Ok(old) if old.is_dir() => bail!("it is a directory"),
                Ok(old) if !old.is_file() => return Ok(Self::Stream(path::absolute(out)?)),
                Ok(old) => {
                    File::options().write(true).open(out)?;
                    (fs::canonicalize(out)?, old.permissions())
                }
                Err(_) if out.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                    bail!("there is no such directory")
                }
                Err(_) => (path::absolute(out)?, original.permissions()),
            };
            let staged = tempfile::Builder::new()
                .prefix("muslin-demo-unfinished-")
                .permissions(Permissions::from_mode(permissions.mode() & 0o777 | 0o600))
                .tempfile_in(place.parent().context("it has no directory")?)?;
            Ok(Self::Staged(staged, place))
        };
        prepare().with_context(|| format!("cannot write {out:?}"))
    }

    fn open(&self) -> Result<Option<File>> {
        Ok(match self {
            Self::Original => None,
            Self::Stream(path) => {
                Some(File::create(path).with_context(|| format!("cannot write {path:?}"))?)
            }
            Self::Staged(staged, _) => Some(staged.reopen()?),
        })
    }

    /// Puts the copy in its place, and ends a sentence about it.
    fn keep(self) -> Result<String> {
        let place = match self {
            Self::Original => return Ok("; --out is the file itself, which is untouched".into()),
            Self::Stream(place) => place,
            Self::Staged(staged, place) => {
                staged.as_file().sync_all()?;
                staged.persist(&place).with_context(|| format!("cannot write {place:?}"))?;
                place
            }
        };
        Ok(format!(", and the copy went to {place:?}"))
    }
}

/// Where the example's processes run.
struct Network {
    program: PathBuf,
    /// Without one, they use the host's loopback.
    namespace: Option<Namespace>,
    /// Joins their taps. Without one, they use the `udp` link.
    bridge: Option<Bridge>,
}

impl Network {
    fn new(link: Link, program: PathBuf) -> Result<Self> {
        if link == Link::Udp {
            return Ok(Self { program, namespace: Namespace::new().ok(), bridge: None });
        }
        let namespace = Namespace::new()?;
        Ok(Self { program, bridge: Some(namespace.bridge("switch")?), namespace: Some(namespace) })
    }

    /// What the server printed, and then each client.
    fn run(&self, file: &Path, out: Option<&File>) -> Result<Vec<String>> {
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
