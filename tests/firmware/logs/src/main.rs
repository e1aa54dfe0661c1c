//! `logs IMAGE LOG`: prints the whole `defmt` frames that IMAGE has so far written to LOG.

use anyhow::{Context, Result, bail};
use defmt_decoder::{DecodeError, Table};
use std::{env, fs};

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [image, log] = &arguments[..] else { bail!("usage: logs IMAGE LOG") };
    let read = |path| fs::read(path).with_context(|| format!("cannot read {path:?}"));
    let table = Table::parse(&read(image)?)?.context("the image has no defmt table")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(&read(log)?);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display(false)),
            Err(DecodeError::UnexpectedEof) => return Ok(()),
            Err(DecodeError::Malformed) => println!("(a damaged frame)"),
        }
    }
}
