//! The bridge to `tracing`.

use super::sink::Sink;
use gpulog_decode::{Arg, Escaping, Site, Value};
use gpulog_log::model::event::Event;
use gpulog_log::model::message::Message;
use gpulog_log::render::wording::{Coords, escaped};
use gpulog_log::{ErrorExt, MessageExt};
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use gpulog_protocol::site::Level;
use std::collections::BTreeMap;
use std::io;
use std::sync::OnceLock;
use tracing::callsite::{self, Callsite, Identifier};
use tracing::field::{self, FieldSet};
use tracing::metadata::{Kind, Metadata};
use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Dispatch, dispatcher};

/// The fields of every message, before its arguments.
const FIELDS: [&str; 7] = ["message", "gpu.block", "gpu.thread", "gpu.launch", "gpu.kernel", "gpu.device", "gpu.time"];

/// A [`Sink`] that forwards gpulog's events to the `tracing` crate, with the target `gpulog`.
///
/// A message keeps its level, file, line and module. Each argument becomes a field with the argument's name. Unnamed
/// arguments are called `arg0`, `arg1` and so on. A message also has the fields `gpu.block`, `gpu.thread`,
/// `gpu.launch`, `gpu.kernel`, `gpu.device` and `gpu.time`.
///
/// An error becomes an event at the source line where the kernel failed. Losses and notices become warnings.
#[derive(Debug)]
pub struct TracingSink {
    dispatch: Option<Dispatch>,
}

impl TracingSink {
    /// Creates a sink that forwards to the calling thread's current `tracing` subscriber.
    ///
    /// If there is no subscriber yet, each event goes to the global subscriber that is set at the time of that event.
    pub fn new() -> TracingSink {
        TracingSink {
            dispatch: dispatcher::get_default(|current| (!current.is::<NoSubscriber>()).then(|| current.clone())),
        }
    }
}

impl Default for TracingSink {
    fn default() -> TracingSink {
        TracingSink::new()
    }
}

struct Place(OnceLock<Metadata<'static>>);

impl Callsite for Place {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        self.0.wait()
    }
}

/// `tracing` wants metadata that lives for ever, so each place's is made once for the process.
fn metadata(site: &Site, message: &Message, file: &str, line: u32, with_args: bool) -> &'static Metadata<'static> {
    type Places = Vec<&'static Metadata<'static>>;
    static KNOWN: PerProcess<Mutex<BTreeMap<Box<[u8]>, Places>>> = PerProcess::new();
    let known = KNOWN.get();
    // The panic handler's one site stands for many places.
    let is_here = |known: &&&Metadata<'_>| (known.file(), known.line()) == (Some(file), Some(line));
    if let Some(metadata) = known.lock().get(site.descriptor()).and_then(|places| places.iter().find(is_here)) {
        return metadata;
    }
    let keep = |text: &str| -> &'static str { text.to_owned().leak() };
    let name = |(index, arg): (usize, Arg<'_>)| match arg.name() {
        Some(name) if name != FIELDS[0] => keep(name),
        _ => keep(&format!("arg{index}")),
    };
    let names: Vec<&str> =
        FIELDS.into_iter().chain(message.args().filter(|_| with_args).enumerate().map(name)).collect();
    let level = match site.level() {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        Level::Info => tracing::Level::INFO,
        Level::Debug => tracing::Level::DEBUG,
        _ => tracing::Level::TRACE,
    };
    let place: &'static Place = Box::leak(Box::new(Place(OnceLock::new())));
    let (fields, module) = (FieldSet::new(names.leak(), Identifier(place)), Some(keep(site.module())));
    let made = Metadata::new("gpulog", "gpulog", level, Some(keep(file)), Some(line), module, fields, Kind::EVENT);
    let metadata = place.0.get_or_init(|| made);
    // With no lock held, since this calls every subscriber. Two threads may then both make a place, which is harmless.
    callsite::register(place);
    known.lock().entry(site.descriptor().into()).or_default().push(metadata);
    metadata
}

fn value_of(arg: Arg<'_>) -> Box<dyn field::Value + '_> {
    let value = arg.value();
    let number = || -> Option<Box<dyn field::Value>> {
        let unsigned = value.as_u64().map(|number| Box::new(number) as _);
        unsigned.or_else(|| value.as_f64().map(|number| Box::new(number) as _))
    };
    match value {
        Value::Bool(flag) => Box::new(flag),
        Value::Char(character) => Box::new(character.to_string()),
        Value::Str(text) => Box::new(text),
        Value::U128(number) => Box::new(number),
        Value::I128(number) => Box::new(number),
        Value::I8(_) | Value::I16(_) | Value::I32(_) | Value::I64(_) | Value::Isize(_) => Box::new(value.as_i64()),
        Value::Pointer(address) => Box::new(format!("{address:#x}")),
        _ => number().unwrap_or_else(|| Box::new(field::debug(arg.value()))),
    }
}

fn emit(metadata: &'static Metadata<'static>, message: &Message, text: impl FnOnce() -> String) {
    if !dispatcher::get_default(|current| current.enabled(metadata)) {
        return;
    }
    let fixed: [Box<dyn field::Value>; FIELDS.len()] = [
        Box::new(field::display(text())),
        Box::new(field::display(Coords(message.block()))),
        Box::new(field::display(Coords(message.thread()))),
        Box::new(message.launch()),
        Box::new(message.kernel().map(str::to_owned)),
        Box::new(message.device()),
        Box::new(field::display(humantime::format_rfc3339_nanos(message.time()))),
    ];
    let args: Vec<_> = message.args().map(value_of).collect();
    let mut values: Vec<Option<&dyn field::Value>> = fixed.iter().map(|value| Some(&**value)).collect();
    values.extend(args.iter().map(|value| Some(&**value)));
    values.resize(metadata.fields().len(), None);
    tracing::Event::dispatch(metadata, &metadata.fields().value_set_all(&values));
}

fn forward(event: &Event) {
    match event {
        Event::Message(message) => {
            let text = || message.text_with(Escaping::Whole).trim_end_matches('\n').to_owned();
            match message.site() {
                Some(site) => emit(metadata(site, message, site.file(), site.line(), true), message, text),
                None => tracing::warn!(target: "gpulog", "{}", text()),
            }
        }
        Event::Error(error) => match error.details().message.as_ref().and_then(|first| Some((first, first.site()?))) {
            Some((first, site)) => {
                let (file, line) = (error.file().unwrap_or_default(), error.line().unwrap_or(0));
                emit(metadata(site, first, file, line, error.args().next().is_some()), first, || error.summary());
            }
            None => {
                tracing::error!(target: "gpulog", kind = error.kind().as_str(), gpu.device = error.device(), "{}", error.summary())
            }
        },
        Event::Lost(lost) => {
            tracing::warn!(target: "gpulog", count = lost.count, exact = lost.exact, cause = lost.cause.as_str(), "{lost}");
        }
        Event::Notice(notice) => tracing::warn!(target: "gpulog", "{}", escaped(notice)),
        Event::Nan(nan) => tracing::warn!(target: "gpulog", "{nan}"),
        other => tracing::warn!(target: "gpulog", "{other:?}"),
    }
}

impl Sink for TracingSink {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        match &self.dispatch {
            Some(dispatch) => dispatcher::with_default(dispatch, || forward(event)),
            None => forward(event),
        }
        Ok(())
    }
}
