//! Finding symbols in the libraries that the program has loaded. Nothing here loads one.
//!
//! The kernel is asked which those are. `dl_iterate_phdr` takes a lock whose holder may be waiting for the GIL.

use super::files;
use std::ffi::{CStr, CString, c_void};
use std::ptr::NonNull;

/// A handle for `dlsym`. A library that has one stays loaded.
#[derive(Clone, Copy, Debug)]
pub struct Library(*mut c_void);

// SAFETY: the loader's handles belong to the process, and any thread may use them.
unsafe impl Send for Library {}
// SAFETY: `dlsym` takes the loader's own lock.
unsafe impl Sync for Library {}

/// A number that changes when a library is loaded: the size of all libraries' code. It is never zero.
pub fn loads() -> u64 {
    let status = files::read("/proc/self/status").unwrap_or_default();
    let size =
        |line: &[u8]| str::from_utf8(line.strip_prefix(b"VmLib:")?.strip_suffix(b"kB")?).ok()?.trim().parse().ok();
    status.split(|&byte| byte == b'\n').find_map(size).unwrap_or(0u64) + 1
}

/// The paths of the mapped files whose names start like this.
pub fn paths(prefix: &str) -> Vec<CString> {
    let maps = files::read("/proc/self/maps").unwrap_or_default();
    let path_in = |line: &[u8]| {
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        let name = path.rsplit(|&byte| byte == b'/').next()?;
        CString::new(path.strip_suffix(b" (deleted)").unwrap_or(path))
            .ok()
            .filter(|_| name.starts_with(prefix.as_bytes()))
    };
    let mut paths: Vec<CString> = maps.split(|&byte| byte == b'\n').filter_map(path_in).collect();
    paths.dedup();
    paths
}

impl Library {
    /// Where a symbol is defined: in the program or its global libraries, or else in a library that was opened with
    /// `RTLD_LOCAL` and whose file name starts with `prefix`.
    pub fn with_symbol(symbol: &CStr, prefix: &str) -> Option<Library> {
        let global = Library(libc::RTLD_DEFAULT);
        if global.address(symbol).is_some() {
            return Some(global);
        }
        paths(prefix).iter().find_map(|path| {
            // SAFETY: the path ends with a zero, and with `RTLD_NOLOAD` no constructor runs.
            let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            // SAFETY: it only clears this thread's error, as for a mapped file that is no library.
            unsafe { libc::dlerror() };
            Some(Library(NonNull::new(handle)?.as_ptr())).filter(|library| library.address(symbol).is_some())
        })
    }

    /// Where a symbol of the library or of its dependencies lies.
    pub fn address(self, symbol: &CStr) -> Option<usize> {
        // SAFETY: the handle is the loader's constant or one that is never closed, and the name ends with a zero.
        let address = unsafe { libc::dlsym(self.0, symbol.as_ptr()) };
        if address.is_null() {
            // SAFETY: it only clears this thread's error, which the program must not take for one of its own.
            unsafe { libc::dlerror() };
            return None;
        }
        Some(address.expose_provenance())
    }

    /// The same for a function.
    ///
    /// # Safety
    /// `F` must be a pointer to a function of the symbol's type.
    pub unsafe fn function<F: Copy>(self, symbol: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let pointer = std::ptr::with_exposed_provenance::<c_void>(self.address(symbol)?);
        // SAFETY: the caller vouches for the type, which has a pointer's size.
        Some(unsafe { std::mem::transmute_copy(&pointer) })
    }
}
