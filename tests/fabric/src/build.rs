//! Where things are kept, and compiling C.

use anyhow::{Context, Result, ensure};
use muslin_rig::checkout;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// The directory of everything that is installed or built.
pub(crate) fn products() -> Result<PathBuf> {
    let directory = checkout().join("target/fabric");
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// The C files in a `directory` of the checkout, of which there must be some.
pub fn c_files(directory: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(checkout().join(directory)).context(directory.to_owned())?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    ensure!(!files.is_empty(), "there are no C files in {directory}");
    files.sort();
    Ok(files)
}

/// Runs a `compiler` that has been given its inputs, and returns the program, called `name`.
/// A warning is an error.
pub fn compile(compiler: &mut Command, name: &str) -> Result<PathBuf> {
    // By renaming, so that another run that is starting the program never reads half a file.
    let scratch = tempfile::tempdir_in(products()?)?;
    let (fresh, program) = (scratch.path().join(name), products()?.join(name));
    run(compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&fresh))?;
    fs::rename(fresh, &program)?;
    Ok(program)
}

/// Runs a step of the set-up with the user's terminal.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
