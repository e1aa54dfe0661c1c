//! Gives each `TEST(name)` in `api/` a Rust test of that name, so that none can be left out.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=api");
    let mut modules = String::new();
    for file in fs::read_dir("api")? {
        let path = file?.path();
        let source = fs::read_to_string(&path)?;
        let tests: String = source
            .lines()
            .filter_map(|line| line.strip_prefix("TEST(")?.split_once(')'))
            .map(|(name, _)| format!("#[test] fn {name}() {{ super::passes({name:?}) }}\n"))
            .collect();
        if let (Some(module), false) = (path.file_stem(), tests.is_empty()) {
            writeln!(modules, "mod {} {{\n{tests}}}", module.display())?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("api.rs"), modules)?)
}
