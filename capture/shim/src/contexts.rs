//! A `Logger` for each context in which a module needed one. It does not keep its context alive.

use gpulog_capture::cuda::{self, Code, Object, SUCCESS};
use gpulog_capture::journal::Topic;
use gpulog_capture::options::RECORD;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::{Context, CudaDriver};
use gpulog_host::logger::guest::{Catalogue, Progress, is_unattached};
use gpulog_host::process::sync::Mutex;
use gpulog_host::registry::{DeviceId, Lease, Settings, Vendor};
use gpulog_host::ring::trail::writer::TrailWriter;
use std::ffi::{c_int, c_uint};
use std::fs;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{Arc, PoisonError, RwLock};

const POINTER_CONTEXT: c_uint = 1;

/// A module's symbols.
#[derive(Clone, Copy)]
pub enum Link {
    /// That of the writer that was linked in.
    Captured(u64),
    /// Those of gpulog's own macros.
    Macros { link: u64, gate: u64 },
}

/// What a call may end.
#[derive(Clone, Copy)]
pub enum Ending {
    /// This context, unless the call fails.
    Context(Object),
    /// This device's primary context.
    Primary(c_int),
}

struct Guest {
    context: usize,
    driver: Arc<CudaDriver>,
    lease: Lease,
    catalogue: Catalogue,
    progress: Progress,
    /// Shared by those who may call the driver for it, and held alone by a call that may end the context.
    in_use: RwLock<()>,
}

pub struct Contexts {
    plan: &'static Plan,
    guests: Mutex<Vec<Arc<Guest>>>,
    /// Held while a module is attached, so that no thread launches it half attached.
    attaching: Mutex<()>,
    /// The ring file of the last context to end well. Earlier ones go, or a loop of resets would fill the folder.
    last_ring: Mutex<Option<PathBuf>>,
}

/// Whether the program has gpulog in it, and so may make a `Logger` that reads the variables too.
fn has_own_copy() -> bool {
    let mentions =
        |path, word: &str| fs::read(path).is_ok_and(|all| memchr::memmem::find(&all, word.as_bytes()).is_some());
    mentions("/proc/self/maps", "/libgpulog.so") || mentions("/proc/self/exe", RECORD.variable)
}

impl Guest {
    fn settings(plan: &Plan) -> Result<Settings, String> {
        let mut settings = plan.flags.settings()?;
        // That one would be refused a file that exists.
        if let Some(path) = settings.record.as_mut().filter(|_| plan.flags.get(RECORD).is_none() && has_own_copy()) {
            path.add_extension("run");
        }
        Ok(settings)
    }

    /// # Safety
    /// The context must be valid.
    unsafe fn new(context: Object, plan: &Plan) -> Result<Guest, Why> {
        // SAFETY: the caller's promise, and the driver is told when the context ends.
        let driver = Arc::new(unsafe { Context::borrowed(Handle(context), None) }.and_then(CudaDriver::new)?);
        let (ordinal, context) = (driver.context().ordinal(), context.addr());
        let id = DeviceId { vendor: Vendor::Nvidia, ordinal, context: Some(context) };
        let lease = Lease::on_gpu(id, &Guest::settings(plan)?, || Ok(driver.clone()))?;
        let catalogue = lease.core().new_catalogue()?;
        lease.core().hand_over_file().inspect(|path| _ = plan.journal.add(Topic::Ring, path));
        Ok(Guest { context, driver, lease, catalogue, progress: Progress::default(), in_use: RwLock::default() })
    }

    /// A link that leads somewhere is left alone: a program's own `Logger` keeps its modules.
    unsafe fn attach(&self, link: Link) -> Result<(), gpulog_host::Error> {
        let core = self.lease.core();
        // SAFETY: the caller's promise, and this ends only with its context or the process.
        unsafe {
            match link {
                Link::Captured(link) if is_unattached(core.driver(), link)? => {
                    core.adopt_captured(link, self.catalogue)
                }
                Link::Macros { link, gate } if is_unattached(core.driver(), link)? => core.adopt(link, gate),
                _ => Ok(()),
            }
        }
    }

    fn may_end_by(&self, ending: Ending) -> bool {
        match ending {
            Ending::Context(context) => context.addr() == self.context,
            Ending::Primary(device) => device as u32 == self.driver.context().ordinal(),
        }
    }
}

impl Contexts {
    pub fn new(plan: &'static Plan) -> Contexts {
        Contexts { plan, guests: Mutex::default(), attaching: Mutex::default(), last_ring: Mutex::default() }
    }

