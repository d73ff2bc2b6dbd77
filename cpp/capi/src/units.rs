//! The translation units that hold kernels, as the registry's units.

use crate::boundary::{from_c, infallible};
use crate::device::call_unit;
use crate::runtime::{GPULOG_CAUSE_LAUNCH, GPULOG_CAUSE_VALUE, gpulog_unit, vendor_of};
use gpulog_host::driver::Driver;
use gpulog_host::registry::units::{self, Pinned, Unit};
use gpulog_host::registry::{Vendor, loader};
use gpulog_log::{Error, ErrorExt, ErrorKind};
use gpulog_protocol::WIRE_VERSION;
use std::any::Any;
use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::Arc;

impl Unit for gpulog_unit {
    fn vendor(&self) -> Vendor {
        self.vendor()
    }

    fn locate(&self, driver: &dyn Driver) -> Result<Option<[u64; 2]>, Error> {
        // SAFETY: the registry calls a unit only while it is loaded.
        let found = call_unit(driver, |device| unsafe { self.find(device, null_mut()) });
        found.map_err(|error| error.while_trying_to("find its kernels"))
    }
}

/// A unit that was compiled with another release's header. None of its functions is ever called.
struct MismatchedUnit {
    vendor: Vendor,
    /// Names its shared object, and says to rebuild that.
    error: Error,
}

impl Unit for MismatchedUnit {
    fn vendor(&self) -> Vendor {
        self.vendor
    }

    fn locate(&self, _: &dyn Driver) -> Result<Option<[u64; 2]>, Error> {
        Err(self.error.clone())
    }
}

/// Copies a unit, if it has this library's wire version.
///
/// # Safety
/// `unit` must lead to a `gpulog_unit` of any release.
unsafe fn read(unit: *const gpulog_unit) -> Result<gpulog_unit, MismatchedUnit> {
    // SAFETY: the units of every release open with these two fields.
    let (vendor, wire_version) = unsafe { ((*unit).vendor, (*unit).wire_version) };
    if wire_version == WIRE_VERSION {
        // SAFETY: a unit of this version has this layout.
        return Ok(unsafe { *unit });
    }
    // SAFETY: the object that holds the unit is loaded, or the unit could not be read.
    let object = unsafe { loader::path_of(unit.addr()) }.unwrap_or_else(|| "a part of this program".to_owned());
    let text = format!("{object} was built with another release of gpulog: rebuild it with this release's headers");
    Err(MismatchedUnit { vendor: vendor_of(vendor), error: Error::new(ErrorKind::Module, text) })
}

fn downcast<T: Unit>(pinned: &Pinned) -> Option<&T> {
    (&*pinned.unit as &dyn Any).downcast_ref()
}

/// The calls of `wanted` or, if that is null, of the oldest unit. Their code is kept loaded for ever.
///
/// # Errors
/// The wanted unit, or every unit that there is, was compiled with another release's header.
///
/// # Safety
/// `wanted` must be null, or lead to a `gpulog_unit` of any release.
pub(crate) unsafe fn runtime(wanted: *const gpulog_unit) -> Result<Option<gpulog_unit>, Error> {
    let found = if wanted.is_null() {
        units::each().find_map(|pinned| Some((pinned.address, *downcast::<gpulog_unit>(&pinned)?)))
    } else {
        // SAFETY: it is not null, so the caller vouches that it leads to a unit.
        Some((wanted.addr(), unsafe { read(wanted) }.map_err(|mismatched| mismatched.error)?))
    };
    let Some((address, calls)) = found else {
        let mismatch = units::each().find_map(|pinned| Some(downcast::<MismatchedUnit>(&pinned)?.error.clone()));
        return mismatch.map_or(Ok(None), Err);
    };
    loader::keep_loaded(address);
    Ok(Some(calls))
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
        let last_error = downcast::<gpulog_unit>(&pinned)?.last_error;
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

/// Internal to gpulog's headers. Registers a translation unit, and attaches it to every existing logger. Notices about
/// the unit name the source file `file`, unless `file` is null.
///
/// # Safety
/// The unit and its functions must stay loaded until the unit is removed. `file` is read only if the unit has the same
/// wire protocol version as this library.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_unit_add(unit: *const gpulog_unit, file: *const c_char) {
    if unit.is_null() {
        return;
    }
    // SAFETY: the caller keeps the unit loaded, and a unit of this version comes with a valid `file`.
    infallible(|| unsafe {
        match read(unit) {
            Ok(calls) => {
                units::add(unit.addr(), from_c(file).map(|file| file.to_string_lossy().into()), Arc::new(calls))
            }
            Err(mismatched) => units::add(unit.addr(), None, Arc::new(mismatched)),
        }
    });
}

/// Internal to gpulog's headers. Undoes `gpulog_unit_add`. The unit's device symbols are not changed, because they may
/// already be unloaded. So any kernel of the unit that is still running continues to print.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_unit_remove(unit: *const gpulog_unit) {
    infallible(|| units::remove(unit.addr()));
}
