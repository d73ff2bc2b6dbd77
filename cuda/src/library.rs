//! Finding the driver's file and its functions, with the dynamic loader.
//!
//! Under `gpulog run`, a program that opens `libcuda.so.1` gets a facade that leads to the shim. [`find_export`] and
//! [`Export`] look past the facade, to the driver's own functions.
//!
//! The caches here are atomics, and no locks: a library's constructor may come here with the loader's lock held.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The name by which programs ask the dynamic loader for the driver.
pub const SONAME: &CStr = c"libcuda.so.1";
const ONLY_IF_LOADED: c_int = libc::RTLD_LAZY | libc::RTLD_NOLOAD;

/// The dynamic loader's handle for a library that is never closed.
#[derive(Clone, Copy, Debug)]
pub struct Loaded(NonNull<c_void>);

/// For a result of the loader's. A failure leaves nothing for the program's next `dlerror` to find.
fn checked(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: `dlerror` takes no argument, and its text is not read.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

impl Loaded {
    /// What the program gets when it opens the driver. It loads the driver if nothing has yet.
    pub(crate) fn by_soname() -> Option<Loaded> {
        // SAFETY: this is NVIDIA's library, whose constructors any CUDA program runs.
        checked(unsafe { libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY) }).map(Loaded)
    }

    /// A library that is loaded already. Unlike `dlopen`, `dlmopen` has no shim or profiler in front of it.
    pub fn find(name: &CStr) -> Option<Loaded> {
        // Only glibc has `dlmopen`, and the shim runs on no other C library.
        #[cfg(target_env = "gnu")]
        // SAFETY: with `RTLD_NOLOAD` the loader only looks the name up, and runs no library's code.
        let handle = unsafe { libc::dlmopen(libc::LM_ID_BASE, name.as_ptr(), ONLY_IF_LOADED) };
        #[cfg(not(target_env = "gnu"))]
        // SAFETY: with `RTLD_NOLOAD` the loader only looks the name up, and runs no library's code.
        let handle = unsafe { libc::dlopen(name.as_ptr(), ONLY_IF_LOADED) };
        checked(handle).map(Loaded)
    }

    /// The address of a symbol of this library, or of one that it depends on.
    pub fn symbol(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is the loader's, and is never closed.
        checked(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) }).map(NonNull::as_ptr)
    }

    /// The handle itself.
    pub fn as_raw(self) -> *mut c_void {
        self.0.as_ptr()
    }
}

/// Whether anything in this process has loaded the driver.
pub fn is_loaded() -> bool {
    // SAFETY: with `RTLD_NOLOAD` the loader only looks the name up. The driver is never unloaded, so the handle may
    // stay.
    checked(unsafe { libc::dlopen(SONAME.as_ptr(), ONLY_IF_LOADED) }).is_some()
}

/// The path from which the dynamic loader has loaded the driver. It loads the driver if nothing has yet.
pub fn loaded_path() -> Option<CString> {
    // The handle may be the facade, so this has to be a function that no shim defines.
    let function = Loaded::by_soname()?.symbol(c"cuDriverGetVersion")?;
    // SAFETY: zeros are a valid `Dl_info`. The driver is never unloaded, so the name that `dladdr` gives stays valid.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        (libc::dladdr(function, &raw mut found) != 0).then(|| CStr::from_ptr(found.dli_fname).to_owned())
    }
}

/// The driver's file with no symbolic links, or `None` on a machine without a driver.
pub fn path() -> Option<PathBuf> {
    Path::new(OsStr::from_bytes(loaded_path()?.as_bytes())).canonicalize().ok()
}

/// The driver itself, even where the facade has its soname.
pub(crate) fn real_driver() -> Option<Loaded> {
    static HANDLE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if let Some(known) = NonNull::new(HANDLE.load(Relaxed)) {
        return Some(Loaded(known));
    }
    Loaded::find(&loaded_path()?).inspect(|found| HANDLE.store(found.as_raw(), Relaxed))
}

/// The library that Nsight Compute puts in front of the driver, if that profiler runs this process.
pub fn nsight_compute() -> Option<Loaded> {
    Loaded::find(c"libcuda-injection.so")
}

/// The address of the function that the driver exports under this name, or of Nsight Compute's in its place.
pub fn find_export(name: &CStr) -> Option<*mut c_void> {
    let in_driver = real_driver()?.symbol(name)?;
    let in_profiler = nsight_compute().and_then(|profiler| profiler.symbol(name));
    Some(in_profiler.unwrap_or(in_driver))
}

/// One of the driver's functions. Unless [`load`](crate::load) has bound it, [`find_export`] does at its first call.
#[derive(Debug)]
pub struct Export {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Export {
    /// `name` must end with a zero.
    pub const fn named(name: &'static str) -> Export {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("the name must end with a zero") };
        Export { name, address: AtomicPtr::new(null_mut()) }
    }

    /// The name that the driver exports it under.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// `None` if the driver does not have it.
    #[inline]
    pub fn address(&self) -> Option<*mut c_void> {
        self.bound().or_else(|| self.bind(&find_export))
    }

    /// The address if it is known, with no lookup.
    #[inline]
    pub(crate) fn bound(&self) -> Option<*mut c_void> {
        NonNull::new(self.address.load(Relaxed)).map(NonNull::as_ptr)
    }

    #[cold]
    pub(crate) fn bind(&self, find: &dyn Fn(&CStr) -> Option<*mut c_void>) -> Option<*mut c_void> {
        find(self.name).inspect(|&address| self.address.store(address, Relaxed))
    }
}

/// Calls an [`Export`] that takes arguments of these types. One that the driver is too old to have gives `NOT_FOUND`.
#[macro_export]
macro_rules! call {
    ($export:expr, $($argument:ident: $type:ty),*) => {
        match $export.address() {
            Some(address) => {
                type Signature = unsafe extern "C" fn($($type),*) -> $crate::Status;
                std::mem::transmute::<*mut std::ffi::c_void, Signature>(address)($($argument),*)
            }
            None => Err($crate::Error::NOT_FOUND),
        }
    };
}
