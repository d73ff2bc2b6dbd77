//! Events as log records. `docs/reference/export.md` lists their attributes.

use super::settings::Settings;
use super::values::{self, array, boolean, integer, pair, text};
use gpulog_decode::Arg;
use gpulog_log::model::error::{Error, ErrorExt};
use gpulog_log::model::event::{Event, Lost};
use gpulog_log::model::message::{Message, MessageExt};
use gpulog_log::model::origin::Origin;
use gpulog_log::model::state::State;
use gpulog_log::model::threads::Snapshot;
use gpulog_log::model::trail::Trail;
use gpulog_log::render::blame::Blame;
use gpulog_log::render::fields::{self, Field};
use gpulog_log::render::threads;
use gpulog_process::clock::unix_nanos;
use gpulog_protocol::site::Level;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_semantic_conventions::attribute as standard;

/// One log record.
#[derive(Debug)]
pub struct Record(LogRecord);

/// The process that records come from. The user's attributes win.
pub(super) fn resource(origin: &Origin, settings: &Settings) -> Resource {
    let own = [
        pair(standard::SERVICE_NAME, text(format!("unknown_service:{}", origin.program))),
        pair(standard::HOST_NAME, text(&origin.host)),
        pair(standard::PROCESS_PID, integer(origin.pid)),
        pair(standard::PROCESS_EXECUTABLE_NAME, text(&origin.program)),
    ];
    let mut attributes = Vec::from(own);
    for (name, value) in &settings.resource {
        attributes.retain(|earlier| earlier.key != *name);
        attributes.push(pair(name, text(value)));
    }
    Resource { attributes, ..Resource::default() }
}

impl Record {
    fn new(kind: &str, level: Level, body: String, origin: &Origin) -> Record {
        let (severity, word) = match level {
            Level::Error => (SeverityNumber::Error, "ERROR"),
            Level::Warn => (SeverityNumber::Warn, "WARN"),
            Level::Info => (SeverityNumber::Info, "INFO"),
            Level::Debug => (SeverityNumber::Debug, "DEBUG"),
            _ => (SeverityNumber::Trace, "TRACE"),
        };
        let mut record = Record(LogRecord {
            observed_time_unix_nano: unix_nanos(),
            severity_number: severity.into(),
            severity_text: word.to_owned(),
            body: Some(text(body)),
            attributes: Vec::with_capacity(16),
            ..LogRecord::default()
        });
        record.add("gpulog.event", text(kind));
        record.add_any("gpu.rank", origin.rank.map(integer));
        record.add_any("gpu.device", origin.device.map(integer));
        record
    }

    fn add(&mut self, name: &str, value: AnyValue) {
        self.0.attributes.push(pair(name, value));
    }

    fn add_any(&mut self, name: &str, value: Option<AnyValue>) {
        self.0.attributes.extend(value.map(|value| pair(name, value)));
    }

    fn add_place(&mut self, place: Option<(&str, u32)>) {
        if let Some((file, line)) = place {
            self.add(standard::CODE_FILE_PATH, text(file));
            self.add(standard::CODE_LINE_NUMBER, integer(line));
        }
    }

    fn add_thread(&mut self, message: &Message) {
        self.0.time_unix_nano = message.nanoseconds();
        self.add("gpu.launch", integer(message.launch()));
        self.add("gpu.block", array(message.block().map(integer)));
        self.add("gpu.thread", array(message.thread().map(integer)));
    }

    /// What the trail says of the launch behind an error or a hang.
    fn add_blame(&mut self, blame: &Blame, stack_name: &str) {
        self.add_any(stack_name, blame.stack().map(|stack| text(fields::stack_text(stack))));
        for (name, field) in fields::of_blame(blame) {
            let value = match field {
                Field::Number(number) => integer(number),
                Field::Text(words) => text(words),
                Field::List(all) => array(all.into_iter().map(text)),
            };
            self.add(&format!("gpu.{name}"), value);
        }
    }

