//! Events as C structs, and a C function as a sink.

use crate::ordering;
use gpulog_decode::Escaping;
use gpulog_host::Sink;
use gpulog_log::{Error, ErrorExt, Event, Message, MessageExt, Value};
use gpulog_protocol::site::Level;
use std::ffi::{c_char, c_void};
use std::io;
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The severity of a message.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpulog_level {
    GPULOG_LEVEL_ERROR = 1,
    GPULOG_LEVEL_WARN = 2,
    GPULOG_LEVEL_INFO = 3,
    GPULOG_LEVEL_DEBUG = 4,
    GPULOG_LEVEL_TRACE = 5,
}

/// The kind of an event.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpulog_event_kind {
    /// A kernel thread printed a message.
    GPULOG_EVENT_MESSAGE,
    /// Messages are missing from the log.
    GPULOG_EVENT_LOST,
    /// A kernel failed.
    GPULOG_EVENT_ERROR,
    /// A notice from gpulog about its own operation.
    GPULOG_EVENT_NOTICE,
}

/// The type of a `gpulog_value`, which determines the field that holds the value.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpulog_value_kind {
    /// A signed integer, stored in `integer` in two's complement.
    GPULOG_VALUE_SIGNED,
    /// An unsigned integer, a `bool`, an address or a null string, stored in `integer`.
    GPULOG_VALUE_UNSIGNED,
    /// A floating-point number, stored in `real`.
    GPULOG_VALUE_REAL,
    /// A string of `length` bytes at `bytes`, with no terminating zero.
    GPULOG_VALUE_STRING,
    /// No field holds the value, because it is damaged or its type exists only in Rust.
    GPULOG_VALUE_OTHER,
}

/// An argument of a message.
#[repr(C)]
pub struct gpulog_value {
    kind: gpulog_value_kind,
    integer: u64,
    real: f64,
    bytes: *const c_char,
    length: usize,
}

/// The position of a thread in a kernel launch: its `blockIdx` and its `threadIdx`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gpulog_thread {
    pub(crate) block: [u32; 3],
    pub(crate) thread: [u32; 3],
}

/// An item in the log: a message, a loss, an error or a notice. A field that does not apply or is unknown is zero or an
/// empty string.
#[repr(C)]
pub struct gpulog_event {
    kind: gpulog_event_kind,
    level: gpulog_level,
    /// The text. For a message, this is what `snprintf` produces. `%c` can put a zero byte inside the text, so use
    /// `text_length` for its length.
    text: *const c_char,
    text_length: usize,
    file: *const c_char,
    line: u32,
    kernel: *const c_char,
    thread: gpulog_thread,
    /// A number that identifies the launch on its device.
    launch: u64,
    /// The time in nanoseconds since 1970. It comes from the device's clock, calibrated against the host's clock.
    time: u64,
    /// For a loss, the number of lost messages. For an error, the number of failed threads. For a message, 1.
    count: u64,
    /// False if `count` is a lower bound.
    count_is_exact: bool,
    args: *const gpulog_value,
    arg_count: usize,
    /// The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    device: i32,
}

/// The device ordinal of the CPU, and of an error that concerns no device.
pub const GPULOG_NO_DEVICE: i32 = -1;

pub(crate) fn device_number(ordinal: Option<u32>) -> i32 {
    ordinal.map_or(GPULOG_NO_DEVICE, u32::cast_signed)
}

/// What a `gpulog_event` points into, beside its message. It is used again for the next event.
#[derive(Default)]
pub(crate) struct Storage {
    texts: [Vec<u8>; 3],
    args: Vec<gpulog_value>,
}

// SAFETY: the pointers in `args` are read only during the call that set them.
unsafe impl Send for Storage {}

fn value(value: Value) -> gpulog_value {
    use gpulog_value_kind::*;
    let none = gpulog_value { kind: GPULOG_VALUE_OTHER, integer: 0, real: 0.0, bytes: null(), length: 0 };
    let unsigned = |integer| gpulog_value { kind: GPULOG_VALUE_UNSIGNED, integer, ..none };
    let signed = |integer: i64| gpulog_value { kind: GPULOG_VALUE_SIGNED, integer: integer as u64, ..none };
    let string = |text: &[u8]| gpulog_value {
        kind: GPULOG_VALUE_STRING,
        bytes: text.as_ptr().cast(),
        length: text.len(),
        ..none
    };
    let known = match value {
        Value::Bool(value) => Some(unsigned(value.into())),
        Value::Char(value) => Some(unsigned(value.into())),
        Value::Pointer(address) => Some(unsigned(address)),
        Value::Str(text) => Some(string(text.as_bytes())),
        Value::Bytes(bytes) => Some(string(bytes)),
        Value::I8(_) | Value::I16(_) | Value::I32(_) | Value::I64(_) | Value::Isize(_) => value.as_i64().map(signed),
        Value::F16(_) | Value::Bf16(_) | Value::F32(_) | Value::F64(_) => {
            value.as_f64().map(|real| gpulog_value { kind: GPULOG_VALUE_REAL, real, ..none })
        }
        _ => value.as_u64().map(unsigned),
    };
    known.unwrap_or(none)
}

