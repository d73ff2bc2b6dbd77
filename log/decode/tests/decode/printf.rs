//! `printf`'s syntax gives what glibc's `snprintf` gives.

use gpulog_decode::build::{Descriptor, Field, Leaf, Type};
use gpulog_decode::{Escaping, Site, Value};
use gpulog_protocol::site::{FLAG_OWN_FORMAT, Kind, Syntax};
use gpulog_protocol::types::NULL_STRING;

use crate::{descriptor, string_words, text, wide_words};

fn parse(format: &str, leaves: &[Leaf]) -> Result<Site, String> {
    let types: Vec<_> = leaves.iter().map(|&leaf| Type::Leaf(leaf)).collect();
    Site::parse(&descriptor(Syntax::Printf, format, &types)).map_err(|error| error.to_string())
}

fn shown(format: &str, leaves: &[Leaf], words: &[u32]) -> String {
    text(&parse(format, leaves).unwrap(), words, false)
}

#[test]
fn values_travel_by_their_own_type() {
    use Leaf::*;
    assert_eq!(shown("%hhd %hhu", &[I32, I32], &[-100i32 as u32, 200]), "-100 200");
    assert_eq!(shown("%hhd %d %u %ld", &[I32, U32, I8, I16], &[200, !0, !0, !0]), "-56 -1 4294967295 -1");
    assert_eq!(shown("%zu %td %d", &[U64, I64, I32], &[0, 256, !1, !0, 9]), "1099511627776 -2 9");
    let words = [1.5f32.to_bits(), 7, (-2.25f32).to_bits()];
    assert_eq!(shown("%f %d %f", &[F32, I32, F32], &words), "1.500000 7 -2.250000");
    assert_eq!(
        shown("%g %.2f %d %c %lc", &[F16, Bf16, Bool, I8, U32], &[0x3e00, 0xc020, 1, 65, 0xe9]),
        "1.5 -2.50 1 A é"
    );
}

#[test]
fn corners_of_the_grammar() {
    assert_eq!(shown("%d%% %%s", &[Leaf::I32], &[50]), "50% %s");
    assert_eq!(shown("%d%d a{%'d\n", &[Leaf::I32; 4], &[1, 2, 3_000, 4]), "12 a{3000\n");
    assert_eq!(shown("%*.*f", &[Leaf::I32, Leaf::I32, Leaf::F32], &[6, 1, 0.25f32.to_bits()]), "   0.2");
    assert_eq!(shown("%2$*1$d %1$#b %2$.B", &[Leaf::I32; 2], &[3, 4]), "  4 0b11 100");
    assert_eq!(shown("%#g", &[Leaf::F64], &wide_words(999_999.5f64.to_bits())), "1.00000e+06");
    assert!(shown("%*d", &[Leaf::I32; 2], &[1 << 31, 0]).starts_with("<damaged message: a width"));
}

#[test]
fn plain_g_changes_its_form_after_rounding() {
    for (value, expected) in [
        (0.0, "0"),
        (-0.000_099_999_99, "-0.0001"),
        (0.000_099_999_9, "9.99999e-05"),
        (100_000.5, "100000"),
        (999_999.5, "1e+06"),
        (1_000_005.0, "1e+06"),
        (1_000_005.25, "1.00001e+06"),
        (1_000_015.0, "1.00002e+06"),
        (-1e300, "-1e+300"),
    ] {
        assert_eq!(shown("%g", &[Leaf::F64], &wide_words(f64::to_bits(value))), expected);
    }
}

#[test]
fn a_condition_is_no_format() {
    let assertion = Descriptor {
        kind: Kind::Assertion,
        syntax: Syntax::Printf,
        condition: "i % 2 == 0",
        ..Descriptor::new("", &[])
    };
    assert_eq!(text(&Site::parse(&assertion.to_bytes()).unwrap(), &[], false), "i % 2 == 0");
}

#[test]
fn c_strings_may_be_null_cut_or_not_utf8() {
    let site = parse("%s|%d", &[Leaf::CStr, Leaf::I32]).unwrap();
    assert_eq!(text(&site, &[NULL_STRING, 7], false), "(null)|7");
    assert_eq!(site.args(&[NULL_STRING, 7]).next().unwrap().value(), Value::Pointer(0));

    let words = [string_words(b"a\xe9\n"), vec![7]].concat();
    assert_eq!([text(&site, &words, false), text(&site, &words, true)], ["a\u{fffd}\n|7", "a\\xe9\n|7"]);
    assert_eq!(site.args(&words).next().unwrap().value(), Value::Bytes(b"a\xe9\n"));

    let words = [&[5_000][..], &[0x6161_6161; 1_024], &[7]].concat();
    assert_eq!(text(&site, &words, false), "a".repeat(4_096) + "...<904 more bytes>|7");
    assert_eq!(shown("%.2s", &[Leaf::CStr], &words), "aa");
    let words = [vec![i32::MAX as u32], string_words(b"short")].concat();
    assert_eq!(shown("%.*s", &[Leaf::I32, Leaf::CStr], &words), "short");
}

