//! What the timeline shows of each thing: a name, a category, and the notes that a click opens.

use crate::perfetto::{DebugAnnotation, Label, Scalar};
use gpulog_decode::cut_mark;
use gpulog_log::model::stack::Stack;
use gpulog_log::model::trail::{Launch, Trail};
use gpulog_log::render::blame::Blame;
use gpulog_log::render::fields::{self, Field};
use gpulog_log::render::wording::Coords;
use gpulog_log::{Arg, Args, Error, ErrorExt, Event, Message, Postmortem, Value};

/// The characters of a name. A longer text is a note too.
const LONGEST_NAME: usize = 200;
/// Protobuf's readers refuse nesting past 100.
const DEEPEST: usize = 24;

type Note = DebugAnnotation;

fn scalar(value: Scalar) -> Note {
    Note { value: Some(value), ..Note::default() }
}

fn text(text: impl ToString) -> Note {
    scalar(Scalar::String(text.to_string()))
}

fn number(number: impl Into<u64>) -> Note {
    scalar(Scalar::Uint(number.into()))
}

fn list(elements: impl Iterator<Item = Note>) -> Note {
    let array_values: Vec<Note> = elements.collect();
    if array_values.is_empty() { text("[]") } else { Note { array_values, ..Note::default() } }
}

fn dict(dict_entries: Vec<Note>) -> Note {
    Note { dict_entries, ..Note::default() }
}

fn named(name: impl ToString, note: Note) -> Note {
    Note { name: name.to_string(), ..note }
}

/// Each by its name, or else by its place.
fn entries<'a>(args: impl Iterator<Item = Arg<'a>>, depth: usize) -> Vec<Note> {
    let name = |index: usize, arg: Arg| arg.name().map_or_else(|| index.to_string(), str::to_owned);
    args.enumerate().map(|(index, arg)| named(name(index, arg), of_arg(arg, depth))).collect()
}

fn fields(all: Args, depth: usize) -> Note {
    if all.len() == 0 { text("()") } else { dict(entries(all, depth + 1)) }
}

fn of_arg(arg: Arg, depth: usize) -> Note {
    let mark = |unit: &str| (arg.omitted() != 0).then(|| cut_mark(arg.omitted(), unit));
    let marked = |kept: &str| text(kept.to_owned() + &mark("byte").unwrap_or_default());
    match arg.value() {
        Value::Bool(flag) => scalar(Scalar::Bool(flag)),
        Value::Char(character) => text(character),
        Value::U128(wide) => text(wide),
        Value::I128(wide) => text(wide),
        Value::Pointer(address) => scalar(Scalar::Pointer(address)),
        Value::Str(kept) => marked(kept),
        Value::Bytes(kept) => marked(&String::from_utf8_lossy(kept)),
        deep if depth >= DEEPEST => text(format!("{deep:?}")),
        Value::List(all) => list(all.map(|element| of_arg(element, depth + 1)).chain(mark("element").map(text))),
        Value::Tuple(all) | Value::Struct(all) => fields(all, depth),
        Value::Enum(variant, all) if all.len() == 0 => text(variant),
        Value::Enum(variant, all) => dict(vec![named(variant, fields(all, depth + 1))]),
        other => {
            let whole = other.as_i64().map(Scalar::Int).or_else(|| other.as_u64().map(Scalar::Uint));
            whole.or_else(|| other.as_f64().map(Scalar::Double)).map_or_else(|| text(format!("{other:?}")), scalar)
        }
    }
}

fn label(full: &str, category: &'static str, mut notes: Vec<Note>) -> Label {
    let full = full.trim_end_matches('\n');
    let name: String = full.lines().find(|line| !line.is_empty()).unwrap_or(" ").chars().take(LONGEST_NAME).collect();
    notes.extend((name != full).then(|| named("text", text(full))));
    Label { name, category, notes }
}

