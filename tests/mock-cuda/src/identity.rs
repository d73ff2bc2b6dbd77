//! What the driver says of itself and of its GPUs.

use crate::boundary::{functions, text};
use crate::state::*;
use std::ffi::{c_char, c_void};

const COMPUTE_MODE: u32 = 20;
const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;

/// The mock's own, whatever stands in front of it.
fn own_function(name: *const c_char, version: &str) -> Option<*mut c_void> {
    let name = [text(name).to_bytes(), version.as_bytes(), &[0]].concat();
    // SAFETY: lookups in this very library, with a local that may be all zeros.
    unsafe {
        let mut this: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_function as *const c_void, &raw mut this);
        Some(libc::dlsym(libc::dlopen(this.dli_fname, libc::RTLD_LAZY), name.as_ptr().cast()))
            .filter(|found| !found.is_null())
    }
}

functions! {
    fn cuDriverGetVersion(version: &mut i32) { *version = 13_000 }
    fn cuGetProcAddress_v2(name: *const c_char, found: &mut *mut c_void, _: i32, _: u64, _: usize) {
        *found = ["_v2", ""].into_iter().find_map(|version| own_function(name, version)).ok_or(NOT_FOUND)?
    }
    fn cuDeviceGetCount(count: &mut i32) { *count = DEVICES }
    fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: i32) { *uuid = [device as u8 + 1; 16] }
    fn cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: i32) {
        *value = match attribute {
            COMPUTE_MODE => std::env::var_os("MOCK_CUDA_EXCLUSIVE").is_some().into(),
            CAPABILITY_MAJOR => arch(device) / 10,
            CAPABILITY_MINOR => arch(device) % 10,
            _ => 0,
        }
    }
}