    fn guests(&self) -> Vec<Arc<Guest>> {
        self.guests.lock().clone()
    }

    /// # Safety
    /// The link must be that of a module which stays loaded meanwhile.
    pub unsafe fn attach(&self, current: Object, link: Link) {
        let (Link::Captured(address) | Link::Macros { link: address, .. }) = link;
        // A green context has the modules of its device's primary one.
        let mut owner = null_mut();
        // SAFETY: that attribute is a context's handle, and it is written to a local.
        unsafe { cuda::cuPointerGetAttribute(&raw mut owner, POINTER_CONTEXT, address) };
        let context = if owner.is_null() { current } else { owner };

        let _attaching = self.attaching.lock();
        // SAFETY: the caller's promise, which covers the module's context.
        if let Err(why) = unsafe { self.attach_in(context, link) }
            && !self.has_any_faulted()
        {
            self.plan.journal.say_unchanged(why.to_string().replace("\n ", ","));
        }
    }

    unsafe fn attach_in(&self, context: Object, link: Link) -> Result<(), Why> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.find(context).is_some() || !is_taken(context, link)? {
                self.find_or_make(context)?.attach(link)?;
            }
        }
        Ok(())
    }

    fn find(&self, context: Object) -> Option<Arc<Guest>> {
        self.guests.lock().iter().find(|guest| guest.context == context.addr()).cloned()
    }

    /// For a valid context, and with `attaching` held.
    unsafe fn find_or_make(&self, context: Object) -> Result<Arc<Guest>, Why> {
        if let Some(known) = self.find(context) {
            return Ok(known);
        }
        // SAFETY: the caller's promise.
        let guest = Arc::new(unsafe { Guest::new(context, self.plan) }?);
        self.guests.lock().push(Arc::clone(&guest));
        Ok(guest)
    }

    /// After a fault every call is refused, the program's too, and that needs no notice.
    pub fn has_any_faulted(&self) -> bool {
        self.guests().iter().any(|guest| guest.lease.core().has_faulted())
    }

    /// Where a context's launches are noted.
    ///
    /// # Safety
    /// The context must be valid.
    pub unsafe fn trail_of(&self, context: Object) -> Result<Arc<TrailWriter>, Why> {
        let _attaching = self.attaching.lock();
        // SAFETY: the caller's promise.
        let guest = unsafe { self.find_or_make(context) }?;
        Ok(Arc::clone(guest.lease.core().trail().ok_or("its ring was made without a trail")?))
    }

    /// A call that waits for kernels has given `code`. It does not say for which context's, so all catch up.
    pub fn after_wait(&self, code: Code) {
        for guest in self.guests() {
            // One whose context is ending delivers then.
            let Ok(_in_use) = guest.in_use.try_read() else { continue };
            match code {
                SUCCESS => guest.lease.core().catch_up(&guest.progress),
                _ => guest.lease.core().catch_up_with_the_driver(),
            }
        }
    }

    /// Makes a call that may end a context, and then ends its `Logger`. How long the call waits for kernels is left to
    /// the driver.
    pub fn around(&self, ending: Ending, call: impl FnOnce() -> Code) {
        let mut guests = self.guests();
        guests.retain(|guest| guest.may_end_by(ending));
        let _alone: Vec<_> =
            guests.iter().map(|guest| guest.in_use.write().unwrap_or_else(PoisonError::into_inner)).collect();
        // The counts go with the context.
        guests.iter().for_each(|guest| guest.lease.core().catch_up_with_the_driver());
        let code = call();
        for guest in &guests {
            let has_ended = match ending {
                Ending::Context(_) => code == SUCCESS,
                Ending::Primary(_) => guest.lease.core().driver().was_reset(),
            };
            if has_ended {
                guest.driver.note_destroyed();
                self.guests.lock().retain(|other| !Arc::ptr_eq(other, guest));
                let ring = guest.lease.core().path().filter(|_| !guest.lease.core().has_faulted());
                let earlier = ring.and_then(|ring| self.last_ring.lock().replace(ring.to_owned()));
                let _ = earlier.map(fs::remove_file);
            }
        }
    }
}

/// Whether the program's own `Logger` has this link, so that no ring need be made for it.
unsafe fn is_taken(context: Object, link: Link) -> Result<bool, Why> {
    let Link::Macros { link, .. } = link else { return Ok(false) };
    // SAFETY: the caller's promise.
    unsafe {
        let driver = Context::borrowed(Handle(context), None).and_then(CudaDriver::new)?;
        Ok(!is_unattached(&driver, link)?)
    }
}
