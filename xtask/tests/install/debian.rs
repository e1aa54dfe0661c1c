//! The package that `cargo xtask dist` makes, installed where only this check sees it.

use crate::support::{PATIENCE, builder, run, take_turn, transfer};
use anyhow::Result;
use muslin_rig::{Namespace, Pair, Process};
use rustix::mount::{MountFlags, mount};
use std::ffi::CString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use tempfile::TempDir;

/// A root that has only the package's files, and this machine's record of what is installed.
struct Root(TempDir);

impl Root {
    /// dpkg refuses the package unless this machine meets its `Depends`.
    fn install(package: &str) -> Result<Self> {
        let root = tempfile::tempdir()?;
        let database = root.path().join("var/lib/dpkg");
        for directory in ["info", "updates"] {
            fs::create_dir_all(database.join(directory))?;
        }
        for file in ["status", "info/format"] {
            fs::copy(format!("/var/lib/dpkg/{file}"), database.join(file))?;
        }
        let mut dpkg = Command::new("fakeroot");
        // In a user namespace root has no id, and a real `chown` to it is an error.
        dpkg.env("FAKEROOTDONTTRYCHOWN", "1");
        dpkg.args(["dpkg", "--force-bad-path", "--log=/dev/null", "--root"]).arg(root.path());
        run(dpkg, &[&"--install", &package])?;
        Ok(Self(root))
    }

    /// A command with no variable but the path, whose own mount namespace has the files in /usr.
    fn command(&self, host: &Namespace, program: &str) -> Command {
        let layers = format!("lowerdir={}/usr:/usr", self.0.path().display());
        let layers = CString::new(layers).expect("a path has no NUL");
        let mut command = host.command_with_sysfs(program);
        command.env_clear().env("PATH", "/usr/bin");
        // SAFETY: between fork and exec the hook makes one system call and does not allocate.
        unsafe {
            command.pre_exec(move || {
                Ok(mount(c"overlay", c"/usr", c"overlay", MountFlags::RDONLY, &*layers)?)
            })
        };
        command
    }
}

#[test]
fn after_the_debian_package_libfabric_finds_the_provider_with_no_variable_set() -> Result<()> {
    let _turn = take_turn()?;
    let elsewhere = tempfile::tempdir()?;
    let xtask = builder(env!("CARGO_BIN_EXE_xtask"), elsewhere.path());
    let package = run(xtask, &[&"dist", &"--debug"])?;
    let package = package.trim_end();

    let field = |name: &str| run(Command::new("dpkg-deb"), &[&"--field", &package, &name]);
    let (depends, recommends) = (field("Depends")?, field("Recommends")?);
    assert!(depends.contains("libc6 (>= ") && depends.contains("libfabric1"), "{depends}");
    assert!(!depends.contains("librte") && !depends.contains("dpdk"), "{depends}");
    for name in recommends.split(',').filter_map(|relation| relation.split_whitespace().next()) {
        // libdpdk-dev brings every library and driver, so a name that dpkg lacks is misspelt.
        if name != "dpdk" {
            run(Command::new("dpkg-query"), &[&"--status", &name])?;
        }
    }
    assert!(recommends.contains("librte-eal") && recommends.contains("librte-net-tap"));

    let (root, pair) = (Root::install(package)?, Pair::veth()?);
    for file in [
        "bash-completion/completions/muslin",
        "fish/vendor_completions.d/muslin.fish",
        "zsh/vendor-completions/_muslin",
        "doc/muslin/copyright",
        "doc/muslin/docs/install.md",
    ] {
        let text = fs::read_to_string(root.0.path().join("usr/share").join(file))?;
        assert!(text.contains("muslin"), "{file} is {text:?}");
    }
    let (server, client) = (pair.server.namespace(), pair.client.namespace());
    let header = ["-fsyntax-only", "-include", "rdma/fi_ext_muslin.h", "-xc", "/dev/null"];
    run(root.command(client, "cc"), &header.each_ref().map(|word| word as _))?;
    let info = run(root.command(client, "fi_info"), &[&"-p", &"muslin"])?;
    assert!(info.contains("provider: muslin"), "{info}");

    let pingpong = |host| {
        let mut command = root.command(host, "fi_pingpong");
        command.args(["-p", "muslin", "-e", "rdm", "-c", "-S", "65536", "-I", "10"]);
        command
    };
    let serving = Process::spawn(pingpong(server))?;
    server.wait_for_listener(47592)?;
    let report = run(pingpong(client), &[&Pair::SERVER.to_string()])?;
    assert!(report.contains("=10"), "{report}");
    serving.finish(PATIENCE)?;
    transfer(|host| root.command(host, "muslin"), true)
}
