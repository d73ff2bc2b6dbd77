//! What a function's handle stands for.

use crate::contexts::Link;
use crate::launches::{leaving_captures_intact, links_of};
use crate::loads::Loads;
use gpulog_capture::cuda::{self, Object, SUCCESS};
use gpulog_host::process::sync::Mutex;
use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr::null;
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Empty if it is unknown. Drivers before CUDA 12.3 give none.
    pub symbol: String,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
    pub prints: bool,
}

impl Kernel {
    pub const UNKNOWN: Kernel = Kernel { symbol: String::new(), can_fail: true, prints: true };

    unsafe fn of(function: Object, loads: &Loads) -> Kernel {
        let mut name = null();
        // SAFETY: the caller's promise. The driver tells a kernel's handle from a function's, and keeps the name.
        let symbol = unsafe {
            let is_named = !function.is_null()
                && (cuda::cuFuncGetName(&raw mut name, function) == SUCCESS
                    || cuda::cuKernelGetName(&raw mut name, function) == SUCCESS);
            if !is_named {
                return Kernel::UNKNOWN;
            }
            CStr::from_ptr(name)
        };
        let has_macros = !loads.links().is_empty() && {
            // SAFETY: as above.
            let links = unsafe { leaving_captures_intact(|| links_of(function, loads)) };
            links.is_none_or(|links| links.iter().any(|link| matches!(link, Link::Macros { .. })))
        };
        let captured = loads.may_print(symbol.to_bytes());
        Kernel {
            symbol: symbol.to_string_lossy().into_owned(),
            can_fail: has_macros || captured.is_some(),
            prints: has_macros || captured == Some(true),
        }
    }
}

/// By handle.
#[derive(Default)]
pub struct Kernels(Mutex<HashMap<usize, Arc<Kernel>>>);

impl Kernels {
    /// # Safety
    /// The function must be a valid `CUfunction` or `CUkernel`, or null.
    pub unsafe fn get(&self, function: Object, loads: &Loads) -> Arc<Kernel> {
        if let Some(known) = self.0.lock().get(&function.addr()) {
            return Arc::clone(known);
        }
        // With no lock held: the driver may load the module now, and wait for kernels to do that.
        // SAFETY: the caller's promise.
        let kernel = Arc::new(unsafe { Kernel::of(function, loads) });
        self.0.lock().insert(function.addr(), Arc::clone(&kernel));
        kernel
    }

    pub fn forget_all(&self) {
        self.0.lock().clear();
    }
}
