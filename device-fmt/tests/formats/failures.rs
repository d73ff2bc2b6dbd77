//! Throws, assertions and the panic handler's site.

use gpulog_decode::Value;
use gpulog_device::Level;
use gpulog_device::describe::{PANIC_SITE, PanicArguments};
use gpulog_protocol::site::Kind;

use crate::wire::{self, ENABLED, only};

#[test]
fn a_throw_ignores_filters_and_may_have_a_code() {
    ENABLED.set(false);
    let cell = 4;
    let sent = only(|| dthrow!(code = -cell, "cell {cell}, {code}", code = 'c'));
    assert_eq!((sent.site.kind(), sent.site.level()), (Kind::Throw, Level::Error));
    assert_eq!((sent.site.code(&sent.words), sent.text().as_str()), (Some(-4), "cell 4, c"));
    assert_eq!(sent.names(), [Some("code"), Some("cell")]);

    let bare = only(|| dthrow!());
    assert_eq!((bare.site.code(&bare.words), bare.text().as_str()), (None, "explicit throw"));
}

#[test]
fn an_assertion_shows_its_condition_as_written() {
    let (i, len) = (61u64, 60u32);
    assert_eq!(only(|| dassert!(i < len.into(), "index {i} of {len}")).text(), "i < len.into(): index 61 of 60");
    assert_eq!(only(|| dassert!(i % 2 == 0 && { len > 0 },)).text(), "i % 2 == 0 && { len > 0 }");
    let sent = only(|| dassert!(i == 0, code = 7));
    assert_eq!((sent.site.kind(), sent.site.code(&sent.words)), (Kind::Assertion, Some(7)));
    assert_eq!(sent.text(), "i == 0");
}

#[test]
fn a_condition_of_many_lines_becomes_one() {
    let a_rather_long_name_for_a_number = 1;
    let sent = only(|| {
        dassert!(
            a_rather_long_name_for_a_number > 1
                || a_rather_long_name_for_a_number == 0
                || a_rather_long_name_for_a_number == 5
        )
    });
    assert_eq!(sent.text().replace("a_rather_long_name_for_a_number", "n"), "n > 1 || n == 0 || n == 5");
}

#[test]
fn a_passing_assertion_evaluates_only_its_condition_once() {
    let mut calls = 0;
    let mut next = || {
        calls += 1;
        calls
    };
    let sent = wire::all(|| {
        dassert!(next() == 1, code = next(), "{}", next());
        dassert_cmp!(next(), ==, 2, "{}", next());
        dassert_cmp!(next(), !=, next());
    });
    assert_eq!((sent.len(), calls), (0, 4));
}

#[test]
fn a_comparison_carries_both_sides() {
    let (rows, left) = (5u8, "mine");
    assert_eq!(only(|| dassert_cmp!(rows + 1, ==, 4)).text(), "rows + 1 == 4: left 6, right 4");
    assert_eq!(only(|| dassert_cmp!(*left, !=, *"mine")).text(), r#"*left != *"mine": left "mine", right "mine""#);

    let sent = only(|| dassert_cmp!(rows, ==, 4, code = 2, "{} {left}", 1));
    assert_eq!((sent.site.code(&sent.words), sent.text().as_str()), (Some(2), "rows == 4: 1 mine (left 5, right 4)"));
    let sides: Vec<_> = sent.site.args(&sent.words).skip(2).map(|arg| (arg.name(), arg.value())).collect();
    assert_eq!(sides, [(Some("left"), Value::U8(5)), (Some("right"), Value::U8(4))]);
}

#[test]
fn the_panic_site_carries_its_place() {
    let sent = only(|| wire::write(PANIC_SITE, &PanicArguments { file: "src/lib.rs", line: 12, text: "no {}" }));
    assert_eq!((sent.site.kind(), sent.text().as_str()), (Kind::Panic, "no {}"));
    let values: Vec<_> = sent.site.args(&sent.words).map(|arg| arg.value()).collect();
    assert_eq!(values, [Value::Str("src/lib.rs"), Value::U32(12), Value::Str("no {}")]);
}
