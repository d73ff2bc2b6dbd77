//! Attaching a module before its first launch in each context. One that this misses calls the vendor's functions.

use crate::contexts::{Contexts, Link};
use crate::loads::Loads;
use foldhash::HashSet;
use gpulog_capture::cuda::{self, Object, SUCCESS};
use gpulog_host::process::sync::Mutex;
use gpulog_protocol::capture;
use gpulog_protocol::control::{GATE_SYMBOL, LINK_SYMBOL};
use std::ffi::c_uint;
use std::ptr::null_mut;

const CAPTURE_MODE_RELAXED: c_uint = 2;

#[derive(Default)]
pub struct Launches {
    /// The contexts and functions that need nothing more.
    ready: Mutex<HashSet<(usize, usize)>>,
}

impl Launches {
    /// Returns whether the function needs nothing more in the current context.
    ///
    /// # Safety
    /// The function must be a valid `CUfunction` or `CUkernel`, or null.
    pub unsafe fn prepare(&self, function: Object, loads: &Loads, contexts: &Contexts) -> bool {
        if function.is_null() || !loads.has_any() {
            return true;
        }
        let mut context = null_mut();
        // SAFETY: writes to a local.
        if unsafe { cuda::cuCtxGetCurrent(&raw mut context) } != SUCCESS {
            return false;
        }
        let key = (context.addr(), function.addr());
        if self.ready.lock().contains(&key) {
            return true;
        }
        // With no lock held: the driver may load the module now, and wait for kernels to do that.
        // SAFETY: the caller's promise.
        let Some(links) = (unsafe { leaving_captures_intact(|| links_of(function, loads)) }) else { return false };
        // SAFETY: the program keeps the module of a function that it is about to launch.
        links.into_iter().for_each(|link| unsafe { contexts.attach(context, link) });
        self.ready.lock().insert(key);
        true
    }

    /// Handles are about to be used again for other functions.
    pub fn forget_all(&self) {
        self.ready.lock().clear();
    }
}

/// In any other mode, a call that loads or allocates ruins a graph that is being captured.
pub fn leaving_captures_intact<R>(calls: impl FnOnce() -> R) -> R {
    let mut mode = CAPTURE_MODE_RELAXED;
    // SAFETY: each exchanges this thread's mode with a local.
    unsafe {
        cuda::cuThreadExchangeStreamCaptureMode(&raw mut mode);
        let result = calls();
        cuda::cuThreadExchangeStreamCaptureMode(&raw mut mode);
        result
    }
}

/// `None` if its module can't be had now.
///
/// # Safety
/// The function must be a valid `CUfunction` or `CUkernel`.
pub unsafe fn links_of(function: Object, loads: &Loads) -> Option<Vec<Link>> {
    let (mut module, mut loaded) = (null_mut(), null_mut());
    // SAFETY: the caller's promise. The driver tells a kernel's handle from a function's.
    unsafe {
        let is_found = cuda::cuFuncGetModule(&raw mut module, function) == SUCCESS
            || (cuda::cuKernelGetFunction(&raw mut loaded, function) == SUCCESS
                && cuda::cuFuncGetModule(&raw mut module, loaded) == SUCCESS);
        is_found.then_some(())?;
        let of_macros = |name: &String| {
            let link = cuda::find_global(module, name)?;
            Some(Link::Macros { link, gate: cuda::find_global(module, &name.replace(LINK_SYMBOL, GATE_SYMBOL))? })
        };
        let captured = cuda::find_global(module, capture::SYMBOL).map(Link::Captured);
        Some(loads.links().iter().filter_map(of_macros).chain(captured).collect())
    }
}
