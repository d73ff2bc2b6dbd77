//! How a driver call reads in a report: its operator, its arguments and its stack, in as many lines as each is given.

use super::layout::{Growth, Layout, UNLIMITED, under};
use super::{arguments, operator, stack};
use crate::model::arguments::Argument;
use crate::model::call::Call;
use crate::model::stack::Stack;

/// Every candidate first gets one line of each. The stack grows before the arguments, since it tells a model's forty
/// launches of one kernel apart. But an argument that points where it shouldn't grows with it.
const ARGUMENTS: Growth = [1, 1, 5, 9, 16];
const SUSPECT_ARGUMENTS: Growth = [1, 4, 5, 9, 16];
const STACK: Growth = [1, 8, 8, 12, 16];
/// The operator says more than either, and its inputs more than the kernel's arguments.
const OPERATOR: Growth = [1, 4, 4, 4, 4];

fn below_heading(lines: usize) -> usize {
    if lines == UNLIMITED { UNLIMITED } else { lines - 1 }
}

/// With little room, they stand in one line with their heading.
fn argument_lines(all: &[Argument], most: usize) -> Vec<String> {
    const HEADING: &str = "with the arguments";
    match arguments::lines(all, below_heading(most).max(1)) {
        lines if lines.len() == 1 => vec![format!("{HEADING} {}", lines[0])],
        lines => under(HEADING, lines),
    }
}

/// A stack behind a heading such as "launched from". With little room, only its place is left.
pub(super) fn stack_lines(heading: &str, whole: &Stack, most: usize) -> Vec<String> {
    match stack::place(whole) {
        Some(place) if most < 3 => vec![format!("{heading} {place}")],
        _ if most < 2 => Vec::new(),
        _ => under(heading, stack::lines(whole, below_heading(most))),
    }
}

pub(super) fn add_operator<'a>(layout: &mut Layout<'a>, indent: usize, call: &'a Call) {
    if let Some(operator) = &call.operator {
        layout.flexible(indent, OPERATOR, |most| operator::candidate_lines(operator, most));
    }
}

pub(super) fn add_arguments<'a>(layout: &mut Layout<'a>, indent: usize, call: &'a Call) {
    if let Some(all) = &call.arguments {
        let growth = if all.iter().any(|one| one.suspect().is_some()) { SUSPECT_ARGUMENTS } else { ARGUMENTS };
        layout.flexible(indent, growth, |most| argument_lines(all, most));
    }
}

pub(super) fn add_stack<'a>(layout: &mut Layout<'a>, indent: usize, heading: &'a str, stack: &'a Stack) {
    layout.flexible(indent, STACK, |most| stack_lines(heading, stack, most));
}
