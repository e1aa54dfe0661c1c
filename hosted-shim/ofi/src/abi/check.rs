//! Has the C compiler check every constant and field against the installed headers.

use std::io::Write;
use std::process::{Command, Stdio};

const HEADERS: &[&str] =
    &["fi_atomic", "fi_cm", "fi_collective", "fi_ext_muslin", "fi_tagged", "providers/fi_log"];

/// A C expression, and the value that the Rust side gives it.
pub struct Fact {
    pub expression: String,
    pub value: i64,
    /// The first version of the headers that has it, as 100 × major + minor.
    pub since: u32,
}

impl Fact {
    pub fn of_field(names: (&str, &str), (offset, size): (usize, usize), since: u32) -> [Self; 2] {
        let (record, field) = (names.0, names.1.trim_start_matches("r#"));
        [
            (format!("offsetof(struct {record}, {field})"), offset),
            (format!("sizeof(((struct {record} *)0)->{field})"), size),
        ]
        .map(|(expression, value)| Self { expression, value: value as i64, since })
    }
}

fn compiles(facts: impl IntoIterator<Item = Fact>) -> Result<(), String> {
    let mut source: String =
        HEADERS.iter().map(|name| format!("#include <rdma/{name}.h>\n")).collect();
    for Fact { expression, value, since } in facts {
        source += &format!(
            "#if FI_MAJOR_VERSION * 100 + FI_MINOR_VERSION >= {since}\n\
             _Static_assert((int64_t)({expression}) == {value}, \"{expression} is not {value}\");\n\
             #endif\n"
        );
    }
    let mut compiler = Command::new("cc")
        .args([
            "-fsyntax-only",
            "-w",
            "-xc",
            "-I",
            concat!(env!("CARGO_MANIFEST_DIR"), "/include"),
            "-",
        ])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("a C compiler is installed");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn every_constant_and_field_is_as_the_installed_headers_say() {
    let facts = [super::constants::facts(), super::records::facts(), super::tables::facts()];
    compiles(facts.into_iter().flatten()).unwrap_or_else(|errors| panic!("{errors}"));
}

#[test]
fn a_misplaced_field_is_noticed() {
    let errors = compiles(Fact::of_field(("fi_info", "caps"), (0, 8), 0)).unwrap_err();
    assert!(errors.contains("offsetof(struct fi_info, caps) is not 0"), "{errors}");
}
