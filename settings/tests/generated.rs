//! The reference table and Python's arguments are those of the definitions. `GPULOG_BLESS=1` writes them.

use gpulog_settings::{ALL, Kind, Scope, Setting, taken_by};
use std::path::Path;
use std::{env, fs};

/// Holds the text between `start` and the next `end` in a file of the workspace to `expected`.
fn assert_between(file: &str, start: &str, end: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    let text = fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(start).unwrap_or_else(|| panic!("{file} lacks {start:?}"));
    let (found, after) = rest.split_once(end).unwrap_or_else(|| panic!("{file} lacks {end:?}"));
    if env::var_os("GPULOG_BLESS").is_some() {
        fs::write(path, [before, start, expected, end, after].concat()).unwrap();
    } else {
        assert_eq!(found, expected, "{file} is out of date: run this test with GPULOG_BLESS=1");
    }
}

fn row(setting: &Setting) -> String {
    let (value, default) = match setting.kind {
        Kind::Text(value) | Kind::Path(value) => (format!(" {value}"), setting.default.unwrap_or("none")),
        Kind::Size => (" BYTES".to_owned(), setting.default.unwrap_or("none")),
        Kind::Time => (" TIME".to_owned(), setting.default.unwrap_or("none")),
        Kind::Switch { default } => (String::new(), if default { "on" } else { "off" }),
    };
    let takers = match setting.scope {
        Scope::Logger => "`run`, Python, `Logger`",
        Scope::Run => "`run`, Python",
    };
    let Setting { name, variable, help, .. } = setting;
    format!("| `{name}` | `--{}{value}` | `{variable}` | {takers} | {default} | {help} |\n", setting.flag())
}

#[test]
fn the_reference_table() {
    let head = "| Name | Flag | Variable | Applies to | Default | Meaning |\n|---|---|---|---|---|---|\n";
    let rows: String = ALL.iter().copied().map(row).collect();
    assert_between(
        "docs/reference/settings.md",
        "settings/src/definitions.rs. -->\n",
        "<!-- End",
        &(head.to_owned() + &rows),
    );
}

#[test]
fn pythons_arguments_and_their_docstring() {
    let argument = |setting: &Setting| {
        let annotation = match setting.kind {
            Kind::Text(_) => "str",
            Kind::Size => "int | str",
            Kind::Time => "float | str",
            Kind::Path(_) => "StrPath",
            Kind::Switch { .. } => "bool",
        };
        format!("    {}: {annotation} | None = None,\n", setting.name)
    };
    let line = |setting: &Setting| {
        let default = if setting.kind == (Kind::Switch { default: true }) { " On by default." } else { "" };
        format!("\n        {}: {}.{default}", setting.name, setting.help)
    };
    let file = "python/gpulog/_enable.py";
    let arguments: String = taken_by(Scope::Run).map(argument).collect();
    assert_between(file, "settings/src/definitions.rs.\n", ") -> None:", &arguments);
    assert_between(file, "    Settings:", "\n\n", &taken_by(Scope::Run).map(line).collect::<String>());
}
