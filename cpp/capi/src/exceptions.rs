//! The C++ types that kernels throw, by the names that their descriptors give.

use crate::boundary::infallible;
use gpulog_process::fork::Inherited;
use gpulog_protocol::site;
use std::ffi::c_void;

/// A function that throws the C++ exception for `error`, which points to a `gpulog_error`.
pub type gpulog_raise = Option<unsafe extern "C" fn(error: *const c_void)>;

/// Internal to gpulog's headers. Describes an exception type that a source file throws. `name` and `file` are hashes,
/// computed with the same function as the hash of a site descriptor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gpulog_exception {
    name: u64,
    file: u64,
    raise: gpulog_raise,
}

/// Each with the address at which it was registered.
static KNOWN: Inherited<Vec<(usize, gpulog_exception)>> = Inherited::new(Vec::new());

/// Internal to gpulog's headers. Registers an exception type until `gpulog_exception_remove` is called.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_exception_add(exception: Option<&gpulog_exception>) {
    let entry = exception.map(|exception| (std::ptr::from_ref(exception).addr(), *exception));
    infallible(|| KNOWN.with(|known| known.extend(entry)));
}

/// Internal to gpulog's headers. Undoes `gpulog_exception_add`.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_exception_remove(exception: *const gpulog_exception) {
    infallible(|| KNOWN.with(|known| known.retain(|&(address, _)| address != exception.addr())));
}

/// What throws the type that `file` calls `name`, unless it could be the wrong one.
pub(crate) fn find(name: &str, file: &str) -> gpulog_raise {
    let hashes = [name, file].map(|text| site::id(text.as_bytes()));
    let named: Vec<gpulog_exception> =
        KNOWN.with(|known| known.iter().map(|&(_, one)| one).filter(|one| one.name == hashes[0]).collect());
    let mut in_file = named.iter().filter(|exception| exception.file == hashes[1]);
    // In an unnamed namespace, each translation unit has a type of its own under the one name.
    let is_local = ["<unnamed>", "anonymous"].iter().any(|mark| name.contains(mark));
    let found = match in_file.next() {
        first if is_local => first.filter(|_| in_file.next().is_none()),
        first => first.or(named.first()),
    };
    found?.raise
}
