//! The library whose handle a program gets when it opens the driver.
//!
//! The facade is empty. It depends on the shim and then on `libcuda.so.1`, so `dlsym` on its handle finds the shim's
//! functions first, and all others in the driver.

use super::loader::Library;
use gpulog_capture::install::FACADE_NAME;
use gpulog_cuda::library::SONAME;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const DT_NEEDED: isize = 1;
const DT_STRTAB: isize = 5;
const DT_SONAME: isize = 14;

/// Whatever answers to the driver's soname: the driver, or the facade after [`load_with_driver`].
pub fn loaded_driver() -> Option<Library> {
    Library::open(SONAME, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
}

/// Whether the driver itself answers to its soname, because it was loaded before the facade.
pub fn is_bypassed() -> bool {
    loaded_driver().is_some_and(|found| !found.path().to_bytes().ends_with(FACADE_NAME.as_bytes()))
}

/// Loads the facade. Its driver is the one that is loaded already, or else the one that the loader finds.
pub fn load() -> Option<Library> {
    let shim = Path::new(OsStr::from_bytes(Library::shim()?.path().to_bytes()));
    let path = CString::new(shim.with_file_name(FACADE_NAME).as_os_str().as_bytes()).ok()?;
    Library::open(&path, libc::RTLD_LAZY)
}

/// Loads the facade and the driver, which must not be loaded yet, and gives the facade the driver's soname.
///
/// The loader takes the first library that has a name, and the facade was loaded first. So from now on every request
/// for the driver gets the facade, even one that does not pass through the shim's `dlopen`.
pub fn load_with_driver() {
    if let Some(facade) = load()
        && let Some(driver) = loaded_driver().filter(|&driver| driver != facade)
    {
        take_soname(facade, driver);
    }
}

/// The facade can't be linked with that soname, or it would satisfy its own dependency on the driver.
fn take_soname(facade: Library, driver: Library) {
    let (Some(strings), Some(soname)) =
        (facade.dynamic_entries(DT_STRTAB).next(), facade.dynamic_entries(DT_SONAME).next())
    else {
        return;
    };
    // SAFETY: the facade is linked so that its dynamic section stays writable. A name there is an offset from its
    // string table, and both new names are texts that last as long as the process.
    unsafe {
        // On most architectures the loader has relocated this entry.
        let strings =
            if (*strings).value < facade.base() { facade.base() + (*strings).value } else { (*strings).value };
        let offset_of = |name: &CStr| name.as_ptr().expose_provenance().wrapping_sub(strings);
        for needed in facade.dynamic_entries(DT_NEEDED) {
            let name = std::ptr::with_exposed_provenance(strings.wrapping_add((*needed).value));
            if CStr::from_ptr(name) == SONAME {
                // The loader reads the dependencies again for each library that depends on the facade.
                let offset = std::mem::replace(&mut (*needed).value, offset_of(driver.path()));
                (&raw mut (*soname).value).write_volatile(offset);
                return;
            }
        }
    }
}
