//! Making a `Logger` from the program's choices, the environment and the defaults, in that order.

use super::Logger;
use super::core::Core;
use super::environment::{self, from_env};
use super::evidence::Evidence;
use super::frontend::Frontend;
use super::life::Life;
use super::memory::{Memory, Size};
use super::modules::{Attached, parse_filter};
use crate::delivery::console::Console;
use crate::delivery::outlet::Consumer;
use crate::delivery::output::Output;
use crate::delivery::recorder::{NotStarted, Recorder};
use crate::delivery::sink::{Sink, SinkOutput};
use crate::delivery::text::TextOutput;
use crate::drain::Drain;
use crate::drain::thread::SharedDrain;
use crate::driver::cpu::CpuDriver;
use crate::driver::modules::Modules;
use crate::driver::{Clock, Driver};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::settings::{self, LineFormat, OnThrow, WhenFull, choose};
use gpulog_log::ring::directory::{Directory, Section};
use gpulog_log::ring::header::FileHeader;
use gpulog_process::sync::Mutex;
use gpulog_process::{sigpipe, threads};
use gpulog_protocol::file::Geometry;
use gpulog_protocol::filter::Filter;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

const DEFAULT_CAPACITY: u64 = 16 << 20;
const DEFAULT_DIR: &str = "/dev/shm";

/// The settings of a [`Logger`]. One that the program leaves alone comes from its environment variable, if that is
/// set and not blank.
#[derive(Default)]
#[must_use]
pub struct Builder {
    filter: Option<String>,
    format: Option<LineFormat>,
    capacity: Option<u64>,
    when_full: Option<WhenFull>,
    on_throw: Option<OnThrow>,
    dir: Option<PathBuf>,
    record: Option<PathBuf>,
    save: Option<PathBuf>,
    pub(crate) otlp: Option<bool>,
    no_console: bool,
    pub(crate) frontend: Option<Arc<dyn Frontend>>,
    outputs: Vec<(Consumer, Box<dyn Output>)>,
    tables: Option<Tables>,
    start: u64,
}

/// Smaller tables than a real file has, for tests and fixtures.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    /// The site table's bytes.
    pub site_bytes: u64,
    /// The launch marks.
    pub marks: u64,
    /// The error slots.
    pub slots: u64,
}

/// For tests.
pub fn with_tables(builder: Builder, tables: Tables) -> Builder {
    Builder { tables: Some(tables), ..builder }
}

/// For tests of a ring that has gone round many times: the position of its first record.
pub fn starting_at(builder: Builder, position: u64) -> Builder {
    Builder { start: position, ..builder }
}

/// A `Logger` over any driver.
pub fn build(builder: Builder, driver: Arc<dyn Driver>) -> Result<Logger, Error> {
    builder.with_driver(driver)
}

