//! The translation units that hold kernels. Each has a link and a gate of its own, and comes and goes with its
//! shared object.

use crate::boundary::infallible;
use crate::loader;
use crate::rings::{self, Ring};
use crate::runtime::{GPULOG_CAUSE_LAUNCH, GPULOG_CAUSE_SYMBOL, GPULOG_CAUSE_VALUE, gpulog_unit};
use gpulog_host::driver::modules::Symbols;
use gpulog_host::{Error, ErrorKind};
use parking_lot::Mutex;
use std::any::Any;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

struct Unit {
    /// Where it was registered, which is within its shared object.
    address: usize,
    calls: gpulog_unit,
    /// `None` once it has left. Held around each of its calls, so that its code stays until they return.
    state: Mutex<Option<State>>,
}

struct State {
    /// A `Logger` touches the unit's symbols only while it holds this.
    owner: Arc<dyn Any + Send + Sync>,
    /// The rings that it was attached to, or that gave up on it.
    settled: Vec<Weak<Ring>>,
}

static UNITS: Mutex<Vec<Arc<Unit>>> = Mutex::new(Vec::new());

fn all() -> Vec<Arc<Unit>> {
    UNITS.lock().clone()
}

/// The calls of `wanted`, or else of the oldest unit, with their code kept loaded for ever.
pub(crate) fn runtime(wanted: Option<&gpulog_unit>) -> Option<gpulog_unit> {
    let (address, calls) = match wanted {
        Some(unit) => (std::ptr::from_ref(unit).addr(), *unit),
        None => all().first().map(|unit| (unit.address, unit.calls))?,
    };
    loader::keep_loaded(address as _);
    Some(calls)
}

pub(crate) fn any() -> bool {
    !UNITS.lock().is_empty()
}

impl Unit {
    /// Returns whether that happened only now.
    fn attach(&self, state: &mut State, ring: &Arc<Ring>) -> Result<bool, Error> {
        let Some(runtime) = ring.runtime.as_ref().filter(|runtime| runtime.unit.vendor == self.calls.vendor) else {
            return Ok(false);
        };
        state.settled.retain(|ring| ring.strong_count() != 0);
        if state.settled.iter().any(|known| known.as_ptr() == Arc::as_ptr(ring)) {
            return Ok(false);
        }
        // SAFETY: the caller holds `state`, so the unit is loaded.
        let located = unsafe { runtime.locate(&self.calls, null_mut()) };
        if located.is_err_and(|status| status.cause == GPULOG_CAUSE_SYMBOL) {
            // HIP, and CUDA with -rdc, register device code after the unit's own constructors have run.
            return Ok(false);
        }
        state.settled.push(Arc::downgrade(ring));
        match located {
            Ok([link, gate]) => {
                // SAFETY: the symbols are loaded until `gpulog_unit_remove` has seen the last of their owner.
                unsafe { ring.log.attach_symbols(Symbols { link, gate, owner: Some(Arc::downgrade(&state.owner)) }) }?;
                Ok(true)
            }
            Err(status) => status.checked().map(|()| false).map_err(|error| error.while_trying_to("find its kernels")),
        }
    }
}

/// Attaches the units that are not attached yet, and returns whether there were any. Without `wait`, one that
/// another thread is working on is left to that thread.
pub(crate) fn attach_all(ring: &Arc<Ring>, wait: bool) -> bool {
    let mut attached = false;
    for unit in all() {
        let mut state = if wait { Some(unit.state.lock()) } else { unit.state.try_lock() };
        let Some(Some(state)) = state.as_deref_mut() else { continue };
        match unit.attach(state, ring) {
            Ok(now) => attached |= now,
            Err(error) => ring.log.notice(format!("a translation unit will print nothing: {error}")),
        }
    }
    attached
}

/// The launch that a runtime last refused on this thread, which `take` clears. Each shared object may have a runtime
/// of its own.
pub(crate) fn refused_launch(take: bool) -> Option<Error> {
    all().iter().find_map(|unit| {
        let state = unit.state.lock();
        state.as_ref()?;
        // SAFETY: `state` is held, so the unit is loaded.
        let status = unsafe { (unit.calls.last_error)(false) };
        let what = match status.cause {
            GPULOG_CAUSE_LAUNCH => "a launch",
            GPULOG_CAUSE_VALUE => "a launch, or another call of the runtime,",
            _ => return None,
        };
        if take {
            // SAFETY: as above.
            unsafe { (unit.calls.last_error)(true) };
        }
        let words = status.checked().err()?.words;
        let text = format!("{what} was refused: {words}; gpulog::check_launch says why, with the numbers");
        let mut error = Error::new(ErrorKind::Launch, text);
        error.details_mut().driver_error = Some(words);
        Some(error)
    })
}

/// For gpulog's own headers: registers a unit, and attaches it to the `Logger`s that are alive.
///
/// # Safety
/// Its functions must stay loaded until it is removed.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_unit_add(unit: Option<&gpulog_unit>) {
    let Some(unit) = unit else { return };
    infallible(|| {
        let state = Mutex::new(Some(State { owner: Arc::new(()), settled: Vec::new() }));
        UNITS.lock().push(Arc::new(Unit { address: std::ptr::from_ref(unit).addr(), calls: *unit, state }));
        for ring in rings::alive() {
            ring.departed.lock().retain(|&address| address != std::ptr::from_ref(unit).addr());
            // The loader's lock is held here, and a thread that is in the runtime may be waiting for it.
            attach_all(&ring, false);
        }
    });
}

/// For gpulog's own headers: undoes `gpulog_unit_add`. The unit's symbols may be gone already, so they are left
/// as they are, and a kernel of its that still runs goes on printing.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_unit_remove(unit: *const gpulog_unit) {
    infallible(|| {
        let removed = UNITS.lock().extract_if(.., |known| known.address == unit.addr()).next();
        let Some(State { owner, settled }) = removed.and_then(|unit| unit.state.lock().take()) else { return };
        let held = Arc::downgrade(&owner);
        drop(owner);
        while held.strong_count() != 0 {
            std::thread::yield_now();
        }
        settled.iter().filter_map(Weak::upgrade).for_each(|ring| ring.departed.lock().push(unit.addr()));
    });
}
