//! One ring for each device. A unit's link can lead to only one, so the `Logger`s of a device share it.

use crate::boundary::infallible;
use crate::loader;
use crate::runtime::{GPULOG_VENDOR_AMD, Runtime, gpulog_unit};
use crate::units;
use gpulog_host::{Error, ErrorKind, LineFormat, Logger, OnThrow, WhenFull};
use parking_lot::{Mutex, MutexGuard};
use std::path::PathBuf;
use std::sync::{Arc, Once, Weak};

/// What a program chose. The rest is left to the environment and the defaults.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) filter: Option<String>,
    pub(crate) format: Option<LineFormat>,
    pub(crate) capacity: Option<u64>,
    pub(crate) when_full: Option<WhenFull>,
    pub(crate) on_throw: Option<OnThrow>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) no_console: bool,
}

pub(crate) struct Ring {
    pub(crate) log: Logger,
    /// None on the CPU.
    pub(crate) runtime: Option<Arc<Runtime>>,
    /// The addresses of the units that left while they were attached.
    pub(crate) departed: Mutex<Vec<usize>>,
    settings: Settings,
}

static RINGS: Mutex<Vec<Weak<Ring>>> = Mutex::new(Vec::new());

/// Held while a ring is made or ended, so that one that ends does not detach the units of the next.
pub(crate) fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

/// The rings on GPUs that can take a unit.
pub(crate) fn alive() -> Vec<Arc<Ring>> {
    let mut rings: Vec<Arc<Ring>> = RINGS.lock().iter().filter_map(Weak::upgrade).collect();
    rings.retain(|ring| !ring.is_forked() && ring.runtime.as_ref().is_some_and(|runtime| !runtime.was_reset()));
    rings
}

/// As the process exits, the runtime ends its kernels without waiting, and may do so before a static `Logger` is
/// destroyed. This is registered after the runtime has started, and so runs before that.
extern "C" fn settle_at_exit() {
    infallible(|| alive().iter().for_each(|ring| ring.log.settle()));
}

impl Settings {
    fn build(&self, runtime: Option<Arc<Runtime>>) -> Result<Arc<Ring>, Error> {
        let mut builder = Logger::builder().console(!self.no_console);
        builder = self.filter.iter().fold(builder, |builder, filter| builder.filter(filter));
        builder = self.format.into_iter().fold(builder, |builder, format| builder.format(format));
        builder = self.capacity.into_iter().fold(builder, |builder, bytes| builder.capacity(bytes));
        builder = self.when_full.into_iter().fold(builder, |builder, policy| builder.when_full(policy));
        builder = self.on_throw.into_iter().fold(builder, |builder, action| builder.on_throw(action));
        builder = self.dir.iter().fold(builder, |builder, folder| builder.dir(folder));
        let log = match &runtime {
            Some(runtime) => builder.with_driver(Arc::clone(runtime) as _),
            None => builder.cpu(),
        }?;
        Ok(Arc::new(Ring { log, runtime, departed: Mutex::default(), settings: self.clone() }))
    }
}

impl Ring {
    pub(crate) fn on_cpu(settings: &Settings) -> Result<Arc<Ring>, Error> {
        settings.build(None)
    }

    /// The ring of this thread's current device, which is made if there is none. The caller holds the [`turn`].
    ///
    /// # Safety
    /// The unit's code must stay loaded for ever.
    pub(crate) unsafe fn on_gpu(unit: gpulog_unit, settings: &Settings) -> Result<Arc<Ring>, Error> {
        let mut ordinal = 0;
        // SAFETY: the caller's promise.
        let found = unsafe { (unit.current_device)(&raw mut ordinal) };
        found.checked().map_err(|error| error.while_trying_to("find a GPU"))?;
        let shared = alive().into_iter().find(|ring| {
            ring.log.file_header().origin.device == Some(ordinal as u32)
                && ring.runtime.as_ref().is_some_and(|runtime| runtime.unit.vendor == unit.vendor)
        });
        if let Some(ring) = shared {
            return ring.compare(settings).map(|()| ring);
        }
        // SAFETY: as above.
        let ring = settings.build(Some(Arc::new(unsafe { Runtime::open(unit, ordinal) }?)))?;
        if unit.vendor == GPULOG_VENDOR_AMD && ring.log.file_header().on_throw == OnThrow::Exit {
            let text = "on_throw is `exit`, and an AMD GPU can't end one thread of a wave: use `trap`";
            return Err(Error::new(ErrorKind::Setting, text));
        }
        static AT_EXIT: Once = Once::new();
        // SAFETY: this library is never unloaded.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(settle_at_exit) });
        let mut rings = RINGS.lock();
        rings.retain(|ring| ring.strong_count() != 0);
        rings.push(Arc::downgrade(&ring));
        Ok(ring)
    }

    /// Says which of a later `Logger`'s settings it can't have.
    fn compare(&self, later: &Settings) -> Result<(), Error> {
        fn differs<T: PartialEq>(first: Option<T>, later: Option<T>) -> bool {
            later.is_some() && later != first
        }
        let (first, file) = (&self.settings, self.log.file_header());
        let shared = "this device has a Logger already, whose ring and settings are shared";
        if differs(Some(file.on_throw), later.on_throw) {
            return Err(Error::new(ErrorKind::Setting, format!("{shared}, and its on_throw is another")));
        }
        let ignored = [
            ("filter", differs(first.filter.as_ref(), later.filter.as_ref())),
            ("format", differs(first.format, later.format)),
            ("capacity", differs(first.capacity, later.capacity)),
            ("when_full", differs(Some(file.when_full), later.when_full)),
            ("dir", differs(first.dir.as_ref(), later.dir.as_ref())),
            ("console", later.no_console && !first.no_console),
        ];
        let ignored: Vec<&str> = ignored.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect();
        if !ignored.is_empty() {
            self.log.notice(format!("{shared}, so these of a later one are ignored: {}", ignored.join(", ")));
        }
        Ok(())
    }

    pub(crate) fn is_forked(&self) -> bool {
        self.log.file_header().origin.pid != std::process::id()
    }

    /// Attaches the units that could not be attached when they were loaded, and says so if their kernels may have run.
    pub(crate) fn catch_up(self: &Arc<Self>) {
        if units::attach_all(self, true) {
            let notice = "kernels that were loaded after the Logger was made have printed nothing so far: \
                          call its attach() once they are loaded";
            self.log.notice(notice.to_owned());
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // A unit that left with its code still there saw the process begin to exit. Its link still leads here, and a
        // later destructor may launch its kernels.
        if self.departed.get_mut().iter().any(|&address| loader::is_loaded(address as _)) {
            self.log.keep_memory();
        }
    }
}
