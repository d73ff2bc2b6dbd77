//! The contexts in which anything was launched: making a [`ContextState`] for each, catching up after a wait, and
//! ending that state with its context.

use crate::context_state::{ContextState, driver_for, patience};
use crate::culprits::Culprits;
use crate::dump_guard::DumpGuard;
use crate::exits::Exits;
use crate::handles::Link;
use crate::holder::IsAllocated;
use crate::poller::{Polled, Poller};
use crate::{held, notes, settings, streams};
use gpulog_capture::catalogue::is_unattached;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_capture::{catch_up, tools};
use gpulog_cuda::{self as cuda, Context, Device, DevicePtr, Status, Stream};
use gpulog_host::driver::modules::check_version;
use gpulog_host::logger::Waited;
use gpulog_log::render::xid::hardware_line;
use gpulog_log::{Error, ErrorExt};
use gpulog_process::sync::Mutex;
use gpulog_settings::{HANG_AFTER, IDLE_AFTER};
use gpulog_trail::{Point, TrailWriter};
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, PoisonError};

/// Whether a library may call the driver past the shim. It is a static, since that can begin before the first call.
pub static HAS_UNSEEN_CALLS: AtomicBool = AtomicBool::new(false);

/// A call that may end a context.
#[derive(Clone, Copy)]
pub enum Teardown {
    /// It destroys the context with this address, unless it fails.
    Destroy(usize),
    /// It gives up a reference to the context with this address, which is the current one.
    Detach(usize),
    /// It resets this device's primary context, unless it fails.
    Reset(Device),
    /// It gives up a reference to this device's primary context.
    Release(Device),
    /// It destroys a green context, which has held a reference to some device's primary one.
    DestroyGreen,
}

impl Teardown {
    fn may_end(self, context: &ContextState) -> bool {
        match self {
            Teardown::Destroy(addr) => addr == context.addr,
            Teardown::Detach(addr) => addr == context.addr && !context.is_primary,
            Teardown::Reset(device) | Teardown::Release(device) => context.is_primary && context.device() == device,
            Teardown::DestroyGreen => context.is_primary,
        }
    }

    /// For a context that it may end, once the call has returned.
    fn has_ended(self, context: &ContextState, status: Status) -> bool {
        match self {
            Teardown::Destroy(_) | Teardown::Reset(_) => status.is_ok(),
            Teardown::Detach(addr) => {
                status.is_ok() && (Context::current_addr() != addr || Device::current().is_none())
            }
            Teardown::Release(_) | Teardown::DestroyGreen => context.device().has_primary_context() != Ok(true),
        }
    }
}

