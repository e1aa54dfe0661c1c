//! This machine against 32-bit big-endian PowerPC, under user-mode QEMU.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use muslin_rig::{Namespace, Process};

const TARGET: &str = "powerpc-unknown-linux-gnu";
const EMULATOR: [&str; 3] = ["qemu-ppc", "-L", "/usr/powerpc-linux-gnu"];
const PATIENCE: Duration = Duration::from_secs(90);

/// Runs cargo on this package for PowerPC, unoptimised since building takes longer than running.
fn cross(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .args(["--package", env!("CARGO_PKG_NAME"), "--target", TARGET])
        .args(["--target-dir", env!("CARGO_TARGET_TMPDIR")])
        .args(["--config", "profile.dev.opt-level=0", "--config", "profile.dev.debug=false"])
        .env("CARGO_TARGET_POWERPC_UNKNOWN_LINUX_GNU_LINKER", "powerpc-linux-gnu-gcc")
        .env("CARGO_TARGET_POWERPC_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR.join(" "))
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{stdout}{stderr}");
    stdout.into_owned()
}

/// Tells `story` twice, with each machine as the target.
fn tell(story: &str) {
    static BUILT: LazyLock<String> = LazyLock::new(|| cross(&["build"]));
    LazyLock::force(&BUILT);
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(TARGET).join("debug/machine");
    for [emulated_role, native_role] in [["target", "initiator"], ["initiator", "target"]] {
        let namespace = Namespace::new().unwrap();
        let mut emulated = namespace.command(EMULATOR[0]);
        emulated.args(&EMULATOR[1..]).arg(&program).args([story, emulated_role]);
        let mut native = namespace.command(env!("CARGO_BIN_EXE_machine"));
        native.args([story, native_role]);

        let ends = [emulated, native].map(|command| Process::spawn(command).unwrap());
        match ends.map(|end| end.finish(PATIENCE).map(|output| output.stdout)) {
            [Ok(emulated), Ok(native)] => {
                assert_eq!([emulated, native], ["32-bit big-endian\n", "64-bit little-endian\n"]);
            }
            outcomes => panic!("with PowerPC as the {emulated_role}: {outcomes:#?}"),
        }
    }
}

#[test]
fn messages_of_every_form_keep_their_bytes_tags_and_data() {
    tell("messages");
}

#[test]
fn longs_change_width_and_byte_order() {
    tell("longs");
}

#[test]
fn floats_widen_exactly_and_round_only_when_asked() {
    tell("floats");
}

#[test]
fn records_with_unlike_padding_cross_many_datagrams() {
    tell("records");
}

#[test]
fn a_column_of_one_matrix_becomes_a_column_of_another() {
    tell("strides");
}

#[test]
fn what_does_not_fit_is_an_error_and_leaves_the_window_alone() {
    tell("misfits");
}

#[test]
fn atomics_compute_in_the_targets_own_form() {
    tell("atomics");
}

#[test]
fn describing_a_window_leaves_other_completions_in_order() {
    tell("completions");
}

#[test]
fn the_wire_format_is_the_same_on_powerpc() {
    let report = cross(&["test", "--test", "wire"]);
    assert!(report.contains("every_greeting_has_its_fixed_form ... ok"), "{report}");
}
