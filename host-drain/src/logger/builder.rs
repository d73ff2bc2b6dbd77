//! How a Rust program chooses its `Logger`'s settings.

use super::Logger;
use super::modules::parse_filter;
use super::options::Options;
pub use super::start::Tables;
use super::start::{self, Outputs, TestRing};
use crate::delivery::outlet::Consumer;
use crate::delivery::sink::{Sink, SinkOutput};
use crate::delivery::text::TextOutput;
use crate::driver::Driver;
use crate::driver::cpu::CpuDriver;
use gpulog_log::model::error::Error;
use gpulog_log::model::settings::{LineFormat, OnThrow, WhenFull};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// The settings of a [`Logger`]. One that the program leaves alone comes from its environment variable, if that is
/// set and not blank.
#[derive(Default)]
#[must_use]
pub struct Builder {
    options: Options,
    /// It is read by the last call, which can return an error.
    filter: Option<String>,
    outputs: Outputs,
    test_ring: TestRing,
}

/// For tests.
pub fn with_tables(mut builder: Builder, tables: Tables) -> Builder {
    builder.test_ring.tables = Some(tables);
    builder
}

/// For tests of a ring that has gone round many times: the position of its first record.
pub fn starting_at(mut builder: Builder, position: u64) -> Builder {
    builder.test_ring.start = position;
    builder
}

/// A `Logger` over any driver.
pub fn build(builder: Builder, driver: Arc<dyn Driver>) -> Result<Logger, Error> {
    builder.with_driver(driver)
}

impl Builder {
    /// Which messages leave the device, as in `debug,block=3,thread=0..4,file=solver.rs:40,text=step,limit=100`.
    /// `GPULOG`; by default `info`.
    pub fn filter(self, filter: &str) -> Builder {
        Builder { filter: Some(filter.to_owned()), ..self }
    }

    /// How the console writes. `GPULOG_FORMAT`; by default text.
    pub fn format(mut self, format: LineFormat) -> Builder {
        self.options.settings.format = Some(format);
        self
    }

    /// The ring's bytes, from 4 KiB to 16 GiB, rounded up to a power of two. `GPULOG_CAPACITY`; by default 16 MiB,
    /// or less if its file would take more than half of the room that is free in its folder.
    pub fn capacity(mut self, bytes: u64) -> Builder {
        self.options.settings.capacity = Some(bytes);
        self
    }

    /// What a thread does when the ring is full. `GPULOG_WHEN_FULL`; by default it waits.
    pub fn when_full(mut self, policy: WhenFull) -> Builder {
        self.options.settings.when_full = Some(policy);
        self
    }

    /// What a failure in a kernel does. `GPULOG_ON_THROW`; by default it traps.
    pub fn on_throw(mut self, action: OnThrow) -> Builder {
        self.options.settings.on_throw = Some(action);
        self
    }

    /// The folder for the ring file, which for a GPU must be in a tmpfs. `GPULOG_DIR`; by default `/dev/shm`.
    pub fn dir(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.options.settings.dir = Some(folder.into());
        self
    }

    /// Records the whole stream to a new file, for [`Postmortem`](gpulog_log::Postmortem) and `gpulog dump`. In its name `%p`
    /// is the process ID, `%r` the rank and `%h` the host. An existing file is an error, but a process's second
    /// `Logger` gets `NAME.1`. `GPULOG_RECORD`; by default nothing is recorded.
    pub fn record(mut self, path: impl Into<PathBuf>) -> Builder {
        self.options.settings.record = Some(path.into());
        self
    }

    /// Saves the ring in this folder on a trap, a fault or a timeout, and has the error name that file. `GPULOG_SAVE`;
    /// by default only the ring file is kept, which a container or a scheduler may wipe.
    pub fn save(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.options.settings.save = Some(folder.into());
        self
    }

    /// Adds a sink that sends every event as an OpenTelemetry log record, to the collector that the standard `OTEL_`
    /// variables name. It never slows a kernel: what the collector misses is counted. `GPULOG_OTLP`; by default off.
    #[cfg(feature = "otlp")]
    pub fn otlp(mut self, on: bool) -> Builder {
        self.options.settings.otlp = Some(on);
        self
    }

    /// Whether events go to stdout and stderr, as they do by default. Without the console, gpulog writes to neither.
    pub fn console(mut self, on: bool) -> Builder {
        self.options.no_console = !on;
        self
    }

    /// Adds a sink.
    pub fn sink(mut self, sink: impl Sink) -> Builder {
        self.outputs.push((Consumer::Sink("a sink"), Box::new(SinkOutput(sink))));
        self
    }

    /// Adds a sink that writes every event to `writer` as whole lines, as the console would.
    pub fn writer(mut self, writer: impl io::Write + Send + 'static, format: LineFormat) -> Builder {
        self.outputs.push((Consumer::Sink("a writer"), Box::new(TextOutput::new(writer, format))));
        self
    }

    /// A `Logger` for kernels that [`Logger::run`] runs on the CPU, with the same ring and drain as on a GPU.
    ///
    /// # Errors
    /// A setting is not valid, or the system has no memory or thread to give.
    pub fn cpu(self) -> Result<Logger, Error> {
        self.with_driver(Arc::new(CpuDriver::default()))
    }

    pub(crate) fn with_options(options: Options) -> Builder {
        Builder { options, ..Builder::default() }
    }

    pub(crate) fn with_driver(mut self, driver: Arc<dyn Driver>) -> Result<Logger, Error> {
        if let Some(filter) = &self.filter {
            self.options.settings.filter = Some(parse_filter(filter)?);
        }
        start::start(self.options, self.outputs, self.test_ring, driver)
    }
}

impl Logger {
    /// Starts making one. The builder's last call chooses the GPU or the CPU.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