#[test]
fn bytes_join_into_a_character_but_not_past_the_escaping() {
    let site = parse("%c%c", &[Leaf::U8; 2]).unwrap();
    assert_eq!([text(&site, &[0xc2, 0x85], false), text(&site, &[0xc2, 0x85], true)], ["\u{85}", r"\u{85}"]);
}

#[test]
fn refused_formats_say_why() {
    let cases = [
        ("%n", Leaf::Pointer, "`%n` is refused"),
        ("%ls", Leaf::CStr, "wide strings"),
        ("100%", Leaf::I32, "ends inside a conversion"),
        ("%y", Leaf::I32, "'y' is not a conversion"),
        ("%hld", Leaf::I32, "not a length modifier"),
        ("%65536d", Leaf::I32, "limit of 65535"),
        ("%d%d", Leaf::I32, "there is no argument 2"),
        ("%f", Leaf::I32, "`%f` can't take argument 1"),
        ("%s", Leaf::Pointer, "`%s` can't take argument 1"),
        ("%p", Leaf::CStr, "`%p` can't take argument 1"),
    ];
    for (format, leaf, why) in cases {
        assert!(parse(format, &[leaf]).unwrap_err().contains(why), "{format}");
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod against_glibc {
    use std::ffi::CString;

    use proptest::prelude::*;

    use super::*;

    /// Compares `%{flags}*.*{conversion}` and its shorter forms, for a value in C and the same value in words.
    macro_rules! same {
        ($shape:expr, $conversion:expr, $value:expr, $leaf:expr, $words:expr) => {{
            let (flags, width, precision): &(String, i32, i32) = $shape;
            let written = format!("{}.{}", width.abs() + 1, precision.abs());
            // Each form takes two ints, and shows those that no `*` takes.
            let (usual, swapped) = ([*width, *precision], [*precision, *width]);
            let forms = [("%d %d", "", usual), ("%d %d", &written, usual), ("%d", "*", swapped), ("%d", ".*", usual)];
            for (unused, counts, [first, second]) in forms.into_iter().chain([("", "*.*", usual)]) {
                let format = format!("{unused} [%{flags}{counts}{}]", $conversion);
                let (c_format, mut room) = (CString::new(format.clone()).unwrap(), [0u8; 512]);
                // SAFETY: the format takes two ints and a value of the type that the caller chose it for.
                let length = unsafe {
                    libc::snprintf(room.as_mut_ptr().cast(), room.len(), c_format.as_ptr(), first, second, $value)
                };
                let words = [&[first as u32, second as u32][..], &$words[..]].concat();
                let expected = String::from_utf8_lossy(&room[..length as usize]);
                assert_eq!(shown(&format, &[Leaf::I32, Leaf::I32, $leaf], &words), expected, "{format}");
            }
        }};
    }

    fn any_shape() -> impl Strategy<Value = (String, i32, i32)> {
        ("[-+ #0]{0,3}", -25..25, -2..25)
    }

    fn any_f64() -> impl Strategy<Value = f64> {
        let short = (any::<i16>(), -12..12).prop_map(|(digits, power)| f64::from(digits) * 10f64.powi(power));
        let ties = (any::<i16>(), 0..12).prop_map(|(whole, shift)| f64::from(whole) / f64::from(1 << shift));
        let special = prop::sample::select(&[0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::MIN, 5e-324, 1e-4]);
        prop_oneof![any::<u64>().prop_map(f64::from_bits), proptest::num::f64::SUBNORMAL, short, ties, special]
    }

    proptest! {
        #![proptest_config(crate::seeded(3_000))]

        #[test]
        fn integers(
            shape in any_shape(), short in "(hh|h|)", long in "(l|ll|j|z|t)", letter in "[diuoxX]",
            bits: i64, shift in 0..64u32,
        ) {
            let (wide, narrow) = (bits >> shift, (bits >> shift) as i32);
            same!(&shape, format!("{short}{letter}"), narrow, Leaf::I32, [narrow as u32]);
            same!(&shape, format!("{short}{letter}"), narrow as u32, Leaf::U32, [narrow as u32]);
            same!(&shape, format!("{long}{letter}"), wide, Leaf::I64, wide_words(wide as u64));
            same!(&shape, "p", wide as *const u8, Leaf::Pointer, wide_words(wide as u64));
            same!(&shape, "c", narrow, Leaf::I32, [narrow as u32]);
        }

        #[test]
        fn floats(shape in any_shape(), letter in "l?[fFeEgGaA]", value in any_f64()) {
            same!(&shape, letter, value, Leaf::F64, wide_words(value.to_bits()));
            same!(&shape, letter, f64::from(value as f32), Leaf::F32, [(value as f32).to_bits()]);
        }

        /// These have a path of their own, on which strings move the values behind them.
        #[test]
        fn conversions_with_no_flags(first in "[ -~]{0,9}", second in "[a\n é]{0,5}", value in any_f64(), count: i32) {
            let [c_first, c_second] = [&first, &second].map(|text| CString::new(text.clone()).unwrap());
            let (format, mut room) = (c"%s: %g %s %d %g", [0u8; 128]);
            let (text, near) = (room.as_mut_ptr().cast(), f64::from(count) / 4.0);
            // SAFETY: the values have the format's types.
            let length = unsafe {
                libc::snprintf(text, room.len(), format.as_ptr(), c_first.as_ptr(), value, c_second.as_ptr(), count, near)
            };
            let [value, near] = [value, near].map(|value| wide_words(value.to_bits()));
            let words = [string_words(&first), value, string_words(&second), vec![count as u32], near].concat();
            let leaves = [Leaf::CStr, Leaf::F64, Leaf::CStr, Leaf::I32, Leaf::F64];
            assert_eq!(shown(format.to_str().unwrap(), &leaves, &words).as_bytes(), &room[..length as usize]);
        }

        /// So has a width on `%u`, up to 8.
        #[test]
        fn unsigned_with_a_width(flag in "[-0]?", width in 1..11, bits: u32, shift in 0..=32) {
            let (format, value) = (format!("[%{flag}{width}u]"), (u64::from(bits) >> shift) as u32);
            let (c_format, mut room) = (CString::new(format.clone()).unwrap(), [0u8; 16]);
            // SAFETY: the value has the format's type.
            let length = unsafe { libc::snprintf(room.as_mut_ptr().cast(), room.len(), c_format.as_ptr(), value) };
            assert_eq!(shown(&format, &[Leaf::U32], &[value]).as_bytes(), &room[..length as usize]);
        }

        #[test]
        fn strings(shape in any_shape(), text in "[a-c\n%é€]{0,12}") {
            let c_text = CString::new(text.clone()).unwrap();
            same!(&shape, "s", c_text.as_ptr(), Leaf::CStr, string_words(&text));
            same!(&shape, "s", std::ptr::null::<u8>(), Leaf::CStr, [NULL_STRING]);
        }
    }
}

#[test]
fn the_vendors_syntax_keeps_every_byte() {
    let mut bytes = descriptor(Syntax::Vendor, "?%s %y %zu%", &[Type::Leaf(Leaf::CStr)]);
    *bytes.iter_mut().find(|byte| **byte == b'?').unwrap() = 0xe9;
    let (site, words, mut raw) = (Site::parse(&bytes).unwrap(), string_words(b"\xff\x1b"), Vec::new());
    site.write_text(&words, Escaping::Raw, &mut raw);
    assert_eq!(raw, b"\xe9\xff\x1b %y %zu%");
    assert_eq!(text(&site, &words, true), r"\xe9\xff\u{1b} %y %zu%");
}

#[test]
fn a_message_may_bring_its_format() {
    let args = [Leaf::CStr, Leaf::I32].map(|leaf| Field("", Type::Leaf(leaf)));
    let site = |syntax, args| Descriptor { syntax, flags: FLAG_OWN_FORMAT, ..Descriptor::new("", args) }.to_bytes();
    let shared = Site::parse(&site(Syntax::Vendor, &args)).unwrap();
    let words = |format: &[u8]| [string_words(format), vec![7]].concat();
    assert_eq!(text(&shared, &words(b"n=%03d"), false), "n=007");
    assert_eq!(shared.args(&words(b"%d")).map(|arg| arg.value()).collect::<Vec<_>>(), [Value::I32(7)]);
    assert!(text(&shared, &words(b"%f %d"), false).starts_with("<damaged message"));
    assert!(
        Site::parse(&site(Syntax::Printf, &args)).is_err() && Site::parse(&site(Syntax::Vendor, &args[1..])).is_err()
    );
}