fn notes_of(message: &Message) -> Vec<Note> {
    let mut notes = vec![
        named("launch", number(message.launch())),
        named("block", text(Coords(message.block()))),
        named("thread", text(Coords(message.thread()))),
    ];
    notes
        .extend((message.line() != 0).then(|| named("source", text(format!("{}:{}", message.file(), message.line())))));
    let args = entries(message.args(), 0);
    notes.extend((!args.is_empty()).then(|| named("args", dict(args))));
    notes
}

/// What the threads of a warp printed together.
pub fn of_messages(first: &Message, others: &[Message]) -> Label {
    let mut notes = notes_of(first);
    let line = |other: &Message| text(format!("{}: {}", Coords(other.thread()), other.text().trim_end_matches('\n')));
    notes.extend((!others.is_empty()).then(|| named("other_threads", list(others.iter().map(line)))));
    label(&first.text(), first.level().as_str(), notes)
}

/// A stack, and the other things that a trail knows.
fn details(stack: Option<&Stack>, all: Vec<(&str, Field)>) -> impl Iterator<Item = Note> {
    let note = |(name, field): (&str, Field)| {
        let note = match field {
            Field::Number(value) => number(value),
            Field::Text(words) => text(words),
            Field::List(lines) => list(lines.iter().map(text)),
        };
        // To Perfetto's queries, a dot leads into a dictionary.
        named(name.replace('.', "_"), note)
    };
    stack.map(|stack| named("stack", text(fields::stack_text(stack)))).into_iter().chain(all.into_iter().map(note))
}

pub fn of_error(error: &Error) -> Label {
    let mut notes = vec![named("kind", text(error.kind().as_str())), named("report", text(error))];
    notes.extend(error.message().into_iter().flat_map(notes_of));
    notes.extend(error.details().is_sticky.then(|| named("sticky", scalar(Scalar::Bool(true)))));
    notes.extend(Blame::of_error(error).iter().flat_map(|blame| details(blame.stack(), fields::of_blame(blame))));
    label(error.text(), "failure", notes)
}

/// `None` for a message.
pub fn of_event(event: &Event) -> Option<Label> {
    match event {
        Event::Error(error) => Some(of_error(error)),
        Event::Lost(lost) => {
            let exact = named("exact", scalar(Scalar::Bool(lost.exact)));
            let notes = vec![named("count", number(lost.count)), exact, named("cause", text(lost.cause.as_str()))];
            Some(label(&lost.to_string(), "lost", notes))
        }
        Event::Notice(notice) => Some(of_notice(notice)),
        Event::Nan(nan) => Some(label("the first NaN", "nan", vec![named("report", text(nan))])),
        _ => None,
    }
}

pub fn of_notice(notice: &str) -> Label {
    label(notice, "notice", Vec::new())
}

pub fn of_verdict(log: &Postmortem) -> Label {
    label(log.state().as_str(), "summary", vec![named("verdict", text(log))])
}

/// A launch as its messages show it.
pub fn of_launch(kernel: &str, launch: u64, messages: u64) -> Label {
    label(kernel, "launch", vec![named("launch", number(launch)), named("messages", number(messages))])
}

/// A launch as the host asked for it.
pub fn of_request(launch: &Launch, trail: &Trail) -> Label {
    let mut notes = vec![named("number", number(launch.number)), named("state", text(launch.progress.as_str()))];
    if launch.grid != [0; 3] {
        notes.extend([named("grid", text(Coords(launch.grid))), named("block", text(Coords(launch.block)))]);
    }
    notes.extend(launch.is_graph().then(|| named("kernels", list(launch.kernels.names().iter().map(text)))));
    let stack = trail.call_of(launch).and_then(|call| call.stack.as_ref());
    notes.extend(details(stack, fields::of_launch(launch, trail)));
    label(&launch.kernel().map_or_else(|| launch.title(), str::to_owned), "request", notes)
}
