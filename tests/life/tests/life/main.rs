//! A `Logger` from its making to its end, over a `gpu` of the mock driver, which fails on demand.
//!
//! `accounts` is the property that nothing is lost in silence. `drivers`, `clock`, `failures` and `consumers` have
//! single cases.

mod accounts;
mod clock;
mod consumers;
mod drivers;
mod failures;
mod gpu;

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}
