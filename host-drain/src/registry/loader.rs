//! Asking the dynamic loader about the shared object that holds an address.
//!
//! Each call takes the loader's lock, under which constructors register units: hold no lock of the registry, and no
//! pinned unit, around them.

use std::ffi::CStr;

fn object_of(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: any address may be asked about, and zeros are a valid `Dl_info`.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(std::ptr::without_provenance(address), &raw mut info) != 0).then_some(info)
    }
}

pub(super) fn is_loaded(address: usize) -> bool {
    object_of(address).is_some()
}

/// The file of the shared object or program.
///
/// # Safety
/// It must stay loaded during the call.
pub unsafe fn path_of(address: usize) -> Option<String> {
    let name = object_of(address).map(|object| object.dli_fname).filter(|name| !name.is_null())?;
    // SAFETY: the loader's own name for an object ends with a zero byte, and lasts while the object is loaded.
    Some(unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
}

/// Makes `dlclose` leave it in place, since this library's threads may run its code at any later time.
pub fn keep_loaded(address: usize) {
    if let Some(object) = object_of(address) {
        // SAFETY: the loader's own name for an object, which `RTLD_NOLOAD` only looks up. That fails for the program
        // itself, which never leaves.
        unsafe { libc::dlopen(object.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}