    /// They come last, so that a limit on attributes takes them first.
    fn add_args<'a>(&mut self, args: impl Iterator<Item = Arg<'a>>) {
        let named = |(index, arg): (usize, Arg<'_>)| -> KeyValue {
            let key = arg.name().map_or_else(|| format!("gpu.arg.{index}"), |name| format!("gpu.arg.{name}"));
            pair(key, values::of_arg(arg))
        };
        self.0.attributes.extend(args.enumerate().map(named));
    }

    /// What a thread printed.
    pub fn of_message(message: &Message) -> Record {
        let mut body = message.text();
        if message.is_fragment() && body.ends_with('\n') {
            body.pop();
        }
        let mut record = Record::new("message", message.level(), body, message.origin());
        record.add_any("gpu.kernel", message.kernel().map(text));
        record.add_thread(message);
        record.add_place(message.site().filter(|site| site.has_place()).map(|site| (site.file(), site.line())));
        record.add_args(message.args());
        record
    }

    /// An error of the process `origin`.
    pub fn of_error(error: &Error, origin: &Origin) -> Record {
        let mut record = Record::new("error", Level::Error, error.to_string(), origin);
        record.add(standard::EXCEPTION_TYPE, text(error.kind().as_str()));
        record.add(standard::EXCEPTION_MESSAGE, text(error.text()));
        record.add_any("gpu.kernel", error.kernel().map(text));
        record.add_place(error.file().zip(error.line()));
        record.add_any(standard::CODE_FUNCTION_NAME, error.function().map(text));
        if let Some(message) = &error.details().message {
            record.add_thread(message);
            record.add("gpulog.count", integer(error.count()));
            record.add("gpulog.exact", boolean(error.count_is_exact()));
        }
        record.add_any("gpulog.code", error.code().map(integer));
        record.add_any("gpulog.sticky", error.details().is_sticky.then(|| boolean(true)));
        Blame::of_error(error).iter().for_each(|blame| record.add_blame(blame, standard::EXCEPTION_STACKTRACE));
        record.add_args(error.args());
        record
    }

    fn of_loss(lost: &Lost) -> Record {
        let mut record = Record::new("lost", Level::Warn, lost.to_string(), lost.origin());
        record.add("gpulog.count", integer(lost.count));
        record.add("gpulog.exact", boolean(lost.exact));
        record.add("gpulog.cause", text(lost.cause.as_str()));
        record.add_place(lost.place.as_ref().map(|(file, line)| (file.as_str(), *line)));
        record
    }

    /// An event of the stream of `origin`.
    pub fn of_event(event: &Event, origin: &Origin) -> Record {
        match event {
            Event::Message(message) => Record::of_message(message),
            Event::Error(error) => Record::of_error(error, origin),
            Event::Lost(lost) => Record::of_loss(lost),
            Event::Notice(notice) => Record::new("notice", Level::Warn, notice.clone(), origin),
            Event::Nan(nan) => Record::new("nan", Level::Warn, nan.to_string(), origin),
            other => Record::new("notice", Level::Warn, format!("{other:?}"), origin),
        }
    }

    /// What became of a process, as seen from outside.
    pub fn of_verdict(verdict: String, level: Level, state: State, origin: &Origin) -> Record {
        let mut record = Record::new("summary", level, verdict, origin);
        record.add("gpulog.state", text(state.as_str()));
        record
    }

    /// That the job of a process seems to hang.
    pub fn of_hang(report: String, trail: Option<&Trail>, origin: &Origin) -> Record {
        let mut record = Record::new("hang", Level::Error, report, origin).dated(unix_nanos());
        if let Some(blame) = trail.map(Blame::of_trail) {
            record.add_any("gpu.kernel", blame.kernel().map(text));
            record.add_blame(&blame, standard::CODE_STACKTRACE);
        }
        record
    }

    /// The same with the stacks of the process's threads, if there are any.
    #[must_use]
    pub fn with_threads(mut self, snapshot: Option<&Snapshot>) -> Record {
        self.add_any("gpulog.threads", snapshot.map(|snapshot| array(threads::texts(snapshot).into_iter().map(text))));
        self
    }

    /// The same with this time, in nanoseconds since 1970, unless it has one of its own.
    #[must_use]
    pub fn dated(mut self, time: u64) -> Record {
        if self.0.time_unix_nano == 0 {
            self.0.time_unix_nano = time;
        }
        self
    }

    /// For what is happening as it is made.
    #[must_use]
    pub fn dated_now(self) -> Record {
        self.dated(unix_nanos())
    }

    pub(super) fn within_limits(self, settings: &Settings) -> LogRecord {
        let Record(mut record) = self;
        record.dropped_attributes_count = record.attributes.len().saturating_sub(settings.most_attributes) as u32;
        record.attributes.truncate(settings.most_attributes);
        if let Some(longest) = settings.longest_value {
            let values = record.attributes.iter_mut().filter_map(|attribute| attribute.value.as_mut());
            values.for_each(|value| values::cut(value, longest));
        }
        record
    }
}
