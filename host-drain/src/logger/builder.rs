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

/// Configures and creates a [`Logger`].
///
/// A setting that the program does not choose comes from its environment variable, if that variable is set and not
/// blank. Otherwise the default applies.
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
    /// Sets the filter that selects which messages kernels send to the host.
    ///
    /// An example is `debug,block=3,thread=0..4,file=solver.rs:40,text=step,limit=100`. The environment variable is
    /// `GPULOG`, and the default is `info`.
    pub fn filter(self, filter: &str) -> Builder {
        Builder { filter: Some(filter.to_owned()), ..self }
    }

    /// Sets the format of the lines that the `Logger` writes to stdout and stderr.
    ///
    /// The environment variable is `GPULOG_FORMAT`, and the default is [`LineFormat::Text`].
    pub fn format(mut self, format: LineFormat) -> Builder {
        self.options.settings.format = Some(format);
        self
    }

    /// Sets the size of the ring in bytes, from 4 KiB to 16 GiB. The size is rounded up to a power of two.
    ///
    /// The environment variable is `GPULOG_CAPACITY`. The default is 16 MiB, or less if the ring file would use more
    /// than half of the free space in its folder.
    pub fn capacity(mut self, bytes: u64) -> Builder {
        self.options.settings.capacity = Some(bytes);
        self
    }

    /// Sets what a kernel thread does when the ring is full.
    ///
    /// The environment variable is `GPULOG_WHEN_FULL`, and the default is [`WhenFull::Wait`].
    pub fn when_full(mut self, policy: WhenFull) -> Builder {
        self.options.settings.when_full = Some(policy);
        self
    }

    /// Sets what happens after a kernel thread throws, fails an assertion or panics.
    ///
    /// The environment variable is `GPULOG_ON_THROW`, and the default is [`OnThrow::Trap`].
    pub fn on_throw(mut self, action: OnThrow) -> Builder {
        self.options.settings.on_throw = Some(action);
        self
    }

    /// Sets the folder for the ring file. For a GPU, the folder must be in a tmpfs.
    ///
    /// The environment variable is `GPULOG_DIR`, and the default is `/dev/shm`.
    pub fn dir(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.options.settings.dir = Some(folder.into());
        self
    }

    /// Records every event to a new file, which [`Postmortem`](gpulog_log::Postmortem) and `gpulog dump` can read.
    ///
    /// In the file name, `%p` is replaced by the process ID, `%r` by the rank and `%h` by the host name. Creating the
    /// `Logger` fails if the file already exists, except that the second `Logger` of a process records to `NAME.1`.
    ///
    /// The environment variable is `GPULOG_RECORD`. By default nothing is recorded.
    pub fn record(mut self, path: impl Into<PathBuf>) -> Builder {
        self.options.settings.record = Some(path.into());
        self
    }

    /// Saves a copy of the ring in `folder` after a trap, a fault or a timeout. The error then names the saved file.
    ///
    /// The environment variable is `GPULOG_SAVE`. By default only the ring file is kept, and a container or a job
    /// scheduler may delete that file.
    pub fn save(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.options.settings.save = Some(folder.into());
        self
    }

    /// Sets whether every event is also sent to an OpenTelemetry collector, as a log record.
    ///
    /// The standard `OTEL_` environment variables name the collector. The export never slows a kernel: events that the
    /// collector misses are counted. The environment variable is `GPULOG_OTLP`, and the default is off.
    #[cfg(feature = "otlp")]
    pub fn otlp(mut self, on: bool) -> Builder {
        self.options.settings.otlp = Some(on);
        self
    }

    /// Sets whether events are written to stdout and stderr. The default is `true`. With `false`, gpulog writes nothing
    /// to either stream.
    pub fn console(mut self, on: bool) -> Builder {
        self.options.no_console = !on;
        self
    }

    /// Adds a [`Sink`], which receives every event on its own thread.
    pub fn sink(mut self, sink: impl Sink) -> Builder {
        self.outputs.push((Consumer::Sink("a sink"), Box::new(SinkOutput(sink))));
        self
    }

    /// Adds a sink that writes every event to `writer` in `format`, as whole lines like those on the console.
    pub fn writer(mut self, writer: impl io::Write + Send + 'static, format: LineFormat) -> Builder {
        self.outputs.push((Consumer::Sink("a writer"), Box::new(TextOutput::new(writer, format))));
        self
    }

    /// Creates a `Logger` for kernels that [`Logger::run`] runs on the CPU. Messages pass through the same ring and the
    /// same host code as on a GPU.
    ///
    /// # Errors
    /// Fails if a setting is not valid, or if the system cannot provide memory or a thread.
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
    /// Returns a [`Builder`] for a new `Logger`. The last call on the builder, `cuda` or `cpu`, chooses the device and
    /// creates the `Logger`.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
