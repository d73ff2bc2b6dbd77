//! The headers that are generated from Rust are checked in. With `GPULOG_BLESS=1`, these tests write them again.

use gpulog_protocol::site::{Kind, Syntax};
use gpulog_protocol::{WIRE_VERSION, capture, control, file, grant, record, site, slot, types};
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn assert_current(name: &str, generated: &[u8]) {
    let path = Path::new(CRATE).join("../include/gpulog").join(name);
    if env::var_os("GPULOG_BLESS").is_some() {
        fs::write(&path, generated).unwrap();
    }
    assert!(fs::read(&path).unwrap() == generated, "{name} is stale: run `GPULOG_BLESS=1 cargo test -p gpulog-capi`");
}

#[test]
fn the_c_header_is_current() {
    let config = cbindgen::Config::from_file(Path::new(CRATE).join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(Path::new(CRATE).join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    assert_current("gpulog.h", &generated);
}

/// `RING_MASK` becomes `kRingMask`: a name in capitals could be a macro of the user's.
fn cpp_name(name: &str) -> String {
    let words = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase());
    format!("k{}", words.collect::<String>())
}

#[test]
fn the_protocol_header_is_current() {
    let kinds = [Kind::Message, Kind::Throw, Kind::Assertion, Kind::Kernel];
    let named = kinds.map(|kind| (format!("KIND_{kind:?}"), kind as u64)).into_iter();
    let named = named.chain(site::LEVELS.map(|level| (format!("LEVEL_{level}"), level as u64)));
    let syntaxes =
        [Syntax::Printf, Syntax::Vendor, Syntax::Braces].map(|syntax| (format!("SYNTAX_{syntax:?}"), syntax as u64));
    let named: Vec<_> = named.chain(syntaxes).collect();
    let site = site::CONSTANTS.iter().copied().chain(named.iter().map(|(name, value)| (name.as_str(), "u8", *value)));
    let modules = [
        ("wire", vec![("VERSION", "u32", WIRE_VERSION.into())]),
        ("ctl", control::CONSTANTS.to_vec()),
        ("grant", grant::CONSTANTS.to_vec()),
        ("file", file::CONSTANTS.to_vec()),
        ("record", record::CONSTANTS.to_vec()),
        ("site", site.collect()),
        ("slot", slot::CONSTANTS.to_vec()),
        ("types", types::CONSTANTS.to_vec()),
        ("capture", capture::CONSTANTS.to_vec()),
    ];

    let mut text = "// The constants of the wire, which docs/reference/protocol.md describes.\n\
                    // Generated from protocol/: `GPULOG_BLESS=1 cargo test -p gpulog-capi` writes it again.\n"
        .to_owned();
    for (module, constants) in modules {
        writeln!(text, "\nnamespace gpulog::detail::{module} {{").unwrap();
        for (name, of, value) in constants {
            let value = if value >> 31 == 0 { value.to_string() } else { format!("{value:#x}") };
            writeln!(text, "[[maybe_unused]] constexpr {of} {} = {value};", cpp_name(name)).unwrap();
        }
        writeln!(text, "}}  // namespace gpulog::detail::{module}").unwrap();
    }
    assert_current("device/protocol.hpp", text.as_bytes());
}
