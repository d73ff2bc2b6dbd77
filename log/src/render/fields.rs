//! A trail's details as flat, named values, for the exports. `docs/reference/export.md` lists them.

use super::blame::{Blame, Suspect, caller};
use super::layout::UNLIMITED;
use super::{arguments, memory, operator, stack};
use crate::model::arguments::Argument;
use crate::model::kernel_log::Xid;
use crate::model::operator::Operator;
use crate::model::stack::Stack;
use crate::model::trail::{Launch, MAX_DETAILS, Trail};

/// The value of one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    /// A count or a number in a series. An address is text.
    Number(u64),
    /// One or more lines.
    Text(String),
    /// A line for each of some things.
    List(Vec<String>),
}

/// Those that are known, by their names.
pub type Fields = Vec<(&'static str, Field)>;

fn known<const N: usize>(all: [(&'static str, Option<Field>); N]) -> Fields {
    all.into_iter().filter_map(|(name, field)| Some((name, field?))).collect()
}

/// A line for each frame, innermost first.
pub fn stack_text(whole: &Stack) -> String {
    stack::lines(whole, UNLIMITED).join("\n")
}

fn argument_list(all: &[Argument]) -> Field {
    let line = |one| [vec![arguments::typed_value(one)], arguments::remarks(one)].concat().join("; ");
    Field::List(all.iter().map(line).collect())
}

fn suspect_line(suspect: &Suspect) -> String {
    let node = suspect.node.map_or(String::new(), |node| format!(", node {}", node.number));
    let place = suspect.call.and_then(caller).map_or(String::new(), |line| format!(", from {line}"));
    let by = suspect.operator().and_then(operator::title).map_or(String::new(), |title| format!(", by {title}"));
    format!("#{}{node}: {}{by}{place}", suspect.launch.number, suspect.title())
}

fn of_operator(operator: &Operator) -> Fields {
    let inputs: Vec<String> = operator.inputs.iter().map(operator::input).collect();
    known([
        ("operator.name", operator.name.clone().map(Field::Text)),
        ("operator.module", operator.module.clone().map(Field::Text)),
        ("operator.backward", operator.backward.clone().map(Field::Text)),
        ("operator.inputs", (!inputs.is_empty()).then_some(Field::List(inputs))),
        ("operator.bad_value", operator.bad_value.as_ref().map(|bad| Field::Text(bad.to_string()))),
    ])
}

fn of_xid(xid: &Xid) -> Fields {
    let access = xid.access.as_ref();
    let kind = access.and_then(|access| access.is_write).map(|is_write| if is_write { "write" } else { "read" });
    known([
        ("xid", Some(Field::Number(xid.number.into()))),
        ("hardware_error", xid.hardware_error.clone().map(Field::Text)),
        ("fault.page", access.map(|access| Field::Text(format!("{:#x}", access.page)))),
        ("fault.access", kind.map(|kind| Field::Text(kind.to_owned()))),
        ("fault.memory", access.and_then(|access| memory::place(access.page, &access.pointee)).map(Field::Text)),
    ])
}

/// What is certain of the cause of an error or a hang, beside its kernel and its stack, or else the candidates.
pub fn of_blame(blame: &Blame) -> Fields {
    let culprit = blame.culprit();
    let pointers = blame.arguments().into_iter().flatten().flat_map(|argument| &argument.pointers);
    let pointees = blame.xid().and_then(|xid| xid.access.as_ref()).map(|access| &access.pointee);
    let mut pointees = pointees.into_iter().chain(pointers.map(|pointer| &pointer.pointee));
    let freed_at = pointees.find_map(|pointee| pointee.allocation()?.freed_at.as_ref());
    let is_open = culprit.is_none() && !blame.suspects.is_empty() && blame.trail.hardware_error().is_none();
    let candidates = || Field::List(blame.suspects.iter().take(MAX_DETAILS).map(suspect_line).collect());
    let mut fields = known([
        ("caller", blame.caller().map(Field::Text)),
        ("arguments", blame.arguments().map(argument_list)),
        ("graph.node", culprit.and_then(|culprit| culprit.node).map(|node| Field::Number(node.number.into()))),
        ("candidates", is_open.then(candidates)),
        ("freed_at", freed_at.map(|stack| Field::Text(stack_text(stack)))),
    ]);
    fields.extend(blame.operator().into_iter().flat_map(of_operator));
    fields.extend(blame.xid().into_iter().flat_map(of_xid));
    fields
}

/// What is known of one launch beside its stack.
pub fn of_launch(launch: &Launch, trail: &Trail) -> Fields {
    let nodes = trail.nodes_of(launch).map(|graph| {
        let suspects = graph.candidates.iter().map(|node| Suspect { launch, node: Some(node), call: Some(&node.call) });
        Field::List(suspects.map(|suspect| suspect_line(&suspect)).collect())
    });
    let mut fields = known([
        ("caller", trail.caller_of(launch).map(Field::Text)),
        ("arguments", trail.call_of(launch).and_then(|call| call.arguments.as_deref()).map(argument_list)),
        ("nodes", nodes),
    ]);
    fields.extend(trail.call_of(launch).and_then(|call| call.operator.as_ref()).into_iter().flat_map(of_operator));
    fields
}
