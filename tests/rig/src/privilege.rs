//! Gaining the right to make namespaces while staying the same user.

use rustix::process::{getgid, getuid};
use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

const USER_NAMESPACE: [&str; 3] = ["--user", "--map-current-user", "--keep-caps"];
const CAPABILITIES: &str = "+sys_admin,+net_admin,+net_raw";

/// How a program comes by the right to make namespaces. The user never changes, so whatever the
/// program writes is theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    /// This process has it, and its children inherit it.
    Held,
    /// From a user namespace, which needs no root.
    UserNamespace,
    /// From `sudo`, where user namespaces are restricted, as on Ubuntu since 24.04.
    Sudo,
}

impl Privilege {
    /// The least intrusive way that works here.
    pub fn available() -> Self {
        let works = |way: Self| {
            let probe = way.command("unshare").args(["--net", "true"]).output();
            probe.is_ok_and(|output| output.status.success())
        };
        [Self::Held, Self::UserNamespace].into_iter().find(|&way| works(way)).unwrap_or(Self::Sudo)
    }

    /// A command that runs `program` so that it can make namespaces.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        match self {
            Self::Held => Command::new(program),
            Self::UserNamespace => {
                let mut command = Command::new("unshare");
                command.args(USER_NAMESPACE).arg("--").arg(program);
                command
            }
            Self::Sudo => {
                // sudo replaces the path even when it preserves the environment.
                let mut path = OsString::from("PATH=");
                path.push(env::var_os("PATH").unwrap_or_default());
                let mut command = Command::new("sudo");
                command
                    .args(["--preserve-env", "setpriv", "--init-groups"])
                    .arg(format!("--reuid={}", getuid().as_raw()))
                    .arg(format!("--regid={}", getgid().as_raw()))
                    .args(["--inh-caps", CAPABILITIES, "--ambient-caps", CAPABILITIES])
                    .args([OsStr::new("env"), &path, program.as_ref()]);
                command
            }
        }
    }
}

/// A command that runs `program` by the [available](Privilege::available) way, so that
/// it can make namespaces. It says so when that way is `sudo`.
pub fn privileged(program: impl AsRef<OsStr>) -> Command {
    let way = Privilege::available();
    if way == Privilege::Sudo {
        eprintln!("User namespaces are restricted here; using sudo to make private networks.");
    }
    way.command(program)
}
