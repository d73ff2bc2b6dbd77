//! Events as JSON, one object a line. `docs/reference/json.md` lists the fields.

use super::blame::{Blame, is_hardware_fault};
use super::json_details;
use super::summary::summary_with_place;
use crate::model::error::{Error, ErrorExt};
use crate::model::event::Lost;
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use serde::Serialize;
use std::io::Write;

/// An object that is being appended to a buffer.
#[derive(Debug)]
pub struct Object<'a>(&'a mut Vec<u8>);

impl<'a> Object<'a> {
    /// Opens the object of an event of this name.
    pub fn event(name: &str, out: &'a mut Vec<u8>) -> Object<'a> {
        out.extend_from_slice(b"{\"event\":\"");
        out.extend_from_slice(name.as_bytes());
        out.push(b'"');
        Object(out)
    }

    /// Starts a field, whose value the caller appends.
    fn key(&mut self, name: &str) -> &mut Vec<u8> {
        self.0.extend_from_slice(b",\"");
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
        self.0
    }

    /// Adds a field.
    pub fn field(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        // Neither a `Vec` nor the plain types that come here can fail.
        let _ = serde_json::to_writer(self.key(name), &value);
        self
    }

    /// Adds the fields that say whose an event is.
    pub fn origin(&mut self, origin: Option<&Origin>) -> &mut Self {
        self.field("device", origin.and_then(|origin| origin.device))
            .field("pid", origin.map(|origin| origin.pid))
            .field("rank", origin.and_then(|origin| origin.rank))
            .field("host", origin.map(|origin| &origin.host))
    }

    /// The fields that messages and errors share, from the module to the launch.
    fn thread(&mut self, message: Option<&Message>, args: Option<&Message>) -> &mut Self {
        self.field("module", message.map(Message::module).filter(|module| !module.is_empty()))
            .field("block", message.map(Message::block))
            .field("thread", message.map(Message::thread));
        match args.and_then(|message| Some((message.site()?, message.words()))) {
            Some((site, words)) => site.write_json_args(words, self.key("args")),
            None => self.key("args").extend_from_slice(b"[]"),
        }
        let _ = match message {
            Some(message) => write!(self.key("time"), "\"{}\"", humantime::format_rfc3339_nanos(message.time())),
            None => write!(self.key("time"), "null"),
        };
        self.field("launch", message.map(Message::launch))
    }

    /// Closes the object and its line.
    pub fn end(&mut self) {
        self.0.extend_from_slice(b"}\n");
    }
}

/// Appends a `message` event.
pub fn message(message: &Message, out: &mut Vec<u8>) {
    let placed = message.site().filter(|site| site.has_place());
    Object::event("message", out)
        .field("text", message.text())
        .field("level", message.level().as_str())
        .field("file", placed.map(|site| site.file()))
        .field("line", placed.map(|site| site.line()))
        .thread(Some(message), Some(message))
        .field("kernel", message.kernel())
        .origin(Some(message.origin()))
        .end();
}

/// Appends a `lost` event.
pub fn lost(lost: &Lost, out: &mut Vec<u8>) {
    lost_fields(lost, &mut Object::event("lost", out)).end();
}

/// The same with its sentence.
pub fn lost_with_text(lost: &Lost, out: &mut Vec<u8>) {
    lost_fields(lost, &mut Object::event("lost", out)).field("text", lost.to_string()).end();
}

fn lost_fields<'a, 'b>(lost: &Lost, object: &'a mut Object<'b>) -> &'a mut Object<'b> {
    object
        .field("count", lost.count)
        .field("exact", lost.exact)
        .field("cause", lost.cause.as_str())
        .field("file", lost.place.as_ref().map(|(file, _)| file))
        .field("line", lost.place.as_ref().map(|(_, line)| line))
        .origin(Some(lost.origin()))
}

/// Appends an `error` event.
pub fn error(error: &Error, out: &mut Vec<u8>) {
    error_fields(error, &mut Object::event("error", out)).end();
}

/// The same with its texts, for a reader that can't make those.
pub fn error_with_report(error: &Error, out: &mut Vec<u8>) {
    error_fields(error, &mut Object::event("error", out))
        .field("summary", summary_with_place(error))
        .field("report", error.to_string())
        .end();
}

fn error_fields<'a, 'b>(error: &Error, object: &'a mut Object<'b>) -> &'a mut Object<'b> {
    let (message, blame) = (error.details().message.as_ref(), Blame::of_error(error));
    let blame = blame.as_ref();
    let threads: Vec<serde_json::Value> =
        error.threads().iter().map(|at| serde_json::json!({ "block": at.block, "thread": at.thread })).collect();
    object
        .field("text", error.text())
        .field("other_texts", &error.details().other_texts)
        .field("level", "error")
        .field("file", error.file())
        .field("line", error.line())
        .thread(message, error.message_with_args())
        .field("kernel", error.kernel())
        .origin(error.origin())
        .field("kind", error.kind().as_str())
        .field("code", error.code())
        .field("count", Some(error.count()).filter(|&count| count != 0))
        .field("exact", error.count_is_exact())
        .field("threads", threads)
        .field("function", error.function())
        .field("sticky", error.details().is_sticky)
        .field("hardware", is_hardware_fault(error))
        .field("caller", blame.and_then(Blame::caller))
        .field("stack", blame.and_then(Blame::stack).map(json_details::stack))
        .field("arguments", blame.and_then(Blame::arguments).map(json_details::arguments))
        .field("operator", blame.and_then(Blame::operator).and_then(json_details::operator))
        .field("node", blame.and_then(|blame| blame.culprit()?.node).map(json_details::node))
        .field("xid", blame.and_then(Blame::xid).map(json_details::xid))
        .field("launches", error.details().trail.as_deref().map(json_details::launches))
}
