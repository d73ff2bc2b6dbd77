//! The settings of a logger, as C gives them.

use crate::boundary::from_c;
use crate::event::{gpulog_release, gpulog_sink};
use crate::runtime::gpulog_unit;
use gpulog_host::logger::options::Options;
use gpulog_host::logger::parse_filter;
use gpulog_log::{Error, ErrorExt, ErrorKind, LineFormat, OnThrow, WhenFull};
use gpulog_settings::Settings;
use std::ffi::{OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

/// Formats of the console: lines that start with the block and the thread.
pub const GPULOG_FORMAT_TEXT: u32 = 1;
/// Lines with no prefix.
pub const GPULOG_FORMAT_PLAIN: u32 = 2;
/// One object a line.
pub const GPULOG_FORMAT_JSON: u32 = 3;
/// As text, behind the rank, the device and the time.
pub const GPULOG_FORMAT_FULL: u32 = 4;
/// When the ring is full, a thread waits, within bounds.
pub const GPULOG_WHEN_FULL_WAIT: u32 = 1;
/// It counts its message lost.
pub const GPULOG_WHEN_FULL_DROP: u32 = 2;
/// It writes over the oldest messages.
pub const GPULOG_WHEN_FULL_OVERWRITE: u32 = 3;
/// A failure stops the kernel.
pub const GPULOG_ON_THROW_TRAP: u32 = 1;
/// It ends only its own thread.
pub const GPULOG_ON_THROW_EXIT: u32 = 2;

/// The settings of a logger. What is zero or null comes from its environment variable, or has its default.
#[repr(C)]
pub struct gpulog_options {
    /// `sizeof(gpulog_options)`, by which the library notices a program that was built with another release's header.
    size: usize,
    /// Which messages leave the device, as in "debug,block=3,thread=0..4,file=solver.cu:40,limit=100".
    filter: *const c_char,
    /// The folder for the ring file.
    dir: *const c_char,
    /// The ring's bytes.
    capacity: u64,
    /// One of the `GPULOG_FORMAT_` values.
    format: u32,
    /// One of the `GPULOG_WHEN_FULL_` values.
    when_full: u32,
    /// One of the `GPULOG_ON_THROW_` values.
    on_throw: u32,
    /// Writes nothing to stdout or stderr.
    no_console: bool,
    /// For `gpulog_logger_run`, even in a program that has kernels for a GPU.
    pub(crate) cpu: bool,
    pub(crate) sink: gpulog_sink,
    /// Is called even if no logger could be made.
    pub(crate) release: gpulog_release,
    pub(crate) user: *mut c_void,
    /// Null, or the unit whose runtime is to be used.
    pub(crate) unit: *const gpulog_unit,
    /// For the GPU that `device` names. With no `unit` that is NVIDIA's, over its driver alone, in this thread's
    /// current context if that is on the GPU and otherwise in the primary one. The context must outlive the logger.
    on_device: bool,
    device: i32,
    /// A file that records every event. In its name `%p` is the process, `%r` the rank and `%h` the host.
    record: *const c_char,
    /// The folder in which the ring is saved after a fault.
    save: *const c_char,
    /// Also sends events to the OpenTelemetry collector that the `OTEL_` variables name.
    otlp: bool,
}

fn choice<T: Copy>(name: &str, value: u32, choices: &[(u32, T)]) -> Result<Option<T>, Error> {
    match choices.iter().find(|&&(known, _)| known == value) {
        None if value != 0 => {
            Err(Error::new(ErrorKind::Setting, format!("{name} is {value}: use 0 to {}", choices.len())))
        }
        found => Ok(found.map(|&(_, choice)| choice)),
    }
}

impl gpulog_options {
    /// A copy of `given`, or with null all zeros.
    ///
    /// # Safety
    /// `given` must be null, or lead to as many bytes as its first field says.
    pub(crate) unsafe fn read(given: *const gpulog_options) -> Result<gpulog_options, Error> {
        // SAFETY: the options of every release open with their size.
        match unsafe { given.cast::<usize>().as_ref() } {
            // SAFETY: zeros are valid for every field.
            None => Ok(unsafe { std::mem::zeroed() }),
            // SAFETY: by the caller's promise, this size means that `given` leads to a whole struct.
            Some(&size) if size == size_of::<gpulog_options>() => Ok(unsafe { given.read() }),
            Some(size) => {
                let text = format!(
                    "the options' size is {size}, and this library's is {}: set it, and rebuild the program with this \
                     release's header",
                    size_of::<gpulog_options>()
                );
                Err(Error::new(ErrorKind::Setting, text))
            }
        }
    }

    /// The GPU that was asked for, if any.
    pub(crate) fn device(&self) -> Result<Option<i32>, Error> {
        let conflict = match (self.on_device, self.cpu) {
            (true, true) => "the options `on_device` and `cpu` are both set: choose one",
            (false, _) if self.device != 0 => "the option `device` is set, and `on_device` is not: set that too",
            _ => return Ok(self.on_device.then_some(self.device)),
        };
        Err(Error::new(ErrorKind::Setting, conflict))
    }

    /// # Safety
    /// Its texts must be valid.
    pub(crate) unsafe fn settings(&self) -> Result<Options, Error> {
        let formats = [
            (GPULOG_FORMAT_TEXT, LineFormat::Text),
            (GPULOG_FORMAT_PLAIN, LineFormat::Plain),
            (GPULOG_FORMAT_JSON, LineFormat::Json),
            (GPULOG_FORMAT_FULL, LineFormat::Full),
        ];
        let policies = [
            (GPULOG_WHEN_FULL_WAIT, WhenFull::Wait),
            (GPULOG_WHEN_FULL_DROP, WhenFull::Drop),
            (GPULOG_WHEN_FULL_OVERWRITE, WhenFull::Overwrite),
        ];
        let actions = [(GPULOG_ON_THROW_TRAP, OnThrow::Trap), (GPULOG_ON_THROW_EXIT, OnThrow::Exit)];
        // SAFETY: the caller vouches that each text is null or valid.
        let [filter, dir, record, save] =
            [self.filter, self.dir, self.record, self.save].map(|text| unsafe { from_c(text) });
        let [dir, record, save] = [dir, record, save].map(|path| Some(OsStr::from_bytes(path?.to_bytes()).into()));
        let settings = Settings {
            filter: filter.map(|filter| parse_filter(&filter.to_string_lossy())).transpose()?,
            format: choice("format", self.format, &formats)?,
            capacity: Some(self.capacity).filter(|&bytes| bytes != 0),
            when_full: choice("when_full", self.when_full, &policies)?,
            on_throw: choice("on_throw", self.on_throw, &actions)?,
            dir,
            record,
            save,
            otlp: self.otlp.then_some(true),
            ..Settings::default()
        };
        Ok(Options { settings, no_console: self.no_console, frontend: None })
    }
}
