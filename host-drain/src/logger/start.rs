//! Making a `Logger` from the program's choices, the environment and the defaults, in that order.

use super::Logger;
use super::core::{Attached, Core};
use super::evidence::Evidence;
use super::exit;
use super::life::Life;
use super::memory::{Memory, Size};
use super::options::Options;
use crate::delivery::console::Console;
use crate::delivery::outlet::Consumer;
use crate::delivery::output::Output;
use crate::delivery::recorder::{NotStarted, Recorder};
use crate::delivery::text::TextOutput;
use crate::drain::Drain;
use crate::drain::thread::SharedDrain;
use crate::driver::modules::Modules;
use crate::driver::{Clock, Driver};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::origin;
use gpulog_log::ring::directory::{Directory, Section};
use gpulog_log::ring::header::FileHeader;
use gpulog_process::sync::Mutex;
use gpulog_process::{clock, sigpipe, threads};
use gpulog_protocol::file::Geometry;
use gpulog_settings::{DEFAULT_DIR, Scope};
use std::path::Path;
use std::sync::Arc;

const DEFAULT_CAPACITY: u64 = 16 << 20;

pub(super) type Outputs = Vec<(Consumer, Box<dyn Output>)>;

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

/// How a test's ring differs from a real one.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TestRing {
    pub(super) tables: Option<Tables>,
    /// The position of its first record.
    pub(super) start: u64,
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::Setting, why)
}

fn header(options: &Options, test_ring: TestRing, driver: &dyn Driver) -> Result<FileHeader, Error> {
    let settings = &options.settings;
    let ring_cells = gpulog_settings::ring_cells(settings.capacity.unwrap_or(DEFAULT_CAPACITY)).map_err(invalid)?;
    let geometry = match test_ring.tables {
        Some(Tables { site_bytes, marks, slots }) => Geometry { site_bytes, marks, slots, ring_cells },
        None => Geometry::with_ring(ring_cells),
    };
    if !geometry.is_valid() {
        return Err(invalid(format!("no ring file can have {geometry:?}")));
    }
    let (device, device_name) = driver.device();
    let trail = options.frontend.iter().flat_map(|frontend| {
        [Section::TRAIL].into_iter().chain(Section::DETAILS.into_iter().filter(|&section| frontend.wants(section)))
    });
    Ok(FileHeader {
        geometry,
        sections: Directory::of(trail.chain([Section::LAST_WORDS])),
        start: test_ring.start,
        when_full: settings.when_full.unwrap_or_default(),
        on_throw: settings.on_throw.unwrap_or_default(),
        created: clock::unix_nanos(),
        clock_offset: if let Clock::Device { offset } = driver.clock() { offset } else { 0 },
        origin: Arc::new(origin::of_this_process(device, device_name)),
    })
}

/// With a notice, if the ring could not be put in a file.
fn make_core(
    options: &Options,
    test_ring: TestRing,
    driver: Arc<dyn Driver>,
) -> Result<(Arc<Core>, Option<String>), Error> {
    let settings = &options.settings;
    let mut file = header(options, test_ring, &*driver)?;
    if let Some(folder) = settings.dir.as_ref().filter(|folder| !folder.is_dir()) {
        return Err(invalid(format!("the folder for the ring file is {folder:?}, and there is no such folder")));
    }
    let folder = settings.dir.as_deref().unwrap_or(Path::new(DEFAULT_DIR));
    let evidence = Evidence::new(settings.save.clone())?;
    let size = if settings.capacity.is_some() { Size::Chosen } else { Size::Default };
    let (memory, notice) = Memory::new(&driver, &mut file, folder, size)?;
    let path = memory.file.as_ref().map(|file| file.path().to_owned());
    let trail = file.trail_in(&memory.region);
    let tracker = options.frontend.as_ref().zip(trail).map(|(frontend, trail)| frontend.track_launches(trail));
    let drain = Drain::new(file.clone(), memory.region.clone(), path, driver.clock(), tracker.clone());
    let filter = settings.filter.clone().unwrap_or_default();
    let modules = Modules::new(Arc::clone(&driver), memory.control.address(), filter, file.origin.rank);
    let core = Arc::new(Core {
        life: Mutex::new(Life::Open),
        drain: Arc::new(SharedDrain::new(drain)),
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
    Ok((core, notice))
}

fn console(options: &Options) -> Box<dyn Output> {
    let format = options.settings.format.unwrap_or_default();
    match &options.frontend {
        Some(frontend) => frontend.console(format),
        None => Box::new(TextOutput::new(Console::default(), format)),
    }
}

/// Starts the exporter and the recording, if they are wanted, and then every other output.
fn start_outputs(core: &Core, options: &Options, mut outputs: Outputs) -> Result<(), Error> {
    // A program that has not asked for a `Logger` must not be stopped by one.
    let must_go_on = options.frontend.is_some();
    if !options.no_console {
        outputs.push((Consumer::Console, console(options)));
    }
    if options.settings.otlp == Some(true) {
        match core.start_exporter() {
            Err(error) if must_go_on => core.notice(format!("nothing is sent to a collector: {}", error.text())),
            started => started?,
        }
    }
    if let Some(pattern) = &options.settings.record {
        match Recorder::start(pattern, &core.file, &core.memory.region) {
            Ok(recorder) => outputs.push((Consumer::Sink("the recording"), Box::new(recorder))),
            Err(NotStarted::NoRoom(notice)) => core.notice(notice),
            Err(NotStarted::Failed(error)) if must_go_on => core.notice(error.text()),
            Err(NotStarted::Failed(error)) => return Err(error),
        }
    }
    for (consumer, output) in outputs {
        core.add_output(consumer, output)?;
    }
    Ok(())
}

pub(super) fn start(
    mut options: Options,
    outputs: Outputs,
    test_ring: TestRing,
    driver: Arc<dyn Driver>,
) -> Result<Logger, Error> {
    options.settings = options.settings.or_from_env(Scope::Logger).map_err(invalid)?;
    let (core, notice) = make_core(&options, test_ring, driver)?;
    // From here on, an error drops the `Logger`, which cleans up.
    let logger = Logger { core: Arc::clone(&core) };
    let filter = core.filter();
    core.memory.control.set_filter(&filter, &[]).map_err(|error| core.refusal("set the filter", error))?;
    core.drain.lock().set_filter(&filter);
    start_outputs(&core, &options, outputs)?;
    if let Some(notice) = notice {
        core.notice(notice);
    }
    core.say_if_rank_is_unknown(&filter);
    let drain = Arc::clone(&core.drain);
    *core.drain_thread.lock() = Some(threads::spawn("gpulog-drain", move || drain.run()).map_err(Error::no_thread)?);
    exit::watch(&core);
    sigpipe::register(Arc::<Core>::downgrade(&core));
    Ok(logger)
}
