//! The decoder on descriptors and words that are made by hand. `device-fmt/tests` has those that macros make.

mod braces;
mod damage;
mod digits;
mod escaping;
mod printf;

use gpulog_decode::build::{Descriptor, Field, Leaf, Type};
use gpulog_decode::{Escaping, Site};
use gpulog_protocol::site::Syntax;
use proptest::test_runner::{Config, RngSeed};

const U32: Type = Type::Leaf(Leaf::U32);
const STR: Type = Type::Leaf(Leaf::Str);

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

fn descriptor(syntax: Syntax, format: &str, types: &[Type]) -> Vec<u8> {
    let args: Vec<_> = types.iter().map(|&of| Field("", of)).collect();
    Descriptor { syntax, ..Descriptor::new(format, &args) }.to_bytes()
}

fn rust_site(format: &str, types: &[Type]) -> Site {
    Site::parse(&descriptor(Syntax::Rust, format, types)).unwrap()
}

fn text(site: &Site, words: &[u32], escape: bool) -> String {
    let mut out = b"before ".to_vec();
    site.write_text(words, if escape { Escaping::Whole } else { Escaping::None }, &mut out);
    String::from_utf8(out).unwrap().strip_prefix("before ").unwrap().to_string()
}

fn string_words(bytes: impl AsRef<[u8]>) -> Vec<u32> {
    let packed = bytes.as_ref().chunks(4).map(|chunk| chunk.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
    [bytes.as_ref().len() as u32].into_iter().chain(packed).collect()
}

fn wide_words(bits: u64) -> Vec<u32> {
    vec![bits as u32, (bits >> 32) as u32]
}