/// What a call waits for.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// Null stands for the current context.
    Context(Context<'a>),
    Stream(Stream<'a>),
}

/// The kernels' last error, which is kept for the Python package.
#[derive(Clone)]
pub struct LastError {
    pub error: Error,
    /// Whether the package has yet to raise it.
    pub is_pending: bool,
}

pub struct Contexts {
    plan: &'static Plan,
    /// Replaced as a whole, so that a wait takes them with no allocation.
    all: Mutex<Arc<[Arc<ContextState>]>>,
    pub poller: Arc<Poller>,
    /// What the poller calls when it meets a fault.
    on_fault: fn(),
    is_allocated: IsAllocated,
    /// Whether the threads that fail an assertion exit.
    lets_exit: bool,
    culprits: Arc<Culprits>,
    /// Held while a module is attached, so that no thread launches it half attached.
    attaching: Mutex<()>,
    /// The ring file of the last context to end well. Earlier ones go, or a loop of resets would fill the folder.
    last_ring: Mutex<Option<PathBuf>>,
    last_error: Mutex<Option<LastError>>,
}

impl Contexts {
    pub fn new(plan: &'static Plan, on_fault: fn(), is_allocated: IsAllocated) -> Contexts {
        Contexts {
            plan,
            all: Mutex::default(),
            poller: Arc::default(),
            on_fault,
            is_allocated,
            lets_exit: patience(plan).is_some(),
            culprits: Arc::default(),
            attaching: Mutex::default(),
            last_ring: Mutex::default(),
            last_error: Mutex::default(),
        }
    }

    fn all(&self) -> Arc<[Arc<ContextState>]> {
        self.all.lock().clone()
    }

    /// Attaches a module, or says why it runs unchanged.
    ///
    /// # Safety
    /// The links must be those of one module, which stays loaded meanwhile.
    pub unsafe fn attach(&self, launched_in: Context<'_>, links: &[Link]) {
        let Some(&(Link::Captured(address, _) | Link::Macros { link: address, .. })) = links.first() else { return };
        // A green context has the modules of its device's primary one.
        // SAFETY: the address is in the module, which the caller keeps loaded.
        let context = unsafe { DevicePtr(address).context() }.unwrap_or(launched_in);

        let attaching = self.attaching.lock();
        // SAFETY: the caller keeps the module loaded, and this is that module's context.
        let attached = unsafe { self.attach_in(context, links) };
        drop(attaching);
        attached.unwrap_or_else(|why| self.say_unchanged(&why));
    }

    /// # Safety
    /// The links must be those of a module of this context, which stays loaded meanwhile.
    unsafe fn attach_in(&self, context: Context<'_>, links: &[Link]) -> Result<(), Why> {
        // SAFETY: the caller keeps the module loaded.
        if !unsafe { self.needs_attaching(context, links) }? {
            return Ok(());
        }
        let state = self.find_or_make(context)?;
        // SAFETY: the state is that of the module's context, and the caller keeps the module loaded.
        Ok(links.iter().try_for_each(|&link| unsafe { state.attach(link) })?)
    }

    /// False if the program's own `Logger` has all the links, so that no ring need be made for them.
    ///
    /// # Errors
    /// The module has macros of another wire version. Then no link is touched, not even that for its `printf`.
    ///
    /// # Safety
    /// The links must be those of a module of this context, which stays loaded meanwhile.
    unsafe fn needs_attaching(&self, context: Context<'_>, links: &[Link]) -> Result<bool, Error> {
        if let [Link::Captured(..)] = links {
            return Ok(true);
        }
        let driver = match self.find(context.addr()) {
            Some(state) => Arc::clone(&state.driver),
            // SAFETY: the driver is dropped within this call, during which the context is valid.
            None => Arc::new(unsafe { driver_for(context) }?),
        };
        let mut is_needed = false;
        for &link in links {
            is_needed |= match link {
                Link::Captured(..) => true,
                // SAFETY: the caller keeps the link's module loaded.
                Link::Macros { link, .. } => unsafe {
                    check_version(&*driver, link)?;
                    is_unattached(&*driver, link)?
                },
            };
        }
        Ok(is_needed)
    }

    /// Says why kernels keep the vendor's functions, unless the cause is a fault. After one, every call is refused, the
    /// program's too.
    pub fn say_unchanged(&self, why: &Why) {
        self.report_faults();
        if !self.all().iter().any(|context| context.core().has_faulted()) {
            self.plan.journal.say_unchanged(why.to_string().replace("\n ", ","));
        }
    }

    fn find(&self, addr: usize) -> Option<Arc<ContextState>> {
        self.all().iter().find(|context| context.addr == addr).cloned()
    }

    /// A device's primary context, or else any that has a ring.
    pub fn primary_or_any(&self, device: Option<Device>) -> Option<Arc<ContextState>> {
        let all = self.all();
        all.iter().find(|context| context.is_primary && Some(context.device()) == device).or(all.first()).cloned()
    }

    /// Call it with `attaching` held.
    fn find_or_make(&self, handle: Context<'_>) -> Result<Arc<ContextState>, Why> {
        if let Some(known) = self.find(handle.addr()) {
            return Ok(known);
        }
        self.start_poller().map_err(|error| format!("could not start a thread: {error}"))?;
        // Without this thread only a request for stacks goes unanswered, which whoever asks then says.
        let _ = gpulog_stacks::start_answering();
        // SAFETY: every call that can end a context goes through `around`, which then does what `new` asks for.
        let context = Arc::new(unsafe { ContextState::new(handle, self.plan) }?);
        let (polled, poller, culprits) = (Arc::downgrade(&context.polled), self.poller.clone(), self.culprits.clone());
        context.trail().on_fault(move |is_trap| {
            if let Some(polled) = polled.upgrade() {
                culprits.settle(&polled, is_trap, &poller);
                polled.note_kernel_log_entry();
            }
        });
        if let Err(error) = context.hold_assertions(self.plan, self.is_allocated) {
            self.plan.journal.say(&format!("a failed assertion will trap at once: {error}").replace("\n ", ","));
        }
        self.poller.add(Arc::clone(&context.polled));
        let mut all = self.all.lock();
        *all = all.iter().chain([&context]).cloned().collect();
        drop(all);
        self.mark_gaps();
        Ok(context)
    }

    /// If some launches may be in no trail, says so in every trail. Then no report is certain of a kernel.
    pub fn mark_gaps(&self) {
        if HAS_UNSEEN_CALLS.load(SeqCst) {
            self.all().iter().for_each(|context| context.trail().note_gap());
        }
    }

    /// compute-sanitizer would count the query that a fault refuses as an error of the program's. It names the
    /// kernel itself, so under it the streams are polled only to find a hang, or the launch whose threads are held.
    fn start_poller(&self) -> std::io::Result<()> {
        let is_unset = |limit| settings::flags(self.plan).text(limit).is_none();
        let holds = self.lets_exit || held::has_hook();
        if tools::is_sanitizer_loaded() && is_unset(HANG_AFTER) && is_unset(IDLE_AFTER) && !holds {
            return Ok(());
        }
        self.poller.start(self.on_fault)
    }

    /// Where a context's launches are noted.
    pub fn polled(&self, context: Context<'_>) -> Result<Arc<Polled>, Why> {
        let _attaching = self.attaching.lock();
        Ok(Arc::clone(&self.find_or_make(context)?.polled))
    }

    /// The last launch of each stream that a wait which begins now is for, unless that is known to have finished.
    pub fn unfinished(&self, awaited: Awaited<'_>) -> Vec<(Arc<TrailWriter>, Point)> {
        let all = self.all();
        let mut busy = all.iter().filter(|context| context.trail().is_busy() && !context.polled.is_dead()).peekable();
        if busy.peek().is_none() {
            return Vec::new();
        }
        let (only_addr, stream) = match awaited {
            Awaited::Context(Context::NULL) => (Some(Context::current_addr()), None),
            Awaited::Context(handle) => (Some(handle.addr()), None),
            Awaited::Stream(stream)
                if streams::will_run(stream)
                    && let Ok(id) = stream.id() =>
            {
                (None, Some(id))
            }
            Awaited::Stream(_) => return Vec::new(),
        };
        let awaited = busy.filter(|context| only_addr.is_none_or(|addr| context.addr == addr));
        let trails = awaited.map(|context| context.trail());
        trails.flat_map(|trail| trail.awaited(stream).into_iter().map(|point| (Arc::clone(trail), point))).collect()
    }

    /// Calls `deliver` for each context that is not ending, with its dump guard. An error that `deliver` returns is
    /// kept for the Python package.
    fn for_each(&self, deliver: impl Fn(&ContextState, Option<&DumpGuard<'_>>) -> Option<Error>) {
        for context in self.all().iter() {
            let Ok(dump_guard) = context.in_use.try_read() else { continue };
            self.keep_error(deliver(context, dump_guard.as_ref()));
        }
    }

    fn keep_error(&self, error: Option<Error>) {
        if let Some(error) = error {
            notes::offer(&error, self.plan);
            *self.last_error.lock() = Some(LastError { error, is_pending: true });
        }
    }

    /// A call that waits for kernels has returned. It does not say for which context's kernels, so all catch up.
    pub fn after_wait(&self, status: Status) {
        if let Err(error) = status {
            return self.after_error(error);
        }
        self.for_each(|context, dump_guard| {
            if let Some(dump_guard) = dump_guard {
                dump_guard.hold_if_faulted(context.trail());
            }
            if context.trail().has_printers() {
                // A message has its kernel's name only if earlier kernels are known to have finished.
                context.polled.poll_if_busy();
            }
            context.catch_up.after_wait(context.core())
        });
    }

    /// After a wait that has succeeded: the error of the assertions whose threads have exited and whose launches have
    /// ended, unless the program has had it. Without `awaited` the wait may have been for any context.
    #[inline]
    pub fn take_exited(&self, awaited: Option<Awaited<'_>>) -> Status {
        if !self.lets_exit {
            return Ok(());
        }
        let awaited = awaited.and_then(|awaited| match awaited {
            Awaited::Context(Context::NULL) => self.find(Context::current_addr()),
            Awaited::Context(handle) => self.find(handle.addr()),
            Awaited::Stream(stream) => self.find(stream.context().ok()?.addr()),
        });
        for context in self.all().iter().filter(|one| awaited.as_ref().is_none_or(|awaited| awaited.addr == one.addr)) {
            let Ok(_in_use) = context.in_use.try_read() else { continue };
            let Some(error) = context.with_exits(Exits::take_owed).flatten() else { continue };
            // The program may abort on this error.
            context.core().flush_outputs();
            context.core().await_console();
            notes::offer_exited(&error, self.plan);
            *self.last_error.lock() = Some(LastError { error, is_pending: false });
            return Err(cuda::Error::ASSERT);
        }
        Ok(())
    }

    /// The same for a caller that raises it only if it asks for the last error. Until then the next wait returns it.
    fn peek_exited(context: &ContextState) -> Option<Error> {
        context.with_exits(|exits| exits.owed().cloned()).flatten()
    }

    /// As `after_wait`, for a call that waits only now and then, as an asynchronous copy does for pageable memory.
    /// It is not held up by the lines of a kernel that still runs.
    pub fn after_possible_wait(&self, status: Status) {
        if let Err(error) = status
            && error.is_fault()
        {
            return self.after_error(error);
        }
        self.for_each(|context, _| {
            if context.core().is_untouched() {
                return None;
            }
            if context.trail().has_printers() {
                context.polled.poll_if_busy();
            }
            if context.catch_up.has_printer_finished() { context.catch_up.after_wait(context.core()) } else { None }
        });
    }

    /// Before a stream's callback, which may not call the driver.
    pub fn before_callback(&self) {
        self.all().iter().for_each(|context| context.catch_up.in_callback(context.core()));
    }

    /// A call has failed, perhaps with the error of an earlier kernel, on which the program will abort.
    pub fn after_error(&self, error: cuda::Error) {
        if error.is_fault()
            && tools::is_sanitizer_loaded()
            && let Some(context) = self.find(Context::current_addr())
        {
            context.driver.note_fault(error.into());
        }
        if error == cuda::Error::UNKNOWN {
            self.say_if_a_gpu_is_lost();
        }
        self.flush();
    }

    /// A GPU that has fallen off the bus may give only that error, which says nothing of the kernels.
    #[cold]
    fn say_if_a_gpu_is_lost(&self) {
        for context in self.all().iter() {
            let ordinal = Some(context.device().0.cast_unsigned());
            if let Some(line) = context.polled.end_of_the_gpu().and_then(|xid| hardware_line(&xid, ordinal)) {
                self.plan.journal.say(&line);
            }
        }
    }

    /// Delivers what has been printed, and asks the driver about faults.
    pub fn flush(&self) {
        self.for_each(|context, _| {
            let exited = Contexts::peek_exited(context);
            catch_up::with_the_driver(context.core()).or(exited)
        });
    }

    /// The same for the shim's own sake. The program has not seen the error, so it does not count as the last.
    pub fn report_faults(&self) {
        self.for_each(|context, _| {
            catch_up::with_the_driver(context.core()).inspect(|error| notes::offer(error, self.plan));
            None
        });
    }

    /// A flush once every kernel has ended. The wait holds no lock, so a caller may leave it behind.
    pub fn synchronize(&self) {
        for context in self.all().iter() {
            let awaited = context.trail().awaited(None);
            let waited = Waited::Device(context.core().driver().wait_idle());
            if waited.error().is_none() {
                awaited.into_iter().for_each(|point| context.trail().note_passed(point));
            }
            let Ok(dump_guard) = context.in_use.try_read() else { continue };
            if let Some(dump_guard) = &*dump_guard {
                dump_guard.hold_if_faulted(context.trail());
            }
            let exited = Contexts::peek_exited(context);
            self.keep_error(catch_up::after_own_wait(context.core(), waited).or(exited));
        }
    }

    pub fn last_error(&self) -> Option<LastError> {
        self.last_error.lock().clone()
    }

    /// The package has raised the last error. An error that has ended its context is found again at every wait.
    pub fn note_error_raised(&self) {
        let raised = self.last_error.lock().as_mut().map(|last| {
            last.is_pending = false;
            last.error.clone()
        });
        if let Some(error) = raised.filter(Error::has_exited) {
            self.all().iter().for_each(|context| context.note_raised(&error));
        }
    }

    /// Makes a call that may end a context, and then ends that context's `Logger`. How long the call waits for kernels
    /// is left to the driver. Returns whether any context has ended.
    pub fn around(&self, teardown: Teardown, call: impl FnOnce() -> Status) -> bool {
        let at_risk: Vec<_> = self.all().iter().filter(|context| teardown.may_end(context)).cloned().collect();
        let mut dump_guards: Vec<_> =
            at_risk.iter().map(|context| context.in_use.write().unwrap_or_else(PoisonError::into_inner)).collect();
        // The counts are in device memory, which goes with the context.
        for context in &at_risk {
            context.with_exits(|_| ());
            catch_up::with_the_driver(context.core());
        }
        let pauses: Vec<_> = at_risk.iter().map(|context| context.polled.pause()).collect();
        let status = call();
        let mut has_any_ended = false;
        for ((context, pause), dump_guard) in at_risk.iter().zip(pauses).zip(&mut dump_guards) {
            if teardown.has_ended(context, status) {
                pause.forever();
                **dump_guard = None;
                self.remove(context);
                has_any_ended = true;
            }
        }
        has_any_ended
    }

    fn remove(&self, context: &Arc<ContextState>) {
        context.note_destroyed();
        self.poller.remove(&context.polled);
        let mut all = self.all.lock();
        *all = all.iter().filter(|other| !Arc::ptr_eq(other, context)).cloned().collect();
        drop(all);
        if let Some(ring) = context.core().path().filter(|_| !context.core().has_faulted()) {
            let earlier = self.last_ring.lock().replace(ring.to_owned());
            let _ = earlier.map(fs::remove_file);
        }
    }
}
