//! `muslin info`: the capability table as text, JSON or Markdown. It opens nothing.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use muslin_core::PROTOCOL_VERSION;
use muslin_hosted::element::{AtomicOp, Scalar};
use muslin_hosted::link::{LinkSpec, OpenError};
use muslin_hosted::{Capabilities, Config, Feature, Limit};
use serde_json::{Value, json};

const HOSTED: Capabilities = Capabilities::of(&Config::HOSTED);
const FIRMWARE: Capabilities = Capabilities::of(&Config::FIRMWARE);

const EXAMPLES: &str = "\
Examples:
  muslin info
  muslin info --json | jq .limits.max_inject_bytes";

/// Print what an endpoint can do, and its limits, without opening anything
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// `udp`, or `dpdk:` and a device, which need not exist
    #[arg(long, default_value_t)]
    link: LinkSpec,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Print the page docs/capabilities.md
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(Arguments { link, json, markdown }: &Arguments, out: &mut impl Write) -> Result<()> {
    ensure!(cfg!(feature = "dpdk") || !matches!(link, LinkSpec::Dpdk(_)), OpenError::NoDpdk);
    Ok(match (json, markdown) {
        (true, _) => writeln!(out, "{}", as_json(link)),
        (_, true) => write_markdown(out),
        _ => write_text(link, out),
    }?)
}

fn scalars_for(op: AtomicOp) -> Vec<&'static str> {
    let valid = Scalar::ALL.into_iter().filter(|&scalar| HOSTED.supports_atomic(op, scalar));
    valid.map(Scalar::name).collect()
}

fn yes_or_no(feature: Feature) -> &'static str {
    if HOSTED.supports(feature) { "yes" } else { "no" }
}

fn as_json(link: &LinkSpec) -> Value {
    let features = Feature::ALL.iter().map(|&feature| (feature.name(), HOSTED.supports(feature)));
    let limits = Limit::ALL.iter().map(|&limit| (limit.name(), HOSTED.limit(limit)));
    let atomics = AtomicOp::ALL.map(|op| (op.name(), scalars_for(op)));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "protocol_version": PROTOCOL_VERSION,
        "link": link.to_string(),
        "features": Value::from_iter(features),
        "limits": Value::from_iter(limits),
        "atomics": Value::from_iter(atomics),
    })
}

fn write_text(link: &LinkSpec, out: &mut impl Write) -> io::Result<()> {
    let version = env!("CARGO_PKG_VERSION");
    writeln!(out, "muslin {version}, protocol version {PROTOCOL_VERSION}, link {link}")?;
    writeln!(out, "\nFeatures")?;
    for &feature in Feature::ALL {
        writeln!(out, "  {:<20}{:<5}{}", feature.name(), yes_or_no(feature), feature.summary())?;
    }
    writeln!(out, "\nLimits")?;
    for &limit in Limit::ALL {
        writeln!(out, "  {:<20}{:>19}  {}", limit.name(), HOSTED.limit(limit), limit.summary())?;
    }
    writeln!(out, "\nAtomics")?;
    for op in AtomicOp::ALL {
        writeln!(out, "  {:<20}{}", op.name(), scalars_for(op).join(" "))?;
    }
    Ok(())
}

const INTRODUCTION: &str = "\
# Capabilities

`muslin info --markdown` prints this page from the capability table. Programs read the same table
with `Capabilities::of(&config)`, before they open anything. It is the same on every link.

## Features

These are with the default cargo features, `atomics` and `layouts`, and with `keyed`.

| Feature | Supported | Meaning |
|---|---|---|";

const LIMITS: &str = "
## Limits

The columns are for `Config::HOSTED` and `Config::FIRMWARE`.

| Limit | Hosted | Firmware | Meaning |
|---|--:|--:|---|";

fn write_markdown(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{INTRODUCTION}")?;
    for &feature in Feature::ALL {
        writeln!(out, "| `{}` | {} | {} |", feature.name(), yes_or_no(feature), feature.summary())?;
    }
    writeln!(out, "{LIMITS}")?;
    for &limit in Limit::ALL {
        // By its name, this number is right for machines of every width.
        let [hosted, firmware] = [HOSTED, FIRMWARE].map(|table| match table.limit(limit) {
            value if value == isize::MAX.unsigned_abs() => "`isize::MAX`".into(),
            value => value.to_string(),
        });
        writeln!(out, "| `{}` | {hosted} | {firmware} | {} |", limit.name(), limit.summary())?;
    }
    writeln!(out, "\n## Atomics\n\n| Operation | Types |\n|---|---|")?;
    for op in AtomicOp::ALL {
        writeln!(out, "| `{}` | {} |", op.name(), scalars_for(op).join(" "))?;
    }
    Ok(())
}
