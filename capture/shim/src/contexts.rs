//! A `Logger` for each context in which a module needed one. It does not keep its context alive.

use crate::finishes::Finishes;
use crate::{exiting, settings, streams};
use gpulog_capture::cuda::{self, Code, Object, SUCCESS};
use gpulog_capture::journal::Topic;
use gpulog_capture::options::RECORD;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_host::Error;
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::{Context, CudaDriver};
use gpulog_host::logger::Waited;
use gpulog_host::logger::core::Core;
use gpulog_host::logger::guest::{Catalogue, Progress, is_unattached};
use gpulog_host::process::sync::Mutex;
use gpulog_host::registry::{DeviceId, Lease, Settings, Vendor};
use gpulog_host::ring::trail::writer::{Point, TrailWriter};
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

/// What a call waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// Null stands for the current one.
    Context(Object),
    Stream(Object),
}

struct Guest {
    context: usize,
    driver: Arc<CudaDriver>,
    lease: Lease,
    catalogue: Catalogue,
    progress: Progress,
    finishes: Arc<Finishes>,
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
    /// The kernels' last error, and whether it has yet to be raised.
    last_error: Mutex<Option<(Error, bool)>>,
}

/// Whether the program has gpulog in it, and so may make a `Logger` that reads the variables too.
fn has_own_copy() -> bool {
    let mentions =
        |path, word: &str| fs::read(path).is_ok_and(|all| memchr::memmem::find(&all, word.as_bytes()).is_some());
    mentions("/proc/self/maps", "/libgpulog.so") || mentions("/proc/self/exe", RECORD.variable)
}

impl Guest {
    fn settings(plan: &Plan) -> Result<Settings, String> {
        let flags = settings::flags(plan);
        let mut settings = flags.settings()?;
        // That one would be refused a file that exists.
        if let Some(path) = settings.record.as_mut().filter(|_| flags.get(RECORD).is_none() && has_own_copy()) {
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
        // First, so that the `Logger`'s own hook, which waits for the kernels, still learns of each that ends.
        exiting::watch();
        let lease = Lease::on_gpu(id, &Guest::settings(plan)?, || Ok(driver.clone()))?;
        let catalogue = lease.core().new_catalogue()?;
        lease.core().path().inspect(|path| _ = plan.journal.add(Topic::Ring, path));
        if plan.has_parent {
            lease.core().hand_over_file();
        } else {
            lease.core().remove_file_at_exit();
        }
        let trail = Arc::clone(lease.core().trail().ok_or("its ring was made without a trail")?);
        let finishes = Finishes::start(context, trail)?;
        Ok(Guest {
            context,
            driver,
            lease,
            catalogue,
            progress: Progress::default(),
            finishes,
            in_use: RwLock::default(),
        })
    }

    /// A link that leads somewhere is left alone: a program's own `Logger` keeps its modules.
    unsafe fn attach(&self, link: Link) -> Result<(), Error> {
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
        let (guests, attaching, last_ring, last_error) = Default::default();
        Contexts { plan, guests, attaching, last_ring, last_error }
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
    pub unsafe fn finishes_of(&self, context: Object) -> Result<Arc<Finishes>, Why> {
        let _attaching = self.attaching.lock();
        // SAFETY: the caller's promise.
        let guest = unsafe { self.find_or_make(context) }?;
        Ok(Arc::clone(&guest.finishes))
    }

    /// The last launch of each stream that a wait which begins now is for, unless that is known to have finished.
    ///
    /// # Safety
    /// The handle must be one that the program gives the driver.
    pub unsafe fn unfinished(&self, awaited: Awaited) -> Vec<(Arc<TrailWriter>, Point)> {
        let (mut guests, mut stream) = (self.guests(), None);
        match awaited {
            Awaited::Context(mut context) => {
                if context.is_null() {
                    // SAFETY: writes to a local.
                    unsafe { cuda::cuCtxGetCurrent(&raw mut context) };
                }
                guests.retain(|guest| guest.context == context.addr());
            }
            // SAFETY: the caller's promise.
            Awaited::Stream(handle) => match unsafe { streams::id_unless_capturing(handle) } {
                Ok(Some(id)) => stream = Some(id),
                _ => guests.clear(),
            },
        }
        let trails = guests.iter().map(|guest| guest.finishes.trail());
        trails.flat_map(|trail| trail.awaited(stream).into_iter().map(|point| (Arc::clone(trail), point))).collect()
    }

    fn catch_up(&self, guest: &Guest, how: impl FnOnce(&Core) -> Option<Error>) {
        // One whose context is ending delivers then.
        let Ok(_in_use) = guest.in_use.try_read() else { return };
        if let Some(error) = how(guest.lease.core()) {
            *self.last_error.lock() = Some((error, true));
        }
    }

    /// A call that waits for kernels has given `code`. It does not say for which context's, so all catch up.
    pub fn after_wait(&self, code: Code) {
        if code != SUCCESS {
            return self.flush();
        }
        self.guests().iter().for_each(|guest| self.catch_up(guest, |core| core.catch_up(&guest.progress)));
    }

    /// Delivers what has been printed, and asks the driver about faults.
    pub fn flush(&self) {
        self.guests().iter().for_each(|guest| self.catch_up(guest, Core::catch_up_with_the_driver));
    }

    /// The same once every kernel has ended. The wait holds no lock, so a caller may leave it behind.
    pub fn synchronize(&self) {
        for guest in self.guests() {
            let awaited = guest.finishes.trail().awaited(None);
            let waited = Waited::Device(guest.lease.core().driver().wait_idle());
            if waited.error().is_none() {
                awaited.into_iter().for_each(|point| guest.finishes.trail().note_passed(point));
            }
            self.catch_up(&guest, |core| core.catch_up_after(waited));
        }
    }

    /// With whether it has yet to be raised.
    pub fn last_error(&self) -> Option<(Error, bool)> {
        self.last_error.lock().clone()
    }

    /// It has been raised. One that has ended its context is found again at every wait.
    pub fn settle_error(&self) {
        self.last_error.lock().iter_mut().for_each(|(_, is_pending)| *is_pending = false);
    }

    /// Makes a call that may end a context, and then ends its `Logger`. How long the call waits for kernels is left to
    /// the driver.
    pub fn around(&self, ending: Ending, call: impl FnOnce() -> Code) {
        let mut guests = self.guests();
        guests.retain(|guest| guest.may_end_by(ending));
        let _alone: Vec<_> =
            guests.iter().map(|guest| guest.in_use.write().unwrap_or_else(PoisonError::into_inner)).collect();
        // The counts go with the context.
        guests.iter().for_each(|guest| drop(guest.lease.core().catch_up_with_the_driver()));
        let paused: Vec<_> = guests.iter().map(|guest| guest.finishes.pause()).collect();
        let code = call();
        for (guest, pause) in guests.iter().zip(paused) {
            let has_ended = match ending {
                Ending::Context(_) => code == SUCCESS,
                Ending::Primary(_) => guest.lease.core().driver().was_reset(),
            };
            if has_ended {
                pause.for_good();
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
