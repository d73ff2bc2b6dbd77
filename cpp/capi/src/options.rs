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

/// Console format: each line starts with the block and the thread.
pub const GPULOG_FORMAT_TEXT: u32 = 1;
/// Console format: each line has only the message text, with no prefix.
pub const GPULOG_FORMAT_PLAIN: u32 = 2;
/// Console format: each line is one JSON object.
pub const GPULOG_FORMAT_JSON: u32 = 3;
/// Console format: like `GPULOG_FORMAT_TEXT`, but each line starts with the rank, the device and the time.
pub const GPULOG_FORMAT_FULL: u32 = 4;
/// Console format: exactly the bytes that `printf` would write, with nothing joined or escaped.
pub const GPULOG_FORMAT_RAW: u32 = 5;
/// When the ring is full, a kernel thread waits for room, for a limited time.
pub const GPULOG_WHEN_FULL_WAIT: u32 = 1;
/// When the ring is full, a kernel thread drops its message and counts it as lost.
pub const GPULOG_WHEN_FULL_DROP: u32 = 2;
/// When the ring is full, a kernel thread overwrites the oldest messages.
pub const GPULOG_WHEN_FULL_OVERWRITE: u32 = 3;
/// A throw or a failed assertion traps, which stops the whole kernel.
pub const GPULOG_ON_THROW_TRAP: u32 = 1;
/// A throw or a failed assertion ends only the failing thread.
pub const GPULOG_ON_THROW_EXIT: u32 = 2;

/// The settings of a logger. A setting that is zero or null comes from its environment variable, or has its default.
#[repr(C)]
pub struct gpulog_options {
    /// Set this to `sizeof(gpulog_options)`. The library uses the size to detect a program that was built with the
    /// header of another release.
    size: usize,
    /// The filter that selects which messages kernels send to the host, such as
    /// "debug,block=3,thread=0..4,file=solver.cu:40,limit=100".
    filter: *const c_char,
    /// The folder for the ring file.
    dir: *const c_char,
    /// The size of the ring in bytes.
    capacity: u64,
    /// One of the `GPULOG_FORMAT_` values.
    format: u32,
    /// One of the `GPULOG_WHEN_FULL_` values.
    when_full: u32,
    /// One of the `GPULOG_ON_THROW_` values.
    on_throw: u32,
    /// If true, the logger writes nothing to stdout or stderr.
    no_console: bool,
    /// If true, the logger is for `gpulog_logger_run` on the CPU, even in a program that has GPU kernels.
    pub(crate) cpu: bool,
    /// A function that receives every event, or null.
    pub(crate) sink: gpulog_sink,
    /// A function that is called when `user` is no longer needed, or null. It is called even if creating the logger
    /// fails.
    pub(crate) release: gpulog_release,
    /// The pointer that is passed to `sink` and `release`.
    pub(crate) user: *mut c_void,
    /// The translation unit whose CUDA or HIP runtime the logger uses, or null.
    pub(crate) unit: *const gpulog_unit,
    /// If true, the logger is for the GPU whose ordinal is `device`.
    ///
    /// If `unit` is null, that GPU is an NVIDIA GPU, and the logger uses only the driver API. The logger then uses the
    /// calling thread's current context if that context is on the GPU, and otherwise the primary context. The context
    /// must outlive the logger.
    on_device: bool,
    device: i32,
    /// The path of a file in which every event is recorded. In the file name, `%p` is replaced by the process ID, `%r`
    /// by the rank and `%h` by the host name.
    record: *const c_char,
    /// The folder in which a copy of the ring is saved after a fault.
    save: *const c_char,
    /// If true, events are also sent to the OpenTelemetry collector that the `OTEL_` environment variables name.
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
            (GPULOG_FORMAT_RAW, LineFormat::Raw),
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