fn level(level: Level) -> gpulog_level {
    match level {
        Level::Error => gpulog_level::GPULOG_LEVEL_ERROR,
        Level::Warn => gpulog_level::GPULOG_LEVEL_WARN,
        Level::Info => gpulog_level::GPULOG_LEVEL_INFO,
        Level::Debug => gpulog_level::GPULOG_LEVEL_DEBUG,
        _ => gpulog_level::GPULOG_LEVEL_TRACE,
    }
}

impl Storage {
    /// With no `text`, it is the message's.
    fn lay_out(
        &mut self,
        kind: gpulog_event_kind,
        text: Option<&str>,
        place: Option<(&str, u32)>,
        message: Option<&Message>,
    ) -> gpulog_event {
        let (file, line) = place.unwrap_or_default();
        self.texts.iter_mut().for_each(Vec::clear);
        match (text, message) {
            (None, Some(message)) => message.write_text(Escaping::None, &mut self.texts[0]),
            _ => self.texts[0].extend(text.unwrap_or_default().as_bytes()),
        }
        self.texts[1].extend(file.as_bytes());
        self.texts[2].extend(message.and_then(Message::kernel).unwrap_or_default().as_bytes());
        self.texts.iter_mut().for_each(|text| text.push(0));
        self.args.clear();
        self.args.extend(message.into_iter().flat_map(Message::args).map(|arg| value(arg.value())));
        let thread = message.map(|message| gpulog_thread { block: message.block(), thread: message.thread() });
        gpulog_event {
            kind,
            level: level(message.map_or(Level::Warn, Message::level)),
            text: self.texts[0].as_ptr().cast(),
            text_length: self.texts[0].len() - 1,
            file: self.texts[1].as_ptr().cast(),
            line,
            kernel: self.texts[2].as_ptr().cast(),
            thread: thread.unwrap_or_default(),
            launch: message.map_or(0, Message::launch),
            time: message.map_or(0, MessageExt::nanoseconds),
            count: 1,
            count_is_exact: true,
            args: self.args.as_ptr(),
            arg_count: self.args.len(),
            device: GPULOG_NO_DEVICE,
        }
    }

    /// The result points into this and into `error`.
    pub(crate) fn error(&mut self, error: &Error) -> gpulog_event {
        let (kind, place) = (gpulog_event_kind::GPULOG_EVENT_ERROR, error.file().zip(error.line()));
        gpulog_event {
            level: level(Level::Error),
            count: error.count(),
            count_is_exact: error.count_is_exact(),
            device: device_number(error.device()),
            ..self.lay_out(kind, Some(error.text()), place, error.message())
        }
    }

    /// An event of this device's stream. The result points into this and into `event`.
    pub(crate) fn event(&mut self, event: &Event, device: Option<u32>) -> Option<gpulog_event> {
        use gpulog_event_kind::*;
        let laid_out = match event {
            Event::Message(message) => {
                self.lay_out(GPULOG_EVENT_MESSAGE, None, Some((message.file(), message.line())), Some(message))
            }
            Event::Lost(lost) => {
                let place = lost.place.as_ref().map(|(file, line)| (file.as_str(), *line));
                let event = self.lay_out(GPULOG_EVENT_LOST, Some(&lost.to_string()), place, None);
                gpulog_event { count: lost.count, count_is_exact: lost.exact, ..event }
            }
            Event::Error(error) => self.error(error),
            Event::Notice(text) => {
                gpulog_event { count: 0, ..self.lay_out(GPULOG_EVENT_NOTICE, Some(text), None, None) }
            }
            Event::Nan(nan) => {
                gpulog_event { count: 0, ..self.lay_out(GPULOG_EVENT_NOTICE, Some(&nan.to_string()), None, None) }
            }
            _ => return None,
        };
        Some(gpulog_event { device: device_number(device), ..laid_out })
    }
}

/// A callback that receives every event, in order, on its own thread. The event is valid only during the call.
///
/// Return true to continue. If the callback returns false, gpulog reports that once and sends it no more events.
pub type gpulog_sink = Option<unsafe extern "C" fn(user: *mut c_void, event: *const gpulog_event) -> bool>;

/// A callback that is called once, when `user` is no longer needed.
pub type gpulog_release = Option<unsafe extern "C" fn(user: *mut c_void)>;

pub(crate) struct Callback {
    pub(crate) sink: gpulog_sink,
    pub(crate) release: gpulog_release,
    pub(crate) user: *mut c_void,
    /// Set when its handle has ended, so that a sink that was stuck until then starts no new call.
    pub(crate) ended: Arc<AtomicBool>,
    pub(crate) device: Option<u32>,
    pub(crate) storage: Storage,
}

// SAFETY: the interface says that a sink is called on another thread.
unsafe impl Send for Callback {}

impl Sink for Callback {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        let (Some(sink), Some(event)) = (self.sink, self.storage.event(event, self.device)) else { return Ok(()) };
        // SAFETY: the caller of `gpulog_logger_new` vouches for its sink, and the event outlives the call.
        let taken = !self.ended.load(Relaxed) && ordering::in_sink(|| unsafe { sink(self.user, &raw const event) });
        if taken { Ok(()) } else { Err(io::Error::other("its callback threw, or returned false")) }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the caller of `gpulog_logger_new` vouches for this function, and `user` is not used again.
            ordering::in_sink(|| unsafe { release(self.user) });
        }
    }
}
