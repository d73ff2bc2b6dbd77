//! Every type shows as `format!` shows it.

use std::fmt::Display;

use gpulog_decode::Value;
use gpulog_device::Format;
use gpulog_device::half::{bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Copy, Debug, Format)]
struct Point<T> {
    x: T,
    r#type: T,
}

#[derive(Debug, Format)]
struct Unit;

#[derive(Debug, Format)]
struct Empty {}

#[derive(Debug, Format)]
struct Pair<'a, T: ?Sized, const N: usize>(&'a T, [u8; N]);

#[derive(Debug, Format)]
#[repr(u8)]
enum Shape {
    Dot = 9,
    Circle(f32) = 4,
    Box { corner: Point<i16>, label: Option<char> } = 1,
    Nothing() = 2,
}

#[derive(Debug, Format)]
enum Never {}

#[derive(Debug, Format)]
#[repr(C, packed(2))]
struct Packed<T>(u8, T);

#[derive(Debug, Format)]
struct Next<I: Iterator>(I::Item);

#[test]
fn integers_in_any_order_of_sizes() {
    same!("{} {} {}"; (-7i32, i32::MIN, u32::MAX));
    same!("{} {} {}" "{2} {0} {1}" "{:x} {:b} {:o}"; (i64::MIN, 1u8, u64::MAX));
    same!("{} {} {} {} {}" "{:#x} {:#X} {:e} {:x?} {:E}"; (-1i8, i128::MIN, u128::MAX, isize::MIN, usize::MAX));
    let x = 3;
    assert_eq!(message!("{}", x > 0).text(), "true");
}

#[test]
fn floats() {
    assert_eq!(message!("{} {} {:?}", 0.1f32, 0.1f64 + 0.2, 2.5e-9f32).text(), "0.1 0.30000000000000004 2.5e-9");
    assert_eq!(message!("{} {} {}", f32::NAN, -0.0, f64::INFINITY).text(), "NaN -0 inf");
    assert_eq!(message!("{} {}", f16::from_bits(0x3e00), bf16::from_bits(0xc020)).text(), "1.5 -2.5");
}

#[test]
fn pointers_and_references() {
    let mut value = 5u16;
    let (raw, null) = (&raw mut value, std::ptr::null::<Never>());
    same!("{:p} {:p}" "{:?} {:#?}" "{:#p} {:20p}" "{0:p} {0:?} {1:+08p}" "{:<#24p} {:X?}"; (raw, null));
    same!("{:p}" "{:>20p}"; (&value));
    same!("{} {:?} {:x}"; (&&value, &mut 1.5, &value));
}

