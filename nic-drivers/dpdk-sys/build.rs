//! Compiles `shim/` against the system's DPDK into the shared object that the crate embeds.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

const SOURCES: [&str; 4] = ["shim/burst.c", "shim/control.c", "shim/memif.c", "shim/tap.c"];

const MISSING: &str = "DPDK 22.11 or later was not found. Install it (Debian and Ubuntu: \
    `apt install libdpdk-dev pkg-config`; Fedora: `dnf install dpdk-devel`), or leave DPDK out \
    with `--no-default-features`.";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-env-changed=PKG_CONFIG_PATH");
    println!("cargo::rerun-if-env-changed=PKG_CONFIG_LIBDIR");
    match compile() {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            println!("cargo::error={}", cause.replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn compile() -> Result<(), String> {
    // The pkg-config crate drops `-include` and `-march`, which DPDK's headers need.
    let pkg_config = |query| {
        run(Command::new("pkg-config").args([query, "libdpdk >= 22.11"]))
            .map_err(|cause| format!("{MISSING} ({cause})"))
    };
    let (cflags, libs) = (pkg_config("--cflags")?, pkg_config("--libs")?);
    // The inline functions belong to one ABI, so a new DPDK needs a new shim.
    println!("cargo::rerun-if-changed={}/libdpdk.pc", pkg_config("--variable=pcfiledir")?.trim());

    let out = env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?;
    let compiler = cc::Build::new().opt_level(3).debug(false).pic(true).try_get_compiler();
    run(compiler
        .map_err(|cause| cause.to_string())?
        .to_command()
        .args(["-shared", "-pthread", "-D_GNU_SOURCE", "-DALLOW_EXPERIMENTAL_API", "-o"])
        .arg(Path::new(&out).join("shim.so"))
        .args(cflags.split_whitespace())
        .args(SOURCES)
        .args(libs.split_whitespace())
        .arg("-ldl"))?;
    Ok(())
}

/// The command's output, or what it said when it failed.
fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|cause| format!("cannot run {program}: {cause}"))?;
    if !output.status.success() {
        return Err(format!("{program}: {}", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
