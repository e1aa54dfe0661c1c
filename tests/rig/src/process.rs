//! A child process that has its output kept, a time limit, and no way to outlive its owner.

use crate::wait::wait_until;
use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, Signal};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

/// How a process ended and what it wrote.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// A running child. Dropping this kills the child and its process group; the death of this
/// process, even by `SIGKILL`, kills the child.
#[derive(Debug)]
pub struct Process {
    /// Reaped only by `end`, so until then its id, which is also its group's, cannot be reused.
    child: Child,
    reaped: bool,
    /// Readable once the child has exited.
    pidfd: OwnedFd,
    command_line: String,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts `command` with no input, keeping its output.
    pub fn spawn(mut command: Command) -> Result<Self> {
        let command_line = format!("{command:?}");
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        command.stdin(Stdio::null()).stdout(stdout.0.try_clone()?).stderr(stderr.0.try_clone()?);
        let child = spawn_mortal(command).with_context(|| format!("cannot run {command_line}"))?;
        let pidfd = process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        Ok(Self { child, reaped: false, pidfd, command_line, stdout, stderr })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What the process has written to its standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// What the process has written to its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Stops the process where it is, until [`resume`](Self::resume).
    pub fn pause(&self) -> Result<()> {
        Ok(process::pidfd_send_signal(&self.pidfd, Signal::STOP)?)
    }

    /// Lets a paused process go on.
    pub fn resume(&self) -> Result<()> {
        Ok(process::pidfd_send_signal(&self.pidfd, Signal::CONT)?)
    }

    /// Whether the process has exited, or does within `limit`.
    pub fn exits_within(&self, limit: Duration) -> Result<bool> {
        let limit = limit.try_into()?;
        let mut exit = [PollFd::new(&self.pidfd, PollFlags::IN)];
        Ok(retry_on_intr(|| poll(&mut exit, Some(&limit)))? > 0)
    }

    /// Waits until the process has written `text` to either stream; fails if it exits first.
    pub fn wait_for_output(&self, text: &str, limit: Duration) -> Result<()> {
        wait_until(&format!("the output {text:?}"), limit, || {
            let exited = self.exits_within(Duration::ZERO)?;
            let seen = self.stdout().contains(text) || self.stderr().contains(text);
            ensure!(seen || !exited, "it exited without writing {text:?}");
            Ok(seen)
        })
        .with_context(|| self.to_string())
    }

    /// Waits for the process to exit with any status. After `limit`, kills it and fails.
    pub fn wait(mut self, limit: Duration) -> Result<Output> {
        self.output(limit)
    }

    /// Like [`wait`](Self::wait), and fails, quoting the output, unless the status is 0.
    pub fn finish(mut self, limit: Duration) -> Result<Output> {
        let output = self.output(limit)?;
        ensure!(output.status.success(), "{} from {self}", output.status);
        Ok(output)
    }

    fn output(&mut self, limit: Duration) -> Result<Output> {
        if !self.exits_within(limit)? {
            bail!("still running after {limit:?}: {self}");
        }
        Ok(Output { status: self.end()?, stdout: self.stdout(), stderr: self.stderr() })
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        if !self.reaped {
            self.reaped = true;
            // The group is empty if the child has left it, so the child gets its own signal.
            let _ = process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            self.child.kill()?;
        }
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A child that cannot be signalled is beyond our reach, and drop has nobody to tell.
        let _ = self.end();
    }
}

/// The command line and the output so far, for a failure's message.
impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}{}", self.command_line, self.stdout(), self.stderr())
    }
}

/// Starts a child, in a group of its own, that the kernel kills when this process ends.
fn spawn_mortal(mut command: Command) -> Result<Child> {
    type Request = (Command, mpsc::Sender<io::Result<Child>>);
    // The kernel sends the death signal when the parent *thread* ends, so this one never does.
    static PARENT: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (requests, inbox) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, reply) in inbox {
                reply.send(command.spawn()).expect("the caller waits for the reply");
            }
        });
        requests
    });

    let owner = process::getpid();
    // SAFETY: between fork and exec the hook makes two system calls and does not allocate.
    unsafe {
        command.process_group(0).pre_exec(move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            let orphaned = process::getppid() != Some(owner);
            if orphaned { Err(Errno::SRCH.into()) } else { Ok(()) }
        })
    };
    let (reply, child) = mpsc::channel();
    PARENT.send((command, reply)).expect("the parent thread never ends");
    Ok(child.recv()??)
}

/// An output stream, kept in memory. Unlike a pipe it never fills, so it needs no reader.
#[derive(Debug)]
struct Capture(File);

impl Capture {
    fn new() -> Result<Self> {
        let file = memfd_create("output", MemfdFlags::CLOEXEC)?;
        // Several processes may share the stream, and must not overwrite each other.
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self(file.into()))
    }

    fn text(&self) -> String {
        let read = || {
            let mut bytes = vec![0; self.0.metadata()?.len() as usize];
            self.0.read_exact_at(&mut bytes, 0).map(|()| bytes)
        };
        String::from_utf8_lossy(&read().expect("a file in memory can be read")).into_owned()
    }
}