/// The program's choice, or else the variable's.
fn setting<T>(chosen: Option<T>, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, Error> {
    chosen.map_or_else(|| from_env(name, parse), |chosen| Ok(Some(chosen)))
}

impl Builder {
    /// Which messages leave the device, as in `debug,block=3,thread=0..4,file=solver.rs:40,text=step,limit=100`.
    /// `GPULOG`; by default `info`.
    pub fn filter(self, filter: &str) -> Builder {
        Builder { filter: Some(filter.to_owned()), ..self }
    }

    /// How the console writes. `GPULOG_FORMAT`; by default text.
    pub fn format(self, format: LineFormat) -> Builder {
        Builder { format: Some(format), ..self }
    }

    /// The ring's bytes, from 4 KiB to 16 GiB, rounded up to a power of two. `GPULOG_CAPACITY`; by default 16 MiB,
    /// or less if its file would take more than half of the room that is free in its folder.
    pub fn capacity(self, bytes: u64) -> Builder {
        Builder { capacity: Some(bytes), ..self }
    }

    /// What a thread does when the ring is full. `GPULOG_WHEN_FULL`; by default it waits.
    pub fn when_full(self, policy: WhenFull) -> Builder {
        Builder { when_full: Some(policy), ..self }
    }

    /// What a failure in a kernel does. `GPULOG_ON_THROW`; by default it traps.
    pub fn on_throw(self, action: OnThrow) -> Builder {
        Builder { on_throw: Some(action), ..self }
    }

    /// The folder for the ring file, which for a GPU must be in a tmpfs. `GPULOG_DIR`; by default `/dev/shm`.
    pub fn dir(self, folder: impl Into<PathBuf>) -> Builder {
        Builder { dir: Some(folder.into()), ..self }
    }

    /// Records the whole stream to a new file, for [`Postmortem`](crate::Postmortem) and `gpulog dump`. In its name `%p`
    /// is the process ID, `%r` the rank and `%h` the host. An existing file is an error, but a process's second
    /// `Logger` gets `NAME.1`. `GPULOG_RECORD`; by default nothing is recorded.
    pub fn record(self, path: impl Into<PathBuf>) -> Builder {
        Builder { record: Some(path.into()), ..self }
    }

    /// Saves the ring in this folder on a trap, a fault or a timeout, and has the error name that file. `GPULOG_SAVE`;
    /// by default only the ring file is kept, which a container or a scheduler may wipe.
    pub fn save(self, folder: impl Into<PathBuf>) -> Builder {
        Builder { save: Some(folder.into()), ..self }
    }

    /// Adds a sink that sends every event as an OpenTelemetry log record, to the collector that the standard `OTEL_`
    /// variables name. It never slows a kernel: what the collector misses is counted. `GPULOG_OTLP`; by default off.
    #[cfg(feature = "otlp")]
    pub fn otlp(self, on: bool) -> Builder {
        Builder { otlp: Some(on), ..self }
    }

    /// Whether events go to stdout and stderr, as they do by default. Without the console, gpulog writes to neither.
    pub fn console(self, on: bool) -> Builder {
        Builder { no_console: !on, ..self }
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

    fn header(&self, driver: &dyn Driver, capacity: u64) -> Result<FileHeader, Error> {
        let invalid = |why: String| Error::new(ErrorKind::Setting, why);
        let ring_cells = environment::ring_cells(capacity).map_err(invalid)?;
        let geometry = match self.tables {
            Some(Tables { site_bytes, marks, slots }) => Geometry { site_bytes, marks, slots, ring_cells },
            None => Geometry::with_ring(ring_cells),
        };
        if !geometry.is_valid() {
            return Err(invalid(format!("no ring file can have {geometry:?}")));
        }
        let when_full = setting(self.when_full, "GPULOG_WHEN_FULL", |text| choose(settings::WHEN_FULL, text))?;
        let on_throw = setting(self.on_throw, "GPULOG_ON_THROW", |text| choose(settings::ON_THROW, text))?;
        let (device, device_name) = driver.device();
        let trail = self.frontend.is_some().then_some(Section::TRAIL);
        Ok(FileHeader {
            geometry,
            sections: Directory::of(trail.into_iter().chain([Section::LAST_WORDS])),
            start: self.start,
            when_full: when_full.unwrap_or_default(),
            on_throw: on_throw.unwrap_or_default(),
            created: UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            clock_offset: if let Clock::Device { offset } = driver.clock() { offset } else { 0 },
            origin: Arc::new(gpulog_log::model::origin::of_this_process(device, device_name)),
        })
    }

    fn folder(&self) -> Result<PathBuf, Error> {
        let name = if self.dir.is_some() { "the folder for the ring file" } else { "GPULOG_DIR" };
        match self.dir.clone().or_else(|| environment::path_from_env("GPULOG_DIR")) {
            Some(folder) if !folder.is_dir() => {
                Err(Error::new(ErrorKind::Setting, format!("{name} is {folder:?}, and there is no such folder")))
            }
            folder => Ok(folder.unwrap_or_else(|| DEFAULT_DIR.into())),
        }
    }

    pub(crate) fn with_driver(mut self, driver: Arc<dyn Driver>) -> Result<Logger, Error> {
        let filter = self.filter.as_deref().map(parse_filter).transpose()?;
        let filter = setting(filter, "GPULOG", Filter::parse)?.unwrap_or_default();
        let format = setting(self.format, "GPULOG_FORMAT", |text| choose(settings::FORMATS, text))?;
        let capacity = setting(self.capacity, "GPULOG_CAPACITY", environment::parse_capacity)?;
        let otlp = setting(self.otlp, "GPULOG_OTLP", |text| choose(settings::SWITCH, text))?;
        let (mut file, folder) = (self.header(&*driver, capacity.unwrap_or(DEFAULT_CAPACITY))?, self.folder()?);
        if !self.no_console {
            let format = format.unwrap_or_default();
            let console = match &self.frontend {
                Some(frontend) => frontend.console(format),
                None => Box::new(TextOutput::new(Console::default(), format)),
            };
            self.outputs.push((Consumer::Console, console));
        }

        let evidence = Evidence::new(self.save.or_else(|| environment::path_from_env("GPULOG_SAVE")))?;
        let size = if capacity.is_some() { Size::Chosen } else { Size::Default };
        let (memory, notice) = Memory::new(&driver, &mut file, &folder, size)?;
        let path = memory.file.as_ref().map(|file| file.path().to_owned());
        let trail = file.trail_in(&memory.region);
        let tracker = self.frontend.as_ref().zip(trail).map(|(frontend, trail)| frontend.track_launches(trail));
        let drain = Drain::new(file.clone(), memory.region.clone(), path, driver.clock(), tracker.clone());
        let drain = Arc::new(SharedDrain::new(drain));
        let modules = Modules::new(Arc::clone(&driver), memory.control.address(), filter.clone());
        let core = Arc::new(Core {
            life: Mutex::new(Life::Open),
            drain: Arc::clone(&drain),
            drain_thread: Mutex::default(),
            attached: Mutex::new(Attached { modules, passed_before: Some(0) }),
            straggler: Mutex::default(),
            unfinished_wait: Mutex::default(),
            graphs_asked_at: Mutex::default(),
            evidence,
            tracker,
            driver,
            file,
            memory,
        });
        // From here on, an error drops the `Logger`, which cleans up.
        let logger = Logger { core: Arc::clone(&core) };
        core.memory.control.set_filter(&filter, &[]).map_err(|error| core.refusal("set the filter", error))?;
        core.drain.lock().wanted_text = filter.text;
        match otlp.filter(|&is_on| is_on).map_or(Ok(()), |_| core.start_exporter()) {
            Err(error) if self.frontend.is_some() => {
                core.notice(format!("nothing is sent to a collector: {}", error.text()))
            }
            started => started?,
        }
        if let Some(pattern) = self.record.or_else(|| environment::path_from_env("GPULOG_RECORD")) {
            match Recorder::start(&pattern, &core.file, &core.memory.region) {
                Ok(recorder) => self.outputs.push((Consumer::Sink("the recording"), Box::new(recorder))),
                Err(NotStarted::NoRoom(notice)) => core.notice(notice),
                Err(NotStarted::Failed(error)) if self.frontend.is_some() => core.notice(error.text()),
                Err(NotStarted::Failed(error)) => return Err(error),
            }
        }
        for (consumer, output) in self.outputs {
            core.add_output(consumer, output)?;
        }
        notice.into_iter().for_each(|notice| core.notice(notice));
        *core.drain_thread.lock() =
            Some(threads::spawn("gpulog-drain", move || drain.run()).map_err(Error::no_thread)?);
        super::exit::watch(&core);
        sigpipe::register(Arc::<Core>::downgrade(&core));
        Ok(logger)
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