#[test]
fn types_of_core() {
    use std::cmp::Ordering::{Equal, Greater, Less};
    use std::num::{NonZero, Saturating, Wrapping};
    same!("{:?} {:?}" "{:#?} {:5.1?}" "{:02x?} {:#?}"; (1u8..200, [Point { x: 0.25, r#type: 1.0 }..Point { x: 2.0, r#type: 3.0 }]));
    same!("{:?}" "{:#?}"; ([Less, Equal, Greater]));
    same!("{} {} {}" "{:?} {:5?} {:?}" "{:#x} {:b} {:+}"; (NonZero::<i128>::MIN, Wrapping(7u16), Saturating(-2i64)));
    same!("{:?}" "{:#9?}"; ((std::marker::PhantomData::<String>, 1)));
}

#[test]
fn composites() {
    let point = Point { x: -3i16, r#type: 20 };
    let shapes = [Shape::Dot, Shape::Circle(1.0), Shape::Box { corner: point, label: Some('\n') }, Shape::Nothing()];
    let odd = (Unit, Empty {}, (), (1,), [0u8; 0], Pair("é\"", [1, 2]), Packed(1, 2u64), None::<Never>);
    let nested = [Ok::<_, &str>(Some(&[[(); 2]; 2][..])), Ok(None), Err("no")];
    let twelve = (1u8, 2u16, 3u32, 4u64, 5u128, -6i8, -7i16, 8.0f32, 9.5, true, 'x', "y");
    same!("{:?}" "{:#?}" "{:x?}" "{:#06X?}" "{:+.1?}" "{:*^7?}" "{:\n>#5?}"; ((&shapes, &odd, nested, twelve)));

    #[derive(Debug, Format)]
    struct Source;
    impl Iterator for Source {
        type Item = u8;
        fn next(&mut self) -> Option<u8> {
            None
        }
    }
    same!("{:?}"; (Next::<Source>(3)));
}

#[test]
fn types_nest_sixteen_deep() {
    same!("{:?}"; ([[[[[[[[[[[[[[[[7u8]]]]]]]]]]]]]]]]));
}

#[test]
fn strings_of_every_length_keep_their_neighbours() {
    let all = "ab\0cdefghijklmnopqrstuvwxyz0123456789ABCD";
    for length in 0..=40 {
        same!("{}|{}" "{:?}|{}"; (&all[..length], length));
    }
}

#[test]
fn long_strings_and_slices_are_cut_and_marked() {
    let text = "a".repeat(4_095) + "éz";
    let sent = message!("{} {}", *text, 7);
    assert_eq!(sent.text(), format!("{}...<3 more bytes> 7", &text[..4_095]));
    assert_eq!(sent.site.args(&sent.words).map(|arg| arg.omitted()).collect::<Vec<_>>(), [3, 0]);
    assert!(sent.json().contains("aa...<3 more bytes>\""));
    assert!(message!("{:?}", *text).text().ends_with("aa\"...<3 more bytes>"));
    same!("{:.10}" "{:.4095}"; (text.as_str()));
    same!("{}"; (&text[1..4_097]));

    let slice = &[3u8; 1_025][..];
    assert_eq!(message!("{:?} {}", slice, 7).text(), format!("[{}...<1 more element>] 7", "3, ".repeat(1_024)));
    assert!(message!("{:?}", slice).json().ends_with(r#"3,"...<1 more element>"]}]"#));
    same!("{:?}"; (&slice[1..]));
    same!("{:?}"; ([3u8; 1_025]));
}

#[test]
fn a_generic_site_has_an_entry_for_each_type() {
    fn show<T: Format + Display>(value: T) {
        dprint!("{value}");
    }
    let (narrow, wide) = (crate::wire::only(|| show(7u8)), crate::wire::only(|| show(0.5f64)));
    assert_eq!([narrow.text(), wide.text()], ["7", "0.5"]);
    assert_ne!(narrow.id, wide.id);
}

#[test]
fn typed_arguments() {
    let sent = message!("{} {} {:?} {:?}", -2i8, f16::ONE, Point { x: 1u8, r#type: 2 }, Some(["a"]));
    let args: Vec<_> = sent.site.args(&sent.words).collect();
    assert_eq!(args.iter().map(|arg| arg.type_name()).collect::<Vec<_>>(), ["i8", "f16", "Point", "Option<[str; 1]>"]);
    assert_eq!((args[0].value(), args[0].value().as_i64(), args[0].value().as_u64()), (Value::I8(-2), Some(-2), None));
    assert_eq!(args[1].value().as_f64(), Some(1.0));
    assert_eq!(format!("{:?}", args[2].value()), "Struct([x: U8(1), type: U8(2)])");
    assert_eq!(format!("{:?}", args[3].value()), r#"Enum("Some", [List([Str("a")])])"#);
}

#[test]
fn json() {
    let sent = message!("{} {n} {:?}", u128::MAX, [0.1f32, f32::NAN, f32::NEG_INFINITY], n = "a\n\u{1b}");
    let expected = concat!(
        r#"[{"name":null,"type":"u128","value":340282366920938463463374607431768211455},"#,
        r#"{"name":null,"type":"[f32; 3]","value":[0.1,"NaN","-inf"]},"#,
        r#"{"name":"n","type":"str","value":"a\n\u001b"}]"#
    );
    assert_eq!(sent.json(), expected);

    let corner = Point { x: 1, r#type: -2 };
    let shapes = [Shape::Dot, Shape::Circle(2.0), Shape::Box { corner, label: None }];
    let sent = message!("{:?}", (shapes, Some('x'), Err::<u8, _>(true), (), Unit, Packed(1, 2), 16 as *const u8));
    let shapes = r#"["Dot",{"Circle":2.0},{"Box":{"corner":{"x":1,"type":-2},"label":null}}]"#;
    assert!(sent.json().ends_with(&format!(r#""value":[{shapes},"x",{{"Err":true}},null,null,[1,2],"0x10"]}}]"#)));
}

fn any_f64() -> impl Strategy<Value = f64> {
    let short = (any::<i16>(), -8..20).prop_map(|(digits, power)| f64::from(digits) * 10f64.powi(power));
    let ties = (any::<i16>(), 0..12).prop_map(|(whole, shift)| f64::from(whole) / f64::from(1 << shift));
    prop_oneof![any::<u64>().prop_map(f64::from_bits), proptest::num::f64::ANY, short, ties]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1_000)
    })]

    #[test]
    fn any_integer(bits: i128, shift in 0..128, w in 0..50usize, p in 0..45usize) {
        macro_rules! each {
            ($($type:ty)*) => {$({
                let v = (bits >> shift) as $type;
                same!("{0} {0:?} {0:x} {0:#X} {0:#o} {0:#b} {0:e} {0:E} {0:x?} {0:+} {0:+x}"; (v));
                same!("{0:1$}|{0:<+1$.2$}|{0:é^#1$x}|{0:<+#01$b}"; (v, w, p));
                same!("{0:01$}|{0:+01$.2$e}|{0:^1$.2$E}|{0:#01$X?}"; (v, w, p));
            })*};
        }
        each!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
    }

    #[test]
    fn any_float(wide in any_f64(), bits: u16, w in 0..30usize, p in 0..25usize) {
        macro_rules! each {
            ($($value:expr),*) => {$(
                same!("{0} {0:?} {0:e} {0:E} {0:+} {0:#?} {0:x?} {0:.0} {0:.3} {0:.0e}"; ($value));
                same!("{0:1$}|{0:<+1$.2$}|{0:é^1$?}|{0:+01$}"; ($value, w, p));
                same!("{0:<01$.2$?}|{0:+01$.2$e}|{0:^1$E}|{0:.2$}"; ($value, w, p));
            )*};
        }
        each!(wide, wide as f32, f16::from_bits(bits), bf16::from_bits(bits));
        same!("{0:#08x} {0:X} {0:o} {0:20b} {1:#08x} {1:b}"; (f16::from_bits(bits), bf16::from_bits(bits)));
    }

    #[test]
    fn any_text(text: Vec<char>, length in 0..12usize, c: char, b: bool, w in 0..16usize, p in 0..16usize) {
        let text = String::from_iter(text.iter().take(length));
        macro_rules! each {
            ($($value:expr),*) => {$(
                same!("{0}|{0:?}|{0:1$}|{0:.2$}|{0:>1$.2$}|{0:\u{1f600}^+#01$}|{0:>1$.2$?}"; ($value, w, p));
            )*};
        }
        each!(text.as_str(), c, b);
    }

    #[test]
    fn any_composite(rows: Vec<(Option<i16>, Result<f32, [bool; 2]>)>, w in 0..8usize, p in 0..4usize) {
        same!("{0:?}|{0:#?}|{0:1$.2$?}|{0:+#01$x?}"; (&rows[..], w, p));
    }
}
