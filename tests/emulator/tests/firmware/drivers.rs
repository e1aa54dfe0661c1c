//! The bare-metal drivers on QEMU's devices.

use anyhow::Result;
use muslin_emulator::{Device, Guest, Image, PATIENCE, cargo};
use muslin_rig::Namespace;

/// Runs the conformance image, whose frames a bridge sends straight back, and returns its log.
fn conform(device: Device) -> Result<String> {
    let namespace = Namespace::new()?;
    namespace.tap("tap0")?.set_mtu(9004)?;
    let tap = namespace.bridge("switch")?.attach("tap0")?;
    namespace.tool("bridge", &["link", "set", "dev", "tap0", "hairpin", "on"])?;

    let log = Guest::boot(Image::Conformance, device, &tap)?.finish(PATIENCE)?;
    println!("conformance on {device:?}:\n{log}");
    assert!(log.contains("1518 bytes passed") && log.contains("9018 bytes passed"), "{log}");
    assert!(!log.contains("offloaded: 0"), "{log}");
    Ok(log)
}

fn virtio_conforms(modern: bool, mergeable: bool, header: usize) -> Result<()> {
    let log = conform(Device::Virtio { modern, mergeable })?;
    assert!(log.contains(&format!("header is {header} bytes")), "{log}");
    Ok(())
}

#[test]
fn modern_virtio_conforms() -> Result<()> {
    virtio_conforms(true, true, 12)
}

#[test]
fn modern_virtio_conforms_without_mergeable_buffers() -> Result<()> {
    virtio_conforms(true, false, 12)
}

#[test]
fn legacy_virtio_conforms() -> Result<()> {
    virtio_conforms(false, true, 12)
}

#[test]
fn legacy_virtio_conforms_with_a_short_header_without_mergeable_buffers() -> Result<()> {
    virtio_conforms(false, false, 10)
}

#[test]
fn the_e1000_conforms() -> Result<()> {
    conform(Device::E1000).map(drop)
}

#[test]
fn the_e1000e_conforms_and_verifies_checksums() -> Result<()> {
    let log = conform(Device::E1000e)?;
    assert!(!log.contains("verified: 0"), "{log}");
    Ok(())
}

#[test]
fn no_poll_path_links_a_panic_and_adding_one_is_noticed() -> Result<()> {
    let link = |features| {
        cargo("build").args(["--release", "--package=panic-free", "--features", features]).output()
    };
    let (clean, canary) = (link("")?, link("canary")?);
    assert!(clean.status.success(), "{}", String::from_utf8_lossy(&clean.stderr));
    let complaint = String::from_utf8_lossy(&canary.stderr);
    assert!(complaint.contains("undefined symbol: a_poll_path_can_panic"), "{complaint}");
    Ok(())
}
