//! The programs that `cargo xtask` runs to measure muslin. Each prints one JSON object.

mod beside_tcp;
mod cable;
mod footprint;
mod idle;
mod in_place;
mod instructions;
mod raw_floor;
mod scaling;
mod timing;
mod windows;

use clap::Parser;

/// The programs that `cargo xtask` runs to measure muslin.
#[derive(Parser)]
enum Program {
    /// What a link can do with no protocol
    RawFloor(raw_floor::Arguments),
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
        Program::Windows(arguments) => windows::run(arguments),
        Program::Footprint => footprint::run(),
        Program::Scaling => scaling::run(),
        Program::BesideTcp => beside_tcp::run(),
        Program::Idle(arguments) => idle::run(&arguments),
        Program::InPlace => in_place::run(),
        Program::Instructions(arguments) => instructions::run(&arguments),
    }
}
