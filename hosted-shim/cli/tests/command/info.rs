//! `muslin info`.

use anyhow::Result;
use muslin_hosted::{Capabilities, Config, Feature, Limit};
use muslin_rig::Namespace;

use crate::support::{objects, succeed};

#[test]
fn text_and_json_hold_the_whole_capability_table() -> Result<()> {
    let host = Namespace::new()?;
    let (text, json) = (succeed(&host, "info")?.stdout, &objects(&host, "info")?[0]);
    let table = Capabilities::of(&Config::HOSTED);
    for &feature in Feature::ALL {
        assert_eq!(json["features"][feature.name()], table.supports(feature));
        assert!(text.contains(feature.summary()), "{text}");
    }
    for &limit in Limit::ALL {
        assert_eq!(json["limits"][limit.name()], table.limit(limit));
        assert!(text.contains(&format!(" {}  {}", table.limit(limit), limit.summary())), "{text}");
    }
    let has_floats = |op: &str| json["atomics"][op].as_array().unwrap().contains(&"f64".into());
    assert!(has_floats("sum") && !has_floats("bit-xor"));
    Ok(())
}

#[cfg(feature = "dpdk")]
#[test]
fn the_device_is_not_opened() -> Result<()> {
    let json = &objects(&Namespace::new()?, "info --link dpdk:net_af_packet0,iface=absent")?[0];
    assert_eq!(json["link"], "dpdk:net_af_packet0,iface=absent");
    Ok(())
}

#[test]
fn the_page_of_capabilities_is_current() -> Result<()> {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/capabilities.md");
    assert_eq!(
        std::fs::read_to_string(page)?,
        succeed(&Namespace::new()?, "info --markdown")?.stdout,
        "run `cargo run -p muslin -- info --markdown > docs/capabilities.md`"
    );
    Ok(())
}
