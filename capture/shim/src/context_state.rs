//! What the shim keeps for one context: a `Logger`, and what follows its launches. It does not keep the context alive.

use crate::breaker::Breaker;
use crate::dump_guard::DumpGuard;
use crate::events::Events;
use crate::exits::Exits;
use crate::handles::Link;
use crate::holder::{Holder, IsAllocated, Parts, Stuck};
use crate::poller::Polled;
use crate::{exiting, held, settings};
use gpulog_capture::catalogue::{Assertions, Catalogue, Reads, adopt, is_unattached};
use gpulog_capture::catch_up::CatchUp;
use gpulog_capture::frontend::trail_of;
use gpulog_capture::journal::Topic;
use gpulog_capture::mailbox::Mailbox;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_capture::tools;
use gpulog_cuda::{Context, Device, PrimaryContext};
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::{CudaDriver, KeptContext};
use gpulog_host::logger::core::Core;
use gpulog_host::logger::options::Options;
use gpulog_host::registry::{DeviceId, Lease, Vendor};
use gpulog_log::{Error, ErrorExt};
use gpulog_process::{files, threads};
use gpulog_settings::{CORES, OnAssert, RECORD};
use gpulog_trail::TrailWriter;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, RwLock};
use std::time::Duration;

/// How long a launch may stand still after its failed threads have exited, unless `--hang-after` says.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);

pub struct ContextState {
    /// The context's address.
    pub addr: usize,
    /// For what is made along with this state, while the context is known to be valid.
    handle: Context<'static>,
    /// Whether it is its device's primary context.
    pub is_primary: bool,
    pub driver: Arc<CudaDriver>,
    lease: Lease,
    catalogue: Catalogue,
    pub catch_up: CatchUp,
    pub polled: Arc<Polled>,
    /// Only under `--operators` and `--on-assert exit`.
    holder: OnceLock<Arc<Holder>>,
    is_destroyed: AtomicBool,
    /// Read-locked by those who may call the driver for the context, and write-locked by a call that may end it. Under
    /// `--cores` it holds the dump guard, until the context ends.
    pub in_use: RwLock<Option<DumpGuard<'static>>>,
}

/// Whether the program has gpulog in it, and so may make a `Logger` that reads the variables too.
fn has_own_copy() -> bool {
    let mentions =
        |path, word: &str| files::read(path).is_ok_and(|all| memchr::memmem::find(&all, word.as_bytes()).is_some());
    mentions("/proc/self/maps", "/libgpulog.so") || mentions("/proc/self/exe", RECORD.variable)
}

fn logger_options(plan: &Plan) -> Result<Options, String> {
    let flags = settings::flags(plan);
    let mut settings = flags.settings()?;
    // The program's own `Logger` would be refused a file that exists.
    if let Some(path) = settings.record.as_mut().filter(|_| flags.get(RECORD).is_none() && has_own_copy()) {
        path.add_extension("run");
    }
    Ok(gpulog_capture::frontend::logger_options(settings))
}

fn is_primary(context: Context<'_>, device: Device) -> bool {
    // To retain a primary context that does not exist would make it.
    device.has_primary_context() == Ok(true)
        && PrimaryContext::retain(device).is_ok_and(|primary| primary.context() == context)
}

/// Whether a fault ends this process with a core dump, under `gpulog run` or the Python package.
fn dumps_core(plan: &Plan) -> bool {
    settings::flags(plan).is_on(CORES)
        && std::env::var_os("CUDA_ENABLE_COREDUMP_ON_EXCEPTION").is_some_and(|value| value == "1")
}

/// How long a launch may stand still after its failed threads have exited. `None` if they are to trap.
pub fn patience(plan: &Plan) -> Option<Duration> {
    let settings = settings::flags(plan).settings().ok()?;
    (settings.on_assert == Some(OnAssert::Exit)).then(|| settings.hang_after.unwrap_or(DEFAULT_PATIENCE))
}

/// For a process that dumps core after a fault.
fn dump_guard<'a>(context: Context<'a>, plan: &Plan) -> Option<DumpGuard<'a>> {
    let warn = |why: &_| plan.journal.say(&format!("a wait may succeed after a fault, before the core dump: {why}"));
    DumpGuard::new(context).inspect_err(warn).ok()
}

/// A driver for a context of the program's.
///
/// # Safety
/// Once the context has ended, the driver must not be used before `note_destroyed` is called.
pub unsafe fn driver_for(context: Context<'_>) -> Result<CudaDriver, Error> {
    // SAFETY: the context is valid now, and the caller keeps the driver from using it after its end.
    CudaDriver::new(unsafe { KeptContext::borrowed(Handle(context.as_raw()), None) }?)
}

