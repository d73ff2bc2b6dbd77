//! The contexts in which anything was launched, each with its [`Guest`]: making one, catching up after a wait, and
//! ending one with its context.

use crate::culprits::Culprits;
use crate::guest::{Guest, has_primary_context};
use crate::handles::Link;
use crate::poller::{Polled, Poller};
use crate::{settings, state, streams};
use gpulog_capture::catalogue::is_unattached;
use gpulog_capture::cuda::{self, Code, Object, SUCCESS};
use gpulog_capture::options::HANG_AFTER;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_capture::{catch_up, tools};
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::{Context, CudaDriver, describe};
use gpulog_host::logger::Waited;
use gpulog_log::Error;
use gpulog_process::sync::Mutex;
use gpulog_trail::{Point, TrailWriter};
use std::ffi::{c_int, c_uint};
use std::fs;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{Arc, PoisonError};

const POINTER_CONTEXT: c_uint = 1;

/// A call that may end a context.
#[derive(Clone, Copy)]
pub enum Ending {
    /// It destroys this context, unless it fails.
    Destroy(Object),
    /// It gives up a reference to this context, which is the current one.
    Detach(Object),
    /// It resets this device's primary context, unless it fails.
    Reset(c_int),
    /// It gives up a reference to this device's primary context.
    Release(c_int),
    /// It destroys a green context, which has held a reference to some device's primary one.
    DestroyGreen,
}

impl Ending {
    fn may_end(self, guest: &Guest) -> bool {
        match self {
            Ending::Destroy(context) => context.addr() == guest.context,
            Ending::Detach(context) => context.addr() == guest.context && !guest.is_primary,
            Ending::Reset(device) | Ending::Release(device) => guest.is_primary && guest.device() == device,
            Ending::DestroyGreen => guest.is_primary,
        }
    }

    /// For a guest that it may end, once the call has given `code`.
    fn has_ended(self, guest: &Guest, code: Code) -> bool {
        match self {
            Ending::Destroy(_) | Ending::Reset(_) => code == SUCCESS,
            Ending::Detach(context) => {
                // SAFETY: writes to a local. A thread keeps a context's handle valid for as long as it is current.
                let is_refused = || unsafe { cuda::cuCtxGetDevice(&mut 0) } != SUCCESS;
                code == SUCCESS && (streams::current_context() != context || is_refused())
            }
            Ending::Release(_) | Ending::DestroyGreen => !has_primary_context(guest.device()),
        }
    }
}

/// What a call waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// Null stands for the current one.
    Context(Object),
    Stream(Object),
}

pub struct Contexts {
    plan: &'static Plan,
    /// Replaced as a whole, so that a wait takes them with no allocation.
    guests: Mutex<Arc<[Arc<Guest>]>>,
    pub poller: Arc<Poller>,
    culprits: Arc<Culprits>,
    /// Held while a module is attached, so that no thread launches it half attached.
    attaching: Mutex<()>,
    /// The ring file of the last context to end well. Earlier ones go, or a loop of resets would fill the folder.
    last_ring: Mutex<Option<PathBuf>>,
    /// The kernels' last error, and whether it has yet to be raised.
    last_error: Mutex<Option<(Error, bool)>>,
}

impl Contexts {
    pub fn new(plan: &'static Plan) -> Contexts {
        Contexts {
            plan,
            guests: Mutex::default(),
            poller: Arc::default(),
            culprits: Arc::default(),
            attaching: Mutex::default(),
            last_ring: Mutex::default(),
            last_error: Mutex::default(),
        }
    }

