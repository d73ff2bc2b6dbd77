//! Asking the dynamic loader about the shared object that holds an address.
//!
//! Both calls take the loader's lock, under which constructors register units: hold no lock of the registry, and no
//! pinned unit, around them.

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

/// Makes `dlclose` leave it in place, since this library's threads may run its code at any later time.
pub fn keep_loaded(address: usize) {
    if let Some(object) = object_of(address) {
        // SAFETY: the loader's own name for an object, which `RTLD_NOLOAD` only looks up. That fails for the program
        // itself, which never leaves.
        unsafe { libc::dlopen(object.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}
