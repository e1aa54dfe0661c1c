//! The programs that `cargo xtask` runs to measure muslin. Each prints its figures as JSON.

mod beside_tcp;
mod cable;
mod footprint;
mod idle;
mod in_place;
mod instructions;
mod raw_floor;
mod rounds;
mod scaling;
mod timing;
mod windows;

use clap::Parser;
use muslin_hosted::element::ByteOrder;

/// The byte order that this machine does not have.
const FOREIGN: ByteOrder =
    if cfg!(target_endian = "big") { ByteOrder::Little } else { ByteOrder::Big };

/// The programs that `cargo xtask` runs to measure muslin.
#[derive(Parser)]
enum Program {
    /// What a link can do with no protocol
    RawFloor(raw_floor::Arguments),
    /// A feature at several sizes, as `fabric_perf` times it
    Rounds(rounds::Arguments),
    /// Windows over a group: conversion, mapped members and set-up
    Windows(windows::Arguments),
    /// The memory of an idle peer
    Footprint,
    /// How costs grow with peers and with waiting messages
    Scaling,
    /// The shares of muslin and TCP at a bottleneck
    BesideTcp,
    /// The processor time of an endpoint that waits
    Idle(idle::Arguments),
    /// Reading messages in place, beside copying them out
    InPlace,
    /// Work for callgrind to count
    Instructions(instructions::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::RawFloor(arguments) => raw_floor::run(&arguments),
        Program::Rounds(arguments) => rounds::run(&arguments),
        Program::Windows(arguments) => windows::run(arguments),
        Program::Footprint => footprint::run(),
        Program::Scaling => scaling::run(),
        Program::BesideTcp => beside_tcp::run(),
        Program::Idle(arguments) => idle::run(&arguments),
        Program::InPlace => in_place::run(),
        Program::Instructions(arguments) => instructions::run(&arguments),
    }
}