impl ContextState {
    /// # Safety
    /// When the context ends, the caller must call `note_destroyed`, pause `polled` forever, and empty `in_use`.
    pub unsafe fn new(context: Context<'_>, plan: &Plan) -> Result<ContextState, Why> {
        // SAFETY: the three that keep the handle are those that the caller tells of the context's end.
        let (context, driver) = unsafe { (Context::from_raw(context.as_raw()), Arc::new(driver_for(context)?)) };
        let ordinal = driver.context().ordinal();
        let device = Device(ordinal.cast_signed());
        let id = DeviceId { vendor: Vendor::Nvidia, ordinal, context: Some(context.addr()) };
        // First, so that the `Logger`'s own hook, which waits for the kernels, still learns of each that ends.
        exiting::watch();
        let lease = Lease::on_gpu(id, &logger_options(plan)?, || Ok(driver.clone()))?;
        let reads = if tools::is_sanitizer_loaded() { Reads::Bytes } else { Reads::Words };
        let dumps_core = dumps_core(plan);
        let assertions = match patience(plan) {
            Some(_) => Assertions::Exit,
            None if dumps_core => Assertions::Trap,
            None => Assertions::PassOn,
        };
        let catalogue = Catalogue::new(lease.core(), reads, assertions)?;
        if let Some(path) = lease.core().path() {
            plan.journal.add(Topic::Ring, path);
        }
        if plan.has_parent {
            lease.core().hand_over_file();
        }
        let trail = trail_of(lease.core()).ok_or("its ring file has no room for launches")?;
        if dumps_core {
            trail.note_dumps_core();
        }
        Ok(ContextState {
            addr: context.addr(),
            handle: context,
            is_primary: is_primary(context, device),
            driver,
            lease,
            catalogue,
            catch_up: CatchUp::new(Arc::clone(&trail)),
            polled: Arc::new(Polled::new(Events::new(context, trail), device)),
            holder: OnceLock::new(),
            is_destroyed: AtomicBool::new(false),
            in_use: RwLock::new(if dumps_core { dump_guard(context, plan) } else { None }),
        })
    }

    /// Starts the thread that answers failed threads, if anything needs them to wait. Call it before the first launch.
    pub fn hold_assertions(self: &Arc<Self>, plan: &'static Plan, is_allocated: IsAllocated) -> Result<(), Error> {
        let patience = patience(plan);
        if patience.is_none() && !held::has_hook() {
            return Ok(());
        }
        let context = Arc::downgrade(self);
        let is_over = move || context.upgrade().is_none_or(|context| context.parts().is_over());
        // SAFETY: this state keeps the mailbox from here on, and ends only with its context.
        let mailbox = unsafe { Mailbox::new(&self.driver, is_over) }?;
        let holder = self.holder.get_or_init(|| Arc::new(Holder::new(mailbox, patience, is_allocated, &plan.journal)));
        let (context, own) = (Arc::downgrade(self), Arc::clone(holder));
        // SAFETY: the thread keeps the breaker until this state has ended. If it does not start, nothing uses the page.
        let breaker = patience.map(|_| unsafe { Breaker::new(self.handle) });
        let answer = move || {
            let work = |task| {
                let Some(context) = context.upgrade() else { return };
                if let (Err(Stuck), Some(breaker)) = (own.perform(task, context.parts()), &breaker) {
                    breaker.end_context(context.device(), &|| context.parts().is_over(), &plan.journal);
                }
            };
            own.run(|| context.strong_count() != 0, work);
        };
        threads::spawn("gpulog-asserts", answer).map_err(Error::no_thread)?;
        self.catalogue.hold_assertions(self.core(), holder.mailbox())?;
        self.core().start_holding(patience.is_some());
        Ok(())
    }

    /// The program has destroyed the context, or reset its device.
    pub fn note_destroyed(&self) {
        self.driver.note_destroyed();
        self.is_destroyed.store(true, Relaxed);
    }

    fn parts(&self) -> Parts<'_> {
        Parts { addr: self.addr, core: self.core(), polled: &self.polled, is_destroyed: &self.is_destroyed }
    }

    /// Reports the assertions whose threads have exited and whose launches have ended, and then calls `visit`. `None`
    /// if this context holds no assertion.
    pub fn with_exits<R>(&self, visit: impl FnOnce(&mut Exits) -> R) -> Option<R> {
        let holder = self.holder.get()?;
        if holder.is_any_running() {
            self.polled.poll_if_busy();
        }
        Some(holder.with_exits(self.parts(), visit))
    }

    /// The program has got this error from gpulog, so no wait is to return it.
    pub fn note_raised(&self, error: &Error) {
        self.holder.get().inspect(|holder| holder.note_raised(error));
    }

    pub fn core(&self) -> &Core {
        self.lease.core()
    }

    pub fn trail(&self) -> &Arc<TrailWriter> {
        &self.polled.events.trail
    }

    pub fn device(&self) -> Device {
        self.polled.device
    }

    /// A link that leads somewhere is left alone: a program's own `Logger` keeps its modules.
    ///
    /// # Safety
    /// The link must be that of a module of this context, which stays loaded meanwhile.
    pub unsafe fn attach(&self, link: Link) -> Result<(), Error> {
        let core = self.core();
        // SAFETY: the caller keeps the link's module loaded, and this `Logger` ends only with its context or the
        // process.
        unsafe {
            match link {
                Link::Captured(link, gate) if is_unattached(core.driver(), link)? => {
                    self.catalogue.attach(core, link, gate)
                }
                Link::Macros { link, gate } if is_unattached(core.driver(), link)? => adopt(core, link, gate),
                _ => Ok(()),
            }
        }
    }
}
