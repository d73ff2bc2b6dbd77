//! The syntax of `std::format`, with the texts that C++'s standard gives.

use crate::{U32, descriptor, rust_site, string_words, text};
use gpulog_decode::build::{Leaf, Type};
use gpulog_decode::{Escaping, Site};
use gpulog_protocol::site::Syntax;

fn shown(format: &str, leaf: Leaf, bits: u64, escaping: Escaping) -> String {
    let (site, mut text) = (Site::parse(&descriptor(Syntax::Braces, format, &[Type::Leaf(leaf)])).unwrap(), Vec::new());
    site.write_text(&[bits as u32, (bits >> 32) as u32], escaping, &mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn floats() {
    for (format, value, text) in [
        ("{0} {0:.3} {0:.3f} {0:e} {0:G} {0:a}", 1234.5, "1234.5 1.23e+03 1234.500 1.234500e+03 1234.5 1.34ap+10"),
        ("{0} {0:#} {0:#.3g}", 10_000.0, "10000 10000. 1.00e+04"),
        ("{0} {0:#}", 100_000.0, "1e+05 1.e+05"),
        ("{}", 0.001, "0.001"),
        ("{}", 0.0001, "1e-04"),
        ("{}", 1.2345678901234568e20, "123456789012345683968"),
        ("{}", 1.5e-300, "1.5e-300"),
        ("{0} {0:+08.2f} {0:<08}|", -0.0, "-0 -0000.00 -0      |"),
        ("{0: } {0:06} {0:F}", f64::INFINITY, " inf    inf INF"),
    ] {
        assert_eq!(shown(format, Leaf::F64, f64::to_bits(value), Escaping::None), text);
    }
}

#[test]
fn other_leaves() {
    for (format, leaf, bits, text) in [
        ("{0} {0:x} {0:#06X} {0:#o} {0:#b}", Leaf::I32, -26i32 as u64, "-26 -1a -0X01A -032 -0b11010"),
        ("{0:#o} {0:+} {0:é^4}", Leaf::U8, 0, "0 +0 é0éé"),
        ("{0:c} {0::>4}", Leaf::U64, 65, "A ::65"),
        ("{0:3}|{0:d} {0:?}", Leaf::Char, 65, "A  |65 'A'"),
        ("{0:5}|{0:d}", Leaf::Bool, 1, "true |1"),
        ("{0} {0:>6P}", Leaf::Pointer, 0xab, "0xab   0XAB"),
        ("{}", Leaf::F32, 0.1f32.to_bits().into(), "0.1"),
        ("{}", Leaf::F8E4m3, 0x01, "0.001953125"),
        ("{}", Leaf::F8E4m3, 0x7f, "nan"),
        ("{}", Leaf::F8E5m2, 0xfc, "-inf"),
        ("{}", Leaf::F8E8m0, 0, "5.877472e-39"),
        ("{}", Leaf::F8E8m0, 130, "8"),
        ("{}", Leaf::F8E8m0, 0xff, "nan"),
        ("{}", Leaf::F6E2m3, 0x3f, "-7.5"),
        ("{}", Leaf::F6E3m2, 0x01, "0.0625"),
        ("{}", Leaf::F4E2m1, 0xf7, "6"),
    ] {
        assert_eq!(shown(format, leaf, bits, Escaping::None), text);
    }
}

#[test]
fn composites_keep_their_structure() {
    let (f32, cstr) = (Type::Leaf(Leaf::F32), Type::Leaf(Leaf::CStr));
    let (complex, parts) = (Type::Complex(&f32), [1.5f32.to_bits(), (-2f32).to_bits()]);
    let some_text = [vec![1], string_words(b"a\0\xff")].concat();
    let cases: &[(Type, &[u32], &str, &str)] = &[
        (complex, &parts, "(1.5-2i)", r#""type":"Complex<f32>","value":{"re":1.5,"im":-2.0}"#),
        (Type::Option(&U32), &[0], "none", r#""type":"Option<u32>","value":null"#),
        (Type::Option(&U32), &[1, 7], "optional(7)", r#""type":"Option<u32>","value":7"#),
        (Type::Option(&cstr), &some_text, r#"optional("a\u{0}\x{ff}")"#, "\"value\":\"a\\u0000\u{fffd}\""),
        (Type::LimitedSlice(2, &U32), &[1, 8], "[8]", r#""type":"[u32]","value":[8]"#),
        (Type::LimitedSlice(2, &U32), &[5, 8, 9], "[8, 9, ...<3 more elements>]", r#"[8,9,"...<3 more elements>"]"#),
    ];
    for &(of, words, shown, json) in cases {
        // The argument behind it shows that its words were counted right.
        let site = Site::parse(&descriptor(Syntax::Braces, "{} {}", &[of, U32])).unwrap();
        let (words, mut args) = ([words, &[42]].concat(), Vec::new());
        assert_eq!(text(&site, &words, false), format!("{shown} 42"));
        site.write_json_args(&words, &mut args);
        let args = String::from_utf8(args).unwrap();
        assert!(args.contains(json), "{args}");
    }
    assert_eq!(text(&rust_site("{:?}", &[complex]), &parts, false), "Complex { re: 1.5, im: -2.0 }");
}

#[test]
fn a_bad_type_is_refused() {
    for (of, reason) in [
        (Type::LimitedSlice(0, &U32), "limit is 0"),
        (Type::LimitedSlice(1025, &U32), "limit is 1025"),
        (Type::Complex(&Type::Option(&Type::Complex(&U32))), "holds another"),
    ] {
        let refusal = Site::parse(&descriptor(Syntax::Braces, "{}", &[of])).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn an_argument_cannot_forge_a_line() {
    assert_eq!(shown("{0}{0:\u{1b}<2}\n", Leaf::Char, 10, Escaping::Whole), r"\n\n\u{1b}");
    assert_eq!(shown("{:c}", Leaf::I32, 10, Escaping::Whole), r"\n");
}

#[test]
fn a_bad_format_is_refused() {
    for format in ["{", "}", "{1}", "{:{}}", "{x}", "{:70000}", "{:y}"] {
        assert!(Site::parse(&descriptor(Syntax::Braces, format, &[Type::Leaf(Leaf::U32)])).is_err(), "{format}");
    }
}
