//! The appliance's commands and telemetry, from a C program through libfabric.

use anyhow::Result;
use muslin_emulator::{APPLIANCES, PATIENCE, Site};
use muslin_fabric::{Provider, c_files};
use muslin_rig::Process;

#[test]
fn a_c_program_sets_channels_and_reads_them_in_its_own_layout() -> Result<()> {
    let provider = Provider::installed()?;
    let program = provider.compile("console", &c_files("tests/firmware/host")?)?;
    for appliance in APPLIANCES {
        let site = Site::new(appliance)?;
        let console = |channel, millivolts| {
            let mut console = site.host.command(&program);
            console.args([Site::HOST, &Site::BOARD.ip().to_string(), channel, millivolts]);
            provider.select(&mut console);
            Process::spawn(console)
        };
        console("5", "3300")?.finish(PATIENCE)?;
        let table = console("5", "-1250")?.finish(PATIENCE)?.stdout;
        assert!(table.contains("channel 5: -1250 mV (-1.250 V), changes: 2,"), "{table}");
        assert!(
            table.ends_with("channel 7: 0 mV (0.000 V), changes: 0, the last at 0 ns\n"),
            "{table}"
        );
        let refused = console("8", "1")?.wait(PATIENCE)?;
        assert!(refused.stderr.contains("has no channel 8"), "{refused:?}");
    }
    Ok(())
}
