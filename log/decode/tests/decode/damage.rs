//! Any descriptor and any words leave the decoder calm, and damage never passes for a message.

use gpulog_decode::build::{Descriptor, Field, Leaf, Named, Type};
use gpulog_decode::{Args, MAX_TEXT, Site, Value};
use gpulog_protocol::site::{FLAG_CODE, Kind, Syntax};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use std::cell::Cell;

use crate::{STR, U32, descriptor, rust_site, seeded, text};

const UNIT: Type = Type::Tuple(&[]);
const USIZE: Type = Type::Leaf(Leaf::Usize);

fn refusal(descriptor: &[u8]) -> String {
    Site::parse(descriptor).unwrap_err().to_string()
}

fn json(site: &Site, words: &[u32]) -> serde_json::Value {
    let mut out = Vec::new();
    site.write_json_args(words, &mut out);
    assert!(out.len() < 2 * MAX_TEXT);
    serde_json::from_slice(&out).unwrap()
}

#[test]
fn words_that_fit_no_value() {
    let cases: &[(Type, &[u32])] = &[
        (U32, &[]),
        (Type::Leaf(Leaf::U64), &[1]),
        (Type::Leaf(Leaf::Bool), &[2]),
        (Type::Leaf(Leaf::Char), &[0xd800]),
        (Type::Leaf(Leaf::U8), &[256]),
        (Type::Leaf(Leaf::I8), &[128]),
        (Type::Leaf(Leaf::F16), &[1 << 16]),
        (STR, &[5, 0x6161_6161]),
        (STR, &[u32::MAX, 0]),
        (STR, &[1, 0xff]),
        (STR, &[1, 0xc3]),
        (Type::Slice(&U32), &[u32::MAX, 1, 2]),
        (Type::Option(&U32), &[2, 0]),
        (Type::Enum("Never", &[]), &[0]),
        (Type::Array(u32::MAX, &UNIT), &[]),
        (Type::Array(1_000, &Type::Array(1_000, &Type::Array(1_000, &UNIT))), &[]),
    ];
    for &(of, words) in cases {
        let site = rust_site("a {:?} b", &[of]);
        assert_eq!(text(&site, words, false), r#"<damaged message: its values don't fit "a {:?} b">"#, "{of:?}");
        assert_eq!(site.args(words).next().unwrap().value(), Value::Damaged);
        assert!(json(&site, words)[0]["value"].is_null());
    }
}

#[test]
fn nothing_is_read_behind_a_value_of_unknown_length() {
    let site = rust_site("{} {:?} {}", &[U32, Type::Option(&U32), U32]);
    let values: Vec<_> = site.args(&[1, 9, 2, 3]).map(|arg| arg.value()).collect();
    assert_eq!(values, [Value::U32(1), Value::Damaged, Value::Damaged]);
}

#[test]
fn padding_is_not_damage_but_a_missing_code_is() {
    assert_eq!(text(&rust_site("{} {}", &[U32, STR]), &[1, 1, 0x61, !0, !0], false), "1 a");
    let args = [Field("", U32)];
    let throw = Descriptor { kind: Kind::Throw, flags: FLAG_CODE, exception: "E", ..Descriptor::new("{}", &args) };
    let site = Site::parse(&throw.to_bytes()).unwrap();
    assert_eq!((site.code(&[]), site.code(&[!0, 5]), site.exception()), (None, Some(-1), Some("E")));
    assert!(text(&site, &[7], false).starts_with("<damaged message"));
}

#[test]
fn a_huge_width() {
    let site = rust_site("{:1$}", &[U32, USIZE]);
    assert_eq!(text(&site, &[7, 65_535, 0], false).len(), 65_535);
    for words in [[7, 65_536, 0], [7, 1, 1]] {
        assert_eq!(text(&site, &words, false), r#"<damaged message: a width or a precision exceeds 65535 in "{:1$}">"#);
    }
}

#[test]
fn text_and_json_have_a_limit() {
    let name = "N".repeat(50_000);
    let element = Type::Struct(Named("S", &[Field(&name, UNIT)]));
    let site = rust_site("{:65535?}", &[Type::Array(100_000, &element)]);
    let text = text(&site, &[], false);
    assert!(text.len() < MAX_TEXT + 200_000 && text.ends_with("...<the text is too long>"));
    assert!(json(&site, &[])[0]["value"].is_null());
}

#[test]
fn refused_descriptors_say_why() {
    let rust = |format, types: &[Type]| refusal(&descriptor(Syntax::Rust, format, types));
    assert!(rust("{", &[]).contains("expected `}`"));
    assert!(rust("{1}", &[U32]).contains("there is no argument 1"));
    assert!(rust("{x}", &[U32]).contains("there is no argument `x`"));
    assert!(rust("{}", &[UNIT]).contains("can't be shown as Display"));
    assert!(rust("{0:0$}", &[U32]).contains("not a usize"));
    assert!(rust("", &[Type::Struct(Named("a\nb", &[]))]).contains("control character"));
    assert!(rust(&"a".repeat(60_000), &[]).contains("limit of 60000"));

    let whole = descriptor(Syntax::Rust, "{}", &[U32]);
    assert!((0..whole.len()).all(|length| refusal(&whole[..length]).ends_with("it ends early")));
    let (head, slices) = (&whole[..whole.len() - 1], [33; 17]);
    assert!(refusal(&[head, &slices, &[5]].concat()).contains("more than 16 deep"));
    assert!(refusal(&[head, &[99]].concat()).contains("99 is not a type code"));
    assert!(refusal(&[&whole[..], &[0]].concat()).contains("bytes follow"));
    assert!(refusal(&[&[9], &whole[1..]].concat()).contains("kind 9"));
    assert!(refusal(&[&whole[..whole.len() - 4], &[65], &[0, 0, 5].repeat(65)].concat()).contains("limit of 64"));
}

fn visit(args: Args) {
    let expected = args.len();
    let visited = args.inspect(|arg| match (arg.value(), arg.omitted()) {
        (Value::List(parts) | Value::Tuple(parts) | Value::Struct(parts) | Value::Enum(_, parts), _) => visit(parts),
        (Value::Str(_) | Value::Bytes(_), _) => {}
        (_, omitted) => assert!(omitted == 0 || arg.value() == Value::Damaged),
    });
    assert_eq!(visited.count(), expected);
}

/// Runs every method, and checks what must hold for any input.
fn stays_calm(descriptor: &[u8], words: &[u32]) {
    let Ok(site) = Site::parse(descriptor) else { return };
    visit(site.args(words));
    assert_eq!(json(&site, words).as_array().unwrap().len(), site.args(words).len());
    assert!(text(&site, words, false).len() < 2 * MAX_TEXT);
    let escaped = text(&site, words, true);
    assert!(!escaped.contains(|next: char| next.is_control() && !"\n\t".contains(next) || next == '\u{2028}'));
    assert!(!(site.is_single_line() && escaped.contains('\n')));
    let mut line = Vec::new();
    if site.quick_line().and_then(|quick| quick.write(words, &mut line)).is_some() {
        let text = escaped.strip_suffix('\n').filter(|_| site.syntax().has_fragments()).unwrap_or(&escaped);
        assert!(!text.contains('\n') && line == [text, "\n"].concat().as_bytes());
    }
}

/// Mostly small, so that lengths and variants are often valid.
fn any_words() -> impl Strategy<Value = Vec<u32>> {
    prop::collection::vec(prop_oneof![8 => 0..2u32, 2 => 0..130u32, 1 => any::<u32>(), 1 => Just(!0)], 0..60)
}

/// The bytes of a type.
fn any_type() -> impl Strategy<Value = Vec<u8>> {
    (1..=21u8).prop_map(|leaf| vec![leaf]).prop_recursive(4, 12, 2, |inner| {
        (0..8, inner.clone(), inner, prop_oneof![0..4u32, any::<u32>()]).prop_map(|(which, a, b, length)| match which {
            0 => [&[32], &length.to_le_bytes()[..], &a].concat(),
            1 => [vec![33], a].concat(),
            2 => vec![34, 0],
            3 => [vec![34, 2], a, b].concat(),
            4 => [b"\x23\x01\0S\x02\x01\0a", &a[..], b"\0\0", &b].concat(),
            5 => [b"\x24\x01\0E\x02\0\x01\0A\0\x01\0B\x01\0\0", &a[..]].concat(),
            6 => [vec![37], a].concat(),
            _ => [vec![38], a, b].concat(),
        })
    })
}

const RUST: &str =
    r"([a\n\x1b]?\{[01](:([\n\u{85}é][<^>])?\+?#?0?(2\$|[1-9])?(\.2\$|\.[0-9])?([xX]?\?|\?|[xobeEp])?)?\}){1,2}";
const PRINTF: &str = r"([a\n\x1b]?%[12]\$[-+ #0]{0,3}(\*3\$|[1-9])?(\.\*3\$|\.[0-9])?(hh|l)?[diuoxbcspfeEgGaA]){1,2}";

fn any_descriptor() -> impl Strategy<Value = Vec<u8>> {
    let rust = RUST.prop_map(|format| descriptor(Syntax::Rust, &format, &[]));
    let printf = PRINTF.prop_map(|format| descriptor(Syntax::Printf, &format, &[]));
    let debug =
        prop::sample::select(&["{:?} {:#?}", "{:#9.1x?}"]).prop_map(|format| descriptor(Syntax::Rust, format, &[]));
    (prop_oneof![rust, printf, debug], any_type(), any_type()).prop_map(|(head, first, second)| {
        [&head[..head.len() - 1], &[3, 0, 0], &first, &[0, 0], &second, &[0, 0, Leaf::Usize as u8]].concat()
    })
}

#[test]
fn any_words_of_any_site() {
    const CASES: u32 = 4_000;
    let sites = Cell::new(0);
    let result = TestRunner::new(seeded(CASES)).run(&(any_descriptor(), any_words()), |(descriptor, words)| {
        sites.set(sites.get() + u32::from(Site::parse(&descriptor).is_ok()));
        stays_calm(&descriptor, &words);
        Ok(())
    });
    result.unwrap();
    // A descriptor that is refused tests nothing more.
    assert!(sites.get() > CASES / 5, "only {} descriptors were valid", sites.get());
}

proptest! {
    #![proptest_config(seeded(4_000))]

    #[test]
    fn any_byte_changed(mut descriptor in any_descriptor(), at: prop::sample::Index, byte: u8, words in any_words()) {
        *at.get_mut(&mut descriptor) = byte;
        stays_calm(&descriptor, &words);
    }

    #[test]
    fn any_bytes(bytes: Vec<u8>, format in r"[{}%:.*$<0-9a-z#?é ]{0,12}", words in any_words()) {
        stays_calm(&bytes, &words);
        stays_calm(&descriptor(Syntax::Rust, &format, &[USIZE, USIZE]), &words);
        stays_calm(&descriptor(Syntax::Printf, &format, &[USIZE, USIZE]), &words);
        stays_calm(&descriptor(Syntax::Vendor, &format, &[USIZE, USIZE]), &words);
        stays_calm(&descriptor(Syntax::Braces, &format, &[USIZE, USIZE]), &words);
        let mut brings_its_format = descriptor(Syntax::Vendor, "", &[Type::Leaf(Leaf::CStr), USIZE]);
        brings_its_format[3] = gpulog_protocol::site::FLAG_OWN_FORMAT;
        stays_calm(&brings_its_format, &[crate::string_words(format.as_bytes()), words].concat());
    }
}
