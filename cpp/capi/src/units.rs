//! The translation units that hold kernels, as the registry's units.

use crate::boundary::{from_c, infallible};
use crate::device::call_unit;
use crate::runtime::{GPULOG_CAUSE_LAUNCH, GPULOG_CAUSE_VALUE, gpulog_unit};
use gpulog_host::driver::{Driver, DriverError};
use gpulog_host::registry::units::{self, Pinned, Unit};
use gpulog_host::registry::{Vendor, loader};
use gpulog_log::{Error, ErrorKind};
use std::any::Any;
use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::Arc;

impl Unit for gpulog_unit {
    fn vendor(&self) -> Vendor {
        self.vendor()
    }

    fn locate(&self, driver: &dyn Driver) -> Result<Option<[u64; 2]>, DriverError> {
        // SAFETY: the registry calls a unit only while it is loaded.
        call_unit(driver, |device| unsafe { self.find(device, null_mut()) })
    }
}

fn calls(pinned: &Pinned) -> Option<&gpulog_unit> {
    (&*pinned.unit as &dyn Any).downcast_ref()
}

/// The calls of `wanted`, or else of the oldest unit, with their code kept loaded for ever.
pub(crate) fn runtime(wanted: Option<&gpulog_unit>) -> Option<gpulog_unit> {
    let (address, calls) = match wanted {
        Some(unit) => (std::ptr::from_ref(unit).addr(), *unit),
        None => units::each().find_map(|pinned| Some((pinned.address, *calls(&pinned)?)))?,
    };
    loader::keep_loaded(address);
    Some(calls)
}

pub(crate) fn any() -> bool {
    units::each().next().is_some()
}

/// What becomes of a runtime's last error once it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastError {
    Stays,
    IsCleared,
}

/// The launch that a runtime last refused on this thread. Each shared object may have a runtime of its own.
pub(crate) fn refused_launch(then: LastError) -> Option<Error> {
    units::each().find_map(|pinned| {
        let last_error = calls(&pinned)?.last_error;
        // SAFETY: the unit is pinned, and so loaded.
        let ask = |then: LastError| unsafe { last_error(then == LastError::IsCleared) };
        let status = ask(LastError::Stays);
        let what = match status.cause {
            GPULOG_CAUSE_LAUNCH => "a launch",
            GPULOG_CAUSE_VALUE => "a launch, or another call of the runtime,",
            _ => return None,
        };
        ask(then);
        let refusal = status.checked().err()?;
        let text = format!("{what} was refused: {}; gpulog::check_launch says why, with the numbers", refusal.words);
        Some(refusal.explained(ErrorKind::Launch, text))
    })
}

/// For gpulog's own headers: registers a unit, and attaches it to the `Logger`s that are alive. Notices about it name
/// the source `file`, unless that is null.
///
/// # Safety
/// Its functions must stay loaded until it is removed.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_unit_add_named(unit: Option<&gpulog_unit>, file: *const c_char) {
    let Some(unit) = unit else { return };
    // SAFETY: the caller's promise.
    infallible(|| unsafe {
        let file = from_c(file).map(|file| file.to_string_lossy().into());
        units::add(std::ptr::from_ref(unit).addr(), file, Arc::new(*unit));
    });
}

/// The same with no file.
///
/// # Safety
/// As for `gpulog_unit_add_named`.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_unit_add(unit: Option<&gpulog_unit>) {
    // SAFETY: the caller's promise.
    unsafe { gpulog_unit_add_named(unit, std::ptr::null()) }
}

/// For gpulog's own headers: undoes `gpulog_unit_add`. The unit's symbols may be gone already, so they are left
/// as they are, and a kernel of its that still runs goes on printing.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_unit_remove(unit: *const gpulog_unit) {
    infallible(|| units::remove(unit.addr()));
}
