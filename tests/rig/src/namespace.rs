//! An anonymous network namespace, and running code inside it.

use crate::wait::{PATIENCE, wait_until};
use crate::{Bridge, Interface, Process};
use anyhow::{Context, Result};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{env, io, panic, process};

/// A private network stack. It lasts while a clone, a socket or a process refers to it.
#[derive(Clone, Debug)]
pub struct Namespace(Arc<File>);

impl Namespace {
    /// Makes a namespace whose only interface is `lo`, which is up.
    pub fn new() -> Result<Self> {
        let handle = on_own_thread(|| {
            // SAFETY: only `FILES` is unsound to unshare, and it is not among the flags.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?;
            File::open("/proc/thread-self/ns/net")
        })
        .context("cannot make a network namespace; `cargo xtask` arranges the privilege")?;
        let namespace = Self(Arc::new(handle));
        namespace.interface("lo").up()?;
        Ok(namespace)
    }

    /// Runs `work` inside the namespace and returns its result. A socket opened there stays
    /// there, whichever thread uses it afterwards; so do threads started there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_own_thread(|| self.enter_for(work))
    }

    /// Starts a thread inside the namespace.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let namespace = self.clone();
        thread::spawn(move || namespace.enter_for(work))
    }

    /// A command that will run inside the namespace; start it with [`Process::spawn`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let namespace = self.clone();
        let mut command = Command::new(program);
        // SAFETY: between fork and exec the hook makes one system call and does not allocate.
        unsafe { command.pre_exec(move || namespace.enter()) };
        command
    }

    /// Like [`command`](Self::command), for a program that finds interfaces in `/sys/class/net`,
    /// which otherwise lists the host's.
    pub fn command_with_sysfs(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        // SAFETY: between fork and exec the hook makes only system calls, with static strings.
        // It does not unshare `FILES`.
        unsafe {
            command.pre_exec(|| {
                unshare_unsafe(UnshareFlags::NEWNS)?;
                mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
                Ok(mount(c"sysfs", c"/sys", c"sysfs", MountFlags::empty(), None)?)
            })
        };
        command
    }

    /// Runs a network tool (`ip`, `tc`, `nft`, …) inside the namespace and returns its stdout.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Result<String> {
        // Debian leaves the `sbin` directories out of an ordinary user's path.
        let mut path = env::var_os("PATH").unwrap_or_default();
        path.push(":/usr/sbin:/sbin");
        let mut command = self.command(program);
        command.args(arguments).env("PATH", path);
        Ok(Process::spawn(command)?.finish(PATIENCE)?.stdout)
    }

    /// A path by which other programs, such as `nsenter`, can name the namespace while it is held.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }

    /// Refers to the interface `name`, which need not exist yet.
    pub fn interface(&self, name: &str) -> Interface {
        Interface::new(self.clone(), name)
    }

    /// Joins this namespace to `other` (or to itself) by a veth pair, up and with carrier.
    pub fn veth(&self, name: &str, other: &Self, other_name: &str) -> Result<[Interface; 2]> {
        let there = other.path();
        let near = ["link", "add", "name", name, "type", "veth"];
        self.tool("ip", &[&near[..], &["peer", "name", other_name, "netns", &there]].concat())?;
        let ends = [self.interface(name), other.interface(other_name)];
        ends.iter().try_for_each(Interface::up)?;
        ends.iter().try_for_each(Interface::wait_for_carrier)?;
        Ok(ends)
    }

    /// Makes a tap, up, for a program such as QEMU to open by name. DPDK makes its own taps: see
    /// [`Interface::wait_until_present`].
    pub fn tap(&self, name: &str) -> Result<Interface> {
        self.tool("ip", &["tuntap", "add", "dev", name, "mode", "tap"])?;
        let tap = self.interface(name);
        tap.up()?;
        Ok(tap)
    }

    /// Makes a bridge, up and without ports.
    pub fn bridge(&self, name: &str) -> Result<Bridge> {
        self.tool("ip", &["link", "add", "name", name, "type", "bridge"])?;
        let bridge = self.interface(name);
        bridge.up()?;
        Ok(Bridge::new(bridge))
    }

    /// Whether a kernel socket, TCP or UDP, listens on `port`.
    pub fn has_listener(&self, port: u16) -> Result<bool> {
        Ok(!self.tool("ss", &["-Hlntu", &format!("sport = :{port}")])?.is_empty())
    }

    /// Waits until [`has_listener`](Self::has_listener) holds.
    pub fn wait_for_listener(&self, port: u16) -> Result<()> {
        wait_until(&format!("a listener on port {port}"), PATIENCE, || self.has_listener(port))
    }

    fn enter(&self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?)
    }

    fn enter_for<T>(&self, work: impl FnOnce() -> T) -> T {
        self.enter().expect("whoever could make a namespace can enter it");
        work()
    }
}

/// A thread's namespace is its own, so changing it there leaves the caller's alone.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|why| panic::resume_unwind(why))
}
