//! What the shim keeps for one context: a `Logger`, and what follows its launches. It does not keep the context alive.

use crate::dump_guard::DumpGuard;
use crate::events::Events;
use crate::handles::Link;
use crate::poller::Polled;
use crate::{exiting, settings};
use gpulog_capture::catalogue::{Assertions, Catalogue, Reads, adopt, is_unattached};
use gpulog_capture::catch_up::CatchUp;
use gpulog_capture::cuda::{self, Object, SUCCESS};
use gpulog_capture::frontend::trail_of;
use gpulog_capture::journal::Topic;
use gpulog_capture::options::{CORES, RECORD};
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_capture::tools;
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::{Context, CudaDriver};
use gpulog_host::logger::core::Core;
use gpulog_host::registry::{DeviceId, Lease, Settings, Vendor};
use gpulog_log::Error;
use gpulog_process::files;
use gpulog_trail::TrailWriter;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Arc, RwLock};

pub struct Guest {
    pub context: usize,
    /// Whether that is its device's primary context.
    pub is_primary: bool,
    pub driver: Arc<CudaDriver>,
    lease: Lease,
    catalogue: Catalogue,
    pub catch_up: CatchUp,
    pub polled: Arc<Polled>,
    /// Only under `--cores`.
    pub dump_guard: Option<DumpGuard>,
    /// Shared by those who may call the driver for it, and held alone by a call that may end the context.
    pub in_use: RwLock<()>,
}

/// Whether the program has gpulog in it, and so may make a `Logger` that reads the variables too.
fn has_own_copy() -> bool {
    let mentions =
        |path, word: &str| files::read(path).is_ok_and(|all| memchr::memmem::find(&all, word.as_bytes()).is_some());
    mentions("/proc/self/maps", "/libgpulog.so") || mentions("/proc/self/exe", RECORD.variable)
}

fn logger_settings(plan: &Plan) -> Result<Settings, String> {
    let flags = settings::flags(plan);
    let mut settings = flags.settings()?;
    // That one would be refused a file that exists.
    if let Some(path) = settings.record.as_mut().filter(|_| flags.get(RECORD).is_none() && has_own_copy()) {
        path.add_extension("run");
    }
    Ok(settings)
}

/// Whether a device has a primary context at this moment.
pub fn has_primary_context(device: c_int) -> bool {
    let mut is_active = 0;
    // SAFETY: writes to locals.
    unsafe { cuda::cuDevicePrimaryCtxGetState(device, &mut 0, &raw mut is_active) == SUCCESS && is_active != 0 }
}

fn is_primary(context: Object, device: c_int) -> bool {
    let mut primary = null_mut();
    // SAFETY: writes to a local. The context is active already, so this only counts a reference up and down again.
    unsafe {
        if has_primary_context(device) && cuda::cuDevicePrimaryCtxRetain(&raw mut primary, device) == SUCCESS {
            cuda::cuDevicePrimaryCtxRelease_v2(device);
        }
    }
    primary == context
}

/// Whether a fault ends this process with a core dump.
fn dumps_core(plan: &Plan) -> bool {
    plan.has_parent
        && settings::flags(plan).switch(CORES) == Ok(Some(true))
        && std::env::var_os("CUDA_ENABLE_COREDUMP_ON_EXCEPTION").is_some_and(|value| value == "1")
}

impl Guest {
    /// # Safety
    /// The context must be valid.
    pub unsafe fn new(context: Object, plan: &Plan) -> Result<Guest, Why> {
        // SAFETY: the caller's promise, and the driver is told when the context ends.
        let driver = Arc::new(unsafe { Context::borrowed(Handle(context), None) }.and_then(CudaDriver::new)?);
        let ordinal = driver.context().ordinal();
        let id = DeviceId { vendor: Vendor::Nvidia, ordinal, context: Some(context.addr()) };
        // First, so that the `Logger`'s own hook, which waits for the kernels, still learns of each that ends.
        exiting::watch();
        let lease = Lease::on_gpu(id, &logger_settings(plan)?, || Ok(driver.clone()))?;
        let reads = if tools::is_sanitizer_loaded() { Reads::Bytes } else { Reads::Words };
        let assertions = if dumps_core(plan) { Assertions::Trap } else { Assertions::PassOn };
        let catalogue = Catalogue::new(lease.core(), reads, assertions)?;
        lease.core().path().inspect(|path| _ = plan.journal.add(Topic::Ring, path));
        if plan.has_parent {
            lease.core().hand_over_file();
        }
        let trail = trail_of(lease.core()).ok_or("its ring was made without a trail")?;
        Ok(Guest {
            context: context.addr(),
            is_primary: is_primary(context, ordinal as c_int),
            driver,
            lease,
            catalogue,
            catch_up: CatchUp::new(Arc::clone(&trail)),
            polled: Arc::new(Polled::new(Events::new(context.expose_provenance(), trail), ordinal)),
            // SAFETY: the caller's promise.
            dump_guard: unsafe { Guest::dump_guard(context, plan) },
            in_use: RwLock::default(),
        })
    }

    /// The context must be valid.
    unsafe fn dump_guard(context: Object, plan: &Plan) -> Option<DumpGuard> {
        if !dumps_core(plan) {
            return None;
        }
        let complain =
            |text| plan.journal.say(&format!("a wait may succeed after a fault, before the core dump: {text}"));
        // SAFETY: the caller's promise.
        unsafe { DumpGuard::new(context) }.map_err(|refused| complain(refused.text)).ok()
    }

    pub fn core(&self) -> &Core {
        self.lease.core()
    }

    pub fn trail(&self) -> &Arc<TrailWriter> {
        &self.polled.events.trail
    }

    pub fn device(&self) -> c_int {
        self.polled.device as c_int
    }

    /// A link that leads somewhere is left alone: a program's own `Logger` keeps its modules.
    ///
    /// # Safety
    /// The link must be that of a module of this context, which stays loaded meanwhile.
    pub unsafe fn attach(&self, link: Link) -> Result<(), Error> {
        let core = self.core();
        // SAFETY: the caller's promise, and this ends only with its context or the process.
        unsafe {
            match link {
                Link::Captured(link) if is_unattached(core.driver(), link)? => self.catalogue.attach(core, link),
                Link::Macros { link, gate } if is_unattached(core.driver(), link)? => adopt(core, link, gate),
                _ => Ok(()),
            }
        }
    }
}