    fn guests(&self) -> Arc<[Arc<Guest>]> {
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

        let attaching = self.attaching.lock();
        // SAFETY: the caller's promise, which covers the module's context.
        let attached = unsafe { self.attach_in(context, link) };
        drop(attaching);
        attached.unwrap_or_else(|why| self.say_unchanged(&why));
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

    /// Says why kernels keep the vendor's functions, unless the cause is a fault. After one, every call is refused, the
    /// program's too.
    pub fn say_unchanged(&self, why: &Why) {
        self.report_faults();
        if !self.guests().iter().any(|guest| guest.core().has_faulted()) {
            self.plan.journal.say_unchanged(why.to_string().replace("\n ", ","));
        }
    }

    fn find(&self, context: Object) -> Option<Arc<Guest>> {
        self.guests().iter().find(|guest| guest.context == context.addr()).cloned()
    }

    /// For a valid context, and with `attaching` held.
    unsafe fn find_or_make(&self, context: Object) -> Result<Arc<Guest>, Why> {
        if let Some(known) = self.find(context) {
            return Ok(known);
        }
        self.start_poller().map_err(|error| format!("could not start a thread: {error}"))?;
        // SAFETY: the caller's promise.
        let guest = Arc::new(unsafe { Guest::new(context, self.plan) }?);
        let (polled, poller, culprits) = (Arc::downgrade(&guest.polled), self.poller.clone(), self.culprits.clone());
        guest
            .trail()
            .on_fault(move |is_trap| polled.upgrade().iter().for_each(|own| culprits.settle(own, is_trap, &poller)));
        self.poller.add(Arc::clone(&guest.polled));
        let mut guests = self.guests.lock();
        *guests = guests.iter().chain([&guest]).cloned().collect();
        Ok(guest)
    }

    /// compute-sanitizer would count the question that a fault refuses as an error of the program's. It names the
    /// kernel itself, so under it the streams are polled only to find a hang.
    fn start_poller(&self) -> std::io::Result<()> {
        if tools::is_sanitizer_loaded() && settings::flags(self.plan).path(HANG_AFTER).is_none() {
            return Ok(());
        }
        self.poller.start(|| _ = state::with(|state| state.contexts.report_faults()))
    }

    /// Where a context's launches are noted.
    ///
    /// # Safety
    /// The context must be valid.
    pub unsafe fn polled(&self, context: Object) -> Result<Arc<Polled>, Why> {
        let _attaching = self.attaching.lock();
        // SAFETY: the caller's promise.
        let guest = unsafe { self.find_or_make(context) }?;
        Ok(Arc::clone(&guest.polled))
    }

    /// The last launch of each stream that a wait which begins now is for, unless that is known to have finished.
    ///
    /// # Safety
    /// The handle must be one that the program gives the driver.
    pub unsafe fn unfinished(&self, awaited: Awaited) -> Vec<(Arc<TrailWriter>, Point)> {
        let guests = self.guests();
        let mut busy = guests.iter().filter(|guest| guest.trail().is_busy() && !guest.polled.is_dead()).peekable();
        if busy.peek().is_none() {
            return Vec::new();
        }
        let (context, stream) = match awaited {
            Awaited::Context(context) if context.is_null() => (Some(streams::current_context()), None),
            Awaited::Context(context) => (Some(context), None),
            // SAFETY: the caller's promise.
            Awaited::Stream(handle) => match unsafe { streams::id_unless_capturing(handle) } {
                Some(id) => (None, Some(id)),
                None => return Vec::new(),
            },
        };
        let awaited = busy.filter(|guest| context.is_none_or(|context| guest.context == context.addr()));
        let trails = awaited.map(|guest| guest.trail());
        trails.flat_map(|trail| trail.awaited(stream).into_iter().map(|point| (Arc::clone(trail), point))).collect()
    }

    /// Calls `work` for each guest whose context is not ending, which delivers then. An error that `work` returns is
    /// kept for the Python package.
    fn for_each(&self, work: impl Fn(&Guest) -> Option<Error>) {
        for guest in self.guests().iter() {
            let Ok(_in_use) = guest.in_use.try_read() else { continue };
            if let Some(error) = work(guest) {
                *self.last_error.lock() = Some((error, true));
            }
        }
    }

    /// A call that waits for kernels has given `code`. It does not say for which context's, so all catch up.
    pub fn after_wait(&self, code: Code) {
        if code != SUCCESS {
            return self.after_error(code);
        }
        self.for_each(|guest| {
            // SAFETY: the context can't end while its guest is in use.
            guest.dump_guard.iter().for_each(|guard| unsafe { guard.hold_if_faulted(guest.trail()) });
            if guest.trail().has_printers() {
                // A message has its kernel's name only if earlier kernels are known to have finished.
                guest.polled.look_if_busy();
            }
            guest.catch_up.after_wait(guest.core())
        });
    }

    /// The same for a call that waits for kernels only now and then, as an asynchronous copy does for pageable memory.
    /// It is not held up by the lines of a kernel that still runs.
    pub fn after_possible_wait(&self, code: Code) {
        if code != SUCCESS && describe(code).is_fault() {
            return self.after_error(code);
        }
        self.for_each(|guest| {
            if guest.core().is_untouched() {
                return None;
            }
            if guest.trail().has_printers() {
                guest.polled.look_if_busy();
            }
            guest.catch_up.has_printer_finished().then(|| guest.catch_up.after_wait(guest.core()))?
        });
    }

    /// Before a stream's callback, which may not call the driver.
    pub fn before_callback(&self) {
        self.guests().iter().for_each(|guest| guest.catch_up.in_callback(guest.core()));
    }

    /// A call has given `code`, which may be the error of an earlier kernel, on which the program will abort.
    pub fn after_error(&self, code: Code) {
        let error = describe(code);
        if error.is_fault()
            && tools::is_sanitizer_loaded()
            && let Some(guest) = self.find(streams::current_context())
        {
            guest.driver.note_fault(error);
        }
        self.flush();
    }

    /// Delivers what has been printed, and asks the driver about faults.
    pub fn flush(&self) {
        self.for_each(|guest| catch_up::with_the_driver(guest.core()));
    }

    /// The same for the shim's own ends. The program has not seen the error, so it does not count as the last.
    fn report_faults(&self) {
        self.for_each(|guest| {
            catch_up::with_the_driver(guest.core());
            None
        });
    }

    /// A flush once every kernel has ended. The wait holds no lock, so a caller may leave it behind.
    pub fn synchronize(&self) {
        for guest in self.guests().iter() {
            let awaited = guest.trail().awaited(None);
            let waited = Waited::Device(guest.core().driver().wait_idle());
            if waited.error().is_none() {
                awaited.into_iter().for_each(|point| guest.trail().note_passed(point));
            }
            let Ok(_in_use) = guest.in_use.try_read() else { continue };
            // SAFETY: the context can't end while its guest is in use.
            guest.dump_guard.iter().for_each(|guard| unsafe { guard.hold_if_faulted(guest.trail()) });
            if let Some(error) = catch_up::after_own_wait(guest.core(), waited) {
                *self.last_error.lock() = Some((error, true));
            }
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
    /// the driver. Returns whether one has ended.
    pub fn around(&self, ending: Ending, call: impl FnOnce() -> Code) -> bool {
        let guests: Vec<_> = self.guests().iter().filter(|guest| ending.may_end(guest)).cloned().collect();
        let _alone: Vec<_> =
            guests.iter().map(|guest| guest.in_use.write().unwrap_or_else(PoisonError::into_inner)).collect();
        // The counts go with the context.
        guests.iter().for_each(|guest| drop(catch_up::with_the_driver(guest.core())));
        let paused: Vec<_> = guests.iter().map(|guest| guest.polled.pause()).collect();
        let (code, mut has_any_ended) = (call(), false);
        for (guest, pause) in guests.iter().zip(paused) {
            if ending.has_ended(guest, code) {
                pause.for_good();
                self.remove(guest);
                has_any_ended = true;
            }
        }
        has_any_ended
    }

    fn remove(&self, guest: &Arc<Guest>) {
        guest.driver.note_destroyed();
        self.poller.remove(&guest.polled);
        let mut guests = self.guests.lock();
        *guests = guests.iter().filter(|other| !Arc::ptr_eq(other, guest)).cloned().collect();
        drop(guests);
        let ring = guest.core().path().filter(|_| !guest.core().has_faulted());
        let earlier = ring.and_then(|ring| self.last_ring.lock().replace(ring.to_owned()));
        let _ = earlier.map(fs::remove_file);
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
