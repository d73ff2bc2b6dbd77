//! Mistakes are compile errors at the user's line. With no case that should pass, trybuild runs `cargo check`.

#[test]
fn mistakes_are_refused() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
