//! Escaped text can't forge a line or steer a terminal.

use gpulog_decode::build::{Descriptor, Leaf, Type};
use gpulog_decode::{Site, Value, write_escaped};
use gpulog_protocol::site::Kind;

use crate::{STR, U32, rust_site, string_words, text};

const HOSTILE: &str = "a\n\r\t\0\u{1b}[2J\u{7f}\u{85}\u{2028}\u{2029}é\\";
const ESCAPED: &str = r"a\n\r\t\0\u{1b}[2J\u{7f}\u{85}\u{2028}\u{2029}é\";

#[test]
fn an_argument_is_exact_everywhere_but_in_escaped_text() {
    let (site, words) = (rust_site("{}", &[STR]), string_words(HOSTILE));
    assert_eq!(text(&site, &words, true), ESCAPED);
    assert_eq!(text(&site, &words, false), HOSTILE);
    assert_eq!(site.args(&words).next().unwrap().value(), Value::Str(HOSTILE));

    let mut json = Vec::new();
    site.write_json_args(&words, &mut json);
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&json).unwrap()[0]["value"], HOSTILE);

    let mut name = Vec::new();
    write_escaped(HOSTILE, &mut name);
    assert_eq!(name, ESCAPED.as_bytes());
}

#[test]
fn a_format_keeps_only_its_newlines_and_tabs() {
    let site = rust_site("\n\t\r\u{1b}{:\n>3}{}", &[U32, Type::Leaf(Leaf::Char)]);
    assert_eq!(text(&site, &[7, 10], true), "\n\t\\r\\u{1b}\\n\\n7\\n");
}

#[test]
fn a_condition_is_escaped_whole() {
    let descriptor = Descriptor { kind: Kind::Assertion, condition: "a\n{} %d", ..Descriptor::new("why", &[]) };
    let site = Site::parse(&descriptor.to_bytes()).unwrap();
    assert_eq!([text(&site, &[], false), text(&site, &[], true)], ["a\n{} %d: why", "a\\n{} %d: why"]);
    assert!(site.is_single_line());
}

#[test]
fn which_sites_keep_to_one_line() {
    let pair = Type::Tuple(&[U32, U32]);
    assert!(rust_site("{} {:#?} {:?} {:\n>9}", &[STR, STR, pair, U32]).is_single_line());
    assert!(!rust_site("{:#?}", &[pair]).is_single_line());
    assert!(!rust_site("a\n{}", &[U32]).is_single_line());
    assert!(!rust_site("{}\n", &[U32]).is_single_line());
}
